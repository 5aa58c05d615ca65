#!/usr/bin/env bats
# Names that resolve to reserved addresses, in the test's own network namespace, which has no route out. There every
# address belongs to the test's server, and the resolver is a socket that never answers.
load ../../../support/helpers

# isolated BASH_TEXT: with $PORT as the server's.
isolated() {
    local namespaces=(unshare --net --mount) plain=()
    needs ip
    [ "$(id -u)" = 0 ] || { namespaces+=(--map-current-user --keep-caps) && plain=(setpriv --ambient-caps -all --inh-caps -all); }
    printf '%s\n' '127.0.0.1 localhost loop.test' '10.1.2.3 private.test' '169.254.169.254 metadata.test' '::ffff:192.168.0.1 mapped.test' \
        'fd00:ec2::254 six.test' '203.0.113.7 public.test a.wild.test' '10.1.2.3 b.wild.test' >"$OUTSIDE/hosts"
    printf 'nameserver 127.0.0.1\noptions timeout:1 attempts:1\n' >"$OUTSIDE/resolv.conf"
    cat >"$OUTSIDE/resolver.py" <<'END'
import socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
server.settimeout(60)
print("listening", flush=True)
while True:
    print(server.recv(999), flush=True)
END
    env -u https_proxy -u HTTPS_PROXY -u http_proxy -u HTTP_PROXY OUTSIDE="$OUTSIDE" SOURCE="$SOURCE" PATH="$PATH:/usr/sbin" "${namespaces[@]}" bash -ec '
        ip link set lo up
        ip route add local default dev lo
        mount --bind "$OUTSIDE/hosts" /etc/hosts
        mount --bind "$OUTSIDE/resolv.conf" /etc/resolv.conf
        /usr/bin/python3 "$SOURCE/test/support/server.py" "$OUTSIDE" 0.0.0.0 &>/dev/null &
        /usr/bin/python3 "$OUTSIDE/resolver.py" &>"$OUTSIDE/queries" &
        trap "kill $(jobs -p | xargs)" EXIT
        until [[ -s $OUTSIDE/ports && -s $OUTSIDE/queries ]]; do sleep 0.02; done
        read -r PORT _ _ PROXY <"$OUTSIDE/ports"
        export PORT PROXY
        "$@"' - "${plain[@]}" bash -c "$1" 3>&-
}

@test "a name that resolves to a reserved address is refused, and a public one is not" {
    run -0 isolated 'for name in loop private metadata mapped six b.wild public a.wild; do
        bx run --json --allow-host $name.test:$PORT --allow-host "*.wild.test:$PORT" curl -fs http://$name.test:$PORT/ | jq -r "(.denials[0].reason // .stdout) | rtrimstr(\"\n\")"; done'
    assert_output "it resolves to 127.0.0.1, a loopback address
it resolves to 10.1.2.3, a private address
it resolves to 169.254.169.254, a link-local or metadata address
it resolves to 192.168.0.1, a private address
it resolves to fd00:ec2::254, a private address
it resolves to 10.1.2.3, a private address
hello
hello"
    assert_equal "$(wc -l <"$OUTSIDE/log")" 2
}

@test "a reserved address is reached if the policy names it" {
    run -0 isolated 'fetch="--allow-host private.test:$PORT curl -fs http://private.test:$PORT/"
        bx run $(bx run --json $fetch | jq -r ".denials[0].hint") $fetch
        bx run --allow-host 10.1.2.3:$PORT $fetch http://10.1.2.3:$PORT/'
    assert_output $'hello\nhello\nhello'
}

@test "an address that is not allowed is refused, IPv6 too, and is listed" {
    run -7 isolated 'bx run --json --allow-host public.test:$PORT curl -s http://203.0.113.7:$PORT/ http://169.254.169.254/ "http://[2001:db8::1]:81/"'
    assert_json '[.denials[].hint][1:] == ["--allow-host 169.254.169.254", "--allow-host '"'[2001:db8::1]:81'"'"]'
    assert_equal "$(<"$OUTSIDE/log")" ""
}

@test "no query leaves for a name that is not allowed, nor for one that is only looked up" {
    run -0 isolated 'bx run --allow-host "*.wild.test" -c "getent hosts leak.elsewhere.test || getent hosts leak.wild.test"'
    assert_equal "$(<"$OUTSIDE/queries")" listening
    run isolated 'bx run --allow-host "*.wild.test" curl -s http://asked.wild.test/'
    grep -q asked "$OUTSIDE/queries"
}

@test "a proxy is given the name, but not one that resolves to a reserved address" {
    run isolated 'for name in public metadata; do HTTPS_PROXY=127.0.0.1:$PROXY bx run --allow-host $name.test:$PORT curl -fs http://$name.test:$PORT/; done'
    assert_equal "$(grep -o 'CONNECT [a-z.]*' "$OUTSIDE/log")" "CONNECT public.test"
}

@test "outbound connections use the caller's proxy, unless NO_PROXY says otherwise" {
    run -22 isolated 'fetch() { bx run --allow-host public.test:$PORT curl -fsS http://public.test:$PORT/; }
        HTTPS_PROXY=http://me:p%40ss@127.0.0.1:$PROXY fetch && HTTPS_PROXY=127.0.0.1:$PROXY NO_PROXY="a.test, .test" fetch &&
        HTTPS_PROXY=127.0.0.1:$PORT fetch'
    assert_has $'hello\nhello'
    assert_has "the proxy says: HTTP/1.1 501"
    assert_equal "$(grep CONNECT "$OUTSIDE/log" | cut -d' ' -f3-)" "Basic $(printf me:p@ss | base64)"
}

@test "a secret does not leave the machine in clear text" {
    run -0 isolated 'export TOKEN=hunter2; bx run --json --secret TOKEN@public.test:$PORT -c "curl -s http://public.test:$PORT/; curl -s -H \"X-Key: \$TOKEN\" http://public.test:$PORT/"'
    assert_json '(.stdout | startswith("hello\nbx: ")) and (.denials[0].reason | contains("clear text"))'
    run -1 grep hunter2 "$OUTSIDE/log"
}
