#!/usr/bin/env bats
# Types the commands of bx-tutorial(7) on a terminal, and compares what appears there with the page.
load ../support/helpers

# type_commands FILE: runs each line in this shell, after printing it behind a prompt. A failure that
# the page does not follow with `echo $?` adds a line, so that the comparison checks every exit status.
type_commands() {
    local commands index code=0
    mapfile -t commands <"$1"
    trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
    for index in "${!commands[@]}"; do
        echo "\$ ${commands[index]}"
        (exit "$code")
        eval "${commands[index]}"
        code=$?
        [[ $code == 0 || ${commands[index + 1]-} == 'echo $?' ]] || echo "(exit status $code, which the page does not show)"
        # The page's one background job is its server, which is up before a reader can type the next line.
        [[ ${commands[index]} != *'&' ]] || eventually listening
    done
}

listening() { [ -n "$(ss --no-header --listening --tcp)" ]; }

# Replaces what differs from reader to reader: the ID of a run, and the home directory.
normalize() { tr -d '\r' | sed -E "s/\b[0-9a-f]{16}\b/ID/g; s|$HOME/|/home/me/|g"; }

@test "each command of the tutorial prints what the page shows, and exits as it says" {
    needs_engine gvisor
    needs curl
    needs ss
    sed -n 's/^    //p' "$SOURCE/man/bx-tutorial.7.md" >page
    sed -n 's/^\$ //p' page >commands
    [ "$(grep -c '^bx ' commands)" -ge 15 ]
    { declare -f type_commands listening eventually fail && echo 'type_commands commands'; } >reader.bash

    # In a network namespace of its own, the page's port is free and its server is all that can be reached.
    local namespace=(unshare --net) plain=()
    [ "$(id -u)" = 0 ] || { namespace+=(--map-current-user --keep-caps) && plain=(setpriv --ambient-caps -all --inh-caps -all); }
    env -i HOME="$HOME" PATH="$BUILD:/usr/local/bin:/usr/bin:/usr/sbin" LC_ALL=C.UTF-8 PAGER=cat NO_COLOR=1 ${BX_RUNSC:+"BX_RUNSC=$BX_RUNSC"} \
        "${namespace[@]}" sh -c 'ip link set lo up && exec "$@"' - "${plain[@]}" script -qec 'bash reader.bash' /dev/null </dev/null >terminal 3>&-
    diff -u <(normalize <page) <(normalize <terminal)
}
