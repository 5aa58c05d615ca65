#!/usr/bin/env bats
# --ro, --rw, --tmpfs, --cache and --socket.
load ../../support/helpers

@test "--ro shows a directory or a file, at its own path or another, and never writes" {
    run -0 bx run --ro "$OUTSIDE" --ro ../outside/canary:/data/file -c "cat '$OUTSIDE/canary' /data/file"
    assert_output $'canary\ncanary'
    run -1 bx run --ro "$OUTSIDE:/d" --ro "$OUTSIDE/canary:/f" -c 'echo x >/d/canary || echo x >/d/new || echo x >/f || chmod 777 /f'
    # Landlock alone would say "Permission denied".
    assert_has "Read-only file system" "$(grep /d/new <<<"$output")"
    assert_equal "$(cat "$OUTSIDE"/*)" canary
}

@test "--rw writes, and only there" {
    mkdir "$OUTSIDE/granted"
    run -0 bx run --rw "$OUTSIDE/granted" --rw "$OUTSIDE/canary:/file" -c "echo x >'$OUTSIDE/granted/new'; echo y >/file; echo z >'$OUTSIDE/granted/../beside'"
    assert_equal "$(cat "$OUTSIDE/granted/new" "$OUTSIDE/canary")" $'x\ny'
    [ ! -e "$OUTSIDE/beside" ]
}

@test "--rw of a directory in the project keeps that and discards the rest" {
    mkdir out
    bx run --rw out -c "touch out/kept '$PROJECT/out/also' lost"
    assert_equal "$(echo * out/*)" "out out/also out/kept"
}

@test "a grant inside another applies, and of two for one path the later wins" {
    mkdir "$OUTSIDE/fixed"
    run -1 bx run --ro "$OUTSIDE/fixed" --rw "$OUTSIDE" touch "$OUTSIDE/new" "$OUTSIDE/fixed/new"
    [ -e "$OUTSIDE/new" ]
    [ ! -e "$OUTSIDE/fixed/new" ]
    run -1 bx run --rw "$OUTSIDE" --ro "$OUTSIDE" touch "$OUTSIDE/second"
    run -0 bx run --ro "$OUTSIDE" --rw "$OUTSIDE" touch "$OUTSIDE/second"
}

@test "~ is the home directory, outside and in" {
    echo mine >"$HOME/notes"
    # shellcheck disable=SC2088
    run -0 bx run --ro '~/notes:~/copy' -c 'cat ~/copy'
    assert_output mine
}

@test "sockets and FIFOs in a read-only grant do not reach the host, and --socket grants one socket" {
    listen_on "$OUTSIDE/socket"
    mkfifo "$OUTSIDE/fifo"
    exec 8<>"$OUTSIDE/fifo"
    run -1 probe --ro "$OUTSIDE" -- connect "$OUTSIDE/socket"
    run bx run --ro "$OUTSIDE" -c "echo leak 1<>'$OUTSIDE/fifo'"
    run -142 read -t 0.1 -r -u 8
    run -0 probe --socket "$OUTSIDE/socket" -- connect "$OUTSIDE/socket"
    run -0 probe --ro "$OUTSIDE" --socket "$OUTSIDE/socket" -- connect "$OUTSIDE/socket"
    refused "grant a socket with --socket" --ro "$OUTSIDE/socket"
    refused "neither a file nor a directory" --ro "$OUTSIDE/fifo"
    refused "is not a socket" --socket "$OUTSIDE/canary"
}

@test "a link in the project cannot redirect a grant" {
    ln -s "$OUTSIDE" out
    refused "symbolic link inside the project" --rw out
    refused "symbolic link inside the project" --ro out/canary
    refused "symbolic link inside the project" -w out
    ln -s "$OUTSIDE" "$HOME/own-link"
    run -0 bx run --ro "$HOME/own-link" cat "$HOME/own-link/canary"
}

@test "a link in the project cannot redirect a mount point to the host" {
    ln -s "$OUTSIDE" out
    run -125 bx run --tmpfs out/made true
    run -125 bx run --rw "$OUTSIDE" --write --tmpfs "$PROJECT/out/made" true
    [ ! -e "$OUTSIDE/made" ]
}

@test "a grant that is swapped for a link during set-up never leads outside" {
    COLD=yes
    mkdir data
    echo plain >data/canary
    ln -s "$OUTSIDE" swapped
    start python3 -c '
import ctypes, time
swap, end = ctypes.CDLL(None).renameat2, time.time() + 30
while time.time() < end:
    swap(-100, b"data", -100, b"swapped", 2)
    time.sleep(0.002)'
    for _ in $(seq 60); do bx run --ro data:/data cat /data/canary 2>/dev/null || echo refused; done >"$HOME/seen"
    run -1 grep -x canary "$HOME/seen"
    grep -qx refused "$HOME/seen"
}

