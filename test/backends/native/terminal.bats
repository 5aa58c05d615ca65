#!/usr/bin/env bats
# Interactive use, with tmux as the terminal.
load ../../support/helpers

term() { tmux -S "$BATS_TEST_TMPDIR/tmux" -f /dev/null "$@"; }
screen() { term capture-pane -p -J -S -200; }
shows() { screen | grep -qE -- "$1"; }
press() { term send-keys "$@"; }
enter() { term send-keys -l -- "$1" && press Enter; }
see() { eventually shows "$1" || fail "$(screen)"; }
# A kernel may echo Ctrl-Z only after the shell has answered it.
at_prompt() { [[ $(screen | grep . | tail -1) =~ ^"$1"\>\ *(\^Z)?$ ]]; }
prompt() { eventually at_prompt "${1-host}" || fail "$(screen)"; }
raw() { [[ $(stty -F "$(term display -p '#{pane_tty}')") == *-isig* ]]; }
# dash moves its jobs to the foreground through /dev/tty, which has no effect on gVisor.
has_job_control() { [[ $1 != *dash* ]] || ! on gvisor; }

setup() {
    common_setup
    needs tmux
    PS1='host> ' SHELL=/bin/sh term new-session -d -x 100 -y 30 'PS1="host> " env --default-signal bash --norc' 3>&-
    prompt
}

teardown() {
    term kill-server 2>/dev/null || true
    common_teardown
}

@test "the command has a terminal of its own, of the right size" {
    enter "bx run -c 'test -t 0 && test -t 1 && test -t 2 && stty size && echo \$(tty) \$(ls /dev/pts) >/dev/tty'"
    see '^30 100$'
    if on gvisor; then see '^/dev/(tty|console) ptmx$'; else see '^/dev/pts/0 0 ptmx$'; fi
}

@test "a redirected stream is not a terminal, and gets no carriage returns" {
    enter "bx run -c 'test -t 1 || echo piped; test -t 2 && echo still >&2' >'$OUTSIDE/out'"
    see '^still$'
    prompt
    cmp "$OUTSIDE/out" <(echo piped)
}

@test "typed lines arrive, are echoed once, and Ctrl-D ends them" {
    enter "bx run -c 'echo ready; tr a-z A-Z; echo ended'"
    see '^ready$'
    enter whisper
    see '^WHISPER$'
    press C-d
    see '^ended$'
    assert_equal "$(screen | grep -c '^whisper')" 1
}

@test "a program that polls for input gets it" {
    enter "bx run bash -c 'echo ready; read -t 30 a; echo got-\$a; /usr/bin/python3 -c \"import select; p = select.epoll(); p.register(0, 1); p.poll(); print(input().upper())\"'"
    see '^ready$'
    enter one
    see '^got-one$'
    enter two
    see '^TWO$'
}

@test "what is typed ahead stays for the shell" {
    enter "bx run -c 'stty -echo; echo; sleep 0.1; stty echo; echo ready; read a; sleep 0.7; echo got-\$a'"
    see '^ready$'
    enter first
    enter 'echo outside-$((6 * 7))'
    see '^got-first$'
    see '^outside-42$'
}

@test "what is typed ahead stays for the shell while the command waits for something else" {
    # It polls for no event, from memory that it has never touched. On ptrace, runsc then has a host
    # task stopped at a poll whose list cannot be read.
    cat >waits.py <<'END'
import ctypes, mmap, os
untouched = mmap.mmap(-1, 16 << 20, flags=mmap.MAP_PRIVATE)
middle = ctypes.c_char.from_buffer(untouched, 8 << 20)
print("ready")
while not os.path.exists("/o/go"):
    ctypes.CDLL(None).poll(ctypes.byref(middle), 1, 200)
END
    enter "bx run --rw '$OUTSIDE:/o' /usr/bin/python3 waits.py"
    see '^ready$'
    enter 'echo outside-$((6 * 7))'
    sleep 0.5
    touch "$OUTSIDE/go"
    see '^outside-42$'
}

