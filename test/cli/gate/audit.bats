#!/usr/bin/env bats
# The audit log.
load ../../support/helpers
load ../../support/gate

@test "a run logs its start before it runs and then its end, privately, and without any value of a variable or secret" {
    sleep=$(marker)
    start env TOKEN=hunter2 PASSED=hunter3 bx run --session s -e KEY=hunter4 -e PASSED --secret TOKEN@a.test \
        --set 'secret.TOKEN.from=command:echo hunter5' sleep "$sleep"
    eventually sleeping "$sleep"
    assert_equal "$(events)" start
    kill "$PID" && finish
    run -0 jq -s . "$(log_file)"
    assert_json '.[0] | .v == 1 and .command[0] == "sleep" and .session == "s" and .level == "L2" and .policy["env.NAME"] == ["KEY"]'
    assert_json '.[1].status == "signaled" and .[1].exit_code == 143 and .[1].id == .[0].id and .[1].prev == .[0].hash'
    assert_lacks hunter
    assert_equal "$(stat -c %a "$(log_file)")" 600
    run -1 bx run --ro "$HOME" cat "$(log_file)"
}

@test "the hash is the one that the manual describes" {
    bx run true
    line=$(tail -1 "$(log_file)")
    run -0 bx log verify
    assert_output "2 records verified; head $(printf %s "${line%,\"hash\":*}" | sha256sum | cut -c1-64)"
}

@test "verify names the first record that is edited, removed or reordered" {
    for number in 1 2 3; do bx run echo "$number"; done
    head=$(bx log verify | sed 's/.* //')
    cp "$(log_file)" "$OUTSIDE/whole"
    tampered() { sed "$1" "$OUTSIDE/whole" >"$(log_file)" && run -1 bx log verify --head "$head" && assert_has "$2"; }
    tampered '3s/"echo"/"true"/' "record 3, at line 3, has been edited"
    tampered 4d "record 4 has been removed"
    tampered 1,2d "record 2 has been removed"
    tampered '2{h;d};3G' "record 2 has been reordered"
    tampered 2p "record 2 has been reordered or repeated"
    tampered '$d' "end has been removed"
    tampered 2d "record 2"
    run -125 bx log prune --before 0s --force
    cp "$OUTSIDE/whole" "$(log_file)"
    bx run true
    bx log verify --head "$head"
}

@test "200 runs at once, kills and a torn last line lose nothing else" {
    seq 200 | xargs -P 200 -n1 bx run -w none echo >/dev/null
    assert_has "400 records verified" "$(bx log verify)"
    for delay in $(seq 20); do timeout -s KILL "0.00$((delay % 9 + 1))" bx run true || true; done
    bx run true
    cp "$(log_file)" "$OUTSIDE/before"
    printf '{"v":1,"event":"sta' >>"$(log_file)"
    run -0 bx log verify
    assert_has unfinished
    bx run true
    bx log verify
    cmp -n "$(wc -c <"$OUTSIDE/before")" "$OUTSIDE/before" "$(log_file)"
    assert_equal "$(tail -2 "$(log_file)" | jq .torn_bytes | xargs)" "19 null"
}

@test "a run that cannot be logged warns, or with required does not start; off writes nothing" {
    bx run --set audit.mode=off true
    [ ! -e "$(log_file)" ]
    for _ in 1 2 3 4 5 6; do bx run true; done
    run -0 bash -c 'ulimit -f 8; bx run true'
    assert_has "not logged"
    export XDG_STATE_HOME=$OUTSIDE/canary
    run -0 bx run echo it-ran
    assert_equal "$(grep -c 'not logged' <<<"$output") ${lines[-1]}" "1 it-ran"
    refused "audit.mode is required" --set audit.mode=required
    XDG_STATE_HOME=$OUTSIDE run -0 bx run --set audit.mode=required true
}

@test "the log filters by time, session and status, and escapes control characters" {
    bx run --session a true $'\e[2J'
    run -126 bx run --session b --set tools.deny=id id
    run -1 bx run --session b false
    count() { bx log --json "$@" | wc -l; }
    assert_equal "$(count) $(count --session b) $(count --status denied) $(count --status exited --session a)" "5 3 1 1"
    assert_equal "$(count --since 1h) $(count --until 1h) $(count --since 2999-01-01) $(count --until "2999-01-01 10:00")" "5 0 0 5"
    run -0 bx log
    assert_has "denied 126"
    assert_lacks $'\e'
    sed -i '2s/^{//' "$(log_file)"
    assert_has "line 2 of the log is damaged" "$(bx log 2>&1)"
    run -125 bx log --since yesterday-ish
    run -125 bx log --status fine
}

@test "prune keeps six months unless forced, and what is left verifies" {
    bx run true
    run -0 bx log prune
    assert_has "pruned 0"
    run -125 bx log prune --before 0s
    assert_has --force
    assert_equal "$(events)" "start end"
    bx log prune --before 0s --force
    bx run true
    assert_equal "$(events) $(stat -c %a "$(log_file)")" "prune start end 600"
    bx log verify
}

@test "runs are exported as spans that join the caller's trace" {
    TRACEPARENT=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01 bx run echo traced
    TRACEPARENT=nonsense run -126 bx run --set tools.deny=id id
    run -0 bx log export --otlp
    output=$(jq -s '[.[].resourceSpans[0].scopeSpans[0].spans[0]]' <<<"$output")
    assert_json '.[0] | .traceId == "0af7651916cd43dd8448eb211c80319c" and .parentSpanId == "b7ad6b7169203331" and .status.code == 0 and .endTimeUnixNano > .startTimeUnixNano'
    assert_json '.[1] | (.traceId | test("^[0-9a-f]{32}$")) and .parentSpanId == null and .status.code == 2 and .events[0].name == "bx.denial"'
}

@test "a log, a key and a token of version 1 stay valid" {
    stored=$SOURCE/test/cli/gate/v1
    install -D -m 600 "$stored/audit.jsonl" "$(log_file)"
    install -D -m 600 "$stored/signing" "$HOME/.config/bx/keys/signing"
    install -m 600 "$stored/key.pub" "$HOME/.config/bx/keys"
    chmod -R go= "$HOME"
    bx run --token "$(bx token issue --tool true)" true
    bx log verify
    # Its signature is checked before its time.
    denied token expired --token "$stored/token" true
}
