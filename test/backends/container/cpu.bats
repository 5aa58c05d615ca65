#!/usr/bin/env bats
# The mechanisms that limit a command to a fraction of a core. On a busy machine it gets little CPU anyway, so these
# tests look at the mechanism and not at the time used.
load ../../support/helpers

has_quota() {
    time=$(marker)
    start bx run --cpus 0.25 sleep "$time"
    eventually sleeping "$time"
    group=$(grep -om1 'bx-[^/]*$' "/proc/$(pgrep -f "^sleep $time\$")/cgroup")
    run -0 find /sys/fs/cgroup -ignore_readdir_race '(' -path "*/$group/cpu.max" -o -path "*/$group/cpu.cfs_quota_us" ')' -exec cat {} +
    kill -TERM "$PID"
    finish
    assert_equal "${output%% *}" 25000
}

is_stopped_and_continued() {
    busy='
import signal, sys, time
signal.signal(signal.SIGCONT, lambda *_: sys.exit(7))
while time.process_time() < 0.5:
    pass'
    run -7 bx run --cpus 0.1 /usr/bin/python3 -Sc "$busy"
    run -0 bx run --cpus none /usr/bin/python3 -Sc "$busy"
}

@test "a cgroup has the quota, or else the supervisor stops and continues a command that is over its share" {
    run -0 bx run --json --cpus 0.05 true
    if [[ $(jq -r .limits.cpu.enforced_by <<<"$output") == cgroup* ]]; then has_quota; else is_stopped_and_continued; fi
}

@test "a limit on the size of files does not limit the arguments" {
    # shellcheck disable=SC2016
    run -0 bash -c 'ulimit -f 8; bx run sh -c "echo \$#" sh $(seq 3000) 2>/dev/null'
    assert_output 3000
}
