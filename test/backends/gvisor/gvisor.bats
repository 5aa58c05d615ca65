#!/usr/bin/env bats
# Choosing gVisor, its engine's failures, and what is particular to its guest.
load ../../support/helpers
load engine

@test "untrusted code runs on gVisor, which is another kernel, and trusted code does not" {
    for choice in --untrusted "-p agent" "-p strict" "-p mcp"; do
        # shellcheck disable=SC2086
        run -0 bx run --json $choice uname -r
        assert_json ".backend == \"gvisor\" and .trust == \"untrusted\" and .stdout != \"$(uname -r)\\n\""
    done
    run -0 bx run --json uname -r
    assert_json ".backend == \"container\" and .stdout == \"$(uname -r)\\n\""
}

@test "untrusted code never falls back to the container" {
    refused "never runs on the container" --untrusted --backend container
    BX_RUNSC=/no/such/runsc refused "apt-get install runsc" --untrusted
    BX_RUNSC=/bin/true refused "is not gVisor's runsc" --untrusted
    BX_RUNSC=/no/such/runsc run -0 bx run true
    BX_RUNSC=/no/such/runsc run -0 bx doctor
    assert_has "warn  gvisor"
}

@test "a runsc on the caller's PATH is not used" {
    printf '#!/bin/sh\ntouch "%s/ran"\n' "$OUTSIDE" >runsc
    chmod +x runsc
    PATH=$PROJECT:$PATH run -0 bx run --untrusted true
    [ ! -e "$OUTSIDE/ran" ]
}

@test "a failure of runsc is told apart from exit 128" {
    run -128 bx run --json --untrusted -c 'exit 128'
    assert_json '.status == "exited"'
    fake release-20221219.0 'echo no platform >&2; exit 128'
    run -125 bx run --json --untrusted true
    assert_json '.status == "error" and .error == "runsc could not start the sandbox: no platform"'
    fake release-20221219.0 'exit 0'
    run -125 bx run --untrusted true
}

@test "an engine that is killed is an error, and leaves nothing behind" {
    start bx run --untrusted --result "$OUTSIDE/result" -c 'echo ready; sleep 30' >"$OUTSIDE/out" 2>/dev/null
    eventually test -s "$OUTSIDE/out"
    mapfile -t family < <(descendants "$PID")
    for member in "${family[@]}"; do
        if grep -qa '^runsc-sandbox' "/proc/$member/cmdline"; then kill -KILL "$member" || true; fi
    done
    finish
    output=$(<"$OUTSIDE/result")
    assert_json '.status == "error" and (.error | contains("failed while the command ran"))'
    run ! ps -p "$(IFS=, && echo "${family[*]}")"
}

@test "the engine itself is jailed" {
    echo SECRET >.env
    fake release-20221219.0 "exec >&2; cat '$OUTSIDE/canary' /work/.env; umount /work/.env; unshare -m sh -c 'umount /work/.env; mount -o remount,rw /usr'; cat /work/.env; grep -c : /proc/net/dev; grep Seccomp: /proc/self/status; exit 1"
    TOKEN=SECRET run -125 bx run --json --untrusted true
    assert_lacks SECRET
    assert_json '.error | contains("canary: No such file") and test("\n1\nSeccomp:\t2")'
}

@test "the command cannot reach its init, the engine's files or the channel" {
    run -0 bx run --untrusted -c 'kill -KILL 1 || echo safe; head -c1 /proc/1/mem || echo shut; echo x >/proc/1/fd/2 || echo silent; ls -A /.bx/state /.bx/root; echo alive'
    assert_has safe
    assert_has shut
    assert_has silent
    assert_has alive
    assert_lacks runsc
    run -1 bx run --untrusted python3 -c 'import socket; socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).connect("/.bx/channel")'
    assert_has ConnectionRefused
}

