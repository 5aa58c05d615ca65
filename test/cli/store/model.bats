#!/usr/bin/env bats
# Random runs, host edits, kills and full disks against a model; see model.py. SEEDS says how many games.
load ../../support/helpers

setup() {
    common_setup
    needs strace
    export TMPDIR=$BATS_TEST_TMPDIR
    model=(/usr/bin/python3 -B "$BATS_TEST_DIRNAME/model.py")
}

# faulty SHELL_TEXT: a bx at $OUTSIDE/bx that runs the text first, with the real one as $bx.
faulty() {
    printf '#!/bin/bash\nbx=%q\n%s\nexec "$bx" "$@"\n' "$BUILD/bx" "$1" >"$OUTSIDE/bx"
    chmod +x "$OUTSIDE/bx"
}

@test "no version of a file is lost, the host changes only by a grant or an apply, and an apply is exact" {
    # Root and the user play different games.
    first=$(($(id -u) == 0 ? 1 : 10001))
    run -0 "${model[@]}" "$BUILD/bx" "$first" $((first + ${SEEDS:-10} - 1))
    assert_has "runs: "
    ((${SEEDS:-10} < 100)) || for played in --rw --cache --tmpfs --copy-in --copy-out conflicts {exact,partial}" applies" \
        "races that "{"add up",branch} "apply: "{edit,kill,limit,"no space"} "run: "{kill,limit,"no space"}; do
        assert_has "$played: "
    done
}

@test "control: an apply that drops the run is noticed" {
    faulty '[ "$1" != apply ] || exec "$bx" discard --all'
    run -1 "${model[@]}" "$OUTSIDE/bx" 4 4
    assert_has "FAULT in seed 4"
    assert_has "bx apply"
}

@test "control: a run that writes to the host is noticed" {
    faulty '[ "$1" != run ] || echo more >>a'
    run -1 "${model[@]}" "$OUTSIDE/bx" 4 4
    assert_has "changed the host"
}

@test "control: kept work that disappears is noticed" {
    faulty '[ "$1" != run ] || "$bx" discard --all 2>/dev/null'
    run -1 "${model[@]}" "$OUTSIDE/bx" 4 4
    [[ $output == *"lost: "* || $output == *"did not see the kept run"* ]]
}

@test "live sandboxes: an apply is exact, no host edit is lost, and a kill leaves a whole checkpoint" {
    first=$(($(id -u) == 0 ? 1 : 10001))
    run -0 /usr/bin/python3 -B "$BATS_TEST_DIRNAME/model_live.py" "$BUILD/bx" "$first" $((first + (${SEEDS:-10} + 1) / 2))
    assert_has "kill: "
}

@test "control: a live sandbox's apply that does nothing is noticed" {
    faulty '[ "$1" != apply ] || exit 0'
    run -1 /usr/bin/python3 -B "$BATS_TEST_DIRNAME/model_live.py" "$OUTSIDE/bx" 4 4
    assert_has "work is missing"
}
