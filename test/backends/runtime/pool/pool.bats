#!/usr/bin/env bats
# The pool's life cycle. `make test-gvisor` runs the shared suites warm.
load ../../../support/helpers

setup() {
    common_setup
    needs runsc
}

teardown() {
    [ -z "${POOL-}" ] || kill -CONT "$POOL" 2>/dev/null || true
    bx pool stop
    common_teardown
}

fill() {
    bx pool start --size 1 --idle 1m "$@"
    POOL=$(bx pool status --json | jq '.pools[0].pid')
}
warm() { bx run --json --untrusted "$@" | jq -r '"\(.warm) \(.stdout)"'; }
ended() { ! ps -o stat= -p "$1" | grep -qv Z; }
pool_processes() { { echo "$POOL" && descendants "$POOL"; } | paste -sd,; }
sockets() { find "$HOME" -type s; }

@test "start returns when the pool is ready; a run takes a sandbox, and the pool refills" {
    assert_equal "$(warm true)" "false "
    run -1 bx pool status
    run -0 bx pool start --untrusted --size 2
    assert_output ""
    run -0 bx pool status --json
    assert_json '.pools[0] | .ready == 2 and .current and .idle_timeout == 1800'
    assert_equal "$(warm printf hello)" "true hello"
    refilled() { [[ $(bx pool status) == "2 of 2 ready, 0 running, 1 served"* ]]; }
    eventually refilled
    fill --size 3
    assert_has "3 of 3 ready" "$(bx pool status)"
    processes=$(pool_processes)
    bx pool stop
    eventually ended "$processes"
    assert_equal "$(sockets)" ""
}

@test "a warm run sees the files as they are now, and nothing of another run's" {
    echo old >file
    fill --ro "$OUTSIDE"
    echo new >file
    echo SECRET >.env
    assert_equal "$(warm -e KEY=1 -c 'cat file .env; ls '"$OUTSIDE"' 2>/dev/null; echo $KEY; touch made /tmp/made ~/made; sleep 9 &' | xargs)" "true new 1"
    fill
    echo newer >file
    assert_equal "$(warm -c 'cat file; find . /tmp ~ -name made; echo $KEY; pgrep sleep' | xargs)" "true newer"
    random() { fill && warm -c 'od -An -N16 -tx1 /dev/urandom'; }
    first=$(random) second=$(random)
    [[ $first == "true "* && $second == "true "* && $first != "$second" ]]
    fill
    assert_equal "$(warm -c 'test -t 3 3</proc/1/fd/0 || printf sealed')" "true sealed"
}

@test "a warm run without a terminal cannot open the engine's, and starts with no signal waiting" {
    opens='if (: </dev/tty) 2>/dev/null; then printf open; else printf shut; fi'
    fill
    assert_equal "$(warm -c "$opens")" "true shut"
    fill
    run -0 script -qec "bx run --untrusted --result '$OUTSIDE/result' -c '$opens'" /dev/null
    assert_equal "$(jq .warm "$OUTSIDE/result") $output" "true open"
    fill
    run -0 env --block-signal=HUP,CONT bx run --json --untrusted /usr/bin/python3 -c 'import signal; print(len(signal.sigpending()))'
    assert_json '.warm and .stdout == "0\n"'
}

@test "a warm run has its own timeout, passes the gate, and is logged" {
    fill -t 1h
    run -126 bx run --untrusted --set tools.deny=sleep sleep 9
    run -124 bx run --json --untrusted -t 300ms sleep 9
    assert_json '.warm and .limits.timeout.value == 0.3'
    assert_equal "$(bx log --json | jq -r '"\(.event) \(.warm)"' | xargs)" "refusal false start null end true"
}

@test "a run of another shape, or of another bx, starts cold" {
    fill
    for options in "-m 256Mi" "--cpus 0.5" "--pids 64" "--allow-host a.test" "--set security.user=5" "--set security.seccomp_allow=mbind"; do
        # shellcheck disable=SC2086
        assert_equal "$(warm $options true)" "false "
    done
    assert_equal "$(ulimit -f 100000 && warm true)" "false "
    cp "$BUILD/bx" "$OUTSIDE/bx"
    assert_equal "$(PATH=$OUTSIDE:$PATH warm true)" "false "
    assert_has "of another bx" "$("$OUTSIDE/bx" pool status)"
    run -0 bx run --json true
    assert_json '.backend == "container" and .warm == false'
    assert_equal "$(warm true)" "true "
}

@test "an empty, stopped or dead pool, or a dead sandbox, means a cold start, and the command runs once" {
    once() { assert_equal "$(warm --write -c 'echo ran >>count')" "false " && assert_equal "$(<count)" ran && rm count; }
    fill
    kill -STOP "$POOL"
    once
    kill -CONT "$POOL"
    fill
    # shellcheck disable=SC2046
    kill -KILL $(pgrep -f '^runsc-sandbox' | grep -Fx "$(descendants "$POOL")")
    assert_has ran "$(warm echo ran)"
    fill --size 2
    # The pool offers a sandbox whose engine is stopped, and so does not answer.
    # shellcheck disable=SC2046
    kill -STOP $(pgrep -f '^runsc-sandbox' | grep -Fx "$(descendants "$POOL")")
    once
    processes=$(pool_processes)
    kill -KILL "$POOL"
    once
    eventually ended "$processes"
    assert_equal "$(sockets)" ""
}

