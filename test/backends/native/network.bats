#!/usr/bin/env bats
# --allow-host, --publish and --secret.
load ../../support/helpers
load ../../support/network

setup() {
    common_setup
    serve
}

net() { bx run "${HOSTS[@]}" "$@"; }

@test "an allowed host is reached, over HTTP and TLS, and the result counts it" {
    run -0 net --json --allow-host "API.test.:$HTTP" --allow-host "https://user:pw@api.test:$TLS/path" \
        -c "curl -sS http://api.test:$HTTP/ https://api.test:$TLS/; curl -sS http://Api.Test:$HTTP/zeros/3 | wc -c"
    assert_json '.stdout == "hello\nhello\n3145728\n" and .denials == [] and .level == "L2"'
    assert_json "[.network[] | .host, .connections] == [\"api.test:$HTTP\", 2, \"api.test:$TLS\", 1]"
    assert_json '.network[0] | .sent_bytes > 100 and .sent_bytes < 400 and .received_bytes > 3145728'
}

@test "another name, port or address is refused at once, with a hint that works" {
    # A run waits for the relay to note a refusal, and a command in a live sandbox does not.
    local linger=()
    [ "${LIVE-}" != true ] || linger=(sh -c '"$@" || { status=$?; sleep 0.3; exit $status; }' -)
    for url in "other.test:$HTTP" "api.test:$HTTP" "localhost:$HTTP"; do
        run -7 net --json --allow-host "api.test:$TLS" "${linger[@]}" curl -sS "http://$url/"
        assert_denied network "$url"
        assert_equal "$(logged)" ""
        read -ra hint < <(jq -r '.denials[0].hint' <<<"$output")
        run -0 net --allow-host "api.test:$TLS" "${hint[@]}" curl -sS "http://$url/"
        : >"$SERVER/log"
    done
    run -6 net --allow-host api.test curl -sS https://unknown.test/
    assert_has "bx: refused unknown.test: it is not on the allowlist; allow it with --allow-host unknown.test"
}

@test "a pattern allows the names below its domain" {
    run -6 net --json --allow-host "*.wild.test:$TLS" -c "getent hosts b.c.wild.test >/dev/null && curl -sS https://a.wild.test:$TLS/ https://wild.test:$TLS/ https://notwild.test:$TLS/"
    assert_json '.stdout == "hello\n" and [.denials[].what] == ["wild.test", "notwild.test"]'
}

@test "a TLS server name or an HTTP host that is not the allowed one is refused" {
    allowed=(--allow-host "api.test:$HTTP" --allow-host "api.test:$TLS")
    run -0 net --json "${allowed[@]}" -c "curl -sS --connect-to other.test:$TLS:api.test:$TLS https://other.test:$TLS/
        curl -sS -H 'Host: other.test' http://api.test:$HTTP/; curl -sS -x api.test:$HTTP http://other.test:$HTTP/
        curl -sS http://api.test:$HTTP/ --next -H 'Host: other.test' http://api.test:$HTTP/; true"
    assert_denied network "other.test:$TLS"
    assert_denied network "other.test:$HTTP"
    assert_equal "$(logged)" "api.test:$HTTP / [] 0"
    curl -sS -H 'Host: other.test' "http://127.0.0.1:$HTTP/"
}

@test "other protocols pass, whoever speaks first, and what is sent last still arrives" {
    run -0 net --allow-host "localhost:$GREETER" bash -c "exec 3<>/dev/tcp/localhost/$GREETER; head -1 <&3; printf ping >&3; cat <&3"
    assert_output $'SSH-2.0-greeter\r\nPING'
    net --allow-host "api.test:$GREETER" bash -c "echo farewell >/dev/tcp/api.test/$GREETER"
    eventually grep -q farewell "$SERVER/log"
}

@test "the sandbox's own loopback stays its own, and --publish offers a port of it" {
    port=$(free_port)
    echo published >file
    start bx run --publish "$port:8000" /usr/bin/python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1
    fetched() { [ "$(curl -s "http://127.0.0.1:$port/file")" = published ]; }
    eventually fetched || eventually fetched
    refused "cannot publish on the host's port $port" --publish "$port"
    run -0 net --json --allow-host api.test /usr/bin/python3 -c '
import socket
own = socket.create_server(("127.0.0.1", 80))
socket.create_connection(("localhost", 80))
own.accept()'
    assert_json '.denials == [] and .network == []'
}

@test "a secret reaches its host's headers, and nothing else has it" {
    export TOKEN=hunter2-value
    run -0 net --json -e '*' --secret "TOKEN@api.test:$TLS" --allow-host "other.test:$TLS" -c "
        curl -sS -H \"Authorization: Bearer \$TOKEN\" https://api.test:$TLS/ https://other.test:$TLS/
        curl -sS -u \"me:\$TOKEN\" -d \"\$TOKEN\" https://api.test:$TLS/
        env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; grep -r hunter2 /etc/bx* /tmp /work ~; echo \$TOKEN >&2"
    assert_lacks hunter2-value
    placeholder=$(jq -r .stderr <<<"$output")
    assert_equal "$(logged)" "api.test:$TLS / [Bearer $TOKEN] 0
other.test:$TLS / [Bearer $placeholder] 0
api.test:$TLS / [Basic $(printf 'me:%s' $TOKEN | base64)] ${#placeholder}"
    : >"$SERVER/log"
    net --secret "TOKEN@api.test:$TLS" curl -sS -H "X-Key: $placeholder" "https://api.test:$TLS/"
    assert_equal "$(logged)" "api.test:$TLS / [$placeholder] 0"
}

@test "git clones with a secret" {
    serve_repository private
    TOKEN=hunter2 run -0 net --secret "TOKEN@api.test:$TLS" -c "git clone -q https://me:\$TOKEN@api.test:$TLS/git/private && cat private/file"
    assert_output cloned
    assert_has "[Basic $(printf me:hunter2 | base64)]" "$(logged)"
}
