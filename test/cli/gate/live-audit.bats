#!/usr/bin/env bats
# Live sandboxes in the audit log.
load ../../support/helpers
load ../../support/gate

records() { jq -s . "$(log_file)"; }
ends() { [ "$(jq -s '[.[] | select(.event == "end")] | length' "$(log_file)")" = "$1" ]; }
# Each start has exactly one end, and the chain holds.
paired() {
    output=$(records) assert_json '[.[] | select(.event == "start" or .event == "end")] | group_by(.id) | all(map(.event) == ["start", "end"])'
    bx log verify
}

@test "a sandbox and each of its commands have a start and an end, and a refusal has one record" {
    not_started approval "it is level L1" --set gate.approve_from=L1 --set gate.approver=false
    live --session s --set tools.deny=id
    PASSED=hunter2 run -3 inside -e KEY=hunter3 -e PASSED --chdir /tmp -t 9s 'exit 3'
    stopped tool 'deny = id' id
    run -125 bx exec missing true
    run -125 in_box -t soon true
    bx stop box
    assert_equal "$(events)" "approval refusal start start end refusal end"
    run -0 records
    assert_lacks hunter
    assert_json 'all(.v == 1) and .[1].sandbox == "refused" and (.[2:] | all(.sandbox == "box" and .session == "s"))'
    assert_json '.[2] as $box | $box.subcommand == "start" and $box.command == null and .[6].id == $box.id and (.[3:6] | all(.subcommand == "exec" and .sandbox_id == $box.id))'
    assert_json '.[3] | .level == "L1" and .variables == ["KEY", "PASSED"] and .policy["filesystem.chdir"] == "/tmp" and .policy["resource_limits.timeout"] == "9s" and .persist == false'
    assert_json '.[4].exit_code == 3 and .[5].denials[0].kind == "tool"'
    # A reader of version 1 finds every field that it knows.
    assert_json 'map(select(.event == "start"))[] | [has("cwd", "level", "policy", "ceilings", "token", "concerns", "traceparent", "paths")] | all'
    paired
}

@test "a command's record names the ceilings and the token of its sandbox" {
    bx token keygen >/dev/null
    ini ceiling
    token=$(bx token issue --tool true)
    live --ceiling "$OUTSIDE/ceiling.ini" --token "$token"
    in_box true
    BX_TOKEN=$token in_box --ceiling "$OUTSIDE/ceiling.ini" true
    run -0 records
    assert_json 'map(select(.event == "start")) | length == 3 and (map([.token, .ceilings]) | unique | length == 1) and .[0].token != null'
}

@test "a command has one end, however its caller goes" {
    live
    inside --detach true
    run -127 in_box --detach no-such-program
    sleep=$(marker)
    for how in --json --persist; do
        start bx exec box "$how" -e KEY=hunter2 sleep "$sleep" </dev/null
        eventually sleeping "$sleep"
        kill -KILL "$PID" && finish
        eventually gone "$sleep"
    done
    eventually ends 4

    # The command has ended, and its caller still waits for a reader.
    mkfifo "$OUTSIDE/slow"
    exec 7<>"$OUTSIDE/slow"
    head -c 65536 /dev/zero >&7
    start bx exec box --result /dev/fd/8 -c 'echo more; touch /tmp/wrote' </dev/null >"$OUTSIDE/slow" 8>/dev/null
    has_written() { [ "$(listed commands) $(listed running)" = "5 0" ]; }
    eventually has_written
    ends 4
    kill -KILL "$PID" && finish
    eventually ends 5

    inside --detach 'sleep 50'
    bx stop box
    ends 7
    paired
    run -0 records
    assert_lacks hunter2
    assert_json '[.[] | select(.subcommand == "exec")] | group_by(.id) | all(.[0].command == .[1].command and .[0].sandbox_id == .[1].sandbox_id)'
}

@test "a caller that is killed just after it has logged the end leaves no second one" {
    needs strace
    live
    ASAN_OPTIONS=detect_leaks=0 strace -qq -o "$OUTSIDE/trace" -e trace=sendto bx exec box true </dev/null
    # Its last sendto is the confirmation.
    run -137 strace -qq -o /dev/null -e "inject=sendto:error=EPIPE:signal=KILL:when=$(wc -l <"$OUTSIDE/trace")" bx exec box true </dev/null
    ends 2
    bx stop box
    ends 3
    paired
}

