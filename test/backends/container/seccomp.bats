#!/usr/bin/env bats
# The filter on the host's kernel, and the denials that it reports.
load ../../support/helpers

ALLOW=security.seccomp_allow

# denied WHAT ERRNO ACTION...
denied() {
    local what=$1 errno=$2
    shift 2
    run -1 probe "$@"
    assert_json ".stdout == \"$errno\\n\""
    assert_denied syscall "$what"
}

@test "a dangerous call is refused and listed, with a hint that works" {
    for call in unshare:unshare:EPERM keyctl:keyctl:EPERM io_uring:io_uring_setup:ENOSYS bpf:bpf:EPERM; do
        IFS=: read -r action what errno <<<"$call"
        denied "$what" "$errno" "$action"
        read -ra hint < <(jq -r '.denials[0].hint' <<<"$output")
        run probe "${hint[@]}" -- "$action"
        assert_json '.denials == []'
        assert_equal "$(jq -r .stdout <<<"$output")" "$("$PROBE" "$action")"
    done
}

@test "namespaces by clone, and mount" {
    denied "clone(new namespace)" EPERM clone
    denied mount EPERM mount /tmp
    run -0 bx run --set $ALLOW=unshare,mount --ro "$PROBE:/p" -- unshare -rm --propagation unchanged /p mount /tmp
}

@test "terminal injection, whatever the request's high bits" {
    denied "ioctl(TIOCSTI)" EPERM inject 0
    denied "ioctl(TIOCSTI)" EPERM inject 0x100000000
    # Newer kernels can refuse it themselves, with EIO.
    [[ $("$PROBE" inject 0x100000000) =~ ^(ok|EIO)$ ]]
}

@test "foreign ABIs" {
    [ "$(uname -m)" = x86_64 ] || skip "the probe knows only x86's"
    denied "foreign ABI" ENOSYS call $((0x40000000 + 39))
    "$PROBE" i386 || skip "this kernel has no 32-bit calls"
    denied "foreign ABI" ENOSYS i386
}

@test "socket families that no namespace covers" {
    denied "socket(AF_VSOCK)" EAFNOSUPPORT socket 40
    denied "socket(AF_PACKET)" EAFNOSUPPORT socket 17
    run -0 probe socket 2
}

@test "routine probes and unknown calls get ENOSYS, and are not listed" {
    for action in clone3 "call 900"; do
        # shellcheck disable=SC2086
        run -1 probe $action
        assert_json '.stdout == "ENOSYS\n" and .denials == []'
    done
    assert_equal "$("$PROBE" clone3)" EINVAL
}

@test "denials are counted, and mentioned only if the command then fails" {
    run -0 bx run --json --ro "$PROBE:/p" -c '/p bpf; /p bpf; /p bpf; true'
    assert_json '.denials | map([.what, .count]) == [["bpf", 3]]'
    run -0 bx run --ro "$PROBE:/p" -c '/p bpf >/dev/null; true'
    assert_output ""
    run -1 bx run --ro "$PROBE:/p" -c '/p bpf >/dev/null'
    assert_output "bx: refused the system call bpf; allow it with --set $ALLOW=bpf"
}

@test "the strict filter refuses debugging" {
    run -0 probe ptrace
    denied ptrace EPERM --set security.seccomp=strict -- ptrace
    run -0 probe --set security.seccomp=strict --set $ALLOW=ptrace -- ptrace
}

@test "seccomp_deny refuses any call, even one that bx uses to start the command, and wins over allow" {
    run -1 bx run --json --set security.seccomp_deny=mkdir,mkdirat,chdir,recvmsg --set $ALLOW=mkdir mkdir new
    assert_json '.denials[0].what | startswith("mkdir")'
    run -0 bx run mkdir new
    denied socket EPERM --set security.seccomp_deny=socket -- socket 2
    run -127 bx run --set security.seccomp_deny=write,read no-such-command
}

@test "no extra call may be allowed that could leave a setuid file on the host" {
    for call in openat2 io_uring_setup unshare; do
        refused "privileged file" --write --set $ALLOW=$call
        run -0 bx run --set $ALLOW=$call true
    done
    refused "cannot be lifted" --set $ALLOW=chmod
    denied "openat(setuid or setgid mode)" EPERM --write -- create-setuid file
    run -0 probe create-setuid file
}

@test "a command cannot leave its cores" {
    [ "$(nproc)" -gt 1 ] || skip "one core"
    widen=(taskset -c "0-$(($(nproc --all) - 1))" nproc)
    assert_equal "$(bx run "${widen[@]}")" 1
    [ "$(bx run --cpus none "${widen[@]}")" -gt 1 ]
}
