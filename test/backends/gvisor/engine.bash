# For the tests of the gvisor suite that put something else in runsc's place.
# shellcheck shell=bash

setup() {
    common_setup
    needs_engine gvisor
    REAL=${BX_RUNSC:-$(command -v runsc)}
    # shellcheck disable=SC2034
    RECORDS=$HOME/.cache/bx/runsc/v2
}

# fake VERSION SCRIPT: a runsc that describes itself as the real one does, and runs SCRIPT instead.
fake() {
    # shellcheck disable=SC2016
    printf '#!/bin/sh\ncase $1 in\n--version) echo runsc version %s ;;\nflags) %s flags ;;\n*) %s ;;\nesac\n' \
        "$1" "$REAL" "$2" >"$OUTSIDE/runsc"
    chmod 755 "$OUTSIDE/runsc"
    export BX_RUNSC=$OUTSIDE/runsc
}

# relabel VERSION: the real runsc under another version. The jail shows it because it lies where a
# release keeps its helpers.
relabel() {
    [ -e "$OUTSIDE/gvisor-bin/real" ] || install -D "$REAL" "$OUTSIDE/gvisor-bin/real"
    fake "$1" 'exec "${0%/*}/gvisor-bin/real" "$@"'
}