@test "commands that are killed at random moments have at most one end, and one if they ran" {
    live
    for delay in $(seq 60); do
        # Each tenth has long enough on a slow machine too.
        timeout -s KILL "0.$((delay % 10 ? 0 : 5))$((delay % 3))$((delay % 9 + 1))" bx exec box -c "touch /tmp/ran-$delay" </dev/null || true
    done
    run -0 inside 'ls /tmp | grep ^ran-'
    ran=$(jq -Rn '[inputs | "touch /tmp/" + .]' <<<"$output")
    bx stop box
    run -0 records
    assert_json '[.[] | select(.event == "end")] | (group_by(.id) | all(length == 1)) and ('"$ran"' - map(.command[3]?) == [])'
    bx log verify
}

@test "a command of a sandbox that dies or is stopped has one end" {
    sleep=$(marker)
    for way in stop kill; do
        live
        start bx exec box sleep "$sleep" </dev/null
        eventually sleeping "$sleep"
        if [ $way = stop ]; then bx stop box; else kill -KILL "$(listed pid)"; fi
        finish
        eventually gone "$sleep"
    done
    run -0 records
    assert_json 'map(select(.subcommand == "exec" and .event == "end").status) == ["signaled", "error"]'
}

@test "with audit.mode required, nothing starts or runs that cannot be logged" {
    live --write --set audit.mode=required
    live --name lax --write
    mv "$(log_file)" "$OUTSIDE/log" && mkdir "$(log_file)"
    run -125 in_box touch refused
    assert_has "audit.mode is required"
    run -125 live --name other --set audit.mode=required
    assert_equal "$(listed state other)" ""
    ini ceiling 'audit.mode = required' 'filesystem.mode = rw' 'resource_limits.ttl = 24h'
    run -125 bx exec lax --ceiling "$OUTSIDE/ceiling.ini" touch refused </dev/null
    assert_has "audit.mode is required"
    run -0 bx exec lax touch warned </dev/null
    assert_has "not logged"

    # A sandbox whose start could not be logged still logs its commands.
    run -0 live --name late
    assert_has "not logged"
    rmdir "$(log_file)" && mv "$OUTSIDE/log" "$(log_file)"
    bx exec late true </dev/null
    in_box touch logged
    assert_equal "$(echo *) $(bx log --json --sandbox late | wc -l)" "logged warned 2"
}

@test "bx log shows, filters, exports and prunes a sandbox's records" {
    TRACEPARENT=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01 live --set tools.deny=id
    id=$(listed id)
    in_box echo one
    TRACEPARENT=00-11111111111111111111111111111111-2222222222222222-01 in_box echo two
    stopped tool 'deny = id' id
    bx run true
    run -0 bx log --sandbox box
    assert_equal "${#lines[@]}" 6
    assert_has "$id  start     L1           [box] (bx start)" "${lines[0]}"
    assert_has "end       exited 0     [box] echo one" "${lines[2]}"
    run -0 bx log export --otlp --sandbox box
    output=$(jq -s '[.[].resourceSpans[0].scopeSpans[0].spans[0]]' <<<"$output")
    assert_json 'map(.name) == ["bx exec echo", "bx exec echo", "bx exec id", "bx start box"] and all(any(.attributes[]; .key == "bx.sandbox"))'
    assert_json 'map(.traceId[:4]) == ["0af7", "1111", "0af7", "0af7"] and map(.parentSpanId) == ["'"$id"'", "2222222222222222", "'"$id"'", "b7ad6b7169203331"]'

    inside --detach 'until [ -e /tmp/go ]; do sleep 0.1; done'
    bx log prune --before 0s --force
    inside 'touch /tmp/go'
    eventually ends 2
    bx stop box
    ends 3
    bx log verify
    run -0 bx log export --otlp
    assert_json '.resourceSpans[0].scopeSpans[0].spans[0].name == "bx exec /bin/sh"'
}
