#!/usr/bin/env bats
# bx start under ceilings, tokens and approval, and how long such a sandbox lasts.
load ../../support/helpers
load ../../support/gate

setup() {
    common_setup
    bx token keygen >/dev/null
}

started() { jq -c 'select(.event == "start" and .subcommand == "start")' "$(log_file)" | tail -1; }
has_ended() { [ -z "$(listed state)" ]; }

@test "a ceiling narrows and bounds a sandbox as it does a run, and hides its files there" {
    echo hunter2 >private
    ini ceiling 'resource_limits.memory = 256Mi' 'filesystem.hide = private' 'gate.max_level = L1' 'network.egress_allowlist = a.test'
    export BX_CEILING=$OUTSIDE/ceiling.ini
    not_started ceiling resource_limits.memory -m 1Gi
    not_started ceiling filesystem.mode --write
    not_started ceiling gate.max_level --allow-host a.test
    not_started ceiling resource_limits.idle --idle 2h
    live
    run -0 in_box --json cat private
    assert_json '.limits.memory.value == 268435456 and (.stdout | contains("hunter2") | not)'
    BX_CEILING='' restart
    BX_CEILING='' run -0 in_box cat private
    assert_output hunter2
}

@test "a sandbox is approved once, with its real defaults, and a refusal frees its name" {
    approver 1
    options=(--set "gate.approver=$APPROVER" --set gate.approve_from=L0 --set tools.deny=id)
    not_started approval "it is level L1" "${options[@]}"
    approver 0
    live "${options[@]}"
    in_box true
    in_box true
    assert_equal "$(requests)" 2
    run -0 tail -1 "$OUTSIDE/requests"
    assert_json '.command == null and .sandbox == "box" and .subcommand == "start" and .policy["filesystem.keep"] == "true" and .policy["filesystem.chdir"] == "host"'
}

@test "the question on the terminal says that any command may follow" {
    run -0 script -qec "bx start --name box --parent $$ --ttl 1h --set gate.approve_from=L1 --set gate.approval_timeout=1s || true" /dev/null </dev/null
    assert_has "sandbox   box"
    assert_has "any that the tool rules allow, until it ends (ttl: 3600s)"
    has_ended
}

@test "no notice tells of a lifetime that nothing has shortened" {
    ini long 'resource_limits.timeout = 48h'
    for options in '' '--timeout none' '--timeout 5s' '--ttl 1h' "--ceiling $OUTSIDE/long.ini"; do
        # shellcheck disable=SC2086
        run -0 bx start --json --name box --parent "$$" $options
        assert_json '.notices == []'
        bx stop box
    done
}

@test "a bound's timeout is the sandbox's whole life, unless the bound sets a ttl" {
    ini short 'resource_limits.timeout = 2s'
    not_started ceiling resource_limits.ttl --ceiling "$OUTSIDE/short.ini" --ttl 1m
    not_started ceiling resource_limits.ttl --ceiling "$OUTSIDE/short.ini" --ttl none
    sleep=$(marker)
    run -0 bx start --json --name box --parent "$$" --ceiling "$OUTSIDE/short.ini"
    assert_json '.notices[0] | .kind == "lifetime" and (.what | contains("2s"))'
    inside "sleep $sleep &"
    eventually has_ended
    gone "$sleep"

    ini long 'resource_limits.timeout = 2s' 'resource_limits.ttl = 1h'
    run -0 bx start --json --name box --parent "$$" --ceiling "$OUTSIDE/long.ini"
    assert_json '.notices == []'
    inside "sleep $sleep &"
    run -124 inside 'sleep 30'
    sleeping "$sleep"
    inside --detach 'sleep 30'
    timed_out() { [ "$(bx log --json --status timeout | wc -l)" = 2 ]; }
    eventually timed_out
}

@test "a ceiling that leaves out both keys gives the default timeout, and one without a timeout a day" {
    ini plain 'resource_limits.memory = 256Mi'
    live --ceiling "$OUTSIDE/plain.ini"
    output=$(started) assert_json '.policy["resource_limits.ttl"] == "300s"'
    ini endless 'resource_limits.timeout = none'
    restart --ceiling "$OUTSIDE/endless.ini"
    output=$(started) assert_json '.policy["resource_limits.ttl"] == "86400s"'
}

@test "idle and ttl never stop a run, and a token has them only if they were set" {
    ini short 'resource_limits.timeout = 20s' 'resource_limits.idle = 1s'
    bx profile show --set resource_limits.ttl=48h --set resource_limits.idle=48h -t 20s >"$OUTSIDE/spelled.ini"
    bx run --ceiling "$OUTSIDE/short.ini" -p "$OUTSIDE/spelled.ini" true
    token=$(bx token issue -t 20s --tool true)
    run -0 bx token verify "$token"
    assert_json '.grants | test("timeout = 20s") and (test("(?m)^(ttl|idle)") | not)'
    bx run --token "$token" --ceiling "$OUTSIDE/short.ini" true
    not_started token resource_limits.ttl --token "$token" --ttl 21s
    live --token "$token"
    output=$(started) assert_json '.policy["resource_limits.ttl"] == "20s"'

    run -126 bx token issue --ceiling "$OUTSIDE/short.ini" --set resource_limits.ttl=1h --tool true
    assert_has resource_limits.ttl
    restart --token "$(bx token issue -t 20s --ttl 2h --set resource_limits.ttl=1h --tool true)"
    output=$(started) assert_json '.policy["resource_limits.ttl"] == "3600s"'
}

