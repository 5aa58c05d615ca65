#!/usr/bin/env bats
# bx vm, with a guest directory of each test's own.
load ../../support/helpers

setup() {
    common_setup
    needs_engine microvm
    SHARED=$XDG_DATA_HOME/bx/vm/v1
    KERNEL=$(echo "$SHARED"/*.vmlinuz)
    export XDG_DATA_HOME=$BATS_TEST_TMPDIR/data
    STORE=$XDG_DATA_HOME/bx/vm/v1
}

# The shared guest's kernel and record, without its snapshots.
borrow_guest() {
    (umask 077 && mkdir -p "$STORE")
    cp "$SHARED"/*.{vmlinuz,modules,json} "$STORE"
}

kinds() { find "$STORE" -mindepth 1 | sed 's/.*\.//' | sort | xargs; }

# Points apt at a repository in a directory, which has only the kernel.
own_repository() {
    local package=$BUILD/samples/kernel.deb name
    name=$(dpkg-deb -f "$package" Package)
    mkdir -p "$OUTSIDE"/{lists/partial,none}
    cp "$package" "$OUTSIDE"
    printf 'Package: %s\nVersion: 1\nArchitecture: amd64\nDepends: %s\nFilename: kernel.deb\nSize: %s\nSHA256: %s\n\n' \
        linux-image-amd64 "$name" 0 0 "$name" kmod "$(stat -Lc %s "$package")" "$(sha256sum <"$package" | cut -c-64)" >"$OUTSIDE/Packages"
    echo "deb [trusted=yes] copy:$OUTSIDE ./" >"$OUTSIDE/sources.list"
    export APT_CONFIG=$OUTSIDE/apt.conf
    printf '%s "%s";\n' Dir::Etc::sourcelist "$OUTSIDE/sources.list" Dir::Etc::sourceparts "$OUTSIDE/none" Dir::Etc::parts "$OUTSIDE/none" \
        Dir::State::lists "$OUTSIDE/lists" Dir::Cache "$OUTSIDE/none" APT::Sandbox::User "$(id -un 2>/dev/null)" >"$APT_CONFIG"
    apt-get update -qq
}

# fake_qemu SCRIPT
fake_qemu() {
    printf '#!/bin/bash\n%s\n' "$1" >"$OUTSIDE/qemu"
    chmod 755 "$OUTSIDE/qemu"
    export BX_QEMU=$OUTSIDE/qemu
}

@test "without a guest or without QEMU, the run is refused with the remedy" {
    refused "bx vm prepare" --backend microvm
    run -1 bx vm status
    [ ! -e "$XDG_DATA_HOME" ]
    borrow_guest
    BX_QEMU=/no/such/qemu refused "apt-get install qemu-system-x86" --backend microvm
    echo '{"version":2}' >"$STORE/guest.json"
    refused "a later release's" --backend microvm
}

@test "prepare finds a kernel by itself, two at once make one guest, and remove undoes it" {
    own_repository
    start bx vm prepare 2>"$OUTSIDE/first"
    run -0 bx vm prepare
    assert_has "the guest is ready"
    finish
    assert_equal "$status $(kinds)" "0 json modules snapshot vmlinuz"
    run -0 bx vm status --json
    assert_json '.prepared and .snapshots == 1 and .bytes > 0'
    bx run --backend microvm true
    bx vm remove
    assert_equal "$(kinds)" ""
    refused "bx vm prepare" --backend microvm
}

@test "a prepare that is killed or fails leaves the old guest as it was" {
    borrow_guest
    start bx vm prepare --kernel "$KERNEL" 2>"$OUTSIDE/said"
    eventually grep -q booting "$OUTSIDE/said"
    kill -KILL "$PID"
    finish
    cmp "$STORE/guest.json" "$SHARED/guest.json"
    # By itself the kernel lacks its modules.
    run -125 bx vm prepare --kernel "$KERNEL"
    assert_has "bx: the kernel lacks the 9p file system"
    run -125 bx vm prepare --kernel "$OUTSIDE/canary"
    assert_has "is no x86-64 Linux kernel"
    assert_equal "$(kinds)" "json modules vmlinuz"
    cmp "$STORE/guest.json" "$SHARED/guest.json"
}

@test "a snapshot made stale by a new bx is made again, once for runs that start together" {
    borrow_guest
    cp "$BUILD/bx" "$OUTSIDE/bx"
    "$OUTSIDE/bx" run --backend microvm true
    first=$(echo "$STORE"/*.snapshot)
    touch "$OUTSIDE/bx"
    touch -d '2 days ago' "$first"
    assert_equal "$("$OUTSIDE/bx" vm status --json | jq .snapshots)" 0
    assert_equal "$(seq 3 | xargs -P3 -n1 "$OUTSIDE/bx" run --backend microvm echo | sort | xargs)" "1 2 3"
    [ ! -e "$first" ]
    assert_equal "$(kinds)" "json modules snapshot vmlinuz"
}

@test "a guest that panics is an error, with the end of its console" {
    borrow_guest
    fake_qemu 'exec /usr/bin/qemu-system-x86_64 "${@/console=ttyS0/console=ttyS0 rdinit=/absent}"'
    run -125 bx run --json --backend microvm true
    assert_json '.status == "error" and .stdout == "" and (.error | contains("Kernel panic"))'
}

@test "bx gives up on a guest that never boots, whatever the timeout" {
    borrow_guest
    fake_qemu 'echo "stuck at the $((6 * 7))th step" >&2; exec sleep 100'
    run -125 bx run --backend microvm -t none true
    assert_has "has not started in time; its console ends: stuck at the 42th step"
}

@test "a guest that sends malformed data is an error" {
    borrow_guest
    fake_qemu 'head -c 100000 /dev/urandom >&20; exec sleep 100'
    run -125 bx run --backend microvm true
    assert_has "the guest sent a malformed"
}

@test "auto picks the microVM only if the guest has passed its test on KVM" {
    needs runsc
    borrow_guest
    record() { jq ".accelerator = \"$1\"" "$SHARED/guest.json" >"$STORE/guest.json"; }
    picked() { bx run --json --set gate.approve_from=never --untrusted "$@" true | jq -r .backend; }
    fake_qemu 'exit 1'
    record tcg
    assert_equal "$(picked)" gvisor
    record kvm
    [ -w /dev/kvm ] && expected=microvm || expected=gvisor
    assert_equal "$(picked) $(picked --net host) $(picked --trusted)" "$expected gvisor container"
}

@test "mistakes in the arguments are named" {
    for arguments in '' prepar 'prepare --kernel' 'prepare --accelerator fast' 'status extra' 'remove --json'; do
        # shellcheck disable=SC2086
        run -125 bx vm $arguments
        assert_has "bx: "
    done
    run -0 bx vm prepare --help
    assert_has --kernel
}
