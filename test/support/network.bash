# Servers on loopback, for api.test, other.test and *.wild.test, with an authority of their own.
# shellcheck shell=bash

# Sets HTTP, TLS, GREETER and PROXY to their ports, and HOSTS to the options that name and trust them.
serve() {
    needs openssl
    SERVER=$BATS_TEST_TMPDIR/server
    unset https_proxy HTTPS_PROXY http_proxy HTTP_PROXY no_proxy NO_PROXY
    mkdir -p "$SERVER/shared"
    local key=(req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
    openssl "${key[@]}" -subj /CN=authority -addext keyUsage=keyCertSign -keyout "$SERVER/ca.key" -out "$SERVER/ca.pem" 2>/dev/null
    openssl "${key[@]}" -subj /CN=server -CA "$SERVER/ca.pem" -CAkey "$SERVER/ca.key" -addext basicConstraints=CA:FALSE \
        -addext 'subjectAltName=DNS:api.test,DNS:other.test,DNS:*.wild.test,DNS:localhost' -keyout - -out - >"$SERVER/server.pem" 2>/dev/null
    start /usr/bin/python3 "$SOURCE/test/support/server.py" "$SERVER" 2>/dev/null
    eventually test -s "$SERVER/ports"
    read -r HTTP TLS GREETER PROXY <"$SERVER/ports"
    HOSTS=(--set "network.ca_file=$SERVER/ca.pem")
    local name
    for name in api.test other.test a.wild.test wrong.test; do HOSTS+=(--add-host "$name:127.0.0.1"); done
}

# The server's log, without the clients' ports.
logged() { sed 's/^[0-9]* //' "$SERVER/log"; }

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }

# A repository at /git/NAME.
serve_repository() {
    (mkdir "$SERVER/$1" && cd "$SERVER/$1" && echo cloned >file && commit_all)
}

# The package "tiny", at /simple/.
serve_package() {
    mkdir -p "$SERVER/simple/tiny"
    (cd "$(mktemp -d -p "$BATS_TEST_TMPDIR")" && mkdir tiny-1.dist-info && echo 'print("installed")' >tiny.py &&
        printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1\n' >tiny-1.dist-info/METADATA &&
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >tiny-1.dist-info/WHEEL &&
        touch tiny-1.dist-info/RECORD && python3 -m zipfile -c "$SERVER/simple/tiny/tiny-1-py3-none-any.whl" ./*)
}
