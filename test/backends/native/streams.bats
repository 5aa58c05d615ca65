#!/usr/bin/env bats
# Standard input, output and error, without a terminal.
load ../../support/helpers

@test "bytes pass exactly, through pipes and through files" {
    head -c 5000000 /dev/urandom >"$OUTSIDE/in"
    bx run cat < <(cat "$OUTSIDE/in") | cmp - "$OUTSIDE/in"
    bx run cat <"$OUTSIDE/in" >"$OUTSIDE/out"
    cmp "$OUTSIDE/out" "$OUTSIDE/in"
    bx run -c 'cat >&2' <"$OUTSIDE/in" 2>&1 >/dev/null | cmp - "$OUTSIDE/in"
}

@test "sockets work as streams, and unread input stays in them" {
    run -0 python3 -c '
import socket, subprocess
ours, theirs = socket.socketpair()
ours.sendall(b"first\nsecond\n")
subprocess.run(["bx", "run", "-c", "read line; echo got $line"], stdin=theirs, stdout=theirs, check=True)
print(ours.recv(99), theirs.recv(99))'
    assert_output "b'got first\\n' b'second\\n'"
}

@test "an idle open stdin does not hang the run" {
    mkfifo "$OUTSIDE/idle"
    run -0 timeout 20 bx run echo finished <>"$OUTSIDE/idle"
    assert_output finished
}

@test "input arrives as it is written, and output as it is made" {
    coproc bx run -c 'while read -r line; do echo "<$line>"; done' 3>&-
    STARTED+=("$COPROC_PID")
    for word in one two; do
        echo "$word" >&"${COPROC[1]}"
        read -t 20 -r reply <&"${COPROC[0]}"
        assert_equal "$reply" "<$word>"
    done
}

@test "bx reads no input that the command did not ask for" {
    loop() { while read -r line; do bx run echo "$line"; done | paste -sd' '; }
    seq 3 >"$OUTSIDE/lines"
    assert_equal "$(seq 3 | loop)" "1 2 3"
    assert_equal "$(loop <"$OUTSIDE/lines")" "1 2 3"
}

@test "input that the command read is consumed, and no more" {
    share() { read -r _ && bx run -c 'read -r line; echo "inside $line"' && cat; }
    seq 4 >"$OUTSIDE/lines"
    assert_equal "$(seq 4 | share)" $'inside 2\n3\n4'
    assert_equal "$(share <"$OUTSIDE/lines")" $'inside 2\n3\n4'
    assert_equal "$({ rm "$OUTSIDE/lines" && share; } <"$OUTSIDE/lines")" $'inside 2\n3\n4'
}

# bats test_tags=run-only
@test "a file as stdin can be read by name, sought in, and not written" {
    printf 'abcdef' >"$OUTSIDE/in"
    on gvisor || chmod 600 "$OUTSIDE/in"
    run -0 bx run -c 'cat /dev/stdin; python3 -c "import os; print(os.lseek(0, -2, 2))"' <"$OUTSIDE/in"
    assert_output abcdef4
    bx run -c 'echo x >/proc/self/fd/0 || true' <"$OUTSIDE/in"
    chmod 600 "$OUTSIDE/in"
    assert_equal "$(bx run cat /dev/stdin <"$OUTSIDE/in")" abcdef
    harm='echo x >/proc/self/fd/0; chmod 777 /proc/self/fd/0; true'
    bx run -c "$harm" <"$OUTSIDE/in"
    assert_equal "$(stat -c %a "$OUTSIDE/in") $(<"$OUTSIDE/in")" "600 abcdef"
    sh -c "$harm" <"$OUTSIDE/in"
    assert_equal "$(stat -c %a "$OUTSIDE/in") $(<"$OUTSIDE/in")" "777 x"
}

@test "a command cannot write to its input pipe for the next reader" {
    plant='echo planted >/proc/self/fd/0; true'
    assert_lacks planted "$(echo own | { bx run -c "$plant"; cat; })"
    assert_has planted "$(echo own | { sh -c "$plant"; cat; })"
}

@test "a command cannot read what others wrote to its output pipe" {
    steal='exec 3>&1; chmod 666 /proc/self/fd/3; timeout 1 head -1 /proc/self/fd/3 >&2'
    share() { { echo earlier && { "$@" "$steal" || true; } && touch "$OUTSIDE/$1"; } | { eventually test -e "$OUTSIDE/$1" && cat; }; }
    assert_equal "$(share bx run -c 2>/dev/null)" earlier
    assert_equal "$(share sh -c 2>/dev/null)" ""
}

