#!/usr/bin/env bats
# Init keeps the timeout too.
load ../../support/helpers

@test "init ends the run at its deadline while bx is stopped" {
    start bx run -t 2 --write -c 'touch early; sleep 9; touch late' 2>/dev/null
    eventually test -e early
    kill -STOP "$PID"
    # Until bx goes on, nothing reaps its init.
    eventually pgrep --runstates Z -P "$PID"
    kill -CONT "$PID"
    finish
    [ ! -e late ]
    assert_equal "$status" 124
}
