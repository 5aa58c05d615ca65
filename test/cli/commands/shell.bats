#!/usr/bin/env bats
# bx shell.
load ../../support/helpers
load ../../support/live_changes

# session SHELL_TEXT REPLY...: types the text into bx shell on a terminal, and then a reply to each question.
# The reply "hangup" closes the terminal instead, once the shell has printed "ready", and "early"
# types "d" then.
session() {
    /usr/bin/python3 -S - "$@" <<'PYTHON'
import os, pty, signal, sys
signal.alarm(60)
child, terminal = pty.fork()
if child == 0:
    os.execvpe("bx", ["bx", "shell", "-w", "."], {**os.environ, "PAGER": "cat", "NO_COLOR": "1"})
def read_until(text):
    seen = b""
    try:
        while text not in seen:
            seen += os.read(terminal, 4096) or text
    except OSError:
        pass
    print(seen.decode(errors="replace").replace("\r", ""))
os.write(terminal, sys.argv[1].encode() + b"\n")
for reply in sys.argv[2:]:
    read_until(b"ready\r\n" if reply in ("hangup", "early") else b"changes? [k] ")
    if reply == "hangup":
        os.close(terminal)
        sys.exit(0)
    os.write(terminal, b"d\n" if reply == "early" else reply.encode() + b"\n")
read_until(b"\0")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
PYTHON
}

@test "the changes can be viewed and applied, and the status is the shell's" {
    run -7 session 'echo made >file; exit 7' v what a
    assert_has +made
    assert_equal "$(cat file) $(kept_ids) $(bx ls)" 'made  '
}

@test "they can be kept or discarded, and there is no question without changes" {
    run -0 session 'touch file; exit' d
    assert_equal "$(kept_ids)" ''
    run -0 session 'exit'
    assert_lacks 'changes?'
    run -0 session 'touch file; exit' ''
    assert_equal "$(changed latest) $(ls)" '+file '
}

@test "what was typed ahead does not answer the question" {
    run -0 session 'touch file; exec sh -c "echo rea""dy; sleep 1"' early k
    assert_equal "$(changed latest)" +file
}

@test "a terminal that is closed keeps the changes" {
    run -0 session 'touch file; echo rea""dy' hangup
    all_ended() { [ -z "$(bx ls)" ]; }
    eventually all_ended
    assert_equal "$(changed latest)" +file
}

@test "without a terminal it reads commands, and keeps the changes" {
    run -3 bx shell -w . <<<'touch file; exit 3'
    assert_has 'kept 1 change'
    assert_equal "$(changed latest) $(bx ls)" '+file '
}

@test "it is the user's shell if the sandbox has that, and has no time limit unless one is given" {
    SHELL=/bin/dash run -0 bx shell <<<'echo $0'
    assert_output /bin/dash
    SHELL=/no/such/shell run -0 bx shell <<<'echo $0'
    assert_output bash
    assert_equal "$(jq -c 'select(.command == ["bash"] and .limits).limits.timeout.value' ~/.local/state/bx/audit.jsonl | grep -c '[0-9]')" 0
    run -124 bx shell -t 1s <<<'sleep 50'
}

@test "its mistakes are named, and leave no sandbox" {
    for case in 'ls|takes no command' '--json|--json is for bx start' '--parent 1|--parent is for bx start' '--name a/b|cannot be a sandbox' '--memory x|memory'; do
        # shellcheck disable=SC2086
        run -125 bx shell ${case%|*} </dev/null
        assert_has "${case#*|}"
    done
    assert_equal "$(bx ls)" ''
}
