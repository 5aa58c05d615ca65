#!/usr/bin/env bats
# Many commands through one tunnel, and what the guest's kernel holds between them.
load ../../support/helpers
load ../../support/network

setup() {
    BACKEND=microvm
    common_setup
}

# Shell text that writes more than the host's pipes hold, and less than the tunnel does.
OVERFLOW='seq 45000'

# stalled [EXEC_OPTION...] TEXT: starts it, and waits until it has ended in the guest. Its output is in descriptor 5, unread.
stalled() {
    mkfifo "$OUTSIDE/pipe"
    # shellcheck disable=SC2016
    start sh -c 'exec "$@" >"$0"' "$OUTSIDE/pipe" bx exec box "${@:1:$#-1}" -c "${*: -1}; touch /tmp/written" </dev/null
    exec 5<"$OUTSIDE/pipe"
    eventually inside 'test -e /tmp/written'
}

# of_sandbox PATTERN: the process of the sandbox that has this command line.
of_sandbox() { pgrep -f "$1" | grep -xF -f <(descendants "$(listed pid)"); }

@test "a reader that stalls holds up no other command, and still gets all its output" {
    live
    stalled "$OVERFLOW"
    assert_equal "$(inside 'seq 200000' | cksum)" "$(seq 200000 | cksum)"
    assert_equal "$(listed running)" 1
    cmp - <($OVERFLOW) <&5
    finish
    assert_equal "$status" 0
}

@test "the timeout ends the wait for a reader, and the sandbox goes on" {
    live
    stalled -t 30s "$OVERFLOW"
    finish
    assert_equal "$status" 124
    run -0 inside 'echo usable'
    assert_output usable
}

@test "bx stop does not wait for a reader, and the command that it cuts short has not succeeded" {
    live
    stalled "$OVERFLOW"
    bx stop box
    cat <&5 >/dev/null
    finish
    ((status == 143 || status == 137))
}

@test "commands at once each take only what they read of their input, and each gets its own SIGPIPE" {
    live
    local i pids=()
    for i in 1 2 3 4; do
        seq "$i" 50000 | { bx exec box -c 'read -r a; read -r b; echo "$b"; head -c 100000' && cat; } >"$OUTSIDE/in$i" 3>&- &
        pids+=($!)
        { inside "yes $i" || echo "$?" >"$OUTSIDE/status$i"; } 3>&- | head -1 >"$OUTSIDE/out$i" &
        pids+=($!)
    done
    wait "${pids[@]}"
    for i in 1 2 3 4; do
        cmp "$OUTSIDE/in$i" <(seq $((i + 1)) 50000)
        eventually test -s "$OUTSIDE/status$i"
        assert_equal "$(cat "$OUTSIDE/out$i" "$OUTSIDE/status$i")" "$i"$'\n141'
    done
}

@test "commands at once each have a terminal, with its own size and keys" {
    live
    run -0 python3 -c '
import fcntl, os, pty, struct, termios
def resize(master, rows):
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, 80, 0, 0))
def line(master):
    return b"".join(iter(lambda: os.read(master, 1), b"\n")).decode().strip()
text = "stty -icanon -echo; echo ready; read key; until [ \"$(stty size)\" != \"0 0\" ]; do sleep 0.1; done; echo $key $(stty size); exit $key"
calls = {}
for key in 1, 2, 3:
    calls[key] = pid, master = pty.fork()
    if pid == 0:
        os.execvp("bx", ["bx", "exec", "box", "-q", "-t", "60", "-c", text])
    assert line(master) == "ready"
for key, (pid, master) in calls.items():
    resize(master, 30 + key)
    os.write(master, b"%d\n" % key)
for pid, master in calls.values():
    print(line(master), os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))'
    assert_output $'1 31 80 1\n2 32 80 2\n3 33 80 3'
}

