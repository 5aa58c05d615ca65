#!/usr/bin/env bats
# Which workarounds a runsc gets, how that is remembered, and what the doctor says of it.
load ../../support/helpers
load engine

faults() { tail -n +2 "$RECORDS"/*.faults; }
identity() { stat -c '%i %z' "$RECORDS"/*.faults; }
# set_verdict FAULT works|broken: changes the record.
set_verdict() { sed -i "s/^$1 .*/$1 $2/" "$RECORDS"/*.faults; }
doctor_says() { bx doctor --json | jq -r '.checks[] | select(.name == "gvisor") | "\(.status): \(.detail); \(.fix)"'; }

@test "each verdict of the probe matches what a command finds without the workarounds" {
    cat >tries.py <<'END'
import ctypes, errno, os, socket, subprocess

def fails(number, action):
    try:
        action()
    except OSError as error:
        return error.errno == number
    return False

def read_nothing():
    server = socket.create_server(("127.0.0.1", 0))
    caller = socket.create_connection(server.getsockname())
    subprocess.Popen(["sh", "-c", "read go; sleep 1; echo"], stdin=subprocess.DEVNULL, stdout=server.accept()[0])
    os.read(caller.fileno(), 1)

flood = subprocess.run(["yes"], stderr=subprocess.DEVNULL)
found = {
    "no-automount": ctypes.CDLL(None).statx(-100, b"/", 0x800, 1, ctypes.create_string_buffer(256)) < 0,
    "link-xattr": fails(errno.EBADF, lambda: os.getxattr("link", "security.selinux", follow_symlinks=False)),
    "socket-blocking": fails(errno.EAGAIN, read_nothing),
    "sigpipe": flood.returncode > 0,
    "dev-tty": subprocess.run(["sh", "-c", ": </dev/tty"], stderr=subprocess.DEVNULL).returncode != 0,
    "tty-name": subprocess.run(["tty"], stdout=subprocess.DEVNULL).returncode != 0,
}
with open("found", "w") as report:
    for name, broken in found.items():
        print(name, "broken" if broken else "works", file=report)
END
    ln -s nowhere link
    bx run --untrusted true
    verdicts=$(faults)
    sed -i 's/ broken$/ works/' "$RECORDS"/*.faults
    script -qec "bx run --set gate.approver=true --untrusted --write --net host /usr/bin/python3 tries.py | true" /dev/null
    assert_equal "$(<found)" "$verdicts"
}

@test "the workarounds follow the probe, whatever date the version names" {
    bx run --untrusted true
    verdicts=$(faults)
    for version in "release-$(date +%Y%m%d).0" release-20200101.0; do
        rm "$RECORDS"/*
        relabel "$version"
        run -0 bash -c "bx run --untrusted -c 'ls -l / >/dev/null; yes; echo \$? >&2' | true"
        assert_output 141
        assert_equal "$(faults)" "$verdicts"
    done
}

@test "a runsc is probed once, and again when it or the kernel beside it changes" {
    bx run --untrusted true
    set_verdict no-automount works
    run -1 bx run --untrusted test -e /etc/ld.so.preload
    set_verdict no-automount broken
    before=$(identity)
    run -0 bx run --untrusted test -e /etc/ld.so.preload
    # Another runsc has a record of its own.
    first=$(echo "$RECORDS"/*.faults)
    relabel release-20240101.0
    bx run --untrusted true
    assert_equal "$(stat -c '%i %z' "$first")" "$before"
    rm "$first"
    for file in runsc gvisor-bin/gvisor_sentry; do
        before=$(identity)
        bx run --untrusted true
        assert_equal "$(identity)" "$before"
        touch "$OUTSIDE/$file"
        bx run --untrusted true
        [ "$(identity)" != "$before" ]
    done
}

@test "runs that race all succeed, and leave one whole record" {
    seq 4 | xargs -P4 -I{} bx run --untrusted echo {} >"$OUTSIDE/out"
    assert_equal "$(sort "$OUTSIDE/out" | xargs)" "1 2 3 4"
    raced=$(faults)
    assert_equal "$(find "$RECORDS" -type f | sed 's/.*\.//' | sort | xargs)" "faults flags"
    rm "$RECORDS"/*
    bx run --untrusted true
    assert_equal "$raced" "$(faults)"
}

@test "a damaged record is made again, and version 1 of the cache is left alone" {
    mkdir -p "${RECORDS%/*}/v1"
    stat -c '%i %s %.9Z' "$REAL" >"${RECORDS%/*}/v1/answers"
    printf 'runsc version wrong\n  -rootless\n' >>"${RECORDS%/*}/v1/answers"
    old=$(<"${RECORDS%/*}/v1/answers")
    bx run --untrusted true
    whole=$(cat "$RECORDS"/*)
    sed -i '3,$d' "$RECORDS"/*
    bx run --untrusted true
    assert_equal "$(cat "$RECORDS"/*)" "$whole"
    assert_equal "$(<"${RECORDS%/*}/v1/answers")" "$old"
}

@test "without a cache of the user's own each run still gets its workarounds, and doctor says so" {
    bx run --untrusted true
    assert_lacks "each run probes" "$(doctor_says)"
    sed -i 's/ broken$/ works/' "$RECORDS"/*.faults
    chmod 777 "$RECORDS"
    before=$(identity)
    for cache in "$HOME/.cache" "$OUTSIDE/canary"; do
        XDG_CACHE_HOME=$cache run -0 bash -c "bx run --untrusted -c 'ls -l / >/dev/null; yes; echo \$? >&2' | true"
        assert_output 141
    done
    assert_equal "$(identity)" "$before"
    assert_has "each run probes" "$(doctor_says)"
}

@test "a probe that fails is not remembered, and the run goes ahead with every workaround" {
    relabel release-20240101.0
    # Only the probe asks for the jail's network here.
    sed -i '2i case $* in *network=host*) exit 1 ;; esac' "$BX_RUNSC"
    run -0 bx run --untrusted test -e /etc/ld.so.preload
    assert_equal "$(find "$RECORDS" -name '*.faults')" ""
    sed -i 2d "$BX_RUNSC"
    bx run --untrusted true
    assert_has sigpipe "$(faults)"
}

@test "the probe's runsc is jailed as a run's is, and sees none of the run's grants" {
    look="grep -E '^(Seccomp|NoNewPrivs|CapBnd):' /proc/self/status; grep -c : /proc/net/dev; test -e '$OUTSIDE/canary' && echo granted"
    # The fake reports what it sees in the name of a process, since nothing else gets out of the probe's jail.
    fake release-20240101.0 "exec sh -c 'sleep 30; :' \"seen \$({ $look; } | xargs)\""
    seen() { SEEN=$(for pid in $(descendants "$PID"); do tr '\0' '\n' <"/proc/$pid/cmdline"; done 2>/dev/null | grep '^seen '); }
    start bx run --untrusted --ro "$OUTSIDE" touch ran
    eventually seen
    probed=$SEEN
    # A signal that ends the probe ends the run.
    kill -TERM "$PID"
    finish
    assert_equal "$status" 143
    printf '%s\n' "$(head -1 "$RECORDS"/*.flags)" {no-automount,link-xattr,socket-blocking,sigpipe,dev-tty,tty-name}" works" >"$(echo "$RECORDS"/*.flags | sed 's/flags$/faults/')"
    start bx run --untrusted --ro "$OUTSIDE" true
    eventually seen
    assert_equal "$SEEN" "$probed granted"
    assert_has "NoNewPrivs: 1 Seccomp: 2 1" "$probed"
}

@test "doctor names the release and the platform, and warns only of an old one" {
    platform=$("$REAL" flags 2>&1 | sed -n 's/.*which platform to use.*(default "\(.*\)")/\1/p')
    relabel "release-$(date +%Y%m%d).0"
    assert_has "ok: runsc release-$(date +%Y%m%d).0 on ${platform:?} runs untrusted code" "$(doctor_says)"
    relabel release-20221219.0
    said=$(doctor_says)
    assert_has "warn: runsc release-20221219.0 on $platform runs untrusted code" "$said"
    assert_has "over a year old" "$said"
}

@test "doctor explains a runsc that cannot start" {
    said=$(ulimit -v 1000000 && doctor_says)
    assert_has "does not start" "$said"
    assert_has "ulimit -v unlimited" "$said"
    fake release-20990101.0 'echo no platform >&2; exit 128'
    said=$(doctor_says)
    assert_has "warn: runsc release-20990101.0 on " "$said"
    assert_has "at $BX_RUNSC, does not start: runsc could not start the sandbox: no platform; try another release" "$said"
    fake release-20990101.0 'echo "label in sidecar does not match" >&2; exit 2'
    assert_has "install gvisor-bin/ of the same release in $OUTSIDE" "$(doctor_says)"
}