@test "what cannot be granted is refused by name" {
    refused "--ro: /no/such/path: No such file" --ro /no/such/path
    refused "cannot be granted" --ro /proc/self
    refused "cannot be granted" --rw /dev
    refused "nothing can be mounted at /proc" --ro "$OUTSIDE:/proc"
    refused "nothing can be mounted at /" --tmpfs /work/..
    refused "cannot be writable" --rw /:/host
    refused "is already a directory" --ro "$OUTSIDE/canary:/tmp"
}

@test "--tmpfs is empty and writable, with a size of its own if given" {
    mkdir build
    touch build/old
    run -0 bx run --write --tmpfs build --tmpfs /scratch -c 'ls -A build; touch build/new /scratch/new'
    assert_output ""
    [ ! -e build/new ]
    run -1 bx run --tmpfs /small:64k -c 'head -c 1M /dev/zero >/small/file'
    run -0 bx run --tmpfs /large:2m --disk 256k -c 'head -c 1M /dev/zero >/large/file'
}

@test "--cache keeps files between runs, by name" {
    bx run --cache pip:/cache -c 'echo kept >/cache/file'
    assert_equal "$(bx run --cache 'pip:~/.cache/pip' -c 'cat ~/.cache/pip/file')" kept
    assert_equal "$(bx run --cache npm:/cache ls -A /cache)" ""
    assert_equal "$(<"$HOME/.cache/bx/caches/v1/pip/file")" kept
    refused "is not NAME:PATH" --cache ../up:/cache
}

@test "bx's own files never exist inside, whatever is granted" {
    mkdir -p "$HOME/.config/bx/profiles" "$HOME/.config/other"
    echo '# mine' | tee "$HOME/.config/bx/profiles/own.ini" >"$HOME/.config/other/file"
    bx run --cache kept:/cache touch /cache/file
    for grant in --ro --rw; do
        run -0 bx run --set gate.approve_from=never $grant "$HOME:/h" -c 'find /h/.config /h/.cache -type f; mv /h/.config /h/moved 2>/dev/null; true'
        assert_output /h/.config/other/file
    done
    [ -d "$HOME/.config" ]
    refused "belongs to bx itself" --ro "$HOME/.config/bx/profiles"
}

@test "no setuid or setgid file can be left on the host" {
    touch existing
    for action in create-setuid mknod-setuid openat2-setuid; do
        run probe --write -- "$action" "$action"
        (cd "$OUTSIDE" && "$PROBE" "$action" "$action" && [ -u "$action" ])
    done
    run bx run --write -c 'chmod u+s existing; chmod g+s existing; install -m 4755 /bin/true installed'
    assert_equal "$(find . -perm /6000)" ""
    run -0 bx run --write chmod 755 existing
    [ -x existing ]
}

@test "a command cannot create bx's profiles where there are none yet" {
    mkdir "$HOME/.config"
    run -1 bx run --rw "$HOME/.config:/c" -c 'touch /c/other; mkdir -p /c/bx/profiles'
    [ -e "$HOME/.config/other" ]
    [ ! -e "$HOME/.config/bx/profiles" ]
}

@test "a key and a log that are made during a run stay hidden in a read-only grant" {
    mkdir -p "$HOME/.config" "$HOME/.local"
    mkfifo "$OUTSIDE/go"
    exec 7<>"$OUTSIDE/go"
    XDG_STATE_HOME=$OUTSIDE/state start sh -c 'exec "$@" <&7' - bx run -w none --ro "$HOME/.config:/c" --ro "$HOME/.local:/l" \
        -c 'echo began; read -r _; find /c /l -type f' >"$OUTSIDE/seen"
    eventually grep -q began "$OUTSIDE/seen"
    bx token keygen >/dev/null
    bx run true
    touch "$HOME/.config/plain"
    echo >&7
    finish
    [ -f "$HOME/.config/bx/keys/signing" ]
    [ -f "$HOME/.local/state/bx/audit.jsonl" ]
    assert_equal "$(xargs <"$OUTSIDE/seen")" "began /c/plain"
}

@test "a command cannot create bx's files by replacing a link to them, or in their default XDG location" {
    rm -rf "$HOME/.cache"
    ln -s "$OUTSIDE" "$HOME/.cache"
    plant='rm /h/.cache; for d in .cache .config other; do mkdir -p /h/$d/bx/planted; done'
    XDG_CONFIG_HOME=$OUTSIDE/config run bx run --set gate.approve_from=never --rw "$HOME:/h" -c "$plant"
    [ -L "$HOME/.cache" ]
    assert_equal "$(find "$HOME" "$OUTSIDE" -name planted)" "$HOME/other/bx/planted"
}
