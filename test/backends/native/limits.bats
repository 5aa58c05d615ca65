#!/usr/bin/env bats
# The limits on memory, CPU, processes and disk. Every load is bounded, in case its limit fails.
load ../../support/helpers

@test "memory: the run ends with 137, whatever kind of memory exceeds the limit" {
    for kind in private shared memfd; do
        run -137 probe -m 96Mi -- hold "$kind" 200 5000
        assert_json '.status == "memory_limit" and (.hint | contains("--memory 192Mi"))'
        assert_denied limit memory
        run -0 probe -m 400Mi -- hold "$kind" 200 150
        assert_json '.peak_memory_bytes > 150e6'
    done
}

@test "memory: one line names the limit, and the whole run ends with the killed process" {
    run -137 bx run -m 96Mi --ro "$PROBE:/p" -c 'exec 2>/dev/null; /p hold private 200 5000; sleep 5; echo went on'
    assert_one_line
    assert_has "--memory"
}

@test "memory: processes count together, and so do files" {
    run -137 bx run -m 128Mi --ro "$PROBE:/p" -c 'for i in 1 2 3 4; do /p hold private 50 5000 & done; wait'
    run -137 bx run -m 96Mi -c 'head -c 200M /dev/zero >/tmp/file; sleep 5'
    run -137 bx run -m 96Mi --tmpfs /own:300Mi -c 'head -c 200M /dev/zero >/own/file; sleep 5'
    run -137 bx run -m 160Mi --ro "$PROBE:/p" -c 'head -c 130M /dev/zero >/tmp/file; /p hold shared 130 5000'
}

@test "memory: reserved pages are not counted, and pages shared by forks are counted once" {
    run -0 probe -m 96Mi -- hold reserved 20000 100
    run -0 probe -m 200Mi -- hold forked 80 400
}

@test "memory: what has been freed can be used for files" {
    # gVisor gives memory back in the background, which takes a while on a busy host.
    pause=$(on gvisor && echo 2 || echo 0)
    run -0 bx run -m 300Mi --ro "$PROBE:/p" -e "PAUSE=$pause" -c '/p hold private 260 1 && sleep $PAUSE && fallocate -l 240M /tmp/file 2>/dev/null || head -c 240M /dev/zero >/tmp/file; sleep 0.3'
}

@test "processes: the limit is exact, and threads count" {
    for kind in processes threads; do
        run -1 probe --pids 10 -- spawn "$kind" 40
        assert_json '.stdout == "9 EAGAIN\n"'
        on gvisor && [ $kind = threads ] || assert_denied limit pids
        run -0 probe --pids 41 -- spawn "$kind" 40
    done
}

@test "processes: one line names the flag" {
    run ! --separate-stderr bx run --pids 5 -c 'exec 2>/dev/null; for i in 1 2 3 4 5 6 7 8; do sleep 5 & done'
    output=$stderr
    assert_one_line
    assert_has "--pids 10"
}

@test "disk: the workspace, HOME, /tmp and /dev/shm share one size" {
    fill='for d in /work "$HOME" /tmp /dev/shm; do head -c 3M /dev/zero >"$d/file" || exit; done'
    run -1 bx run --disk 10Mi -c "$fill"
    assert_has "No space left on device"
    assert_has "--disk 20Mi"
    run -0 bx run --disk 20Mi -c "$fill"
    assert_output ""
}

@test "disk: empty files count too" {
    run -123 bx run --json --disk 1Mi -c 'seq 2000 | xargs touch'
    assert_denied limit disk
    run -0 bx run --disk 16Mi -c 'seq 2000 | xargs touch'
}

@test "cpu: nproc and the runtimes agree with the limit" {
    count=(-c 'nproc; python3 -c "import os; print(os.cpu_count())"; getconf _NPROCESSORS_ONLN')
    assert_equal "$(bx run "${count[@]}" | uniq)" 1
    assert_equal "$(bx run --cpus 0.5 "${count[@]}" | uniq)" 1
    assert_equal "$(bx run --cpus none "${count[@]}" | uniq)" "$(nproc)"
}

@test "cpu: busy processes get no more than their share" {
    busy='for i in 1 2 3; do timeout 2 sh -c "while :; do :; done" & done; wait'
    run -0 bx run --json -c "$busy"
    assert_json '.cpu_ms > 200 and .cpu_ms < 1.15 * .elapsed_ms'
    run -0 bx run --json --cpus 0.25 -c "$busy"
    assert_json '.cpu_ms > 100 and .cpu_ms < 0.4 * .elapsed_ms'
}

@test "none lifts a limit, and the result says so" {
    run -0 bx run --json -m none --cpus none --pids none -t none true
    assert_json '[.limits.memory, .limits.cpu, .limits.pids, .limits.timeout] | unique == [{value: null, enforced_by: null, hard: false}]'
}

@test "require_hard runs exactly when every limit is hard" {
    run -0 bx run --json true
    if jq -e 'all(.limits[]; .hard)' <<<"$output"; then
        run -0 bx run --set resource_limits.require_hard=yes true
    else
        refused "only the supervisor can enforce the memory limit" --set resource_limits.require_hard=yes
        run -0 bx run --set resource_limits.require_hard=yes -m none true
    fi
}
