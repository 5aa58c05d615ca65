# For the tests of kept runs.
# shellcheck shell=bash

setup() {
    common_setup
    # shellcheck disable=SC2034
    STORE=$HOME/.local/state/bx/changes/v2
}

# keep BX_RUN_ARGUMENT...: prints the id of the kept run.
keep() { bx run --json --keep "$@" | jq -r .id; }
step() { bx run -q --from latest -c "$1" >/dev/null; }
# look BX_RUN_ARGUMENT...: runs on top of the latest run, and keeps nothing.
look() { bx run -q --from latest --set filesystem.keep=no "$@"; }
traced() { ASAN_OPTIONS=detect_leaks=0 strace -o /dev/null "$@"; }

# pause_step BX_OPTION... -- BEFORE [AFTER]: starts a run, and returns when it has done BEFORE.
pause_step() {
    local options=()
    while [ "$1" != -- ]; do options+=("$1") && shift; done
    rm -rf "$OUTSIDE/pause" && mkdir "$OUTSIDE/pause"
    start bx run -q --rw "$OUTSIDE/pause:/o" "${options[@]}" -c "$2; touch /o/ready; until [ -e /o/go ]; do sleep 0.02; done; ${3-}"
    eventually test -e "$OUTSIDE/pause/ready"
}

resume_step() {
    touch "$OUTSIDE/pause/go"
    finish
    # shellcheck disable=SC2154
    assert_equal "$status" 0
}
