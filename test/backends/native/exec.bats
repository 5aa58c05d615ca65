#!/usr/bin/env bats
# Commands in a live sandbox: what lasts from one to the next, and how each one ends.
load ../../support/helpers

# running TIME: whether the sandbox has a `sleep TIME`. A guest's processes are not the host's.
running() { inside "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -q 'slee[p] $1 '"; }
not_running() { run -1 running "$1"; }

@test "commands share the files, and each has its own streams and status" {
    live -w .
    run -3 --separate-stderr inside 'echo one >/tmp/file; echo two >made; echo three >~/own; echo out; echo err >&2; exit 3'
    assert_output out
    assert_equal "$stderr" err
    run -0 inside 'cat /tmp/file made ~/own'
    assert_output $'one\ntwo\nthree'
    [ ! -e made ]
    live --name other -w .
    run -1 bx exec other -c 'test -e /tmp/file || test -e made || test -e ~/own' </dev/null
}

@test "a command starts at the project's own path, or where --chdir says" {
    mkdir sub
    live -w .
    run -0 inside 'pwd; test -d /work/sub'
    assert_output "$PROJECT"
    run -0 inside --chdir sub pwd
    assert_output "$PROJECT/sub"
    run -0 inside --chdir /tmp pwd
    assert_output /tmp
    # shellcheck disable=SC2088
    run -0 inside --chdir '~/' 'test "$(pwd -P)" = "$HOME"'
    run -125 inside --chdir missing 'echo it-ran'
    assert_has "cannot start in $PROJECT/missing"
    run -0 inside pwd
    assert_output "$PROJECT"
}

@test "-e is for one command, on top of the sandbox's variables" {
    live -e FIRST=sandbox -e SECOND=sandbox
    PASSED=host UNNAMED=host run -0 inside -e SECOND=$'a b\n"c' -e PASSED -e BX_SANDBOX=none 'echo "$FIRST|$SECOND|$PASSED|$UNNAMED|$BX_SANDBOX"'
    assert_output $'sandbox|a b\n"c|host||'"${BACKEND:-container}"
    run -0 inside 'echo "$SECOND|$PASSED"'
    assert_output 'sandbox|'
}

