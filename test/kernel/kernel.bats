#!/usr/bin/env bats
# What only the second test host has: cgroup v2, AppArmor and Linux 6.1. See ./boot.
load ../support/helpers

setup() {
    common_setup
    [ -n "${BX_TEST_DELEGATED-}" ] || skip "only under make test-kernel"
}

@test "cgroup v2: alone in a delegated group, bx has hard limits, and leaves the group as it was" {
    start bx run --json --set resource_limits.require_hard=yes cat /proc/self/cgroup >"$OUTSIDE/out"
    scope=$BX_TEST_DELEGATED/scope-$PID
    finish
    output=$(<"$OUTSIDE/out")
    assert_json '[.limits.memory, .limits.cpu, .limits.pids | .enforced_by] | unique == ["cgroup2"]'
    assert_json '.stdout == "0::/\n" and .peak_memory_bytes > 0'
    assert_equal "$(find "$scope" -mindepth 1 -type d)$(<"$scope/cgroup.subtree_control")" ""
}

@test "cgroup v2: in a shared group, bx moves no process, and says what enforces the limits" {
    before=$(</proc/self/cgroup)
    run -0 "$BUILD/bx" run --json true
    assert_json '.limits.memory == {value: 1073741824, enforced_by: "supervisor", hard: false}'
    assert_equal "$(</proc/self/cgroup)" "$before"
    run -125 "$BUILD/bx" run --set resource_limits.require_hard=yes true
    assert_has "Delegate=yes"
}

@test "cgroup v2: where the controllers are on already, bx uses them, and cleans up after a SIGKILL" {
    in_top=(sh -c 'echo $$ >/sys/fs/cgroup/cgroup.procs && exec "$@"' - "$BUILD/bx" run)
    # Only the top group can have both processes and controllers, and only root can go there.
    if [ "$(id -u)" != 0 ]; then
        run ! "${in_top[@]}" true
        return
    fi
    start "${in_top[@]}" -c 'echo ready; sleep 30' >"$OUTSIDE/out"
    eventually test -s "$OUTSIDE/out"
    group=$(echo /sys/fs/cgroup/bx-"$PID"-*)
    assert_equal "$(cat "$group"/{memory.max,cpu.max,pids.max} | xargs)" "1073741824 100000 100000 128"
    kill -KILL "$PID"
    finish
    eventually grep -q 'populated 0' "$group/cgroup.events"
    "${in_top[@]}" true
    [ ! -e "$group" ]
}

@test "AppArmor: a loaded profile confines the command, and one that is not loaded refuses the run" {
    refused "cannot apply the AppArmor profile absent" --set security.apparmor=absent
    # Root loads it, while the user's tests run beside root's.
    [ "$(id -u)" != 0 ] || apparmor_parser -K -r <<<'profile bx-test flags=(attach_disconnected) { file, signal, deny /work/guarded r, }'
    loaded() { bx run --set security.apparmor=bx-test true 2>/dev/null; }
    eventually loaded || eventually loaded || eventually loaded
    echo text >guarded
    run -1 bx run --set security.apparmor=bx-test cat /proc/self/attr/apparmor/current guarded
    assert_has "bx-test (enforce)"
    assert_has "guarded: Permission denied"
    run -0 bx run cat guarded
}

@test "Linux 6.1: a user's overlay cannot remove a directory, so a small workspace is copied" {
    mkdir -p tree/inner
    touch tree/inner/file
    head -c 300k /dev/zero >large
    run -0 bx run --json -c 'rm -r tree && mkdir tree'
    [ "$(id -u)" = 0 ] && mode=cow || mode=copy
    assert_json ".workspace_mode == \"$mode\""
    run bx run --json --disk 1Mi rm -r tree
    assert_json ".workspace_mode == \"cow\" and (.exit_code == 0) == (\"$mode\" == \"cow\")"
    run -0 bx run --disk 1Mi --set filesystem.mode=copy rm -r tree
}

@test "Linux 6.1: a live sandbox follows the host or says that it cannot, and its work is applied" {
    for disk in 512Mi 1Mi; do
        head -c 300k /dev/zero >large
        echo old | tee saved edited >/dev/null
        bx start --name box --parent $$ -w . --disk $disk
        run -0 bx exec box --json -c 'cat saved; sed -i s/old/box/ edited'
        [[ $UID != 0 && $disk = 512Mi ]] && copies=1 || copies=0
        assert_json "[.notices[]? | select(.what | contains(\"is a copy\"))] | length == $copies"
        sed -i s/old/host/ saved
        [ "$copies" = 0 ] || bx cp saved box:saved
        assert_equal "$(inside 'cat saved')" host
        bx apply box
        assert_equal "$(cat saved edited | xargs)" 'host box'
        bx stop --discard box
    done
}

@test "doctor passes its checks of memory and Landlock" {
    run -0 bx doctor --json
    assert_json '[.checks[] | select(.name == "memory" or .name == "landlock") | .status] == ["ok", "ok"]'
}
