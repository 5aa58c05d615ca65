#!/usr/bin/env bats
# Landlock. The second test host always has it.
load ../../support/helpers

setup() {
    common_setup
    [ -n "${BX_TEST_DELEGATED-}" ] || bx run --json true | jq -e .landlock || skip "this kernel has no Landlock"
}

@test "a host directory whose descriptor arrives over a granted socket cannot be read" {
    chmod 755 "$OUTSIDE"
    start "$PROBE" lend "$HOME/socket" "$OUTSIDE"
    eventually test -S "$HOME/socket"
    run -1 probe --socket "$HOME/socket:/socket" -- borrow /socket canary
    assert_json '.landlock and .stdout == "EACCES\n"'
    run -0 probe --socket "$HOME/socket:/socket" --set security.seccomp_allow=mount -- borrow /socket canary
    assert_json '.landlock == false'
}

@test "all that is granted still works" {
    mkdir "$OUTSIDE/dir" sub
    echo input >"$HOME/input"
    echo text | tee "$OUTSIDE/file" >sub/old
    run -0 bx run --json --rw "$OUTSIDE/dir:/dir" --rw "$OUTSIDE/file:/file" --ro "$OUTSIDE/canary:/canary" --tmpfs /own:1Mi -c '
        set -e; cat /dev/stdin /canary >/dev/stdout; echo new >/file; echo x >/dev/null; echo name >/proc/self/comm; : </dev/ptmx
        for d in /work /dir /own /tmp /dev/shm "$HOME"; do
            cd $d; mkdir a b; echo x >a/f; ln a/f b/g; mv a/f b; ln -s f b/l; mkfifo b/p; rm -r a b
        done' <"$HOME/input"
    assert_json '.landlock and .stdout == "input\ncanary\n"'
    assert_equal "$(<"$OUTSIDE/file")" new
    bx run -c 'cat /dev/stdin >/dev/stdout' </dev/null >/dev/null
}
