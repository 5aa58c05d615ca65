#!/usr/bin/env bats
# What is particular to a terminal on gVisor. The rest is in ../native/terminal.bats.
load ../../support/helpers
load engine

term() { tmux -S "$BATS_TEST_TMPDIR/tmux" -f /dev/null "$@"; }
screen() { term capture-pane -p -J; }
shows() { screen | grep -qE -- "$1"; }
see() { eventually shows "$1" || fail "$(screen)"; }
open_terminal() { needs tmux && SHELL=/bin/sh term new-session -d -x 100 -y 30 "$1; sleep 60" 3>&-; }

teardown() {
    term kill-server 2>/dev/null || true
    common_teardown
}

@test "an unread line is left for the shell, even if the engine is still polling the terminal" {
    needs strace
    open_terminal "bx run --untrusted -c 'echo ready; head -n1 >/dev/null; echo read; sleep 0.5'; read left; echo left-\$left"
    see '^ready$'
    sentry=$(pgrep -f '^runsc-sandbox' | grep -Fx "$(descendants "$(term display -p '#{pane_pid}')")" | head -1)
    watching() { grep -qs 'events: *1*80000019' "/proc/$sentry"/fdinfo/*; }
    eventually watching
    # Delays the engine's epoll_ctl, with which it stops polling the terminal.
    start strace -f -o "$OUTSIDE/calls" -e trace=epoll_ctl -e inject=epoll_ctl:delay_enter=300ms -p "$sentry" 2>"$OUTSIDE/strace"
    eventually grep -q attached "$OUTSIDE/strace"
    term send-keys first Enter second Enter
    eventually grep -q 'EPOLL_CTL_DEL.*DELAYED' "$OUTSIDE/calls"
    kill "$PID"
    finish
    see '^left-second$'
}

@test "where runsc can open /dev/tty, so can a child whose descriptors were closed" {
    open_terminal "bx run --untrusted /usr/bin/python3 -c 'import subprocess; subprocess.run([\"sh\", \"-c\", \"echo child >/dev/tty\"]); print(\"parent\", file=open(\"/dev/tty\", \"w\"))'"
    see '^parent$'
    assert_has "dev-tty $(if shows '^child$'; then echo works; else echo broken; fi)" "$(cat "$RECORDS"/*.faults)"
}
