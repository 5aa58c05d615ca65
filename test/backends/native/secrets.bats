#!/usr/bin/env bats
# Hidden files, git's credentials, and what would run on the host later.
load ../../support/helpers

READ_ALL='grep -rls SECRET . | sort | paste -sd" "'

@test "well-known secret files are hidden in every mode, and examples are not" {
    mkdir .ssh .aws
    for name in .env .env.local .env.example .netrc .npmrc .pypirc id_rsa id_rsa.pub tls.key key.pem .ssh/config .aws/credentials notes; do
        echo SECRET >"$name"
    done
    printf -- '-----BEGIN CERTIFICATE-----\nSECRET\n' >ca.pem
    for mode in cow copy ro rw; do
        run -0 bx run --set filesystem.mode=$mode -c "$READ_ALL; cd '$PROJECT'; $READ_ALL; ls -A .ssh"
        assert_equal "$(uniq <<<"$output")" "./.env.example ./ca.pem ./id_rsa.pub ./notes"
    done
}

@test "a hidden file is shown once it is granted" {
    echo SECRET | tee .env >.npmrc
    assert_equal "$(bx run --hide '!.env' -c "$READ_ALL")" ./.env
    assert_equal "$(bx run --ro .env -c "$READ_ALL")" ./.env
    assert_equal "$(bx run --set filesystem.hide= -c "$READ_ALL")" "./.env ./.npmrc"
}

@test "patterns stay at the top level unless they say otherwise" {
    mkdir -p a/b conf
    echo SECRET | tee a/.env a/b/.env conf/db.yml top.yml >/dev/null
    assert_equal "$(bx run --hide '*.yml' -c "$READ_ALL")" "./a/.env ./a/b/.env ./conf/db.yml"
    assert_equal "$(bx run --hide '**/.env' --hide 'conf/*.yml' -c "$READ_ALL")" ./top.yml
    assert_equal "$(bx run --hide a/ --hide ./top.yml -c "$READ_ALL")" ./conf/db.yml
    refused "inside the workspace" --hide /etc/passwd
    refused "inside the workspace" --hide ../x
}

@test "a hidden link hides what it leads to" {
    mkdir conf
    echo SECRET >conf/real
    ln -s conf/real .env
    run bx run cat .env conf/real
    assert_lacks SECRET
}

@test "a hidden file stays hidden through another grant" {
    echo SECRET | tee .env >"$OUTSIDE/.env"
    run bx run --ro ..:/above --rw .:/again --rw "$OUTSIDE:/other" -c 'cat /above/project/.env /again/.env /other/.env; ls -a /above/project'
    assert_lacks SECRET
    assert_has .env
}

@test "with --write a hidden file cannot be uncovered, changed or removed" {
    mkdir .ssh conf
    echo SECRET | tee .env .ssh/key conf/token >/dev/null
    run bx run --write --hide conf/token -c 'mv .env a; ln .env b; mv .ssh c; mv conf d; echo x >.env; rm -rf .env .ssh conf; grep -r SECRET .'
    assert_lacks SECRET
    assert_equal "$(cat .env .ssh/key conf/token)" $'SECRET\nSECRET\nSECRET'
}

@test "a hidden file looks neither deleted nor changed to git" {
    mkdir .aws
    echo SECRET=1 | tee .env .aws/credentials >/dev/null
    commit_all
    echo SECRET=2 >.env.local
    for mode in cow copy ro rw; do
        run -0 bx run --set filesystem.mode=$mode -c 'git status --porcelain; git diff; cat .env .env.local .aws/*| tr -d "\n\0"'
        assert_output ""
    done
    bx run --write -c 'echo new >new; git add -A; git commit -qam next'
    assert_equal "$(git show --format= --name-status)" $'A\tnew'
}

@test "credentials in .git/config are not shown" {
    commit_all
    git remote add origin https://user:SECRET1@example.com/repo.git
    git remote add mirror git@example.com:repo.git
    git config http.https://example.com/.extraheader 'Authorization: basic SECRET2'
    git config url.https://SECRET3@example.com/.insteadOf gh:
    git config credential.helper '!echo password=SECRET4'
    git config include.path more
    printf '[github]\ntoken = SECRET5\n' >.git/more
    mkdir -p .git/modules/lib/sub
    cp .git/HEAD .git/config .git/modules/lib/sub
    for mode in cow copy ro rw; do
        run -0 bx run --set filesystem.mode=$mode -c 'git config -l; git remote -v; grep -r SECRET .git || true'
        assert_lacks SECRET
        assert_has $'origin\thttps://example.com/repo.git'
        assert_has git@example.com:repo.git
    done
    run -0 bx run -c 'git config a.b c && git config a.b'
    assert_equal "$(grep -c SECRET .git/config)" 4
}

@test "the caller's git identity is carried in, and nothing else of that file" {
    commit_all
    git config --global github.token SECRET
    git config --global "includeIf.gitdir:$PROJECT/.path" work.inc
    printf '[user]\nemail = "work@example.com" ; for work\n' >"$HOME/work.inc"
    run -0 bx run -c 'git commit -q --allow-empty -m x && git log -1 --format="%an <%ae>"; git config -l'
    assert_has "Test User <work@example.com>"
    assert_lacks SECRET
}

