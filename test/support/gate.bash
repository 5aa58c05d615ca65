# For the tests of the gate and the audit log.
# shellcheck shell=bash

# denied KIND WHAT BX_RUN_ARGUMENT...: exits 126 for that reason, and prints nothing of the command's.
denied() {
    local kind=$1 what=$2
    shift 2
    run -126 bx run --json "$@"
    assert_json '.status == "denied" and .stdout == "" and .backend == null'
    assert_denied "$kind" "$what"
}

# ini NAME LINE...: writes $OUTSIDE/NAME.ini.
ini() {
    local name=$1
    shift
    printf '%s\n' "$@" >"$OUTSIDE/$name.ini"
}

# approver STATUS: a program at $APPROVER that keeps each request in $OUTSIDE/requests.
approver() {
    APPROVER=$OUTSIDE/approver
    printf '#!/bin/sh\ncat >>%s/requests\n%s\nexit %s\n' "$OUTSIDE" "${2-}" "$1" >"$APPROVER"
    chmod +x "$APPROVER"
}

log_file() { echo "$HOME/.local/state/bx/audit.jsonl"; }
events() { jq -r .event "$(log_file)" | xargs; }
