#!/usr/bin/env bats
# Runs that release 0.1.0 kept. Each test starts on a store that today's bx has not yet touched.
load ../support/helpers
load release

# enter PROJECT: with the runs that 0.1.0 kept there.
enter() {
    umask 022
    stored "$1"
    cd "$PROJECTS/$1" || return
}

id_of() { cat "$SAID/$1.id"; }
assert_tree() { diff "$SAID/$1.tree" <("$RELEASE/listing"); }
is_kept() { bx changes --json | jq -e --arg id "$(id_of "$1")" 'any(.runs[]; .id == $id)'; }
assert_forgotten() { assert_equal "$(is_kept "$1")" false; }

@test "every run is listed, with the changes and the patch that 0.1.0 showed" {
    stored runs
    run -0 bx changes --json
    assert_keeps "$SAID/runs.json" '.runs | map(del(.workspace, .started) | select(.command | tostring | test("thesis") | not))'
    assert_json '.runs | length == 11'
    for name in chain-{1,2,3} branch {locked,guarded,conflict,partial,session}-1; do
        run -0 bx diff --json --include-guarded "$(id_of "$name")"
        assert_keeps "$SAID/$name.json" 'del(.workspace, .started)'
    done
    run ! assert_keeps "$SAID/chain-1.json" .changes
}

@test "the latest run of a chain applies, and the other branch stays kept" {
    enter chain
    run ! assert_tree chain-3
    bx apply
    assert_tree chain-3
    for step in 1 2 3; do assert_forgotten chain-$step; done
    run -0 bx diff "$(id_of branch)"
    assert_has +branch
}

@test "a branch applies by its ID" {
    enter chain
    bx apply "$(id_of branch)"
    assert_tree branch
}

@test "discarding the last step goes back to the one before" {
    enter chain
    bx discard "$(id_of branch)"
    bx discard
    bx apply
    assert_tree chain-2
}

@test "a step outlives the runs that it continued" {
    enter chain
    bx discard "$(id_of chain-1)"
    bx discard "$(id_of chain-2)"
    bx apply "$(id_of chain-3)"
    assert_tree chain-3
}

@test "--from shows each step as it was, and a new step adds to it" {
    enter chain
    look='find . -mindepth 1 -printf "%P %y %m %l\n" | LC_ALL=C sort; find . -type f -exec sha256sum {} + | LC_ALL=C sort -k 2'
    for name in chain-{1,2,3} branch; do
        run -0 bx run --from "$(id_of "$name")" --set filesystem.keep=no -c "$look"
        assert_output "$(<"$SAID/$name.tree")"
    done
    bx run --from latest -c 'cp src/a today'
    bx apply
    assert_equal "$(<today)" $'one\nfirst\nthird'
    rm today
    assert_tree chain-3
}

@test "locked files are continued and applied" {
    enter locked
    run -0 bx run --from latest --set filesystem.keep=no -c 'stat -c %a shut file; chmod 700 shut; chmod 600 shut/file; cat shut/file'
    assert_output $'0\n0\ninside'
    bx apply
    assert_tree locked-1
}

@test "guarded changes still need --include-guarded" {
    enter guarded
    bx apply
    assert_equal "$(ls -A) $(<plain)" "plain new"
    bx apply --include-guarded
    assert_tree guarded-1
}

@test "a conflict is still one, and the other paths apply" {
    enter conflict
    run -1 bx apply
    assert_has both
    assert_equal "$(cat both mine)" "the host's"$'\nold'
    bx apply -- mine
    assert_equal "$(cat both mine)" "the host's"$'\nkept'
    is_kept conflict-1
}

@test "an edit that the host makes after the upgrade conflicts" {
    enter partial
    bx changes
    echo edited >left
    run -1 bx apply
    assert_equal "$(<left)" edited
}

@test "the rest of a partly applied run applies" {
    enter partial
    bx apply
    assert_tree partial-1
    assert_forgotten partial-1
}

@test "a run stays in its session" {
    enter session
    run -125 bx apply
    bx apply --session agent
    assert_tree session-1
}

@test "an apply that failed or was killed half way can be finished" {
    stored failed killed
    for name in failed killed; do
        cd "$PROJECTS/$name"
        [[ ! -e thesis && ! -e thesis-final ]]
        bx apply
        assert_tree "$name-1"
    done
}

@test "an apply that stopped half way is not discarded without --force" {
    enter failed
    run -1 bx discard
    is_kept failed-1
    bx discard --force
    assert_forgotten failed-1
}

@test "a run that cannot be read just now is not migrated, and is whole afterwards" {
    needs strace
    stored runs
    for record in run changes; do
        file=$(find "$HOME" "${XDG_STATE_HOME:-$HOME}" -path "*/changes/v1/$(id_of chain-3)/$record" -print -quit)
        ASAN_OPTIONS=detect_leaks=0 run -125 strace -o /dev/null -P "$file" -e inject=read:error=EIO bx changes
        assert_has "Input/output error"
    done
    run -0 bx diff --json --include-guarded "$(id_of chain-3)"
    assert_keeps "$SAID/chain-3.json" 'del(.workspace, .started)'
}
