#!/usr/bin/env bats
# Real work goes through --keep, --from and bx apply to the host.
load ../../support/helpers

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

@test "commits in a submodule are kept and applied, from inside it and from its parent" {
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

@test "a commit on the host since the run conflicts in the worktree's git directory" {
    commit_all
    git worktree add -q ../linked -b linked
    cd ../linked
    bx run --keep -c 'git commit -q --allow-empty -m inside'
    git commit -q --allow-empty -m mine
    run -1 bx apply
    assert_has "../project/.git/refs/heads/linked"
    assert_equal "$(git log -1 --format=%s)" mine
}

@test "git's housekeeping on either side loses no commit" {
    echo old | tee file other
    commit_all
    bx run --keep -c 'git gc -q && echo new >file && git commit -qam packed && git pack-refs --all'
    bx apply
    assert_equal "$(git log -1 --format=%s)" packed
    mkdir .git/objects/{{0..9},{a..f}}{{0..9},{a..f}} 2>/dev/null || true
    commit=$(bx run --keep -c 'git commit -q --allow-empty -m inside && git rev-parse HEAD')
    git commit -q --allow-empty -m mine
    find .git/objects -empty -delete
    run -1 bx apply
    bx apply -- .git/objects
    assert_equal "$(git log -1 --format=%s "$commit")" inside
}

@test "git status causes no change and no conflict, with any version of the index and with its caches" {
    echo old | tee file other
    commit_all
    git config core.untrackedCache true
    for version in 2 3 4; do
        git update-index --index-version $version
        [ $version != 3 ] || { touch intended && git add -N intended; }
        run -0 bx run --json --keep -c 'touch file; git status'
        assert_json '.changes == []'
        bx run --keep -c "echo $version >file && git commit -qm $version file"
        touch -d "$version hours ago" other && touch "untracked-$version" && git status
        bx apply
        assert_equal "$(git log -1 --format=%s) $(git status --porcelain file)" "$version "
    done
    bx run --keep git rm -q --cached other
    git update-index --chmod +x file
    run -1 bx apply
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
