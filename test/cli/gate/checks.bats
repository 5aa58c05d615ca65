#!/usr/bin/env bats
# Single checks of the gate that another check would mask in a broader test.
load ../../support/helpers
load ../../support/gate

@test "max_level refuses a run above it" {
    ini ceiling 'filesystem.mode = rw' 'gate.max_level = L1'
    denied ceiling gate.max_level --ceiling "$OUTSIDE/ceiling.ini" --write touch made
    [ ! -e made ]
    ini ceiling 'filesystem.mode = rw' 'gate.max_level = L2'
    run -0 bx run --ceiling "$OUTSIDE/ceiling.ini" --write touch made
}

@test "what was typed before the question is no answer to it" {
    # typing EARLY LATE: types EARLY before bx starts, and LATE once it has asked.
    typing() {
        python3 -c '
import os, pty, select, sys
child, terminal = pty.fork()
if child == 0:
    select.select([0], [], [])
    os.execvp("bx", ["bx", "run", "--set", "gate.approve_from=L0", "true"])
os.write(terminal, sys.argv[1].encode() + b"\n")
shown = b""
try:
    while more := os.read(terminal, 65536):
        if (shown := shown + more).endswith(b"[y/N] "):
            os.write(terminal, sys.argv[2].encode() + b"\n")
except OSError:
    pass
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))' "$@"
    }
    run -126 typing y n
    run -0 typing n y
}

@test "a ceiling's approver is not looked for in the project or on PATH" {
    ini ceiling 'gate.approver = ./approve'
    refused "needs an absolute path" --ceiling "$OUTSIDE/ceiling.ini"
    ini ceiling 'gate.approver = /bin/true'
    run -0 bx run --ceiling "$OUTSIDE/ceiling.ini" true
}

@test "of several ceilings the strictest rule holds, in either order" {
    ini loose 'gate.approve_from = never' 'audit.mode = off'
    run -0 bx run --ceiling "$OUTSIDE/loose.ini" true
    [ ! -e "$(log_file)" ]
    for order in 'strict loose' 'loose strict'; do
        both=(--ceiling "$OUTSIDE/${order% *}.ini" --ceiling "$OUTSIDE/${order#* }.ini")
        ini strict 'audit.mode = on'
        rm -f "$(log_file)"
        run -0 bx run "${both[@]}" true
        assert_equal "$(events)" "start end"
        ini strict 'gate.approve_from = L1'
        run -126 setsid -w bx run --json "${both[@]}" true
        assert_denied approval "it is level L1"
        ini strict 'gate.max_level = L0'
        denied ceiling gate.max_level "${both[@]}" true
        ini strict 'gate.require_token = true'
        denied token missing "${both[@]}" true
    done
}

@test "a ceiling's tool rules hold for a request that has none" {
    ini ceiling 'tools.deny = id'
    denied tool 'deny = id' --ceiling "$OUTSIDE/ceiling.ini" id
    run -0 bx run --ceiling "$OUTSIDE/ceiling.ini" true
}

@test "a place to copy out to cannot be mounted" {
    ini ceiling "filesystem.copy_out = .:$OUTSIDE"
    export BX_CEILING=$OUTSIDE/ceiling.ini
    denied ceiling filesystem.rw --rw "$OUTSIDE" true
    denied ceiling filesystem.ro --ro "$OUTSIDE" true
    run -0 bx run --copy-out "out:$OUTSIDE/out" -c 'mkdir out; touch out/made'
    [ -e "$OUTSIDE/out/made" ]
}

@test "a ceiling's denied calls are denied to a request that names none" {
    ini ceiling 'security.seccomp_deny = mkdir, mkdirat'
    run -1 bx run --ceiling "$OUTSIDE/ceiling.ini" mkdir made
    assert_has "Operation not permitted"
    run -0 bx run mkdir made
}

@test "each setting of a ceiling refuses a looser value, and accepts an equal one" {
    echo >"$OUTSIDE/ca.pem"
    while read -r key own looser; do
        ini ceiling "$key = $own"
        denied ceiling "$key" --ceiling "$OUTSIDE/ceiling.ini" --set "$key=$looser" true
        run -0 bx run --ceiling "$OUTSIDE/ceiling.ini" --set "$key=$own" true
    done <<END
security.seccomp strict default
sandbox.backend container gvisor
network.ca_file none $OUTSIDE/ca.pem
resource_limits.output 1Ki 2Ki
END
}

@test "the command does not inherit BX_TOKEN, even with -e '*'" {
    bx token keygen
    token=$(bx token issue -e '*' --tool env)
    OTHER=passed BX_TOKEN=$token run -0 bx run env
    assert_has OTHER=passed
    assert_lacks BX_TOKEN=
}

@test "a token for a higher level than its grants need is approved too, and none is issued for a lower one" {
    bx token keygen
    run -0 bx token issue --level L2 --write --tool true
    run -126 bx token issue --level L1 --write --tool true
    assert_has "its grants are L2"
    approver 1
    run -126 bx token issue --level L3 --set "gate.approver=$APPROVER" -- true
    assert_has "a token of level L3" "$(<"$OUTSIDE/requests")"
    approver 0
    run -0 bx token issue --level L3 --set "gate.approver=$APPROVER" -- true
}

# while_the_log_is_locked FILE BX_RUN_ARGUMENT...: FILE appears while the run waits to log its start.
while_the_log_is_locked() {
    local file=$1 lock
    shift
    bx run true
    exec {lock}<"$(log_file)"
    flock "$lock"
    start bx run "$@" >"$OUTSIDE/seen" {lock}<&-
    # It tries the lock again after each nap.
    eventually grep -qs nanosleep "/proc/$PID/wchan"
    echo private >"$file"
    exec {lock}<&-
    finish
    output=$(<"$OUTSIDE/seen")
}

@test "a file that appears after the gate, while the run waits for the log, is hidden all the same" {
    ini ceiling "filesystem.workspace = $PROJECT"
    while_the_log_is_locked plain --ceiling "$OUTSIDE/ceiling.ini" cat plain
    assert_output private
    while_the_log_is_locked .env --ceiling "$OUTSIDE/ceiling.ini" -c 'cat .env; echo end'
    assert_output end
    while_the_log_is_locked key --secret K@example.test --set "secret.K.from=file:$PROJECT/key" -c 'cat key; echo end'
    assert_output end
}
