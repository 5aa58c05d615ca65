#!/usr/bin/env bats
# The container's namespaces and init, and what happens on a host that refuses them.
load ../../support/helpers

@test "the result names the backend, and so does BX_SANDBOX" {
    run -0 bx run --json -c 'echo $BX_SANDBOX'
    assert_json '.backend == "container" and .trust == "trusted" and .stdout == "container\n"'
}

@test "all seven namespaces are new" {
    links=(/proc/self/ns/{user,mnt,pid,net,ipc,uts,cgroup})
    # The test has its own mount namespace. If root's sandbox gets none, its pivot_root then affects only this shell and
    # bx.
    [ "$(id -u)" != 0 ] || apart=(unshare --mount)
    run -0 "${apart[@]}" sh -c 'readlink "$@" && exec bx run readlink "$@"' - "${links[@]}"
    assert_equal "$(grep -E '^[a-z]+:\[[0-9]+\]$' <<<"$output" | sort -u | wc -l)" 14
}

@test "init shows nothing of the host, and its files in /proc cannot be read" {
    listen_on "@bx-test-$BASHPID"
    grep -q "bx-test-$BASHPID" /proc/net/unix
    run -0 bx run cat /proc/1/net/unix
    assert_lacks "bx-test-$BASHPID"
    # Init drops its capabilities just after the command starts. From then on both PR_SET_DUMPABLE and Landlock protect
    # it. A policy that allows mount runs without Landlock, so this tests the former alone.
    run -0 bx run -t 10 --set security.seccomp_allow=mount -c 'until grep -q "^CapPrm:.0*$" /proc/1/status; do sleep 0.01; done
        for process in $$ 1; do readlink /proc/$process/cwd || echo shut; done'
    assert_output $'/work\nshut'
    run -1 bx run head -c1 /proc/1/environ /proc/1/mem
    assert_equal "$(grep -c "cannot open" <<<"$output")" 2
}

@test "the kernel's settings cannot be written, and its keys and boot line are covered" {
    run ! bx run -c 'echo renamed >/proc/sys/kernel/hostname'
    [ -n "$(</proc/cmdline)" ]
    run -0 bx run cat /proc/cmdline /proc/keys
    assert_output ""
}

@test "--net host reaches a server on the host's loopback" {
    serve_on_loopback
    run -0 bx run --json --net host bash -c ": </dev/tcp/localhost/$PORT"
    assert_json '.level == "L2"'
}

@test "any port of the sandbox's own loopback can be bound" {
    run -0 bx run python3 -c 'import socket; socket.create_server(("127.0.0.1", 80))'
}

@test "concurrent runs are pinned to different cores" {
    [ "$(nproc)" -gt 1 ] || skip "one core"
    # Runs reserve cores per network namespace, so in a new one no other run has reserved any.
    [ "$(id -u)" = 0 ] || alone=(--map-current-user)
    run -0 unshare --net "${alone[@]}" sh -c '
        command bx run -c "grep Cpus_allowed_list /proc/self/status; sleep 30" >"$1" &
        until [ -s "$1" ]; do sleep 0.02; done
        for i in 1 2 3 4; do bx run grep Cpus_allowed_list /proc/self/status; done
        kill $!' - "$OUTSIDE/first"
    assert_has Cpus_allowed_list
    assert_lacks "$(<"$OUTSIDE/first")"$'\n' "$output"$'\n'
}

@test "an AppArmor profile that cannot be applied refuses the run" {
    refused "AppArmor profile no-such-profile" --set security.apparmor=no-such-profile
}

@test "inside a container that refuses namespaces, the remedy names Docker's flags" {
    KUBERNETES_SERVICE_HOST=example run -125 "$PROBE" without-namespaces bx run true
    assert_has "cannot create the sandbox's namespaces"
    assert_has "--security-opt seccomp=unconfined"
}

@test "a low descriptor limit gives an error or a run, never a hang" {
    for limit in 5 8 11 14 17 20 24 28 40; do
        run_any_status timeout 20 prlimit --nofile=$limit env ASAN_OPTIONS=detect_leaks=0 bx run echo ran 3>&- 4>&-
        [[ $status == 0 && $output == ran || $status == 125 && $output == bx:* ]]
    done
    assert_output ran
}

@test "doctor tries every mechanism, and leaves nothing behind" {
    mkdir "$OUTSIDE/tmp"
    TMPDIR=$OUTSIDE/tmp run -0 bx doctor --json
    assert_json '.ok and all(.checks[]; .status == "ok" or (.fix | length) > 0)'
    assert_json '["namespaces", "privileges", "seccomp", "memory", "cpu", "pids", "disk", "overlay"] - [.checks[].name] == []'
    assert_equal "$(ls -A "$OUTSIDE/tmp")" ""
    assert_equal "$(jq -r '.checks[] | select(.name == "memory") | .status == "ok"' <<<"$output")" \
        "$(bx run --json true | jq .limits.memory.hard)"
}

@test "doctor fails with the same advice as a run" {
    KUBERNETES_SERVICE_HOST=example run -1 "$PROBE" without-namespaces bx doctor
    assert_has "fail  namespaces"
    assert_has "--security-opt seccomp=unconfined"
    BX_PROFILE=absent run -1 bx doctor
    assert_has "fail  profile"
}

@test "every mount is read-only but the private ones" {
    run -0 bx run --ro "$OUTSIDE" awk '$6 !~ /^ro,/ && $5 !~ "^/(dev|proc)" { print $5 }' /proc/self/mountinfo
    assert_equal "$(sort <<<"$output")" "$(printf '%s\n' /tmp /var/tmp /work "$HOME" "$PROJECT" | sort)"
}

@test "a shared repository works with --write: a directory may be setgid" {
    commit_all
    git config core.sharedRepository group
    bx run --write -c 'echo new >new; git add new; mkdir -m 2775 shared; cp -a shared copied'
    [ -g shared ]
    [ -g copied ]
    assert_equal "$(find . -type f -perm /6000)" ""
}
