#!/usr/bin/env bats
# /work in its four modes.
load ../../support/helpers

fill() {
    mkdir -p src/deep
    echo one >one
    echo two >src/deep/two
    printf '#!/bin/sh\necho ran\n' >tool
    chmod 755 tool
    ln -s src/deep/two link
}
WRECK='echo changed >one && rm -r src && mkdir src && echo new >src/new && chmod 600 tool && cat one src/new && ls src'

@test "by default the project can be read and changed, and the host's copy cannot" {
    fill
    before=$(tree_digest)
    run -0 bx run -c "pwd; cat link; ./tool; $WRECK"
    assert_output $'/work\ntwo\nran\nchanged\nnew\nnew'
    assert_equal "$(tree_digest)" "$before"
}

@test "mode copy does the same, keeps times, and can rename a directory" {
    fill
    touch -d 2001-02-03 one
    mkfifo fifo
    before=$(tree_digest)
    run -0 bx run --set filesystem.mode=copy -c "date -r one +%F; cat link; ./tool
        python3 -c 'import os; os.rename(\"src/deep\", \"src/moved\")' && $WRECK"
    assert_output $'2001-02-03\ntwo\nran\nchanged\nnew\nnew'
    assert_equal "$(tree_digest)" "$before"
}

@test "a copy that does not fit is refused with the flag" {
    head -c 2M /dev/zero >large
    refused "--disk 4Mi" --set filesystem.mode=copy --disk 1Mi
    run -0 bx run --set filesystem.mode=copy --disk 4Mi -- test -s large
    run -0 bx run --disk 1Mi -- test -s large
}

@test "mode ro reads and does not write" {
    fill
    run -0 bx run --set filesystem.mode=ro cat one
    run ! bx run --set filesystem.mode=ro -c 'echo x >one'
    assert_has "Read-only"
}

@test "--write reaches the host, as the caller" {
    fill
    run -0 bx run --write -c "$WRECK"
    assert_equal "$(cat one src/new) $(stat -c %u:%g src/new)" $'changed\nnew '"$(id -u):$(id -g)"
}

@test "private directories and files are usable in every mode" {
    mkdir -m 700 private
    (umask 077 && echo mine >private/file)
    chmod 700 .
    for mode in cow copy rw; do
        run -0 bx run --set filesystem.mode=$mode -c 'echo more >>private/file && head -1 private/file'
        assert_output mine
    done
    run -0 bx run --set filesystem.mode=ro head -1 private/file
}

@test "the same files appear at the host's path" {
    run -0 bx run -c "echo both >made; cat '$PROJECT/made'"
    assert_output both
}

@test "the project's directory may have any name" {
    name=$'a b,c:d\\e"f\ng-é'
    mkdir "$name"
    cd "$name"
    echo here >file
    for mode in cow copy ro rw; do
        run -0 bx run --set filesystem.mode=$mode cat file
        assert_output here
    done
}

@test "where the current directory is no project, /work starts empty unless -w names it" {
    touch "$HOME/private"
    mkdir "$HOME/.ssh"
    touch "$HOME/.ssh/config"
    for directory in / /tmp /etc /usr/bin "$HOME" "$HOME/.." "$HOME/.ssh"; do
        cd "$directory"
        run -0 bx run -c 'ls -A; touch made'
        assert_output ""
    done
    cd "$HOME"
    run -0 bx run -w . test -e private
    refused "is not a project" --write
}

@test "-w takes a directory, git or none" {
    mkdir -p src/deep
    touch top src/deep/file
    refused "not in a git repository" -w git
    refused "No such file" -w absent
    refused "not a directory" -w top
    commit_all
    cd src/deep
    run -0 bx run -w git -c 'pwd; ls /work'
    assert_output $'/work/src/deep\nsrc\ntop'
    run -0 bx run -w "$OUTSIDE" -c 'pwd; ls'
    assert_output $'/work\ncanary'
    run -0 bx run -w none ls -A
    assert_output ""
}

@test "--chdir is absolute, or starts at /work" {
    mkdir src
    assert_equal "$(bx run --chdir src pwd) $(bx run --chdir /tmp pwd)" "/work/src /tmp"
    refused "cannot start in /work/absent" --chdir absent
}

@test "discarded changes are counted" {
    fill
    commit_all
    for mode in cow copy; do
        count() { bx run --json --set filesystem.mode=$mode --tmpfs build/out -c "$1" | jq .discarded_changes; }
        assert_equal "$(count 'git status; cat one; touch /tmp/x build/out/x; : >>one')" 0
        assert_equal "$(count 'echo x >one; rm link; mkdir empty; echo y >src/deep/new')" 4
    done
    run -0 bx run --json --write touch kept
    assert_json '.discarded_changes == 0'
}

@test "links and .. in the project lead nowhere outside" {
    ln -s "$OUTSIDE/canary" absolute
    ln -s ../outside/canary relative
    cat absolute relative
    for mode in cow copy ro rw; do
        run bx run --set filesystem.mode=$mode -c "cat absolute relative '$PROJECT/relative' /proc/1/root$OUTSIDE/canary /proc/1/cwd/../outside/canary 2>/dev/null; echo x >absolute; echo x >relative; echo ran"
        assert_has ran
        assert_lacks canary "$(grep -v cannot <<<"$output")"
    done
    assert_equal "$(<"$OUTSIDE/canary")" canary
}

@test "a socket or FIFO in the project does not reach the host" {
    listen_on "$PROJECT/socket"
    mkfifo fifo
    exec 8<>fifo
    "$PROBE" open-write fifo
    for mode in cow copy ro; do
        run -1 probe --set filesystem.mode=$mode -- connect socket
        run bx run --set filesystem.mode=$mode -c 'echo leak 1<>fifo'
    done
    run -142 read -t 0.1 -r -u 8
}

@test "FIFOs and sockets can be made and used, and mmap and write see each other's bytes" {
    cat >try.py <<'END'
import mmap, os, socket, sys
for place in sys.argv[1:]:
    os.chdir(place)
    os.mkfifo("fifo")
    fifo = os.open("fifo", os.O_RDWR)
    os.write(fifo, b"piped")
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind("socket")
    server.listen()
    client.connect("socket")
    file = os.open("mapped", os.O_RDWR | os.O_CREAT)
    os.write(file, b"aaaa")
    with mmap.mmap(file, 4) as mapped:
        mapped[0:1] = b"b"
        os.pwrite(file, b"c", 1)
    print(os.read(fifo, 9), os.pread(file, 9, 0))
END
    run -0 bx run /usr/bin/python3 try.py /work /tmp /dev/shm
    assert_equal "$(uniq -c <<<"$output" | xargs -d '\n')" "      3 b'piped' b'bcaa'"
}

@test "bx never creates a file in the project" {
    touch .env
    before=$(tree_digest)
    refused "create it first" --write --tmpfs build
    refused "create it first" --write --ro "$OUTSIDE/canary:/work/new/file"
    bx run --tmpfs build --ro "$OUTSIDE:/work/data" --hide absent true
    bx run --write --hide absent true
    assert_equal "$(tree_digest)" "$before"
}