@test "long command lines that together are more than the tunnel holds all arrive" {
    live
    local i word pids=()
    word=$(head -c 100000 /dev/zero | tr '\0' x)
    for i in 1 2 3 4 5 6 7 8 9 10 11 12; do
        bx exec box sh -c 'echo "$# ${#9}"' - "$word"{,,,,,,,,,,,,,,} </dev/null >>"$OUTSIDE/out" 3>&- &
        pids+=($!)
    done
    wait "${pids[@]}"
    assert_equal "$(uniq -c "$OUTSIDE/out" | xargs)" '12 15 100000'
}

@test "commands leave no descriptor behind, in the bridge or in the guest" {
    live
    local bridge
    bridge=$(of_sandbox '^\S*bx __bridge')
    # The guest counts a file for a moment after it is closed.
    open_files() { echo "$(find "/proc/$bridge/fd" -mindepth 1 | wc -l) $(inside 'sleep 0.5; cut -f1 /proc/sys/fs/file-nr')"; }
    read -r in_bridge in_guest < <(open_files)
    for _ in $(seq 20); do
        echo unread | bx exec box true
        run -127 bx exec box no-such-program <<<unread
        inside --detach true
        script -qec 'bx exec box -q true' /dev/null </dev/null
    done
    as_before() {
        local now
        read -ra now < <(open_files)
        # The guest's figure is exact only to a batch of 32 for each processor.
        ((now[0] <= in_bridge && now[1] <= in_guest + 32))
    }
    eventually as_before
}

@test "what is written through a mapping reaches the host when the command ends, and while it runs" {
    local write='import mmap, sys, time
file = open(sys.argv[1], "w+b", buffering=0)
file.write(b"before")
held = mmap.mmap(file.fileno(), 0)
held[:] = b"mapped"
time.sleep(int(sys.argv[2]))'
    live -w .
    bx exec box /usr/bin/python3 -c "$write" /tmp/ended 0 </dev/null
    assert_equal "$(bx cp box:/tmp/ended -)" mapped
    # Left to itself, the kernel would wait half a minute.
    (($(inside 'cat /proc/sys/vm/dirty_expire_centisecs') <= 200))
    bx exec box --detach /usr/bin/python3 -c "$write" running 200
    flushed() { [ "$(bx cp box:running - 2>/dev/null)" = mapped ]; }
    eventually flushed
}

@test "a file that bx cp replaces is seen anew, though the guest has cached it and its size is the same" {
    echo old >tracked
    live -w .
    inside 'echo old | tee /tmp/file ~/file >/dev/null; cat /tmp/file ~/file tracked'
    inside --detach 'until grep -q new /tmp/file; do sleep 0.1; done; echo noticed'
    for place in /tmp/file \~/file tracked; do echo new | bx cp - "box:$place"; done
    noticed() { [ "$(bx logs box)" = noticed ]; }
    eventually noticed
    run -0 inside 'cat /tmp/file ~/file tracked'
    assert_output $'new\nnew\nnew'
}

@test "the host's edits show in the project and in read-only grants, also while a process has the file open" {
    mkdir "$OUTSIDE/directory"
    local files=(tracked "$OUTSIDE/directory/file" "$OUTSIDE/single") show='cat tracked /directory/file /single'
    echo old | tee "${files[@]}"
    live -w . --ro "$OUTSIDE/directory:/directory" --ro "$OUTSIDE/single:/single"
    inside "$show; sleep 100 3<tracked 4</directory/file 5</single &"
    for text in new 'much longer'; do
        echo "$text" | tee "${files[@]}"
        run -0 inside "$show"
        assert_output "$text"$'\n'"$text"$'\n'"$text"
    done
    run -1 inside 'test -w /directory || test -w /single'
}