@test "a program with a thread that is always busy gets its input" {
    cat >busy.py <<'END'
import hashlib, os, select, threading, time
def spin(end=time.monotonic() + 60):
    while time.monotonic() < end:
        hashlib.pbkdf2_hmac("sha256", b"", b"", 10**6)
threading.Thread(target=spin, daemon=True).start()
print("ready")
select.select([0], [], [])
print(input().upper(), flush=True)
os._exit(0)
END
    enter "bx run /usr/bin/python3 busy.py"
    see '^ready$'
    enter whisper
    see '^WHISPER$'
}

@test "a password is not echoed" {
    enter "bx run /usr/bin/python3 -c 'import getpass; print(len(getpass.getpass()))'"
    see '^Password:'
    enter hunter2
    see '^7$'
    run ! shows hunter2
}

@test "Ctrl-C interrupts the command, and the loop around it" {
    enter "for i in 1 2; do bx run -c 'echo round-'\$i'; sleep 30'; done"
    see '^round-1$'
    press C-c
    prompt
    enter 'echo status-$?'
    see '^status-130$'
    run ! shows '^round-2$'
}

@test "a command that handles Ctrl-C gets it once, and carries on" {
    enter "bx run -c 'trap \"echo; echo caught\" INT; sh -c \"echo ready; exec sleep 30\"; sleep 0.3; exit 4'; echo status-\$?"
    see '^ready$'
    press C-c
    see '^status-4$'
    assert_equal "$(screen | grep -c '^caught')" 1
}

@test "Ctrl-Z stops the command and fg continues it" {
    enter "bx run --rw '$OUTSIDE:/o' -c 'echo ready; while [ ! -e /o/go ]; do sleep 0.05; done; touch /o/seen; echo continued'"
    see '^ready$'
    press C-z
    see Stopped
    touch "$OUTSIDE/go"
    sleep 0.4
    [ ! -e "$OUTSIDE/seen" ]
    enter fg
    see '^continued$'
}

@test "a resize reaches the command" {
    enter "bx run -c 'trap \"stty size\" WINCH; echo ready; while :; do sleep 0.05; done'"
    see '^ready$'
    term resize-window -x 77 -y 22
    see '^22 77$'
}

@test "a Python REPL: editing, Ctrl-C and Ctrl-D" {
    enter 'bx run /usr/bin/python3 -q; echo status-$?'
    see '^>>>'
    press 6 '*' 8 BSpace 7 Enter
    see '^42$'
    enter 'import time; print("sleep" + "ing"); time.sleep(30)'
    see '^sleeping$'
    press C-c
    see KeyboardInterrupt
    enter 'print("ali" + "ve")'
    see '^alive$'
    press C-d
    see 'status-0$'
}

@test "vim edits a file, and is suspended and resumed" {
    vim=$(command -v vim || command -v vim.tiny) || needs vim
    enter "bx run --write $vim -u NONE -N note"
    see '^~'
    eventually raw
    press i first Escape
    see '^first'
    press C-z
    see Stopped
    run ! raw
    enter fg
    see '^~'
    eventually raw
    press o second Escape
    enter :wq
    eventually test -s note
    prompt
    assert_equal "$(<note)" $'first\nsecond'
}

@test "an interactive shell has job control" {
    enter "bx run -e 'PS1=inner> ' bash --norc"
    see '^inner>'
    enter "sh -c 'echo ready; exec sleep 30'"
    see '^ready$'
    press C-z
    see 'Stopped +sh'
    enter 'echo still-$BX_SANDBOX'
    see '^still-[a-z]+$'
}

@test "Ctrl-Z and Ctrl-C of a shell's job do not reach the script that has started bx" {
    for inner in 'bash --norc' 'dash -i'; do
        has_job_control "$inner" || continue
        enter "clear; sh -c \"bx run -e 'PS1=inner> ' $inner; echo script-ended-\\\$?\""
        for key in C-c C-z; do
            prompt inner
            enter "sh -c 'echo ready-$key; exec sleep 100'"
            see "^ready-$key\$"
            eventually raw
            press "$key"
        done
        prompt inner
        enter 'kill -9 %%; exec true'
        see 'script-ended-0$'
        prompt
        term clear-history
    done
}

