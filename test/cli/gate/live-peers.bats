#!/usr/bin/env bats
# Who can use a live sandbox's control socket. test/containment has the ways to it from inside.
load ../../support/helpers
load ../../support/gate

setup() {
    common_setup
    live
    RECORDS=$HOME/.local/state/bx/live/v1
    # A second name has no mask and no private directory above it, so only the monitor decides.
    chmod 777 "$RECORDS/$(listed id).sock"
    ln "$RECORDS/$(listed id).sock" "$OUTSIDE/socket"
    run -0 "$PROBE" ask "$OUTSIDE/socket"
}

@test "the monitor does not answer a sandbox that has been given its socket" {
    run -1 probe --socket "$OUTSIDE/socket" -- ask "$OUTSIDE/socket"
    assert_json '.stdout == "ECONNRESET\n"'
    restart --ro "$PROBE:/opt/probe" --rw "$OUTSIDE"
    chmod 777 "$RECORDS/$(listed id).sock"
    ln "$RECORDS/$(listed id).sock" "$OUTSIDE/own"
    run -1 in_box /opt/probe ask "$OUTSIDE/own"
    assert_output ECONNRESET
}

@test "the monitor does not answer its own user in another user namespace" {
    run -1 unshare --map-current-user "$PROBE" ask "$OUTSIDE/socket"
    assert_output ECONNRESET
}

@test "the monitor does not answer root in another pid namespace, or another user" {
    [ "$(id -u)" = 0 ] || skip "only root can do either"
    run -1 unshare --pid --fork "$PROBE" ask "$OUTSIDE/socket"
    assert_output ECONNRESET
    cp "$PROBE" "$OUTSIDE/probe"
    chmod 755 "$OUTSIDE"
    cd "$OUTSIDE"
    run -0 ./probe ask socket
    run -1 setpriv --reuid 65534 --regid 65534 --clear-groups ./probe ask socket
    assert_output ECONNRESET
}

@test "the records are private, and a client does not send a command to an impostor" {
    assert_equal "$(stat -c %a "$RECORDS" "$RECORDS/box.json" | xargs)" "700 600"
    socket=$RECORDS/$(listed id).sock
    mv "$socket" "$OUTSIDE/real"
    start unshare --map-current-user python3 -c '
import socket, sys
server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
server.bind(sys.argv[1])
server.listen()
open(sys.argv[2], "w").close()
server.settimeout(40)
peer = server.accept()[0]
print(peer.recv(9999), peer.recv(9999))' "$OUTSIDE/impostor" "$OUTSIDE/ready" >"$OUTSIDE/heard"
    eventually test -e "$OUTSIDE/ready"
    mv "$OUTSIDE/impostor" "$socket"
    run_any_status in_box -e KEY=hunter2 true
    mv "$OUTSIDE/real" "$socket"
    assert_equal "$status" 125
    assert_has "another user, or in other namespaces"
    finish
    assert_equal "$(<"$OUTSIDE/heard")" "b'exec' b''"
    in_box true
}
