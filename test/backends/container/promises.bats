#!/usr/bin/env bats
# Promises of bx-security(7) that no suite for a feature covers.
load ../../support/helpers

# attempt [BX_OPTION... --] PYTHON: prints the errno's name of a call through `libc`, or "ok".
attempt() {
    bx run --json "${@:1:$#-1}" python3 -c '
import ctypes, errno, sys
libc = ctypes.CDLL(None, use_errno=True)
bad = [ctypes.c_long(-1)] * 6
print("ok" if eval(sys.argv[1]) >= 0 else errno.errorcode[ctypes.get_errno()], end="")' "${@: -1}"
}

number_of() { python3 -c 'import ctypes, sys; print(ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(sys.argv[1].encode()))' "$1"; }

# With these arguments no call does anything, even if it is let through.
@test "each call that the manual names is refused and listed" {
    for call in setns chroot pivot_root perf_event_open userfaultfd add_key vmsplice init_module finit_module delete_module clock_settime reboot; do
        code="libc.syscall($(number_of $call), *bad)"
        run -0 attempt "$code"
        assert_json '.stdout == "EPERM"'
        assert_denied syscall $call
        run -0 attempt --set security.seccomp_allow=$call -- "$code"
        assert_json '.denials == []'
    done
}

@test "each terminal ioctl that the manual names is refused and listed" {
    for request in TIOCSTI:0x5412 TIOCLINUX:0x541c TIOCSETD:0x5423; do
        run -0 attempt "libc.ioctl(-1, ${request#*:}, 0)"
        assert_json '.stdout == "EPERM"'
        assert_denied syscall "ioctl(${request%:*})"
    done
    run -0 attempt 'libc.ioctl(-1, 0x5401, 0)'
    assert_json '.stdout == "EBADF" and .denials == []'
}

@test "openat2 and netlink families other than routing are absent, and not listed" {
    run -0 attempt "libc.syscall($(number_of openat2), *bad)"
    assert_json '.stdout == "ENOSYS" and .denials == []'
    run -0 attempt 'libc.socket(16, 3, 15)'
    assert_json '.stdout == "EPROTONOSUPPORT" and .denials == []'
    run -0 attempt 'libc.socket(16, 3, 0)'
    assert_json '.stdout == "ok"'
}

@test "a run that writes to the host may add none of the calls that could leave a privileged file" {
    for call in unshare setns clone3 openat2 io_uring_setup; do
        refused "privileged file" --rw "$OUTSIDE" --set security.seccomp_allow=$call
        bx run --ro "$OUTSIDE" --set security.seccomp_allow=$call true
    done
}

@test "no other user exists inside" {
    for code in 'libc.chown(b"/tmp", 1234, -1)' 'libc.setuid(1234)'; do
        run -0 attempt "$code"
        assert_json '.stdout == "EINVAL"'
    done
    run -0 attempt 'libc.setuid(10001)'
    assert_json '.stdout == "ok"'
}

@test "on the host the command is the caller, or for root a user of its own" {
    sleep=$(marker)
    start bx run sleep "$sleep"
    eventually sleeping "$sleep"
    user=$(stat -c %u "/proc/$(pgrep -f "^sleep $sleep\$")")
    if [ "$(id -u)" = 0 ]; then [ "$user" -ge 1879048192 ]; else assert_equal "$user" "$(id -u)"; fi
}

@test "with --write, profiles, ceilings and the configuration of submodules stay as they are" {
    commit_all
    mkdir -p .git/modules/lib/hooks .git/info
    cp .git/HEAD .git/config .git/modules/lib
    echo 'filesystem.mode = rw' | tee own.ini ceiling.ini >other.ini
    touch .env
    guarded=(own.ini ceiling.ini .git/modules/lib/config .git/modules/lib/hooks/new .git/info/attributes)
    bx run -p own.ini --ceiling ceiling.ini sh -c 'for file; do echo "# evil" >>"$file"; done; true' - "${guarded[@]}" other.ini
    assert_equal "$(grep -rl evil .)" ./other.ini
}

@test "kept runs, images, keys and the log are covered in a grant that holds them" {
    mkdir -p "$HOME/.local/share"/{bx/images,other}
    touch "$HOME/.local/share"/{bx/images,other}/file
    bx token keygen >/dev/null
    bx run -q --keep touch file
    for route in "--ro=$HOME:/work/h" "--copy-in=$HOME"; do
        run -0 bx run -w none "$route" find . -type f ! -name .gitconfig -printf '%P\n'
        assert_equal "${output#h/}" .local/share/other/file
    done
}
