#!/usr/bin/env bats
# Init enforces the timeout too, in case bx cannot.
load ../../support/helpers

@test "init ends the run at its deadline while bx is stopped" {
    start bx run -t 2 --write -c 'touch early; sleep 9; touch late' 2>/dev/null
    eventually test -e early
    kill -STOP "$PID"
    # Nothing reaps init until bx is continued.
    eventually pgrep --runstates Z -P "$PID"
    kill -CONT "$PID"
    finish
    [ ! -e late ]
    assert_equal "$status" 124
}
