#!/usr/bin/env bats
# Capability tokens.
load ../../support/helpers
load ../../support/gate

setup() {
    common_setup
    PUBLIC=$(bx token keygen)
}

# forge TOKEN JQ_FILTER: the token with its claim changed, and its signature as it was.
forge() {
    local claim
    claim=$(cut -d. -f2 <<<"$1" | tr _- /+ | jq -Rc "@base64d | fromjson | $2" | tr -d '\n' | basenc --base64url -w0 | tr -d =)
    echo "bx1.$claim.${1##*.}"
}

@test "a token carries its grants to any directory, from a flag, a file or the environment" {
    token=$(bx token issue --write --ro ../outside/canary:/canary --tool sh)
    echo "$token" >"$OUTSIDE/token"
    cd "$HOME"
    bx run --token "$token" sh -c 'cat /canary >>made'
    bx run --token "$OUTSIDE/token" sh -c 'cat /canary >>made'
    BX_TOKEN=$token bx run sh -c 'cat /canary >>made; echo $BX_TOKEN >>made'
    assert_equal "$(xargs <"$PROJECT/made")" "canary canary canary"
    run -0 bx token verify "$token"
    assert_json '.level == "L2" and .tool == "sh" and .expires - .issued == 600 and (.grants | contains("'"$OUTSIDE"'/canary"))'
    run -1 grep -F "${token##*.}" "$(log_file)"
    assert_equal "$(jq -r 'select(.event == "token").action' "$(log_file)" | xargs)" "keygen issued used used used"
}

@test "flags may only narrow a token" {
    token=$(bx token issue --write --allow-host a.test -m 256Mi --tool touch)
    run -0 bx run --json --token "$token" --set filesystem.mode=cow --net none -m 64Mi touch made
    assert_json '.level == "L1" and .limits.memory.value == 67108864'
    [ ! -e made ]
    denied token resource_limits.memory --token "$token" -m 1Gi touch made
    denied token network.egress_allowlist --token "$token" --allow-host b.test touch made
    denied token filesystem.ro --token "$token" --ro "$OUTSIDE" touch made
    denied ceiling gate.approver --token "$token" --set gate.approver=true touch made
    denied token env.NAME --token "$token" -e PATH=/work touch made
    denied token filesystem.tmpfs --token "$(bx token issue --tmpfs /work/data --tool ls)" --set filesystem.tmpfs= ls data
    ini ceiling 'network.egress_allowlist = a.test'
    denied ceiling filesystem.mode --token "$token" --ceiling "$OUTSIDE/ceiling.ini" touch made
}

@test "each fault has its own reason" {
    token=$(bx token issue -- echo one)
    brief=$(bx token issue --ttl 1s --tool echo)
    run -0 bx run --token "$token" echo one
    denied token tool --token "$token" id
    denied token arguments --token "$token" echo one two
    denied token altered --token "$(forge "$token" '.command = ["id"]')" id
    denied token altered --token "${token%????}AAAA" echo one
    denied token forged --token "$(export XDG_CONFIG_HOME=$OUTSIDE && bx token keygen >/dev/null && bx token issue --tool echo)" echo one
    for text in bx2.a.b nonsense ""; do denied token malformed --token "$text" echo one; done
    denied token level --token "$(bx token issue --tool echo)" --set 'tools.ask=echo' echo one
    ini ceiling 'gate.max_level = L1'
    denied token level --token "$(bx token issue --level L2 --tool echo)" --ceiling "$OUTSIDE/ceiling.ini" echo one
    mkdir "$OUTSIDE/data"
    moved=$(bx token issue --ro "$OUTSIDE/data" --tool echo)
    rmdir "$OUTSIDE/data" && ln -s "$HOME" "$OUTSIDE/data"
    denied token moved --token "$moved" echo one
    sleep 1
    denied token expired --token "$brief" echo one
    run -126 bx token verify "$brief"
}

@test "of 50 racing uses of a token for one run, exactly one runs" {
    token=$(bx token issue --once --write --tool mktemp)
    denied token tool --token "$token" id
    seq 50 | xargs -P 50 -I{} sh -c 'bx run --json --token "$0" mktemp -p . || true' "$token" >"$OUTSIDE/results"
    assert_equal "$(find . -type f | wc -l) $(jq -r '.denials[0].what' "$OUTSIDE/results" | grep -c reused)" "1 49"
    run -126 bx token verify "$token"
}

