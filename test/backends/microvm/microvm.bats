#!/usr/bin/env bats
# The machine that a run gets, its engine, and their failures.
load ../../support/helpers

setup() {
    common_setup
    needs_engine microvm
}

vm() { bx run --backend microvm "$@"; }
qemu_of() { pgrep -f '^\S*qemu-system' | grep -xF -f <(descendants "$1"); }

@test "the command has a kernel of its own, and the result names the accelerator" {
    run -0 vm --json --untrusted -c 'uname -r; ls /sys/class/net /.bx 2>/dev/null; grep -c : /proc/net/dev; grep -c [0-9] /proc/partitions || true'
    assert_json ".accelerator == $(bx vm status --json | jq .accelerator)"
    assert_json ".stdout == \"$(bx vm status --json | jq -r .kernel)\\n/.bx:\\n1\\n0\\n\""
    run -0 bx run --json true
    assert_json '.accelerator == null'
}

@test "runs from one snapshot share no random bytes, and have the right time" {
    draw='head -c 16 /dev/urandom | od -An -tx8; cat /proc/sys/kernel/random/{uuid,boot_id}; echo $RANDOM$RANDOM$RANDOM; head -1 /proc/self/maps'
    for _ in 1 2 3 4; do vm bash -c "$draw"; done >drawn
    assert_equal "$(wc -l <drawn) $(sort -u drawn | wc -l)" "20 20"
    before=$(date +%s)
    mapfile -t inside < <(vm -c 'date +%s; sleep 3; date +%s')
    ((before - 2 <= inside[0] && inside[0] + 3 <= inside[1] && inside[1] <= $(date +%s)))
}

@test "without the snapshot a run boots afresh, and booting is not charged to its timeout" {
    run -0 vm --json --set sandbox.snapshot=no -t 3 echo cold
    assert_json '.stdout == "cold\n" and .elapsed_ms > 1000'
}

@test "QEMU is jailed, has its own filter on top, and cannot write what the guest may only read" {
    start bx run --backend microvm --ro "$OUTSIDE:/data" -c 'echo ready; sleep 30' >"$HOME/out"
    eventually test -s "$HOME/out"
    qemu=$(qemu_of "$PID")
    run -0 cat "/proc/$qemu/status"
    assert_has $'NoNewPrivs:\t1'
    assert_has $'CapEff:\t0000000000000002'
    (($(awk '/^Seccomp_filters/ { print $2 }' <<<"$output") == $(awk '/^Seccomp_filters/ { print $2 }' /proc/self/status) + 2))
    assert_lacks $'Uid:\t0\t'
    run -0 awk '$5 ~ "^/.bx/(snapshot|root|root/(data|usr))$" { print substr($6, 1, 2) }' "/proc/$qemu/mountinfo"
    assert_output $'ro\nro\nro\nro'
    assert_equal "$(grep -c : "/proc/$qemu/net/dev")" 1
    run -1 grep -aE 'netdev|-drive|-blockdev' "/proc/$qemu/cmdline"
}

@test "the host refuses a write that the guest's own mounts would let through" {
    mkdir fixed
    run -1 vm --write --ro fixed -c 'grep -c fixed /proc/mounts; touch beside fixed/new'
    assert_equal "${lines[0]}" 0
    assert_has "Read-only file system"
    assert_equal "$(echo * fixed/*)" "beside fixed fixed/*"
}

@test "the command can reach neither its init, the machine's devices, nor the kernel's settings" {
    run -0 vm -c 'kill -KILL 1 || echo safe; head -c1 /proc/1/mem || echo shut; echo c >/proc/sysrq-trigger || echo calm; ls /dev; echo alive'
    for word in safe shut calm alive; do assert_has $word; done
    assert_lacks vport
    assert_lacks ttyS
}

@test "the kernel's messages stay out of the output" {
    run -137 vm --json -m 32Mi --ro "$PROBE:/p" /p hold private 100 5000
    assert_json '.stdout == "" and .stderr == "" and .status == "memory_limit"'
}

@test "a temporary file can be truncated, and shared memory mapped, once it has no name" {
    run -0 vm /usr/bin/python3 -c '
import multiprocessing, os, tempfile
file = tempfile.TemporaryFile()
file.write(b"abc")
file.truncate(1)
print(os.fstat(file.fileno()).st_size, multiprocessing.Array("i", [4, 2])[:])'
    assert_output "1 [4, 2]"
}

@test "what is written through a mapping is kept" {
    run -0 vm --copy-out mapped:out /usr/bin/python3 -c '
import mmap
file = open("mapped", "w+b", buffering=0)
file.write(b"before")
mmap.mmap(file.fileno(), 0)[:] = b"mapped"'
    assert_equal "$(<out/mapped)" mapped
}

@test "a granted socket carries data both ways" {
    start python3 -c '
import socket, sys
server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1])
server.listen()
peer = server.accept()[0]
peer.sendall(peer.makefile("rb").read().upper())' "$OUTSIDE/socket"
    eventually test -S "$OUTSIDE/socket"
    run -0 vm --socket "$OUTSIDE/socket:/socket" /usr/bin/python3 -c '
import socket
peer = socket.socket(socket.AF_UNIX)
peer.connect("/socket")
peer.sendall(b"x" * 1000000)
peer.shutdown(socket.SHUT_WR)
print(peer.makefile("rb").read().count(b"X"))'
    assert_output 1000000
}

@test "a socket can be granted behind links, as an image's /var/run is one" {
    start python3 -c '
import socket, sys
server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1])
server.listen()
server.accept()[0].sendall(b"reached")' "$OUTSIDE/socket"
    eventually test -S "$OUTSIDE/socket"
    mkdir "$OUTSIDE/links"
    ln -s /tmp "$OUTSIDE/links/absolute"
    ln -s ../links/absolute "$OUTSIDE/links/relative"
    run -0 vm --ro "$OUTSIDE/links:/links" --socket "$OUTSIDE/socket:/links/relative/socket" /usr/bin/python3 -c '
import socket
peer = socket.socket(socket.AF_UNIX)
peer.connect("/tmp/socket")
print(peer.recv(9).decode())'
    assert_output reached
}

@test "a QEMU that is killed is an error, and leaves nothing behind" {
    start bx run --backend microvm --result "$OUTSIDE/result" -c 'echo ready; sleep 30' >"$OUTSIDE/out" 2>/dev/null
    eventually test -s "$OUTSIDE/out"
    family=$(descendants "$PID" | paste -sd,)
    kill -KILL "$(qemu_of "$PID")"
    finish
    output=$(<"$OUTSIDE/result")
    assert_json '.status == "error" and (.error | contains("failed while the command ran"))'
    run ! ps -p "$family"
}

@test "a guest that hangs still ends at the timeout" {
    start bx run --backend microvm -t 4 -c 'echo ready; sleep 30' >"$OUTSIDE/out" 2>/dev/null
    eventually test -s "$OUTSIDE/out"
    kill -STOP "$(qemu_of "$PID")"
    finish
    assert_equal "$status" 124
}

@test "the host's network is refused, with the backend that has one" {
    refused "--backend gvisor" --backend microvm --net host
}