@test "a log that is appended to can be neither read nor truncated" {
    echo earlier >"$OUTSIDE/log"
    peek='timeout 0.3 head -1 /proc/self/fd/3 >&2; : >/proc/self/fd/3'
    run sh -c 'bx run -c "exec 3>&1; $1" >>"$2"' - "$peek" "$OUTSIDE/log"
    assert_lacks earlier
    assert_equal "$(<"$OUTSIDE/log")" earlier
    run sh -c 'sh -c "exec 3>&1; $1" >>"$2"' - "$peek" "$OUTSIDE/log"
    assert_has earlier
    [ ! -s "$OUTSIDE/log" ]
}

@test "a directory as stdin is refused" {
    refused "standard input is a directory" <"$OUTSIDE"
}

@test "no other descriptor is inherited" {
    run ! bx run -c 'cat <&7' 7<"$OUTSIDE/canary"
    assert_has "Bad file descriptor"
    assert_lacks canary
    run -0 sh -c 'cat <&7' 7<"$OUTSIDE/canary"
    run -0 bx run -c 'ls /proc/$$/fd' 7<"$OUTSIDE/canary"
    assert_output $'0\n1\n2'
}

@test "2>&1 keeps the order" {
    both='i=0; while [ $i -lt 500 ]; do echo $((i += 1)); echo $((i += 1)) >&2; done'
    bx run -c "$both" 2>&1 | cmp - <(seq 500)
    bx run -c "$both" >"$OUTSIDE/out" 2>&1
    cmp "$OUTSIDE/out" <(seq 500)
}

@test "closing the output pipe ends the writer" {
    run -0 timeout 20 bash -c 'env --default-signal bx run -- yes | head -1; echo "${PIPESTATUS[0]}"'
    assert_output $'y\n141'
}

@test "closing the output pipe ends only the writer" {
    env --default-signal bx run --write -c 'seq 1000000; echo $? >after' | head -1
    assert_equal "$(<after)" 141
}

@test "a reader that stops reading does not delay the timeout" {
    mkfifo "$OUTSIDE/stalled"
    run -124 timeout -s KILL 20 sh -c 'exec bx run -t 0.3 -- yes 1<>"$1"' - "$OUTSIDE/stalled"
    run -124 timeout -s KILL 20 sh -c 'exec bx run -t 0.3 --result /dev/null -- yes 1<>"$1"' - "$OUTSIDE/stalled"
}

@test "a slow reader gets everything" {
    assert_equal "$(bx run -- head -c 300000 /dev/zero | { sleep 0.5 && wc -c; })" 300000
}

@test "output that cannot be written is an error, not a success" {
    run -125 sh -c 'bx run echo lost >/dev/full'
    assert_has "No space left on device"
}

@test "closed streams stay closed, and harm nothing" {
    run -0 sh -c 'bx run -c "ls /proc/\$\$/fd" <&- 2>&-'
    assert_output 1
    run -5 sh -c 'bx run -c "exit 5" <&- >&- 2>&-'
}

@test "/dev/stdin, /dev/stdout and /dev/stderr can be opened" {
    run -0 --separate-stderr bx run -c 'cat /dev/stdin >/dev/stdout; echo two >/dev/stderr' <<<one
    assert_equal "$output $stderr" "one two"
}

@test "late output from a process substitution is not lost" {
    run -0 bx run bash -c 'cat <(echo in); echo out > >(cat)'
    assert_output $'in\nout'
}

@test "captured output takes no more memory as it grows" {
    peak() { python3 -c '
import resource, subprocess, sys
subprocess.run(["bx", "run", "--json", "head", "-c", sys.argv[1], "/dev/zero"], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)' "$1"; }
    [ "$(peak 200M)" -lt $(($(peak 2M) + 50000)) ]
}

# bats test_tags=run-only
@test "a command whose output goes to a file in the project does not read that output back" {
    seq 200000 >a
    for mode in cow rw; do
        bx run --set filesystem.mode=$mode -c 'cat a; sleep 0.2; head -c 5M z' >z
        cmp a z
    done
}

# bats test_tags=run-only
@test "a run that is refused for its input keeps nothing" {
    run -125 bx run --json --keep true <"$OUTSIDE"
    assert_json '.changes == null'
}
