#!/usr/bin/env bats
# A caller with a ceiling or a token of its own gains nothing from a sandbox that somebody else has started.
load ../../support/helpers
load ../../support/gate
load ../mcp/serve

setup() {
    common_setup
    bx token keygen >/dev/null
    CEILING=$OUTSIDE/ceiling.ini
}

ceiling() { ini ceiling 'resource_limits.ttl = 24h' "$@"; }

@test "a wider sandbox is closed to a caller under any ceiling or token" {
    ceiling
    token=$(bx token issue --set resource_limits.ttl=24h --tool cat)
    live --ro "$OUTSIDE"
    inside --detach "cat $OUTSIDE/canary"
    stopped ceiling filesystem.ro --ceiling "$CEILING" cat "$OUTSIDE/canary"
    assert_lacks "reading $OUTSIDE"
    BX_CEILING=$CEILING stopped ceiling filesystem.ro cat "$OUTSIDE/canary"
    stopped token filesystem.ro --token "$token" cat "$OUTSIDE/canary"
    BX_TOKEN=$token stopped token filesystem.ro cat "$OUTSIDE/canary"
    ini open "filesystem.ro = $OUTSIDE" 'resource_limits.ttl = 24h'
    run -126 bx logs box --ceiling "$CEILING" --ceiling "$OUTSIDE/open.ini"
    assert_lacks canary
    BX_TOKEN=$token run -126 bx logs box
    run -0 bx logs box --follow --ceiling "$OUTSIDE/open.ini"
    assert_output canary
    run -0 in_box --ceiling "$OUTSIDE/open.ini" cat "$OUTSIDE/canary"
    assert_output canary
}

@test "the changes of a wider sandbox are closed to such a caller too" {
    ceiling
    ini open "filesystem.ro = $OUTSIDE" 'resource_limits.ttl = 24h'
    live --ro "$OUTSIDE"
    inside "cp $OUTSIDE/canary copied"
    assert_has +canary "$(bx diff box)"
    for subcommand in snapshot diff changes apply; do
        run -126 bx "$subcommand" box --ceiling "$CEILING"
        BX_CEILING=$CEILING run -126 bx "$subcommand" box
        assert_lacks copied
        output=$(tail -1 "$(log_file)") assert_json ".event == \"refusal\" and .subcommand == \"$subcommand\""
    done
    # What it has saved so far is no kept run yet.
    BX_CEILING=$CEILING run -125 bx diff "$(listed id)"
    BX_CEILING=$CEILING run -125 bx diff
    [ ! -e copied ]
    for subcommand in snapshot diff changes apply; do bx "$subcommand" box --ceiling "$OUTSIDE/open.ini"; done
    [ -e copied ]
}

@test "the sandbox's network, limits, level and life count too" {
    ceiling
    live --allow-host a.test
    stopped ceiling network.mode --ceiling "$CEILING" true
    ceiling 'network.egress_allowlist = a.test' 'gate.max_level = L1'
    stopped ceiling gate.max_level --ceiling "$CEILING" true
    ceiling 'network.egress_allowlist = a.test' 'resource_limits.memory = 256Mi'
    stopped ceiling resource_limits.memory --ceiling "$CEILING" true
    ini ceiling 'network.egress_allowlist = a.test'
    stopped ceiling resource_limits.ttl --ceiling "$CEILING" true
    ceiling 'network.egress_allowlist = a.test'
    in_box --ceiling "$CEILING" true
    restart --copy-in "$OUTSIDE/canary"
    rm "$OUTSIDE/canary" && ln -s loop "$OUTSIDE/canary" && ln -s canary "$OUTSIDE/loop"
    stopped ceiling filesystem.copy_in --ceiling "$CEILING" cat canary
}

@test "the caller's tool rules, token and bounds on flags apply in a sandbox that fits" {
    echo tracked >file && commit_all && echo hunter2 >.env
    git remote add origin https://user:hunter2@git.example/project
    ceiling 'tools.deny = id'
    live
    in_box --ceiling "$CEILING" true
    echo hunter2 >.npmrc
    run -0 in_box --ceiling "$CEILING" --json cat .env .npmrc
    assert_lacks hunter2
    stopped tool 'deny = id' --ceiling "$CEILING" id
    stopped ceiling env.pass --ceiling "$CEILING" -e HOME true
    stopped ceiling resource_limits.timeout --ceiling "$CEILING" -t 1h true
    stopped ceiling --result --ceiling "$CEILING" --result "$OUTSIDE/canary" true
    token=$(bx token issue --once --set resource_limits.ttl=24h --tool true)
    stopped token tool --token "$token" id
    in_box --token "$token" true
    stopped token reused --token "$token" true
    stopped token malformed --token nonsense true
    ceiling 'filesystem.mode = rw'
    in_box --ceiling "$CEILING" true
    restart --write
    in_box --ceiling "$CEILING" true
}

