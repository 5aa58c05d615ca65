#!/usr/bin/env bats
# Tool rules, levels and approval.
load ../../support/helpers
load ../../support/gate

# answer TEXT BX_ARGUMENT...: runs bx on a terminal with "y" on its standard input, and types TEXT once asked.
answer() {
    python3 -c '
import os, pty, sys
child, terminal = pty.fork()
if child == 0:
    reading, writing = os.pipe()
    os.write(writing, b"y\n")
    os.close(writing)
    os.dup2(reading, 0)
    os.execvp("bx", ["bx"] + sys.argv[2:])
try:
    while shown := os.read(terminal, 65536):
        sys.stdout.buffer.write(shown)
        if shown.endswith(b"[y/N] "):
            os.write(terminal, sys.argv[1].encode())
except OSError:
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))' "$@"
}

@test "rules match argument by argument; deny wins, then ask" {
    ini rules '[tools]' 'allow = echo status *' 'allow = echo "a b" -?' 'allow = true' 'ask = echo status --hard' 'deny = echo ** --force **'
    export BX_PROFILE=$OUTSIDE/rules.ini
    for command in 'echo status' 'echo status -s x' 'echo "a b" -n' /usr/bin/true; do eval "run -0 bx run $command"; done
    for command in 'echo statuses' 'echo "status -s"' 'echo a b -n' 'true x' ls ./true /tmp/true; do eval "denied tool 'no allow rule' $command"; done
    denied tool 'deny = echo ** --force **' echo status --hard --force
    assert_json '.error | contains("rules.ini:6")'
    run -126 setsid -w bx run --json echo status --hard
    assert_json '.level == "L3" and .denials[0].kind == "approval"'
}

@test "a denied program is denied under any path, and without an allow line the rest runs" {
    cp /usr/bin/id id
    for program in id ./id /usr/bin/id; do denied tool 'deny = id' --set tools.deny=id "$program" -u; done
    run -0 bx run --set tools.deny=id whoami
}

@test "shell text is never taken for the command that it starts with" {
    denied tool 'no allow rule' --set 'tools.allow=echo *' -c 'echo harmless'
    denied tool 'no allow rule' --set 'tools.allow=echo *' sh -c 'echo harmless; id'
    denied tool 'deny = id *' --set 'tools.deny=id *' -c 'echo $(id -u)'
    run -0 bx run --set 'tools.allow=sh -c "echo *"' -c 'echo *'
    denied tool 'no allow rule' --set 'tools.allow=sh -c "echo *"' -c 'echo ; id'
}

@test "a malformed rule is refused" {
    refused "quote that is not closed" --set 'tools.deny=python3 -c "print(1, 2)"'
    refused "is not one program" --set 'tools.helpers=cat id'
    refused "is not one of L0" --set gate.approve_from=L4
}

@test "the level follows from the grants" {
    level() { bx run --json --set gate.approve_from=never "$@" true | jq -r .level; }
    listen_on "$OUTSIDE/socket"
    assert_equal "$(level -w none) $(level) $(level -w none --ro "$OUTSIDE") $(level --keep)" "L0 L1 L1 L1"
    assert_equal "$(level --write) $(level --net host) $(level --allow-host a.test) $(level --socket "$OUTSIDE/socket") $(level --copy-out ".:$OUTSIDE/out")" "L2 L2 L2 L2 L2"
    assert_equal "$(level --rw "$HOME") $(level --rw "$BATS_TEST_TMPDIR") $(level --copy-out ".:$HOME") $(level --set tools.ask=true)" "L3 L3 L3 L3"
    assert_equal "$(level --untrusted --net host) $(level --untrusted --socket "$OUTSIDE/socket")" "L3 L3"
}

@test "only runs at or above approve_from ask, and the approver gets the request as JSON" {
    approver 0
    bx run --set "gate.approver=$APPROVER" --write true
    [ ! -e "$OUTSIDE/requests" ]
    run -0 bx run --set "gate.approver=$APPROVER" --set gate.approve_from=L2 --write -e KEY=hunter2 echo $'a"\nb'
    output=$(<"$OUTSIDE/requests")
    assert_json '.command == ["echo", "a\"\nb"] and .level == "L2" and .paths == [{path: "'"$PROJECT"'", access: "write"}]'
    assert_lacks hunter2
    assert_equal "$(events)" "start end approval start end"
}

@test "a refusal, a failure, no answer or no terminal all count as no" {
    approver 1
    for program in "$APPROVER" /absent; do
        run -126 --separate-stderr bx run --json --set "gate.approver=$program" --set gate.approve_from=L0 --write touch made
        assert_denied approval "it is level L2"
    done
    sleep=$(marker)
    run -126 bx run --set "gate.approver=sleep $sleep" --set gate.approval_timeout=200ms --set gate.approve_from=L0 --write touch made
    assert_has "no answer within 200ms"
    eventually gone "$sleep"
    run -126 setsid -w bx run --rw "$HOME" --write touch made <<<y
    assert_has "no terminal to ask on"
    [ ! -e made ]
}

@test "the terminal is asked, never standard input, and is shown everything, escaped" {
    long=$(printf 'x%.0s' {1..3000})
    run -0 answer $'y\n' run --rw "$HOME" --allow-host a.test sh -c 'cat >~/made' $'\e[2K\r\u202e' "$long-end"
    for shown in "writes    $HOME" "reads     $PROJECT" "egress_allowlist = a.test" '\x1b[2K\x0d\xe2\x80\xae' "$long-end"; do assert_has "$shown"; done
    assert_lacks $'\e'
    assert_equal "$(<"$HOME/made")" y
    for text in $'n\n' $'\n' $'yes no\n' $'\4'; do run -126 answer "$text" run --rw "$HOME" touch "$HOME/refused"; done
    run -126 answer "" run --set gate.approval_timeout=300ms --rw "$HOME" touch "$HOME/refused"
    assert_has "nobody approved it within 300ms"
    [ ! -e "$HOME/refused" ]
}

@test "a run whose path is swapped while approval is pending does not start" {
    mkdir "$OUTSIDE/asked" "$OUTSIDE/other"
    ln -s asked "$OUTSIDE/link"
    approver 0 "ln -sfn other $OUTSIDE/link"
    options=(--set "gate.approver=$APPROVER" --set gate.approve_from=L2 --rw "$OUTSIDE/link:/data")
    refused "since the run was judged" "${options[@]}"
    run -0 bx run "${options[@]}" true
}
