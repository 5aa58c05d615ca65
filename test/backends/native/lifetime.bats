#!/usr/bin/env bats
# Signals, the timeout, and that nothing outlives a run.
load ../../support/helpers

# Shell text that leaves a daemon behind, which writes to a granted file for twenty seconds.
heartbeat_daemon() { echo "(setsid sh -c '$1 i=0; while [ \$((i += 1)) -lt 1000 ]; do echo >>/held/beat; sleep 0.02; done' &) >/dev/null 2>&1; until [ -s /held/beat ]; do sleep 0.02; done"; }
daemon_is_running() {
    local before
    before=$(wc -c <"$OUTSIDE/beat")
    sleep 0.4
    [ "$(wc -c <"$OUTSIDE/beat")" != "$before" ]
}
daemon_has_ended() { ! daemon_is_running; }

@test "signals reach the command" {
    for signal in TERM INT HUP QUIT USR1 USR2 ALRM WINCH; do
        start bx run -c "trap 'echo got $signal; exit 3' $signal; echo ready; while :; do sleep 0.05 & wait; done" >"$OUTSIDE/$signal"
        eventually grep -q ready "$OUTSIDE/$signal"
        kill -s "$signal" "$PID"
        finish
        assert_equal "$status $(tail -1 "$OUTSIDE/$signal")" "3 got $signal"
    done
}

@test "a signal that kills the command is in the status and the result" {
    start bx run --result "$OUTSIDE/result" -c 'echo ready; exec sleep 30' >"$OUTSIDE/out"
    eventually grep -q ready "$OUTSIDE/out"
    kill -TERM "$PID"
    finish
    assert_equal "$status" 143
    output=$(<"$OUTSIDE/result")
    assert_json '.status == "signaled" and .signal == 15'
}

@test "the command starts with the caller's umask, and no signal blocked" {
    run -0 sh -c 'umask 027; bx run -c umask'
    assert_output 0027
    run -0 bx run python3 -c 'import signal; print(signal.pthread_sigmask(signal.SIG_BLOCK, []))'
    assert_output "set()"
}

@test "a signal that the caller ignores is ignored, and an ignored SIGCHLD loses no status" {
    run -4 env --ignore-signal=HUP,CHLD bx run -c 'kill -HUP $$; exit 4'
    run -129 env --default-signal bx run -c 'kill -HUP $$; exit 4'
}

@test "the timeout: 124, and one line with the flag" {
    run -124 bx run -t 0.2 -- sleep 30
    assert_one_line
    assert_has "--timeout"
    run -0 bx run -t 20 -- sleep 0.3
    run -0 bx run -t none -- sleep 0.3
}

@test "the timeout sends TERM first, and output up to then is kept" {
    run -124 bx run --json -t 1 -c 'trap "echo cleaned; exit 0" TERM; echo began; sleep 30 & wait'
    assert_json '.status == "timeout" and .stdout == "began\ncleaned\n"'
    assert_denied limit timeout
}

@test "the timeout kills a tree that ignores TERM and has left its session" {
    run -124 timeout -s KILL 20 bx run -t 1 --rw "$OUTSIDE:/held" -c "trap '' TERM; $(heartbeat_daemon ''); while :; do :; done"
    daemon_has_ended
}

# bats test_tags=run-only
@test "the command's exit ends what it left running, by TERM and then KILL" {
    run -6 bx run --rw "$OUTSIDE:/held" -c "$(heartbeat_daemon 'trap "echo >/held/termed" TERM;'); exit 6"
    [ -e "$OUTSIDE/termed" ]
    daemon_has_ended
}

@test "SIGKILL of bx ends the whole tree" {
    start bx run --rw "$OUTSIDE:/held" -c "$(heartbeat_daemon ''); sleep 30"
    eventually test -s "$OUTSIDE/beat"
    eventually daemon_is_running
    kill -KILL "$PID"
    finish
    sleep 0.5
    daemon_has_ended
}

@test "the deadline holds while bx is stopped" {
    start bx run -t "$(on microvm && echo 6 || echo 1.5)" --rw "$OUTSIDE:/held" -c "$(heartbeat_daemon ''); sleep 30" 2>/dev/null
    eventually test -s "$OUTSIDE/beat"
    kill -STOP "$PID"
    eventually daemon_has_ended
    [ "$(wc -c <"$OUTSIDE/beat")" -lt 500 ]
    kill -CONT "$PID"
    finish
    assert_equal "$status" 124
}

@test "a command that stops itself does not stop bx" {
    run -124 timeout -s KILL 20 bx run -t 0.5 -c 'kill -STOP $$'
}

@test "orphans are reaped" {
    run -0 bx run -c '(true &); (true &); sleep 0.3; cat /proc/[0-9]*/stat | grep -c ") Z " || true'
    assert_output 0
}

@test "many runs at once do not mix" {
    COLD=yes
    run -0 sh -c 'seq 24 | xargs -P 8 -I{} bx run -c "echo {} >/tmp/mine; echo {} >mine; cat /tmp/mine mine | uniq" | sort -n | paste -sd" "'
    assert_output "$(seq 24 | paste -sd' ')"
}

# bats test_tags=run-only
@test "a busy background process gets a grace period, and the result counts the processes that were ended" {
    # The busy process starts no program, since on an emulated machine that takes much of the grace period.
    run -0 bx run --json bash -c 'sleep 30 & sleep 30 & sleep 1
        (end=$((${EPOCHREALTIME/.} + 300000)); while ((${EPOCHREALTIME/.} < end)); do :; done; echo finished) &'
    assert_json '.stdout == "finished\n" and .ended_processes == 2'
}