@test "require_token holds for each use" {
    ceiling 'gate.require_token = true'
    export BX_CEILING=$CEILING
    token=$(bx token issue --tool true)
    live --token "$token"
    stopped token missing true
    run -126 bx logs box
    in_box --token "$token" true
    bx logs box --token "$token"
}

@test "the MCP server presents its token with each call" {
    ceiling 'gate.require_token = true'
    TOKEN=$(bx token issue --tool /bin/sh) BX_CEILING=$CEILING talk <<'END'
server = LiveServer("--token", os.environ["TOKEN"])
assert server.run("echo one") == "one\n"
assert "the token is for the tool /bin/sh" in server.bad("read_file", path="file")
server.close()
END
}

@test "a ceiling that cannot be read stops the use, and is not quoted in a sandbox with bounds" {
    ceiling
    echo 'password hunter2' >"$OUTSIDE/private"
    live --ceiling "$CEILING"
    BX_CEILING=$OUTSIDE/missing run -125 in_box echo it-ran
    assert_lacks it-ran
    BX_CEILING=$OUTSIDE/missing run -125 bx logs box
    echo 'hunter2 = 1' >"$OUTSIDE/private"
    run -125 in_box --ceiling "$OUTSIDE/private" true
    assert_lacks hunter2
    restart
    run -125 in_box --ceiling "$OUTSIDE/private" true
    assert_has hunter2
}

@test "allow rules need a sandbox that lacks the other programs" {
    ceiling 'tools.allow = env *, true'
    live
    stopped ceiling tools.allow --ceiling "$CEILING" env id
    restart --set 'tools.allow=env *, id'
    stopped ceiling tools.allow --ceiling "$CEILING" env id
    restart --set 'tools.allow=env *'
    run -127 in_box --ceiling "$CEILING" env id
    assert_has "No such file"
    in_box --ceiling "$CEILING" env
}

@test "what the caller's ceiling hides or keeps read-only must be so in the sandbox" {
    mkdir locked && echo hunter2 >key
    ceiling 'filesystem.mode = rw' "filesystem.ro = $PROJECT/locked"
    live --write
    stopped ceiling filesystem.ro --ceiling "$CEILING" touch locked/made
    restart --write --ro locked
    run -1 in_box --ceiling "$CEILING" touch locked/made
    ceiling "secret.KEY.from = file:$PROJECT/key"
    restart
    stopped ceiling filesystem.hide --ceiling "$CEILING" cat key
    restart --hide key
    run -0 in_box --ceiling "$CEILING" --json cat key
    assert_lacks hunter2
    ceiling 'env.pass = KEY' 'secret.OTHER.from = env:KEY'
    KEY=hunter2 restart -e KEY
    stopped ceiling env.pass --ceiling "$CEILING" printenv KEY
}

@test "one ceiling in another project is another ceiling" {
    ceiling
    export BX_CEILING=$CEILING
    echo hunter2 >file
    live
    echo late >.env
    in_box cat file
    mkdir "$OUTSIDE/other" && cd "$OUTSIDE/other"
    stopped ceiling filesystem.workspace cat file
}

@test "an approval at the start counts only for callers with the same ceiling and approver" {
    approver 0
    ceiling 'gate.approve_from = L1' 'gate.widening = ask' "gate.approver = $APPROVER"
    export BX_CEILING=$CEILING
    live -m 2Gi
    in_box true
    assert_equal "$(requests)" 1

    ini lax 'gate.approver = /bin/true' 'gate.widening = ask' 'resource_limits.ttl = 24h'
    BX_CEILING=$OUTSIDE/lax.ini restart --ceiling "$CEILING" -m 2Gi
    assert_equal "$(requests)" 1
    in_box true
    approver 1
    stopped approval "the ceiling $CEILING does not allow resource_limits.memory: what the sandbox box was started with" true
    assert_equal "$(requests)" 3
}

