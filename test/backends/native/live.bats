#!/usr/bin/env bats
# The life of a live sandbox: how it starts, ends and dies, and what it leaves.
load ../../support/helpers

ended() { [ -z "$(listed name)" ]; }
dead() { [ "$(listed state)" = dead ]; }
none_alive() {
    local pid
    for pid; do [[ $(ps -o state= -p "$pid") =~ ^Z?$ ]] || return; done
}
kept_paths() { bx changes --json latest | jq -r '[.changes[].path] | join(" ")'; }

@test "bx start prints the name and lets go of the caller, and bx ls describes the sandbox" {
    # The substitution returns only if nothing holds its pipe, under any number.
    name=$(bx start --parent $$ -w . --session work 2>&1 7>&1 </dev/null)
    [[ $name =~ ^bx-[0-9a-f]{8}$ ]]
    bx exec "$name" -c 'head -c 1000000 /dev/zero >/tmp/file' </dev/null
    run -0 bx ls --json
    jq -e --arg name "$name" --arg backend "${BACKEND:-container}" --arg project "$PROJECT" '.schema == 1 and (.sandboxes | length == 1 and (.[0] |
        .name == $name and .state == "running" and .backend == $backend and .workspace == $project and .session == "work" and
        .commands == 1 and .running == 0 and .disk_bytes >= 1000000 and .memory_bytes > 0))' <<<"$output"
    run -0 bx ls
    [[ ${lines[1]} =~ ^$name\ +${BACKEND:-container}\ +[0-9]+[sm]\ +idle ]]
    [ "$(ps -o sid= -p "$(listed pid "$name")")" != "$(ps -o sid= -p $$)" ]
}

@test "bx stop ends every process, with TERM first, and leaves nothing" {
    live -w . --allow-host a.test
    inside --detach 'trap "echo polite >farewell; exit" TERM; touch /tmp/ready; sleep 50 & wait'
    inside 'trap "" TERM; setsid sleep 50 &'
    eventually inside 'test -e /tmp/ready'
    mapfile -t family < <(listed pid && descendants "$(listed pid)")
    run -1 none_alive "${family[@]}"
    bx stop box
    none_alive "${family[@]:1}"
    eventually none_alive "${family[0]}"
    assert_equal "$(kept_paths)" farewell
    assert_equal "$(ls -A ~/.local/state/bx/live/v1)" ''
    assert_equal "$(find /sys/fs/cgroup -name "bx-${family[0]}-*" 2>/dev/null)" ''
}

@test "a command that runs when the sandbox is stopped gets TERM" {
    live
    start bx exec box -c 'touch /tmp/ready; exec sleep 50' </dev/null
    eventually inside 'test -e /tmp/ready'
    bx stop box
    finish
    assert_equal "$status" 143
}

@test "--idle counts from the end of the last command" {
    live -w . --idle 4s
    run -0 inside 'sleep 5; echo work >made'
    run -0 inside true
    eventually ended
    assert_equal "$(kept_paths)" made
}

@test "--ttl ends a sandbox that is busy" {
    live -w . --ttl 8s
    run -143 inside 'echo work >made; exec sleep 50'
    eventually ended
    assert_equal "$(kept_paths)" made
}

@test "SIGTERM, and the end of --parent, save the changes" {
    live -w .
    inside 'echo work >first'
    kill -TERM "$(listed pid)"
    eventually ended
    assert_equal "$(kept_paths)" first
    start sleep 50
    live -w . --parent "$PID"
    inside 'echo work >second'
    kill "$PID"
    eventually ended
    assert_equal "$(kept_paths)" second
}

@test "a killed sandbox takes its processes along, is reported as dead, and its name can be used again" {
    live
    start bx exec box -c 'touch /tmp/ready; sleep 50' </dev/null 2>"$OUTSIDE/error"
    eventually inside 'test -e /tmp/ready'
    mapfile -t family < <(listed pid && descendants "$(listed pid)")
    kill -KILL "${family[0]}"
    finish
    assert_equal "$status" 125
    assert_has 'the sandbox has ended while the command ran' "$(<"$OUTSIDE/error")"
    eventually none_alive "${family[@]}"
    dead
    run -125 inside 'echo it-ran'
    assert_has 'the sandbox box is dead'
    live
    run -1 inside 'test -e /tmp/ready'
    assert_equal "$(find ~/.local/state/bx/live -type s | wc -l)" 1
}

@test "when its init is killed, a sandbox saves its changes and says why it died" {
    live -w .
    start bx exec box -c 'echo work >made; sync; touch /tmp/ready; sleep 50' </dev/null 2>"$OUTSIDE/error"
    eventually inside 'test -e /tmp/ready'
    kill -KILL "$(pgrep -o -P "$(listed pid)")"
    finish
    assert_equal "$status" 125
    assert_has 'the sandbox died while the command ran' "$(<"$OUTSIDE/error")"
    eventually dead
    assert_has 'has ended' "$(listed error)"
    assert_equal "$(kept_paths)" made
    bx stop box
    ended
}

@test "sandboxes share nothing, and --all stops them" {
    live --name one
    live --name two
    bx exec one -c 'touch /tmp/file; sleep 50 &' </dev/null
    run -0 bx exec two -c 'ls -A /tmp | grep -c file; cat /proc/[0-9]*/comm | grep -c sleep; true' </dev/null
    assert_output $'0\n0'
    kill -KILL "$(listed pid one)"
    bx exec two true </dev/null
    bx stop --all
    run -0 bx ls
    assert_output ''
}

@test "each command is told only of its own refused connections" {
    live --allow-host a.test
    run ! inside --json 'getent hosts first.test'
    assert_denied network first.test
    run ! inside --json 'getent hosts second.test'
    assert_json '[.denials[] | select(.kind == "network").what] == ["second.test"]'
    run ! inside --json 'getent hosts first.test'
    assert_denied network first.test
}
