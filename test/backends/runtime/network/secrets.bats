#!/usr/bin/env bats
# Where a secret comes from, and how it travels.
load ../../../support/helpers
load ../../../support/network

setup() {
    common_setup
    serve
    export TOKEN=hunter2
}

secret() { bx run "${HOSTS[@]}" --secret "TOKEN@api.test:$TLS" -e "URL=https://api.test:$TLS" "$@"; }

@test "keep-alive, large and chunked bodies, and a streamed reply" {
    head -c 3M /dev/urandom >big
    secret -c 'for extra in "" "Transfer-Encoding: chunked"; do
        curl -sS -H "X-Key: $TOKEN" -H "$extra" --data-binary @big $URL/ -o one --next -H "X-Key: $TOKEN" $URL/ && tail -c +7 one | cmp - big || exit; done'
    assert_equal "$(uniq -w5 "$SERVER/log" | wc -l) $(logged | cut -d' ' -f3- | xargs)" "2 [hunter2] 3145728 [hunter2] 0 [hunter2] 3145728 [hunter2] 0"
    run -0 secret -t 20 --rw "$SERVER/shared:/shared" -c 'curl -sSN $URL/stream | { read -r first && touch /shared/go && echo $first && cat; }'
    assert_output $'first\nlast'
}

@test "a WebSocket gets its secret, and then carries any bytes" {
    run -0 secret /usr/bin/python3 -c '
import os, socket, ssl
peer = ssl.create_default_context().wrap_socket(socket.create_connection(("api.test", int(os.environ["URL"].split(":")[2]))), server_hostname="api.test")
peer.sendall(b"GET /socket HTTP/1.1\r\nHost: api.test\r\nUpgrade: websocket\r\nX-Key: %s\r\n\r\n" % os.environb[b"TOKEN"])
peer.recv(999)
peer.sendall(b"\x81\x00\x01\x02")
print(peer.recv(9).hex())'
    assert_output 02010081
    assert_has "[hunter2]" "$(logged)"
}

@test "TLS ends at the relay only for a secret's hosts, under an authority of that run" {
    issuer='openssl s_client -connect $1 </dev/null 2>/dev/null | grep ^issuer'
    run -0 secret --allow-host "other.test:$TLS" -c "show() { $issuer; }; show api.test:$TLS; show other.test:$TLS; grep -c PRIVATE \$SSL_CERT_FILE || true"
    assert_equal "${output// = /=}" $'issuer=O="bx, for one run"\nissuer=CN=authority\n0'
    [ "$(secret -c 'head -9 $SSL_CERT_FILE')" != "$(secret -c 'head -9 $SSL_CERT_FILE')" ]
}

@test "a server that cannot be verified gets nothing" {
    run -22 secret --json --set network.ca_file=none -c 'curl -fsSk -H "X-Key: $TOKEN" $URL/'
    assert_json '.denials[0].reason | contains("cannot be verified") and contains("ca_file")'
    run -22 secret --json --secret "TOKEN@wrong.test:$TLS" -c "curl -fsSk -H \"X-Key: \$TOKEN\" https://wrong.test:$TLS/"
    assert_json '.denials[0].reason | contains("mismatch")'
    run -22 secret -c 'curl -fsS -H "X-Key: $TOKEN" -H "Host: other.test" $URL/'
    assert_equal "$(logged)" ""
}

@test "a secret comes from a variable, a file or a command, and its source stays outside" {
    echo from-file >key
    cat >"$HOME/profile.ini" <<END
[secret.A]
from = env:TOKEN
hosts = api.test:$HTTP
[secret.B]
from = file:key
hosts = other.test:$HTTP, api.test:$HTTP
[secret.C]
from = "command:echo minted-\$TOKEN; echo once >>$OUTSIDE/minted"
END
    options=("${HOSTS[@]}" -p "$HOME/profile.ini" --secret "C@api.test:$HTTP" -e TOKEN)
    run -0 bx run "${options[@]}" -c "curl -sS -H \"X-Key: \$A \$B \$C\" http://api.test:$HTTP/; cat key; echo \$TOKEN"
    assert_output hello
    assert_equal "$(logged) $(<"$OUTSIDE/minted")" "api.test:$HTTP / [hunter2 from-file minted-hunter2] 0 once"
    run -0 bx run "${options[@]}" --net none -c 'cat key; echo "[$TOKEN]"'
    assert_output "[]"
    refused "holds a secret" "${options[@]}" --ro key
    bx profile show "${options[@]}" >"$HOME/shown.ini"
    run -1 grep hunter2 "$HOME/shown.ini"
    assert_equal "$(bx profile show -p "$HOME/shown.ini" | sed 's/ *#.*//')" "$(sed 's/ *#.*//' "$HOME/shown.ini")"
}

@test "a secret that cannot be fetched stops the run, and no message has its value" {
    refused "ABSENT is not set" --secret ABSENT@api.test
    refused "ended with status 3" --secret TOKEN@api.test --set 'secret.TOKEN.from=command:echo $TOKEN; exit 3'
    assert_lacks hunter2
    sleep=$(marker)
    refused "longer than the run's timeout" -t 200ms --secret TOKEN@api.test --set "secret.TOKEN.from=command:sleep $sleep; echo late"
    eventually gone "$sleep"
    TOKEN=$'hunter2\nX-Other: 1' refused "several lines" --secret TOKEN@api.test
    assert_lacks hunter2
    refused "and not its value" --secret TOKEN=hunter2@api.test
    assert_lacks hunter2
    refused "could not be put in" --secret TOKEN@api.test --net host
    run -0 bx run --secret TOKEN@api.test --net none -e TOKEN -c 'echo "[$TOKEN]"'
    assert_output "[]"
}
