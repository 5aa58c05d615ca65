#!/usr/bin/env bats
# A command cannot see the other worktrees of its repository, and must not cost them anything.
load ../../support/helpers
load kept

# Adds the worktree $OUTSIDE/idle, with a commit and a staged file that nothing else refers to.
add_idle_worktree() {
    git worktree add -q --detach "$OUTSIDE/idle"
    (cd "$OUTSIDE/idle" && git commit -q --allow-empty -m detached && echo staged >file && git add file && rm file)
    find .git/objects .git/worktrees -exec touch -d '4 months ago' {} +
}

assert_idle_is_whole() {
    assert_equal "$(cd "$OUTSIDE/idle" && git log -1 --format=%s && git show :file && git reflog | wc -l)" $'detached\nstaged\n'"$(wc -l <"$(git rev-parse --git-common-dir)/worktrees/idle/logs/HEAD")"
    git -C "$OUTSIDE/idle" fsck --strict
}

@test "git prunes no worktree that it cannot see" {
    commit_all
    add_idle_worktree
    git worktree add -q ../sibling
    for place in "$PROJECT" ../sibling; do
        cd "$place"
        for mode in cow copy; do
            bx run --keep --set filesystem.mode=$mode -c 'git worktree prune && git gc -q --prune=now'
            run -0 bx run --json --from latest -c 'git worktree prune && git worktree list --porcelain'
            assert_json '(.stdout | contains("locked outside the sandbox")) and all(.changes[]; .path | test("locked|gitdir") | not)'
            bx apply
            assert_equal "$(bx changes) $(git worktree list --porcelain | grep -c locked)" " 0"
            assert_idle_is_whole
        done
    done
}

@test "a worktree inside its repository is protected if it is hidden, covered or shown elsewhere" {
    commit_all
    git worktree add -q trees/inner
    # `git worktree prune` removes the files in the order of the directory, so this stands for it.
    local remove='rm -f .git/worktrees/inner/index'
    for options in "--write --hide trees" "--write --tmpfs trees" "-w $OUTSIDE --rw $PROJECT:/mnt/project --chdir /mnt/project"; do
        # shellcheck disable=SC2086
        run -1 bx run $options -c "$remove"
        assert_has "Read-only file system"
    done
    run -0 bx run --keep --hide trees git worktree list --porcelain
    assert_has "locked outside the sandbox"
    bx run -w none --rw "$PROJECT" git -C "$PROJECT/trees/inner" commit -q --allow-empty -m granted
    bx run --write -c "$remove"
    [ ! -e .git/worktrees/inner/index ]
}

@test "a lock of the host's stays as it is" {
    commit_all
    add_idle_worktree
    git worktree lock --reason mine "$OUTSIDE/idle"
    assert_has "locked mine" "$(bx run --keep git worktree list --porcelain)"
}

@test "the removal of a record that is in use is held back, with the objects" {
    git init -q nested && cd nested && commit_all && add_idle_worktree && cd ..
    bx run --keep -c 'cd nested && git gc -q'
    assert_lacks worktree "$(bx diff --stat)"
    bx run --keep -c 'touch new && cd nested && git worktree prune && git gc -q --prune=now'
    assert_has "removes the HEAD, index and reflog of a worktree: nested/.git/worktrees/idle" "$(bx diff --stat)"
    for options in "-- nested/.git/objects" "" --include-guarded; do
        # shellcheck disable=SC2086
        run -0 bx apply $options
        assert_has "that worktree still exists: the removal of nested/.git/worktrees/idle"
        (cd nested && assert_idle_is_whole)
    done
    [ -e new ]
    bx apply --include-guarded -- nested/.git/worktrees/idle
    [ ! -e nested/.git/worktrees/idle ]
}

@test "a record that is in use is not given to a new worktree of the same name" {
    git init -q nested && cd nested && commit_all && add_idle_worktree && cd ..
    bx run --keep --chdir "$PWD/nested" -c 'git worktree prune && git gc -q --prune=now && git worktree add -q --detach ../idle'
    for options in "" --include-guarded; do
        # shellcheck disable=SC2086
        run -0 bx apply $options
        assert_has "that worktree still exists: the replacement of nested/.git/worktrees/idle"
        (cd nested && assert_idle_is_whole)
    done
    bx apply --include-guarded -- nested/.git/worktrees/idle
    assert_equal "$(<nested/.git/worktrees/idle/gitdir) $(git -C idle log -1 --format=%s)" "$PWD/idle/.git start"
}

@test "a record whose modes have changed is still its worktree's" {
    commit_all
    git worktree add -q --detach inner
    bx run --keep -c 'chmod -R g+w .git/worktrees && git -C inner commit -q --allow-empty -m inside'
    bx apply
    assert_equal "$(git -C inner log -1 --format=%s)" inside
}

@test "a worktree inside the workspace can be added and removed" {
    commit_all
    bx run --keep --chdir "$PWD" git worktree add -q inner
    bx apply --include-guarded
    assert_equal "$(git -C inner status -sb)" "## inner"
    bx run --keep --chdir "$PWD" git worktree remove inner
    bx apply
    [ -e .git/worktrees/inner/HEAD ]
    bx apply --include-guarded
    assert_equal "$(git worktree list | wc -l) $(bx changes)" "1 "
    [ ! -e inner ]
}

@test "git gc works with --write beside another worktree" {
    commit_all
    add_idle_worktree
    bx run --write git gc -q --prune=now
    assert_has "packs: 1" "$(git count-objects -v)"
    assert_idle_is_whole
}

@test "git gc works in a granted repository that has another worktree" {
    commit_all
    add_idle_worktree
    for workspace in none "$OUTSIDE"; do
        bx run -w "$workspace" --hide idle --rw "$PROJECT" git -C "$PROJECT" gc -q --prune=now
    done
    assert_has "packs: 1" "$(git count-objects -v)"
    assert_idle_is_whole
}

@test "a worktree that is not shown at its host path does not prune itself" {
    commit_all
    add_idle_worktree
    mkdir "$OUTSIDE/idle/home"
    cd "$OUTSIDE/idle"
    HOME=$PWD/home run -0 bx run -w . --write --set gate.approve_from=never -c "test ! -e '$PWD/.git' && git worktree prune -v"
    assert_output ""
    assert_idle_is_whole
}

@test "in a linked worktree, .git stands for the git directory" {
    commit_all
    git worktree add -q ../linked
    cd ../linked
    commit=$(bx run --keep -c 'git commit -q --allow-empty -m inside && git rev-parse HEAD')
    git commit -q --allow-empty -m mine
    run -125 bx apply -- .git/absent
    assert_has "\`bx changes "
    bx apply -- .git/objects
    git merge -q --no-edit "$commit"
    assert_equal "$(git log --no-merges --format=%s | sort | xargs)" "inside mine start"
}
