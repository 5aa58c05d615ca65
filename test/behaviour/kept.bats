#!/usr/bin/env bats
# Real work goes through --keep, --from and bx apply to the host.
load ../helpers

@test "a refactoring and its commit, in three steps" {
    mkdir src
    printf 'int colour;\n' | tee src/a.c src/b.c >/dev/null
    commit_all
    bx run --keep -c 'sed -i s/colour/color/ src/*.c'
    bx run --from latest -c 'mkdir lib && git mv src/b.c lib && echo notes >notes && gzip notes'
    bx run --from latest -c 'gunzip notes.gz && git add -A && git commit -qm spelling'
    assert_equal "$(git log --format=%s)" start
    assert_has "+int color;" "$(bx diff)"
    bx apply
    assert_equal "$(git log -1 --format=%s) $(git status --porcelain) $(cat src/a.c lib/b.c notes | xargs)" "spelling  int color; int color; notes"
    git fsck --strict
}

@test "commits in a linked worktree are kept and applied, and its hooks and configuration guarded" {
    commit_all
    git remote add origin https://user:SECRET@example.com/repo.git
    git worktree add -q ../linked -b linked
    cd ../linked
    bx run --keep -c 'echo 1 >file && git add file && git commit -qm first'
    run -0 bx run --json --from latest --set filesystem.mode=copy -c 'echo 2 >file && git commit -qam second && git config own.key 1 && touch "$(git rev-parse --git-path hooks)/pre-push"'
    assert_json '[.changes[] | select(.guarded).path] == ["../project/.git/config", "../project/.git/hooks/pre-push"]'
    assert_equal "$(bx run --from latest --set filesystem.keep=no git log --format=%s | xargs) / $(git log --format=%s)" "second first start / start"
    bx diff | git apply --check
    git status
    bx apply
    assert_equal "$(git log --format=%s | xargs) $(git status --porcelain)" "second first start "
    assert_has SECRET "$(git remote get-url origin)"
    [ ! -e ../project/.git/hooks/pre-push ]
    git fsck --strict
    bx apply --include-guarded -- ../project/.git/hooks
    [ -e ../project/.git/hooks/pre-push ]
}

@test "so are commits in a submodule, from inside it and from above" {
    (cd "$OUTSIDE" && commit_all)
    commit_all
    git -c protocol.file.allow=always submodule -q add "$OUTSIDE" module
    git commit -qm module
    (cd module && bx run --keep -c 'echo 1 >file && git add file && git commit -qm inside' && bx apply)
    bx run --keep -c 'cd module && echo 2 >file && git commit -qam above && cd .. && git commit -qam newer'
    bx apply
    assert_equal "$(git -C module log --format=%s | xargs) $(git status --porcelain) $(bx changes)" "above inside start  "
    git -C module fsck --strict
}

@test "a host's commit meanwhile is a conflict in the worktree's git directory" {
    commit_all
    git worktree add -q ../linked -b linked
    cd ../linked
    bx run --keep git commit -q --allow-empty -m inside
    git commit -q --allow-empty -m mine
    run -1 bx apply
    assert_has "../project/.git/refs/heads/linked"
    assert_equal "$(git log -1 --format=%s)" mine
}

@test "what is written outside the workspace is named, and what bx wrote there is not" {
    options=(--keep --tmpfs ./scratch --ro "$OUTSIDE/canary:/tmp/granted")
    run -0 bx run --json "${options[@]}" touch file
    assert_json '.notices == []'
    work='echo x | tee ~/result /tmp/log scratch/out tool; chmod u+s tool; ln tool twin'
    run -0 bx run --json "${options[@]}" -c "$work"
    assert_json "[.notices[] | select(.kind == \"not_kept\").what] | contains([\"$HOME/result\", \"/tmp/log\", \"/work/scratch/out\", \"setgid bit of tool\", \"hard link of twin\"])"
    run -0 bx run "${options[@]}" -c 'echo x >~/result'
    assert_has "bx: not kept: $HOME/result"
}
