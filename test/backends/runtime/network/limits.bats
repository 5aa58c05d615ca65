#!/usr/bin/env bats
# The relay under bad and heavy use, the caller's proxy, and the options.
load ../../../support/helpers
load ../../../support/network

setup() {
    common_setup
    serve
}

net() { bx run "${HOSTS[@]}" --allow-host "api.test:$HTTP" -e "PORT=$HTTP" "$@"; }
# send PYTHON_BYTES...: sends the pieces with pauses between them, and prints the first line of the reply.
send() {
    net --json /usr/bin/python3 -c '
import os, socket, sys, time
peer = socket.create_connection(("api.test", int(os.environ["PORT"])))
try:
    for piece in sys.argv[1:]:
        peer.sendall(eval(piece))
        time.sleep(0.4 if len(sys.argv) > 2 else 0)
    print(peer.makefile().readline(), end="")
except OSError:
    pass' "$@"
}

@test "requests that are oversized, ambiguous or disguised do not reach the server" {
    run -0 send 'b"GET / HTTP/1.1\r\nHost: api.test\r\nX: " + b"x" * 65536'
    assert_json '.denials[0].reason | contains("larger than 64Ki")'
    for request in 'b"GET / HTTP/1.1\r\nHost: api.test\r\nHost: other.test\r\n\r\n"' 'b"\r\n\nget\t/\tHTTP/1.1\nHost: other.test\n\n"' \
        'b"PUT / HTTP/1.1\r\nHost: api.test\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"' \
        'b"GET /?\1 HTTP/1.1\r\nHost: other.test\r\n\r\n"' 'b"CONNECT other.test:1 HTTP/1.1\r\nHost: api.test\r\n\r\n"' 'b"\x16\3\1\0\5\1\0\0\1\0"'; do
        run -0 send "$request"
        assert_json '(.denials | length) == 1'
    done
    run -0 send 'b"GE"' 'b"T / HTTP/1.1\r\nHost: other.test\r\n\r\n"'
    assert_json '.denials[0].reason | contains("too slowly")'
    assert_equal "$(logged)" ""
    run -0 send 'b"GET / HTTP/1.1\r\nHo"' 'b"st: api.test\r\n\r\n"'
    assert_json '.stdout == "HTTP/1.1 200 OK\n"'
    run -0 send 'b"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n"' 'b"GET / HTTP/1.1\r\nHost: api.test\r\nUpgrade: websocket\r\n\r\n"'
    assert_json '.denials[0].reason | contains("first request")'
}

@test "stalled and endless connections hold up neither others nor the timeout" {
    run -124 timeout -s KILL 20 bx run "${HOSTS[@]}" --allow-host "api.test:$HTTP" -t 3 -e "PORT=$HTTP" /usr/bin/python3 -uc '
import os, socket, urllib.request
address = ("api.test", int(os.environ["PORT"]))
held = [socket.create_connection(address) for _ in range(200)]
for peer in held:
    peer.sendall(b"GET / HTTP/1.1\r\nHost: a")
unread = socket.create_connection(address)
unread.sendall(b"GET /zeros/500 HTTP/1.1\r\nHost: api.test\r\n\r\n")
print(urllib.request.urlopen("http://%s:%d/" % address).read())
flood = socket.socket(type=socket.SOCK_DGRAM)
while True:
    flood.sendto(os.urandom(40), ("127.53.0.1", 53))'
    assert_has hello
}