@test "a server that is left in the background lives on, and does not hold the call open" {
    live
    run -0 inside 'cd /tmp; echo served >page; /usr/bin/python3 -u -m http.server 8000 --bind 127.0.0.1 & echo started'
    assert_equal "${lines[0]}" started
    fetch() { [ "$(inside '/usr/bin/python3 -c "import urllib.request as r; print(r.urlopen(\"http://127.0.0.1:8000/page\").read().decode())" 2>/dev/null')" = served ]; }
    eventually fetch
    # It logs each request to the pipe of a call that has returned, and survives that.
    fetch
    has_both_requests() { [ "$(bx logs box | grep -c 'GET /page')" = 2 ]; }
    eventually has_both_requests
}

@test "a background process that never stops writing does not hold the call open either" {
    live
    run -0 inside 'echo first; while echo more; do sleep 0.01; done & sleep 0.1; echo last >&2'
    assert_equal "${lines[0]}" first
    assert_has last
}

@test "many commands run at once, and do not mix" {
    live
    local i pids=()
    # None can end before all have started.
    for i in 1 2 3 4 5 6 7 8; do
        inside "touch /tmp/here$i; until [ \$(ls /tmp/here* | wc -l) = 8 ]; do sleep 0.2; done; seq 2000 | sed s/^/$i-/; exit $i" >"$OUTSIDE/$i" 3>&- &
        pids[i]=$!
    done
    for i in "${!pids[@]}"; do
        wait "${pids[i]}" || echo "status $?" >>"$OUTSIDE/$i"
        cmp "$OUTSIDE/$i" <(seq 2000 | sed "s/^/$i-/" && echo "status $i")
    done
}

@test "a timeout ends the command and all its children, and nothing else" {
    live
    inside 'sleep 50.1 &'
    run -124 inside -t 3s --json 'trap "" TERM; setsid sleep 50.2 & echo began; sleep 50.3'
    assert_json '.status == "timeout" and .stdout == "began\n" and .limits.timeout.value == 3 and .sandbox == "box"'
    not_running 50.2
    not_running 50.3
    running 50.1
}

@test "output that its reader has not taken in time is a timeout, and not a success" {
    live
    # The command ends at once, since two pipes hold all of this.
    write() { inside -t "$1" 'head -c 100000 /dev/zero' || echo $? >"$OUTSIDE/status"; }
    assert_equal "$(write 50s | { sleep 2 && wc -c; })" 100000
    [ ! -e "$OUTSIDE/status" ]
    write 2s | eventually test -s "$OUTSIDE/status"
    assert_equal "$(<"$OUTSIDE/status")" 124
}

@test "the timeout of bx start is for each command, which cannot raise it" {
    live -t 4s
    run -124 inside 'sleep 50'
    run -0 inside -t 3s true
    run -125 inside -t 5s 'echo it-ran'
    assert_lacks it-ran
    run -125 inside -t none 'echo it-ran'
    assert_lacks it-ran
}

@test "the death of the caller ends the command and its children, and nothing else" {
    live
    inside 'sleep 50.1 &'
    start bx exec box -c 'trap "" TERM; setsid sleep 50.2 & sleep 50.3' </dev/null
    eventually running 50.2
    kill -KILL "$PID"
    ended() { ! running 50.2 && ! running 50.3; }
    eventually ended
    running 50.1
    end_is_recorded() { jq -es 'any(.event == "end" and .status == "signaled")' ~/.local/state/bx/audit.jsonl >/dev/null; }
    eventually end_is_recorded
}

@test "an interrupt ends the command and the children that ignore it" {
    live
    start bx exec box -c 'sleep 50.2 & sleep 50.3' </dev/null
    eventually running 50.3
    kill -INT "$PID"
    finish
    assert_equal "$status" 130
    not_running 50.2
}

@test "a command has the umask and the ignored signals of its own caller, not those of bx start" {
    (trap '' INT HUP && umask 077 && live)
    umask 022
    run -130 inside 'umask; kill -INT $$'
    assert_output 0022
    run -0 sh -c "trap '' INT; bx exec box -c 'kill -INT \$\$; echo ignored'" </dev/null
    assert_output ignored
}

@test "a command that is missing, or kills every process, leaves the sandbox usable" {
    live
    run -127 bx exec box no-such-program </dev/null
    assert_has 'no-such-program: command not found in the sandbox'
    run -126 bx exec box /etc/passwd </dev/null
    run -137 inside 'kill -KILL -1; kill -KILL 1; kill -KILL $$'
    run -0 inside 'kill -STOP -1; kill -STOP 1; true'
    run -0 inside 'echo usable'
    assert_output usable
}

@test "a command that is killed for memory leaves the sandbox usable, with its other processes" {
    live --memory 128Mi
    inside 'echo kept >/tmp/file; sleep 50.1 &'
    run -137 bx exec box --json /usr/bin/python3 -c 'import time; held = b"x" * (300 << 20); time.sleep(30)' </dev/null
    assert_json '.status == "memory_limit"'
    run -0 inside --json 'cat /tmp/file'
    assert_json '.stdout == "kept\n" and .denials == []'
    running 50.1
}

@test "memory bounds all the commands together" {
    live --memory 192Mi
    local hold='import time; held = b"x" * (130 << 20); print("held", flush=True); time.sleep'
    bx exec box --detach /usr/bin/python3 -c "$hold(50)"
    held() { bx logs box | grep -q held; }
    eventually held
    run bx exec box --json /usr/bin/python3 -c "$hold(3)" </dev/null
    assert_denied limit memory
}

@test "the limits on processes and disk bound all the commands together" {
    live --pids 12 --disk 4Mi
    inside 'for i in 1 2 3 4 5 6; do sleep 50 & done; head -c 3000000 /dev/zero >/tmp/first'
    run ! inside --json 'head -c 3000000 /dev/zero >/tmp/second'
    assert_denied limit disk
    run -0 inside --json 'rm /tmp/second'
    run ! inside --json 'for i in 1 2 3 4 5 6 7 8; do sleep 50 & done'
    assert_denied limit pids
}

@test "a fractional CPU limit bounds all the commands together" {
    live --cpus 0.25
    inside 'timeout 6 sh -c "while :; do :; done" &'
    run -124 bx exec box --json timeout 3 sh -c 'while :; do :; done' </dev/null
    # A guest counts time that it has spent waiting for the host's processor.
    assert_json ".limits.cpu.value == 0.25 and (.backend != \"container\" or .cpu_ms < 0.22 * .elapsed_ms)"
}

@test "a file as standard input is consumed only as far as it is read" {
    printf '%s\n' a b c >"$OUTSIDE/lines"
    live
    run -0 bash -c 'bx exec box true; bx exec box head -c 2 >/dev/null; bx exec box cat /dev/stdin' <"$OUTSIDE/lines"
    # A virtual machine reads ahead.
    on microvm || assert_output $'b\nc'
}

@test "two commands have terminals at once, and what one leaves in the background survives it" {
    needs script
    live
    start script -qec "bx exec box -c 'test -t 0 && touch /tmp/first; until [ -e /tmp/second ]; do sleep 0.1; done; echo first-ends'" /dev/null >"$OUTSIDE/first" </dev/null
    eventually inside 'test -e /tmp/first'
    run -0 script -qec "bx exec box -c '(until [ -e /tmp/go ]; do sleep 0.1; done; echo late; touch /tmp/survived) & test -t 1 && echo second-ends; touch /tmp/second'" /dev/null </dev/null
    assert_equal "${output//$'\r'/}" second-ends
    finish
    assert_equal "$(tr -d '\r' <"$OUTSIDE/first")" first-ends
    inside 'touch /tmp/go'
    eventually inside 'test -e /tmp/survived'
    has_late_line() { bx logs box | grep -q late; }
    eventually has_late_line
}

@test "--persist carries the directory, the variables and the functions over" {
    mkdir sub
    live -w .
    inside --persist 'cd sub; export SHARED=yes; own=1; greet() { echo "hello $1"; }'
    run -0 inside --persist 'pwd; sh -c "echo \$SHARED"; echo $own; greet you'
    assert_output "$PROJECT/sub"$'\nyes\n1\nhello you'
    run -0 bx exec box --persist -- greet $'it\'s $own\n' </dev/null
    assert_output "hello it's \$own"
    run -0 inside 'pwd; echo "[$SHARED]"'
    assert_output "$PROJECT"$'\n[]'
}

@test "--persist has the streams and statuses of any command, and survives a syntax error" {
    live
    inside --persist 'own=1'
    run -7 --separate-stderr bx exec box --persist -c 'tr a-z A-Z; echo err >&2; (exit 7)' <<<input
    assert_output INPUT
    assert_equal "$stderr" err
    run -2 inside --persist 'echo "unclosed'
    run -127 inside --persist no-such-program
    run -0 inside --persist --json 'echo $own'
    assert_json '.stdout == "1\n" and .notices == []'
}

@test "--persist takes as long a text and as many arguments as any command" {
    live
    local text
    text=$(seq -f "'é%g'" 10000)
    run -0 inside --persist --chdir /tmp "printf %s \"$text\""
    [ "$output" = "$text" ]
    # shellcheck disable=SC2046
    bx exec box --persist -- printf '%s\n' $(seq 30000) </dev/null | cmp - <(seq 30000)
}

@test "--persist gives each call its own status, whatever the shell has been set to do" {
    live
    inside --persist 'trap "echo trapped" ERR DEBUG; set -x; exec >/dev/null 2>&1; echo() { :; }'
    run -3 inside --persist 'sh -c "exit 3"'
    run -4 inside --persist 'sh -c "exit 4"'
    for word in --x if A=b; do
        run -127 bx exec box --persist -- "$word" </dev/null
    done
    run -127 inside --persist -x
}

@test "after exit or a timeout, --persist gets a new shell and a notice" {
    live
    inside --persist 'own=1; sleep 50.1 &'
    run -5 inside --persist 'exit 5'
    run -0 inside --persist --json 'echo "[$own]"; own=2; sleep 50.2 &'
    assert_json '.stdout == "[]\n" and .notices[0].kind == "new_shell"'
    run -124 inside --persist -t 3s 'sleep 50.3; echo it-ran'
    assert_lacks it-ran
    run -0 --separate-stderr inside --persist 'echo "[$own]"'
    assert_output '[]'
    assert_has 'the lasting shell had ended' "$stderr"
    running 50.1
    running 50.2
    not_running 50.3
}

@test "a call that any signal ends does not leave its status to the next" {
    live
    start bx exec box --persist -c 'touch /tmp/began; until [ -e /tmp/go ]; do sleep 0.1; done; (exit 3)' </dev/null
    eventually inside 'test -e /tmp/began'
    kill -PIPE "$PID"
    finish
    assert_equal "$status" 141
    inside 'touch /tmp/go'
    run -4 inside --persist '(exit 4)'
    run -5 inside --persist '(exit 5)'
}

@test "calls to the lasting shell take turns" {
    live
    local i pids=()
    for i in 1 2 3 4; do
        inside --persist 'before=${count:-0}; sleep 0.1; count=$((before + 1))' 3>&- &
        pids+=($!)
    done
    wait "${pids[@]}"
    run -0 inside --persist 'echo $count'
    assert_output 4
}

@test "bx stop ends the calls that wait for the lasting shell, and runs none of them" {
    live
    local i pids=()
    for i in 1 2 3 4; do
        inside --persist 'echo began; sleep 50.1' >>"$OUTSIDE/output" 3>&- &
        pids+=($!)
    done
    all_sent() { [ "$(listed running)" = 4 ] && [ -s "$OUTSIDE/output" ]; }
    eventually all_sent
    run -0 bx stop box
    for i in "${pids[@]}"; do
        wait "$i" || echo $? >>"$OUTSIDE/statuses"
    done
    assert_equal "$(<"$OUTSIDE/output")" began
    assert_equal "$(<"$OUTSIDE/statuses")" $'143\n143\n143\n143'
}

@test "--detach returns at once, and bx logs has the output" {
    live
    run -0 bx logs box
    assert_output ''
    run -0 inside --detach 'echo out; echo err >&2; until [ -e /tmp/go ]; do sleep 0.1; done; echo last; exit 4'
    assert_output ''
    assert_equal "$(listed running)" 1
    start bx logs box --follow >"$OUTSIDE/followed"
    eventually grep -q err "$OUTSIDE/followed"
    inside 'touch /tmp/go'
    finish
    assert_equal "$(<"$OUTSIDE/followed")" $'out\nerr\nlast'
    status_is_recorded() { jq -es 'any(.event == "end" and .exit_code == 4 and .sandbox == "box")' ~/.local/state/bx/audit.jsonl >/dev/null; }
    eventually status_is_recorded
    run -127 bx exec box --detach no-such-program
}

@test "--detach meets --timeout and --persist" {
    live
    inside --detach -t 2s 'sleep 50.1'
    bx logs box --follow
    not_running 50.1
    inside --persist 'cd /tmp; own=1'
    inside --persist --detach 'echo "$own $PWD"; sleep 50.2'
    has_shell_state() { [ "$(bx logs box)" = '1 /tmp' ]; }
    eventually has_shell_state
    run -0 inside --persist 'echo free'
    assert_output free
    running 50.2
}

@test "the log keeps the last megabyte, and says that it has dropped the rest" {
    live
    inside --detach 'seq 400000'
    bx logs box --follow >/dev/null
    bx logs box >"$OUTSIDE/log" 2>"$OUTSIDE/note"
    cmp "$OUTSIDE/log" <(seq 400000 | tail -c 1048576)
    assert_has 'had dropped' "$(<"$OUTSIDE/note")"
}