@test "more runs than sandboxes each run exactly once" {
    fill --size 2
    seq 6 | xargs -P6 -I{} bx run --json --untrusted --write -c 'echo {} >>count-{}' >"$OUTSIDE/results"
    assert_equal "$(cat count-* | xargs) $(jq -s 'map(.warm) | unique == [false, true]' "$OUTSIDE/results")" "1 2 3 4 5 6 true"
}

@test "killing the caller ends its run, and killing the pool does not" {
    fill
    sleep=$(marker)
    start bx run --untrusted -c "echo up; sleep $sleep" >"$OUTSIDE/out"
    eventually test -s "$OUTSIDE/out"
    slot_process=$(pgrep -o -P "$POOL")
    processes=$(descendants "$slot_process" | paste -sd,)
    kill -KILL "$PID"
    eventually ended "$slot_process,$processes"
    fill
    start bx run --untrusted --write --result "$OUTSIDE/result" -c 'touch up; until [ -e go ]; do sleep 0.05; done'
    eventually test -e up
    processes=$(pool_processes)
    kill -KILL "$POOL"
    touch go
    finish
    assert_equal "$status $(jq .warm "$OUTSIDE/result")" "0 true"
    eventually ended "$processes"
    assert_equal "$(sockets)$(find /sys/fs/cgroup -name "bx-$slot_process-*" 2>/dev/null)" ""
}

@test "no sandbox and no other user can reach the pool" {
    fill
    socket=$(sockets)
    assert_equal "$(stat -c %a "${socket%/*}")" 700
    run -1 bx run --set gate.approve_from=never --rw "$HOME" test -e "$socket"
    refused "belongs to bx itself" --socket "$socket"
    # A caller in another pid namespace is refused, even if it can reach the socket.
    ln "$socket" "$OUTSIDE/socket"
    ask='import os, socket, struct
peer = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
peer.connect("socket")
try:
    peer.send(struct.pack("IIQ", 1, 0, 0))
    print(len(peer.recv(9999)) > 0)
except OSError:
    print(False)'
    cd "$OUTSIDE"
    assert_equal "$(/usr/bin/python3 -c "$ask") $(bx run --write /usr/bin/python3 -c "$ask")" "True False"
}

@test "a pool ends when bx is replaced, and stop does not wait for a stuck slot process" {
    cp "$BUILD/bx" "$OUTSIDE/bx"
    PATH=$OUTSIDE:$PATH fill
    rm "$OUTSIDE/bx"
    eventually ended "$POOL"
    fill
    processes=$(pool_processes)
    kill -STOP "$(pgrep -P "$POOL")"
    bx pool stop
    eventually ended "$processes"
}

@test "an idle pool ends by itself" {
    fill --idle 500ms
    eventually ended "$(pool_processes)"
    run -1 bx pool status
    assert_equal "$(sockets)" ""
}

@test "in the foreground it tells a service manager when it is ready, and ends on TERM" {
    start python3 -uc '
import socket, sys
manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
manager.bind("notify")
manager.settimeout(30)
print(manager.recv(99).decode())' >"$OUTSIDE/heard"
    eventually test -S notify
    fill
    read -ra unit < <(sed -n 's/^ExecStart=//p' "$SOURCE/examples/systemd/bx-pool.service")
    NOTIFY_SOCKET=$PWD/notify start "${unit[@]}" --size 1
    eventually test -s "$OUTSIDE/heard"
    assert_equal "$(bx pool status --json | jq '.pools[].pid')" "$PID"
    assert_equal "$(<"$OUTSIDE/heard") $(warm -w none true)" "READY=1 true "
    kill "$PID"
    finish
    assert_equal "$status $(sockets)" "0 "
}

@test "mistakes, and a sandbox that cannot be built, fail the start" {
    mistake() { run -125 bx pool start "${@:2}" && assert_has "$1"; }
    mistake "--size" --size 0
    mistake "--idle" --idle soon
    mistake "no command" true
    mistake "a pool is for gvisor" --backend container
    mistake AppArmor --set security.apparmor=absent
    BX_RUNSC=/bin/true mistake "is not gVisor's runsc"
    assert_equal "$(sockets)" ""
}

@test "--timings says where the time went" {
    fill
    run -0 bx run --untrusted --timings true
    assert_has "claim "
    assert_has " ms, warm"
    run -0 bx run --json --timings sleep 0.2
    assert_json '(.timings | keys_unsorted) == ["policy", "gate", "plan", "build", "command", "finish"] and .timings.build + .timings.command >= 200'
}
