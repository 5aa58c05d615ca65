#!/usr/bin/env bats
# Several commands in one sandbox, through test/support/sequence.c.

load ../../support/helpers

@test "two commands share one sandbox's files, and each has its own streams and status" {
    run --separate-stderr sequence -w . -- \
        'echo one >/tmp/file; echo two >made; echo out1; echo err1 >&2; exit 3' \
        'cat /tmp/file made; echo err2 >&2' </dev/null
    assert_output $'out1\n[3]\none\ntwo\n[0]'
    assert_equal "$stderr" $'err1\nerr2'
    [ ! -e made ]
    # The control: another sandbox has neither file.
    run sequence -w . -- 'test -e /tmp/file || test -e made' </dev/null
    assert_output '[1]'
}

@test "a later command is confined as the first is" {
    local look='id -u; grep -E "^(Cap|NoNewPrivs|Seccomp:)" /proc/self/status; ls /proc/self/fd; grep -c : /proc/net/dev
        unshare -U true 2>/dev/null || echo no-namespace; touch /usr/file 2>/dev/null || echo read-only
        kill -0 1 2>/dev/null; echo $?; cat /proc/1/environ 2>/dev/null | wc -c; cat /proc/self/cgroup; ulimit -a'
    run sequence -- "($look) >/tmp/first" "($look) >/tmp/second" 'diff /tmp/first /tmp/second && cat /tmp/second' </dev/null
    assert_has $'\n10001\n'
    assert_has $'CapEff:\t0000000000000000\nCapBnd:\t0000000000000000'
    assert_has $'no-namespace\nread-only'
    assert_equal "${lines[-1]}" '[0]'
}

@test "a command that fails, is killed or times out leaves the sandbox usable, and no process behind" {
    local time
    time=$(marker)
    run sequence -t 4s -- '!no-such-program' 'kill -KILL $$' 'exec sleep 30' \
        "sleep $time & echo started" "cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -c 'slee[p] $time'" </dev/null
    assert_has '[127] no-such-program: command not found' "${lines[0]}"
    assert_equal "${lines[*]:1}" '[137] [124] limit:timeout started [0] 0 [1]'
}

@test "each command takes from standard input only what it reads" {
    printf '%s\n' a b c >"$OUTSIDE/lines"
    run sequence -- true cat cat < <(cat "$OUTSIDE/lines")
    assert_output $'[0]\na\nb\nc\n[0]\n[0]'
    run sequence -- 'head -c 2 >/dev/null' cat <"$OUTSIDE/lines"
    assert_output $'[0]\nb\nc\n[0]'
}

@test "each command gets the terminal" {
    needs script
    local look='test -t 0 && test -t 1 && : </dev/tty && echo terminal'
    run script -qec "sequence -- '$look' '$look'" /dev/null </dev/null
    assert_has $'terminal\n[0]\nterminal\n[0]' "${output//$'\r'/}"
}

@test "a later command is held to the memory limit, and hitting it ends the sandbox" {
    run sequence --memory 64Mi -- true '(head -c 300000000 /dev/zero; sleep 5) | tail -c 300000000 >/dev/null' 'echo it-ran' </dev/null
    assert_equal "${lines[0]}" '[0]'
    assert_has limit:memory
    assert_equal "${lines[-1]}" '[125] the sandbox has ended, and can run no further command'
}