@test "with --write, hooks, git's config and .envrc stay as they are" {
    mkdir scripts .husky
    echo original | tee .envrc scripts/hook .husky/pre-push >/dev/null
    commit_all
    echo original >.git/hooks/pre-push
    ln -s ../../scripts/hook .git/hooks/post-merge
    git config core.hooksPath .husky
    cp .git/config "$OUTSIDE/config"
    run bx run --write -c '
        for f in .envrc .git/hooks/pre-push .git/hooks/new .git/config scripts/hook .husky/pre-push; do rm -f $f; echo evil >>$f; done
        git config core.fsmonitor evil; mv .git/hooks .git/old; mv .git moved; mv scripts moved; echo fine >ordinary
        git add ordinary; git commit -qm inside'
    assert_equal "$(cat .envrc .git/hooks/pre-push scripts/hook .husky/pre-push | uniq)" original
    [ ! -e .git/hooks/new ]
    cmp .git/config "$OUTSIDE/config"
    assert_equal "$(git log -1 --format=%s)" inside
}

@test "hooks, git's config and .envrc are guarded in a --rw directory too, as is a link named .envrc" {
    cd "$OUTSIDE"
    commit_all
    ln -s canary .envrc
    cd "$PROJECT"
    run bx run --rw "$OUTSIDE:/o" -c 'cd /o; echo evil >.git/hooks/pre-commit; rm .envrc; echo evil >.envrc; touch ordinary'
    [ ! -e "$OUTSIDE/.git/hooks/pre-commit" ]
    assert_equal "$(readlink "$OUTSIDE/.envrc") $(<"$OUTSIDE/canary")" "canary canary"
    [ -e "$OUTSIDE/ordinary" ]
}

@test "git works in a linked worktree, in the workspace's mode" {
    echo main >only-in-main
    git init -q -b main .
    git commit -qm start --allow-empty
    git remote add origin https://user:SECRET@example.com/repo.git
    git worktree add -q ../linked
    cd ../linked
    work='touch file; git add file; git commit -qm inside; git log --format=%s; git remote -v'
    run -0 bx run -c "$work; test ! -e '$PROJECT/only-in-main'"
    assert_has $'inside\nstart'
    assert_lacks SECRET
    assert_equal "$(git log --format=%s)" start
    run bx run --write -c "$work; echo evil >'$PROJECT/.git/hooks/pre-commit'; echo 'gitdir: evil' >.git"
    assert_equal "$(git log --format=%s)" $'inside\nstart'
    [ ! -e "$PROJECT/.git/hooks/pre-commit" ]
}

@test "git works in a submodule" {
    (cd "$OUTSIDE" && commit_all)
    commit_all
    git -c protocol.file.allow=always submodule -q add "$OUTSIDE" sub
    run bx run --write -c 'echo "gitdir: evil" >sub/.git'
    cd sub
    run -0 bx run -c 'touch new; git status --porcelain'
    assert_output "?? new"
}

@test "a .git file cannot name somebody else's repository" {
    (cd "$OUTSIDE" && commit_all && git worktree add -q ../other)
    for target in "$OUTSIDE" "$OUTSIDE/.git" "$OUTSIDE/.git/worktrees/other"; do
        echo "gitdir: $target" >.git
        run -1 bx run test -e "$OUTSIDE/.git"
    done
    cd ../other
    run -0 bx run test -e "$OUTSIDE/.git"
}

@test "the project's own git settings cannot get a hidden file's empty replacement committed" {
    echo SECRET >.npmrc
    echo '.npmrc filter=crypt' >.gitattributes
    printf '.env*\n!.env.production\n' >.gitignore
    commit_all
    git config filter.crypt.clean cat
    git config core.excludesfile /dev/null
    touch -d '1 minute' .npmrc
    echo SECRET >.netrc
    bx run --write -c 'touch new; git add -A; git commit -qam next'
    assert_equal "$(git show --format= --name-status)" $'A\tnew'
    echo SECRET >.env.production
    run -128 bx run --write git add -A
    assert_equal "$(git diff --cached --name-only)" ""
}

@test "another worktree cannot be pruned, and a granted git directory is guarded too" {
    commit_all
    git remote add origin https://user:SECRET@example.com/repo.git
    git worktree add -q ../linked
    before=$(cd .git/worktrees && tree_digest)
    run bx run --write -c 'git worktree prune; rm -f .git/worktrees/linked/index'
    assert_equal "$(cd .git/worktrees && tree_digest)" "$before"
    run bx run -w none --rw .git:/g -c 'cat /g/config; touch /g/hooks/new /g/ordinary'
    assert_lacks SECRET
    [ ! -e .git/hooks/new ]
    [ -e .git/ordinary ]
}

@test "a virtual environment named .env is not hidden" {
    mkdir .env
    touch .env/pyvenv.cfg
    run -0 bx run test -e .env/pyvenv.cfg
}