@test "a sandbox ends with its token, and saves its changes" {
    sleep=$(marker)
    run -0 bx start --json --name box --parent "$$" --token "$(bx token issue --ttl 5s --tool /bin/sh)"
    assert_json '.notices[0].what | contains("ends with its token")'
    inside "echo work >made; sleep $sleep &"
    eventually has_ended
    gone "$sleep"
    assert_has +work "$(bx diff)"
}

@test "a command is refused once the token has expired, even if the sandbox is still there" {
    approver 0 'sleep 4'
    ini ceiling "gate.approver = $APPROVER" 'gate.widening = ask'
    live --token "$(bx token issue --ttl 4s --tool true)"
    in_box true
    # The token runs out while the caller's own approver thinks.
    ini ceiling "gate.approver = $APPROVER" 'gate.approve_from = L0'
    BX_CEILING=$OUTSIDE/ceiling.ini stopped token expired true
    assert_equal "$(requests)" 1
}

@test "a token's tool or command binds every command, whoever sends it" {
    live --token "$(bx token issue --tool echo)"
    run -0 in_box echo one
    assert_output one
    in_box --detach echo two
    stopped token tool id
    stopped token tool -c 'echo one'
    stopped token tool --persist echo one
    stopped token tool --token "$(bx token issue --tool id)" id
    restart --token "$(bx token issue -- echo one)"
    in_box echo one
    stopped token arguments echo two
    restart --token "$(bx token issue --set tools.ask=echo --tool echo)"
    stopped token level echo one
}

@test "a token's grants bound the sandbox, and it starts where the token says" {
    token=$(bx token issue --tool pwd)
    not_started token filesystem.mode --token "$token" --write
    not_started token env.NAME --token "$token" -e PATH=/work
    not_started token expired --token "$(bx token issue --ttl 1s --tool pwd && sleep 1)"
    ini ceiling 'gate.require_token = true'
    not_started token missing --ceiling "$OUTSIDE/ceiling.ini"
    live --ceiling "$OUTSIDE/ceiling.ini" --token "$token"
    run -0 in_box pwd
    assert_output /work
}

@test "a token for one run starts one sandbox, which runs one command" {
    BX_TOKEN=$(bx token issue --once --write --tool mktemp)
    export BX_TOKEN
    live
    not_started token reused
    denied token reused mktemp
    stopped token tool id
    bx logs box
    seq 20 | xargs -P 20 -I{} sh -c 'bx exec box --json mktemp -p . </dev/null || true' >"$OUTSIDE/results"
    assert_equal "$(find . -type f | wc -l) $(jq -r '.denials[0].what' "$OUTSIDE/results" | grep -c reused)" "1 19"
    BX_TOKEN='' stopped token reused mktemp
}

@test "an approved token starts a sandbox without a question, for its command as it is" {
    approver 0
    token=$(bx token issue --set "gate.approver=$APPROVER" --rw "$HOME" -e MODE=safe -c 'echo $MODE $PWD')
    not_started token filesystem.chdir --token "$token" --here
    not_started token filesystem.keep --token "$token" --keep
    live --token "$token"
    output=$(started) assert_json '.policy["filesystem.keep"] == "false"'
    run -0 in_box -t 10 -c 'echo $MODE $PWD'
    assert_output "safe /work"
    BX_TOKEN=$token in_box -c 'echo $MODE $PWD'
    stopped token arguments -c id
    stopped token env.NAME -e MODE=wild -c 'echo $MODE $PWD'
    stopped token filesystem.chdir --chdir /tmp -c 'echo $MODE $PWD'
    stopped token --persist --persist -c 'echo $MODE $PWD'
    assert_equal "$(requests)" 1
}

@test "what a ceiling or a token hides is hidden when the host saves it later, through any grant" {
    mkdir conf
    echo plain >conf/plain
    ini ceiling 'resource_limits.ttl = 1h' 'filesystem.hide = conf/*.txt'
    token=$(bx token issue --hide 'conf/*.txt' --tool /bin/sh)
    for options in "--ceiling $OUTSIDE/ceiling.ini -w conf" "--ceiling $OUTSIDE/ceiling.ini -w none --ro .:/data" \
        "--token $token -w conf" '-w conf'; do
        rm -f conf/later.txt .env
        # shellcheck disable=SC2086
        live $options
        inside true
        echo hunter2 | tee .env >conf/later.txt
        run -0 inside 'grep -rhs . /work /data; true'
        assert_has plain
        if [[ $options == --* ]]; then assert_lacks hunter2; else assert_has hunter2; fi
        bx stop --discard box
    done
}

@test "a sandbox that cannot save its changes takes no command past its ceiling's ttl" {
    ini ceiling 'resource_limits.ttl = 3s'
    live -w . --ceiling "$OUTSIDE/ceiling.ini"
    prlimit --pid "$(listed pid)" --fsize=1000000:
    inside 'head -c 2M /dev/urandom >large'
    sleep 3
    run -125 inside 'echo ran'
    assert_has 'has reached its ttl'
    prlimit --pid "$(listed pid)" --fsize=unlimited:
    bx stop box || has_ended
    run -0 bx changes box
    assert_has large
}