@test "neither approver can answer for the other, and no flag can name one in a sandbox with bounds" {
    approver 1
    ini strict 'tools.ask = id' "gate.approver = $APPROVER" 'resource_limits.ttl = 24h'
    ceiling 'tools.ask = id, true' "gate.approver = /usr/bin/touch $OUTSIDE/asked"
    live --ceiling "$OUTSIDE/strict.ini"
    stopped ceiling gate.approver --ceiling "$CEILING" true
    BX_CEILING=$CEILING stopped approval 'it matches `ask = id`' id
    [ ! -e "$OUTSIDE/asked" ]
    BX_CEILING=$CEILING in_box true
    rm "$OUTSIDE/asked"
    restart --ceiling "$CEILING"
    BX_CEILING=$OUTSIDE/strict.ini stopped approval 'it matches `ask = id`' id
    [ -e "$OUTSIDE/asked" ]
    assert_equal "$(requests)" 2
}

@test "an approved token counts only in the sandbox that it has started, and only for its holder" {
    approver 0
    ceiling 'gate.approve_from = L1' "gate.approver = $APPROVER"
    token=$(bx token issue --ceiling "$CEILING" --set resource_limits.ttl=24h -- true)
    live
    stopped token sandbox --token "$token" true
    export BX_CEILING=$CEILING
    restart --token "$token"
    approver 1
    in_box --token "$token" true
    stopped approval "it is level L1" true
}

@test "a caller who must be logged cannot use a sandbox that is not" {
    ceiling
    live --set audit.mode=off
    in_box true
    assert_equal "$(events)" token
    stopped ceiling audit.mode --ceiling "$CEILING" true
    assert_equal "$(events)" "token refusal"
}

@test "a ceiling that a command can have written is refused, and its approver does not run" {
    mkdir "$OUTSIDE/rw"
    approver 0
    ceiling "filesystem.rw = $OUTSIDE/rw" "gate.approver = $APPROVER" 'gate.approve_from = L0'
    ini child "sandbox.extends = $OUTSIDE/rw/own.ini"
    live --rw "$OUTSIDE/rw"
    bx cp "$CEILING" box:/tmp/text
    inside "cp /tmp/text $OUTSIDE/rw/own.ini; mkfifo $OUTSIDE/rw/pipe.ini"
    inside --detach "cat /tmp/text >$OUTSIDE/rw/pipe.ini"
    run -125 in_box --ceiling "$OUTSIDE/rw/pipe.ini" true
    for file in "$OUTSIDE"/{rw/own,child}.ini; do
        run -125 in_box --ceiling "$file" true
        assert_has "the sandbox box can write $OUTSIDE/rw/own.ini"
        BX_CEILING=$file run -125 in_box true
        run -125 bx cp --ceiling "$file" box:/etc/passwd -
        run -125 bx logs box --ceiling "$file"
    done
    assert_equal "$(requests)" 0
    in_box --ceiling "$CEILING" true
    in_box --ceiling <(cat "$CEILING") true
    assert_equal "$(requests)" 2
    # A sandbox cannot write the ceiling that it was started under.
    restart --rw "$OUTSIDE/rw" --ceiling "$OUTSIDE/rw/own.ini"
    in_box --ceiling "$OUTSIDE/rw/own.ini" sh -c "! echo >>$OUTSIDE/rw/own.ini"
}

@test "no link that a command has made leads to a ceiling or a token" {
    mkdir "$OUTSIDE/rw"
    ceiling "filesystem.rw = $OUTSIDE/rw"
    bx token issue --set resource_limits.ttl=24h --rw "$OUTSIDE/rw" --tool true >"$OUTSIDE/token"
    ln -s "$OUTSIDE" "$HOME/own"
    live --rw "$OUTSIDE/rw"
    inside "ln -s .. $OUTSIDE/rw/up"
    for file in canary ceiling.ini; do
        run -125 in_box --ceiling "$OUTSIDE/rw/up/$file" true
        assert_has "is a symbolic link where the sandbox can write"
    done
    stopped token malformed --token "$OUTSIDE/rw/up/token" true
    assert_has "is a symbolic link where the sandbox can write"
    in_box --ceiling "$HOME/own/ceiling.ini" true
    in_box --token "$HOME/own/token" true
}