@test "an L3 token needs approval of its exact command, and does not ask again" {
    approver 1
    options=(--set "gate.approver=$APPROVER" --rw "$HOME")
    run -126 bx token issue "${options[@]}" -- touch "$HOME/made"
    assert_lacks bx1.
    approver 0
    run -126 bx token issue "${options[@]}" --tool touch
    assert_has "only an exact command"
    run -126 bx token issue "${options[@]}" --level L2 -- touch "$HOME/made"
    token=$(bx token issue "${options[@]}" -- touch "$HOME/made")
    setsid -w bx run --token "$token" touch "$HOME/made"
    [ -e "$HOME/made" ]
    assert_equal "$(wc -l <"$OUTSIDE/requests")" 2
    denied token arguments --token "$token" touch "$HOME/other"
}

@test "flags cannot change what an approved command does" {
    approver 0
    token=$(bx token issue --set "gate.approver=$APPROVER" --rw "$HOME" -e MODE=safe -- printenv MODE)
    run -0 bx run --token "$token" -t 10 printenv MODE
    assert_output safe
    denied token env.NAME --token "$token" -e LD_PRELOAD=./own.so printenv MODE
    denied token filesystem.hide --token "$token" --hide config printenv MODE
    denied token filesystem.chdir --token "$token" --chdir "$HOME" printenv MODE
    denied token filesystem.ro --token "$token" --ro "$PROJECT:/usr/local/bin" printenv MODE
}

@test "a token stays within the ceiling that it was issued under, wherever it is used" {
    mkdir locked
    ini ceiling 'filesystem.mode = rw' "filesystem.ro = $PROJECT/locked" 'tools.allow = touch *' 'tools.deny = touch secret'
    run -126 bx token issue --ceiling "$OUTSIDE/ceiling.ini" --tool rm
    run -126 bx token issue --ceiling "$OUTSIDE/ceiling.ini" --set 'tools.allow=rm *' --tool rm
    token=$(bx token issue --ceiling "$OUTSIDE/ceiling.ini" --write --tool touch)
    denied tool 'deny = touch secret' --token "$token" touch secret
    run -1 bx run --token "$token" touch made locked/made
    assert_equal "$(find . -type f)" ./made
}

@test "with a token in the environment, the caller's own ceiling cannot name an approver or turn off the log" {
    approver 0
    ini own 'gate.approve_from = L0' "gate.approver = $APPROVER" 'audit.mode = off'
    BX_TOKEN=$(bx token issue --tool true) run -126 setsid -w bx run --ceiling "$OUTSIDE/own.ini" true
    [ ! -e "$OUTSIDE/requests" ]
    assert_equal "$(events)" "token token approval refusal"
    run -0 bx run --ceiling "$OUTSIDE/own.ini" true
}

@test "a host verifies with the public key alone, and keys can be rotated" {
    old=$(bx token issue --tool true)
    ini ceiling "gate.keys = $PUBLIC" 'gate.require_token = true'
    HOME=$OUTSIDE run -0 bx run --ceiling "$OUTSIDE/ceiling.ini" --token "$old" true
    HOME=$OUTSIDE denied token forged --token "$old" true
    bx token keygen >/dev/null
    new=$(bx token issue --tool true)
    bx run --token "$old" true
    denied token forged --ceiling "$OUTSIDE/ceiling.ini" --token "$new" true
    bx token keygen --retire-old >/dev/null
    denied token forged --token "$new" true
    assert_equal "$(stat -c %a "$HOME/.config/bx/keys/signing")" 600
    run -1 bx run --set gate.approve_from=never --rw "$HOME" cat "$HOME/.config/bx/keys/signing"
}

@test "mistakes in issuing are named" {
    mistake() { run -125 bx token issue "${@:2}" && assert_has "$1"; }
    mistake "no command"
    mistake "either --tool" --tool a -- b
    mistake "--ttl" --ttl 0 --tool a
    mistake "--level" --level L9 --tool a
    mistake "not UTF-8" -- echo $'\xff'
    XDG_CONFIG_HOME=$OUTSIDE mistake "bx token keygen" --tool a
}