@test "what is typed ahead stays for the shell while a script with job control runs" {
    enter "bx run --rw '$OUTSIDE:/o' bash -mc 'sh -c \"echo ready; until [ -e /o/go ]; do sleep 0.05; done\"; true'"
    see '^ready$'
    enter 'echo outside-$((6 * 7))'
    sleep 0.5
    touch "$OUTSIDE/go"
    see '^outside-42$'
}

@test "bx shell is suspended only along with its shell" {
    for inner in /bin/bash /bin/dash; do
        has_job_control "$inner" || continue
        enter "clear; SHELL=$inner bx shell; echo status-\$?"
        see '[$] *$'
        enter "PS1='inner> '"
        prompt inner
        if [ "$inner" = /bin/bash ]; then
            enter suspend
            see 'Stopped +SHELL='
            prompt
            enter 'fg; echo status-$?'
            eventually raw
        fi
        enter "sh -c 'echo ready; exec sleep 100'"
        see '^ready$'
        press C-z
        see 'Stopped +sh'
        prompt inner
        press C-z
        enter 'echo still-$BX_SANDBOX'
        see 'still-[a-z]+$'
        enter 'kill -9 %%; exec sh -c "exit 7"'
        see 'status-7$'
        prompt
        term clear-history
    done
}

@test "the terminal is restored after an exit, a crash, a timeout and a SIGKILL of bx" {
    cat >endings <<'END'
before=$(stty -g)
check() { sleep 0.2; [ "$(stty -g)" = "$before" ] && echo "restored-$1"; }
bx run -c 'stty raw -echo; echo'; check exit
bx run -c 'stty raw -echo; echo; sleep 0.1; kill -SEGV $$'; check crash
bx run -t 1 -c 'stty raw -echo; echo; sleep 30'; check timeout
sh -c 'echo $$ >pid; exec bx run -c "stty raw -echo; echo last; sleep 30"'; check kill
END
    enter 'sh endings'
    see '^last'
    eventually raw
    kill -KILL "$(<pid)"
    for ending in exit crash timeout kill; do see "restored-$ending\$"; done
}

@test "in a pipeline the keys stay with the pager" {
    enter "bx run -c 'echo ready; sleep 2' | sh -c 'read r; echo \$r; sleep 0.5; read k </dev/tty; echo pager-\$k'"
    see '^ready$'
    enter key
    see '^pager-key$'
}

@test "in the background a run neither stops nor takes input" {
    enter "bx run -c 'sleep 0.5; echo from-background' &"
    enter 'echo typed-$((1 + 1))'
    see 'typed-2$'
    see 'from-background$'
    run ! shows Stopped
}

# bats test_tags=run-only
@test "discarded changes get one line on a terminal, unless -q" {
    enter 'bx run -q touch a; bx run true; bx run --write touch b; bx run touch c d; echo finished'
    see '^finished$'
    assert_equal "$(screen | grep '^bx:')" "bx: discarded 2 changes to the project; --keep or --write keeps them"
    run -0 bx run touch c
    assert_output ""
}

@test "closing the terminal ends the run" {
    enter "sh -c 'echo \$\$ >pid; exec bx run -c \"echo ready; sleep 30\"'"
    see '^ready$'
    term kill-server
    ended() { [[ $(ps -o stat= -p "$(<pid)") != [RSD]* ]]; }
    eventually ended
}

@test "with SIGHUP ignored, every read finds the end of a terminal that is closed" {
    enter "(trap '' HUP; bx run -c 'echo rea\"\"dy; bash -c \"until read -t 0; do sleep 0.1; done\"; cat; cat; bash --norc; bash --norc; exit 7'; echo \$? >'$OUTSIDE/status')"
    see '^ready$'
    [ ! -e "$OUTSIDE/status" ]
    term kill-server
    eventually test -s "$OUTSIDE/status"
    assert_equal "$(cat "$OUTSIDE/status")" 7
}