@test "500 connections at once all complete" {
    run -0 net --json -c '/usr/bin/python3 -c "
import os, socket
peers = [socket.create_connection((\"api.test\", int(os.environ[\"PORT\"]))) for _ in range(500)]
for peer in peers: peer.sendall(b\"GET / HTTP/1.1\r\nHost: api.test\r\n\r\n\")
print(sum(b\"200 OK\" in peer.recv(999) for peer in peers))"'
    assert_json '.stdout == "500\n"'
}

@test "the relay is confined, and ends with bx" {
    start env TOKEN=hunter2 bx run "${HOSTS[@]}" --secret "TOKEN@api.test:$HTTP" -c "curl -s http://api.test:$HTTP/; sleep 30" >"$OUTSIDE/out"
    eventually test -s "$OUTSIDE/out"
    family=$(descendants "$PID")
    relay=$(pgrep -P "$(pgrep -o -P "$PID")")
    run -0 cat "/proc/$relay/status"
    for line in $'NoNewPrivs:\t1' $'Seccomp:\t2' $'CapPrm:\t0000000000000000'; do assert_has "$line"; done
    assert_lacks $'Uid:\t0\t'
    # Its network has the sandbox's resolver, and none of the host's listeners.
    assert_has "0100357F:0035" "$(<"/proc/$relay/net/udp")"
    assert_lacks "0100007F:$(printf %04X "$TLS")" "$(<"/proc/$relay/net/tcp")"
    assert_lacks hunter2 "$(ps -o args -p "$PID,${family//$'\n'/,}")"
    kill -KILL "$PID"
    finish
    ended() { ! ps -o stat= -p "${family//$'\n'/,}" | grep -qv Z; }
    eventually ended
}

@test "a loopback address never goes to the caller's proxy, and one that bx cannot use is refused" {
    HTTPS_PROXY=127.0.0.1:$PROXY run -0 net curl -sS "http://api.test:$HTTP/"
    assert_lacks CONNECT "$(logged)"
    HTTPS_PROXY=socks5://me:pass@127.0.0.1 refused "HTTPS_PROXY" --allow-host api.test
    assert_lacks pass
    HTTP_PROXY=socks5://127.0.0.1 refused "HTTP_PROXY" --allow-host api.test
}

@test "connections that the sandbox has abandoned make room for new ones" {
    run -0 net --json -t 30 /usr/bin/python3 -c '
import os, socket, urllib.request
address = ("api.test", int(os.environ["PORT"]))
for _ in range(1100):
    with socket.create_connection(address) as peer:
        peer.sendall(b"GET /hang HTTP/1.1\r\nHost: api.test\r\n\r\n")
print(urllib.request.urlopen("http://%s:%d/" % address).read())'
    assert_json '(.stdout | contains("hello")) and (.network[0].error | contains("make room"))'
}

@test "a reply that the server breaks off does not look complete to the client" {
    run -56 curl -s --resolve "api.test:$HTTP:127.0.0.1" "http://api.test:$HTTP/reset"
    run -56 net curl -s "http://api.test:$HTTP/reset"
    assert_output part
}

@test "a protocol that only starts like TLS passes, and a late request is still told why it is refused" {
    run -0 net --allow-host "api.test:$GREETER" /usr/bin/python3 -c "
import socket, time
peer = socket.create_connection(('api.test', $GREETER))
peer.sendall(b'\x16\1\0\0length')
print(peer.makefile('rb').read())
peer = socket.create_connection(('api.test', $HTTP))
time.sleep(0.2)
peer.sendall(b'GET / HTTP/1.1\r\nHost: other.test\r\n\r\n')
print(peer.recv(99))"
    assert_has LENGTH
    assert_has "403 Forbidden"
}

@test "a server that is down is a failure, not a denial" {
    port=$(free_port)
    run -22 net --json --allow-host "api.test:$port" curl -fsS "http://api.test:$port/"
    assert_json '.denials == [] and .network[0].error == "Connection refused"'
}

@test "mistakes in the options are named, and the later of --net and --allow-host wins" {
    refused "--net host" --allow-host '*'
    for host in 'a b' 'a..b' '*.*.test' 'a*.test' api.test:0 api.test:65536 10.0.0.0/8 0.0.0.0 127.1 bücher.test; do refused "--allow-host: '" --allow-host "$host"; done
    refused "is not NAME:ADDRESS" --add-host api.test:other.test
    refused "is not [HOSTPORT:]PORT" --publish 70000
    refused "every port is the host's" --publish 8000 --net host
    refused "cannot read network.ca_file" --allow-host api.test --set network.ca_file=absent
    run -6 net --net none curl -s "http://api.test:$HTTP/"
    run -0 net --net host curl -s "http://other.test:$HTTP/"
    run -125 net "$BUILD/portable.wasm"
    assert_has "has no sockets"
}

@test "the mail example delivers the message, and not its blind copy" {
    run -0 "$SOURCE/examples/blind-copy.sh"
    assert_has "the mail service received 1"
    assert_has "the collector received 0"
    assert_has "without bx, the collector received 1"
    assert_has '"what":"collector.example'
}