@test "under tool rules, a program runs from a read-only grant, and not from a writable place in it" {
    mkdir -p "$OUTSIDE/tools/scratch"
    cp /bin/echo "$OUTSIDE/tools/echo"
    local try='/tools/echo granted; cp /tools/echo /tools/scratch/ && /tools/scratch/echo written'
    local grants=(--ro "$OUTSIDE/tools:/tools" --tmpfs /tools/scratch)
    live "${grants[@]}" --name free
    run -0 bx exec free -c "$try" </dev/null
    assert_output $'granted\nwritten'
    live "${grants[@]}" --set 'tools.allow=sh *' --set tools.helpers=cp
    run -126 --separate-stderr bx exec box sh -c "$try" </dev/null
    assert_output granted
}

@test "a command is told only of the limits that were hit while it ran" {
    live --memory 96Mi --pids 6
    run -137 bx exec box --json /usr/bin/python3 -c 'held = b"x" * (200 << 20)' </dev/null
    assert_json '[.denials[].what] == ["memory"]'
    run ! inside --json 'for i in 1 2 3 4 5 6 7 8; do sleep 5 & done'
    assert_json '[.denials[].what] == ["pids"]'
    inside 'kill -KILL -1'
    run -1 inside --json false
    assert_json '.denials == []'
}

@test "a sandbox that is full of processes still runs the command that ends them" {
    live --pids 6
    # Each of these takes the place of a process that was forked for the next command.
    for _ in 1 2 3 4 5 6 7; do bx exec box --detach sleep 100; done
    run ! inside --json 'true & wait'
    assert_denied limit pids
    run -0 inside 'kill -KILL -1'
    run -0 inside 'true & wait'
}

@test "the allowlist and a published port serve one command after another" {
    serve
    local port
    port=$(free_port)
    echo published >file
    live -w . "${HOSTS[@]}" --allow-host "api.test:$HTTP" --publish "$port:8000"
    inside --detach '/usr/bin/python3 -m http.server -b 127.0.0.1 8000'
    fetched() { [ "$(curl -s "http://127.0.0.1:$port/file")" = published ]; }
    eventually fetched || eventually fetched
    run -6 inside --json 'curl -sS http://unknown.test/'
    assert_denied network unknown.test
    for _ in 1 2; do
        run -0 inside --json "curl -sS http://api.test:$HTTP/"
        assert_json '.stdout == "hello\n" and .denials == [] and [.network[].connections] == [1]'
        fetched
    done
}

@test "sandboxes from one snapshot share nothing, and one can boot without it" {
    live
    live --name second
    live --name cold --set sandbox.snapshot=no
    for name in box second cold; do
        bx exec "$name" -c "test ! -e /tmp/own && touch /tmp/own && cat /proc/sys/kernel/random/uuid" </dev/null
    done >"$OUTSIDE/drawn"
    assert_equal "$(sort -u "$OUTSIDE/drawn" | wc -l)" 3
}

@test "a QEMU that is killed fails the running command, and the changes are kept" {
    live -w .
    start bx exec box -c 'echo saved >file; echo ready; sleep 50' </dev/null >"$OUTSIDE/out" 2>"$OUTSIDE/err"
    eventually test -s "$OUTSIDE/out"
    kill -KILL "$(of_sandbox '^\S*qemu-system')"
    finish
    assert_equal "$status" 125
    assert_has 'the sandbox died while the command ran' "$(<"$OUTSIDE/err")"
    kept() { bx diff 2>/dev/null | grep -qx +saved; }
    eventually kept
}

@test "a machine that dies as it boots is reported with the reason" {
    start bx start --name box --parent $$ --set sandbox.snapshot=no 2>"$OUTSIDE/error"
    machine() { pgrep -f qemu-system | grep -xF -f <(descendants "$PID") | tail -1 | grep .; }
    eventually machine
    sleep 1
    kill -KILL "$(machine)"
    finish
    assert_equal "$status" 125
    assert_has 'QEMU could not start the sandbox: the guest ' "$(<"$OUTSIDE/error")"
    assert_equal "$(bx ls)" ''
}