@test "the engine's own tasks are not charged to the process limit" {
    run -0 bx run --untrusted --pids 1 echo alone
    run -0 probe --untrusted --pids 101 -- spawn processes 100
}

@test "the policy's filter applies in the guest" {
    run -1 probe --untrusted --set security.seccomp_deny=socket -- socket 2
    assert_json '.stdout == "EPERM\n"'
    run -0 probe --untrusted -- socket 2
    run -1 probe --untrusted --set security.seccomp=strict -- ptrace
    run -0 probe --untrusted -- ptrace
}

@test "ls -l, stat and find work, whatever the environment" {
    mkdir sub
    printf 12345 >sub/file
    ln -s file sub/link
    run -0 bx run --untrusted env -i sh -c 'ls -l sub | grep ^- | cut -d" " -f5; stat -c %s sub/file; find . -type f -printf "%s\n"'
    assert_output $'5\n5\n5'
}

@test "the engine is told that there are no seccomp listeners, and may still load a filter" {
    ask='import ctypes, errno, os
libc = ctypes.CDLL(None, use_errno=True)
for flags in 8, 0:
    libc.syscall({"x86_64": 317, "aarch64": 277}[os.uname().machine], 1, flags, None)
    print(errno.errorcode[ctypes.get_errno()], end=" ")'
    assert_equal "$(bx run /usr/bin/python3 -c "$ask")" "EFAULT EFAULT "
    fake release-20221219.0 "/usr/bin/python3 -c '$ask' >&2"
    run -125 bx run --untrusted true
    assert_has "EINVAL EFAULT"
}

@test "hard links are made and a symbolic link's times are set, also on the host" {
    mkdir sub
    for mode in cow rw; do
        run -0 bx run --untrusted --set filesystem.mode=$mode -c 'echo one >sub/a && ln sub/a b && ln -s a sub/link && touch -h -d @86400 sub/link && stat -c "%h %Y" b sub/link'
        [[ $output == "2 "*$'\n1 86400' ]]
    done
    [ b -ef sub/a ]
}

@test "the engine's openat2 finds a directory, and does nothing else" {
    ask='import ctypes, errno, os, struct
libc = ctypes.CDLL(None, use_errno=True)
def openat2(path, flags, mode=0):
    fd = libc.syscall(437, -100, path, struct.pack("QQQ", flags, mode, 4), ctypes.c_size_t(24))
    return errno.errorcode[ctypes.get_errno()] if fd < 0 else os.readlink(f"/proc/self/fd/{fd}")
print(*(openat2(path, os.O_PATH) for path in (b"/work/sub", b"/work/link", b"/proc/1/fd")),
      openat2(b"/work/sub", os.O_RDONLY), openat2(b"/work/made", os.O_CREAT | os.O_WRONLY, 0o4755))'
    mkdir sub
    ln -s sub link
    fake release-20221219.0 "/usr/bin/python3 -c '$ask' >&2"
    run -125 bx run --untrusted --write true
    assert_has "/work/sub ELOOP EACCES ENOSYS ENOSYS"
    [ ! -e made ]
    run -0 bx run --set security.seccomp_allow=openat2 /usr/bin/python3 -c "$ask"
    assert_has "/work/sub /work/made"
    run -0 bx run /usr/bin/python3 -c "$ask"
    assert_output "ENOSYS ENOSYS ENOSYS ENOSYS ENOSYS"
}

@test "--net host reaches a server on the host's loopback" {
    serve_on_loopback
    run -0 bx run --set gate.approver=true --untrusted --net host bash -c ": </dev/tcp/127.0.0.1/$PORT"
}

@test "the engine adapts to a low descriptor limit, or the run is refused with the remedy" {
    run -0 prlimit --nofile=1024 bx run --untrusted -c 'seq 1500 | xargs touch && cat ./* && ls | wc -l'
    assert_output 1500
    run -125 prlimit --nofile=256 bx run --untrusted true
    assert_has "ulimit -Hn"
}
