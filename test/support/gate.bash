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

# stopped KIND WHAT BX_EXEC_ARGUMENT...: the same as `denied`, for a command in the sandbox "box".
stopped() {
    local kind=$1 what=$2
    shift 2
    run -126 bx exec box --json "$@" </dev/null
    assert_json '.status == "denied" and .stdout == "" and .backend == null and .sandbox == "box"'
    assert_denied "$kind" "$what"
}

# not_started KIND WHAT BX_START_ARGUMENT...: the same for a sandbox, of which nothing is left.
not_started() {
    local kind=$1 what=$2
    shift 2
    run -126 bx start --name refused --parent "$$" --json "$@"
    assert_denied "$kind" "$what"
    assert_equal "$(listed state refused)" ""
}

# in_box BX_EXEC_ARGUMENT...
in_box() { bx exec box "$@" </dev/null; }
restart() { bx stop --discard box && live "$@"; }
requests() { if [ -e "$OUTSIDE/requests" ]; then wc -l <"$OUTSIDE/requests"; else echo 0; fi; }
