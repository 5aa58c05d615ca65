#!/usr/bin/env bats
# bx cp is judged as --copy-in and --copy-out are.
load ../../support/helpers
load ../../support/gate

setup() {
    common_setup
    CEILING=$OUTSIDE/ceiling.ini
    mkdir "$OUTSIDE/in" "$OUTSIDE/out"
    echo data >"$OUTSIDE/in/file"
    echo project >file
}

ceiling() { ini ceiling 'resource_limits.ttl = 24h' "filesystem.ro = $OUTSIDE/in" "filesystem.rw = $OUTSIDE/out" "$@"; }

# not_copied KIND WHAT BX_CP_ARGUMENT...
not_copied() {
    run -126 bx cp "${@:3}" </dev/null
    run -0 tail -1 "$(log_file)"
    assert_json '.event == "refusal" and .subcommand == "cp" and .sandbox == "box"'
    assert_denied "$1" "$2"
}

# bounded BX_CP_OPTION...
bounded() {
    not_copied ceiling filesystem.copy_in "$@" "$OUTSIDE/canary" box:/tmp
    not_copied ceiling filesystem.copy_in "$@" "$OUTSIDE/in/../canary" box:/tmp
    not_copied ceiling filesystem.copy_out "$@" box:file "$OUTSIDE/canary"
    not_copied ceiling filesystem.copy_out "$@" box:file "$OUTSIDE/in"
    bx cp "$@" "$OUTSIDE/in/file" box:/tmp/copied
    bx cp "$@" box:/tmp/copied "$OUTSIDE/out"
    echo piped | bx cp "$@" - box:/tmp/piped
    assert_equal "$(cat "$OUTSIDE"/{canary,in/file,out/copied} <(bx cp "$@" box:/tmp/piped -) | xargs)" "canary data data piped"
}

@test "a copy reads and writes only what the sandbox's ceiling gives" {
    ceiling
    live --ceiling "$CEILING"
    bounded
    run -0 bx log --json
    assert_equal "$(jq -r 'select(.event == "start" and .subcommand == "cp") | .level + (.paths[0].access // "")' <<<"$output" | xargs)" "L1read L2write L1 L1"
}

@test "a copy reads and writes only what the caller's ceiling gives, and not from a wider sandbox" {
    ceiling
    live
    bounded --ceiling "$CEILING"
    bx cp "$OUTSIDE/canary" box:/tmp
    restart --ro "$OUTSIDE"
    BX_CEILING=$CEILING not_copied ceiling filesystem.ro "box:$OUTSIDE/canary" -
    run -0 bx cp "box:$OUTSIDE/canary" -
    assert_output canary
}

@test "what a ceiling hides or keeps read-only stays so in a copy, even if it appears later" {
    mkdir "$OUTSIDE/out/locked"
    echo hunter2 >"$OUTSIDE/in/key"
    ceiling "secret.KEY.from = file:$OUTSIDE/in/key" "filesystem.ro = $OUTSIDE/out/locked"
    live
    inside 'mkdir -p made/locked; touch made/free made/locked/file'
    bx cp --ceiling "$CEILING" "$OUTSIDE/in" box:/tmp
    bx cp --ceiling "$CEILING" box:made/. "$OUTSIDE/out"
    assert_equal "$(inside 'ls /tmp/in') $(find "$OUTSIDE/out" -type f -printf %P)" "file free"
    not_copied ceiling filesystem.copy_in --ceiling "$CEILING" "$OUTSIDE/in/key" box:/tmp
    bx cp "$OUTSIDE/in" box:/tmp
    bx cp box:made/. "$OUTSIDE/out"
    assert_equal "$(inside 'ls /tmp/in' | xargs) $(ls "$OUTSIDE/out/locked")" "file key file"

    restart --ceiling "$CEILING"
    echo hunter2 >.env
    not_copied ceiling filesystem.copy_in .env box:/tmp
    restart
    bx cp .env box:/tmp
}

@test "a copy has a level, and a path that is swapped during its approval is not used" {
    live --set gate.max_level=L1
    not_copied ceiling gate.max_level box:file "$OUTSIDE/out"
    approver 1
    restart --set "gate.approver=$APPROVER"
    not_copied approval "it is level L3" box:. "$HOME"
    bx cp box:file "$HOME"
    assert_equal "$(ls "$HOME") $(requests)" "file 1"

    approver 0
    restart -w none --set "gate.approver=$APPROVER" --set gate.approve_from=L1
    bx cp "$OUTSIDE/in/file" box:/tmp/first
    run -0 tail -1 "$OUTSIDE/requests"
    assert_json '.subcommand == "cp" and .paths == [{path: "'"$OUTSIDE"'/in/file", access: "read"}]'
    approver 0 "ln -sf $OUTSIDE/canary $OUTSIDE/in/file"
    run -125 bx cp "$OUTSIDE/in/file" box:/tmp/second
    assert_has "another file"
    run -1 inside 'test -e /tmp/second'
}

@test "a destination that appears during the approval is not replaced" {
    approver 0
    live --set "gate.approver=$APPROVER" --set gate.approve_from=L2
    bx cp box:file "$OUTSIDE/out/first"
    approver 0 "echo mine >$OUTSIDE/out/second"
    run -125 bx cp box:file "$OUTSIDE/out/second"
    assert_has "has appeared"
    assert_equal "$(cat "$OUTSIDE"/out/{first,second} | xargs) $(requests)" "project mine 2"
}

@test "where a bound names the programs, a copy goes neither to a stream nor past the workspace" {
    bx token keygen >/dev/null
    live --token "$(bx token issue --ro "$OUTSIDE/in" --rw "$OUTSIDE/out" --tool ls)"
    not_copied token filesystem.copy_out box:file -
    # shellcheck disable=SC2088
    for place in '~/ls' /tmp/ls ../tmp/ls; do not_copied token filesystem.copy_in - "box:$place"; done
    bx cp "$OUTSIDE/in/file" box:one
    bx cp "$OUTSIDE/in/file" 'box:~draft'
    bx cp "$OUTSIDE/in/file" "box:$PROJECT/two"
    bx cp box:two "$OUTSIDE/out"
    ceiling 'tools.allow = ls *'
    restart --ceiling "$CEILING"
    not_copied ceiling filesystem.copy_out box:file -
    restart --set 'tools.allow=ls *'
    run -0 bx cp box:file -
    assert_output project
}

@test "nothing is copied into a sandbox whose command was approved, or out of it" {
    bx token keygen >/dev/null
    approver 0
    live --token "$(bx token issue --set "gate.approver=$APPROVER" --rw "$HOME" -- cat file)"
    not_copied token filesystem.copy_in - box:file
    not_copied token filesystem.copy_out box:file "$HOME/file"
    run -0 in_box cat file
    assert_output project
}
