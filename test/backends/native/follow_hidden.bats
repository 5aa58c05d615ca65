#!/usr/bin/env bats
# What is hidden, rewritten or frozen stays so while the host changes the files of a live sandbox.
load ../../support/helpers

save() { echo "$2" >"$OUTSIDE/saved" && mv "$OUTSIDE/saved" "$1"; }

# stays_hidden PATH_INSIDE OPTION...
stays_hidden() {
    local show="cd $1; cat plain .env .env.local .ssh/id new.pem .git/config 2>&1; true"
    echo plain >plain
    commit_all
    echo SECRET >.env
    live "${@:2}"
    inside "$show" >/dev/null
    for round in 1 2; do
        save .env "SECRET $round"
        save .env.local "SECRET $round"
        rm -rf .ssh && mkdir .ssh && echo SECRET >.ssh/id
        echo 'BEGIN PRIVATE KEY SECRET' >new.pem
        git remote add "remote$round" "https://user:SECRET@example.com/repo$round"
        run -0 inside "$show"
        assert_has plain
        assert_lacks SECRET
    done
}

@test "secrets that the host saves later are hidden in a private workspace, and are not its changes" {
    stays_hidden /work -w .
    assert_has example.com/repo2
    run -0 inside 'cat .env.local .git/config; git config user.name Inside'
    assert_lacks SECRET
    git remote add third https://user:SECRET@example.com/repo3
    run -0 inside 'cat .git/config'
    assert_has Inside
    assert_lacks repo3
    run -125 bx cp box:.env.local -
    live --name other -w .
    bx exec other true </dev/null
    save .env.other SECRET
    git remote add fourth https://user:SECRET@example.com/repo4
    bx exec other -c 'grep -q repo4 .git/config && touch made' </dev/null
    bx stop other
    run -0 bx diff --json --include-guarded
    assert_json '[.changes[].path] == ["made"]'
}

@test "the file of a secret stays hidden, also one that the host replaces or saves later" {
    for mode in cow ro rw copy; do
        rm -rf conf && mkdir conf
        echo plain >conf/plain
        echo SECRET >conf/token
        live -w . --set filesystem.mode=$mode --secret KEY@example.com \
            --set "secret.KEY.from=file:$PROJECT/conf/token" --set "secret.LATER.from=file:$PROJECT/conf/later"
        for step in true 'save conf/token SECRET' 'save conf/later SECRET' 'rm conf/token' 'save conf/token SECRET'; do
            eval "$step"
            run -0 inside 'cat conf/* /work/conf/*; true'
            assert_has plain
            assert_lacks SECRET
            bx cp box:conf - >"$OUTSIDE/tar"
            run -1 grep SECRET "$OUTSIDE/tar"
        done
        bx cp conf box:/tmp
        assert_equal "$(inside 'ls /tmp/conf')" plain
        bx stop --discard box
    done
}

@test "they are hidden in a copy" { stays_hidden /work -w . --set filesystem.mode=copy; }

@test "they are hidden in a read-only workspace" {
    stays_hidden "$PROJECT" -w . --set filesystem.mode=ro
    assert_has example.com/repo2
}

@test "they are hidden with --write" {
    stays_hidden "$PROJECT" -w . --write
    assert_has example.com/repo2
    assert_equal "$(<.env)" 'SECRET 2'
}

@test "they are hidden in a --rw grant" { stays_hidden /data -w none --rw .:/data; }

@test "without the patterns they show" {
    live -w . --set filesystem.hide=
    inside true
    save .env SECRET
    run -0 inside 'cat .env'
    assert_output SECRET
}

@test "git's credentials stay out of a --ro grant" {
    commit_all
    live -w none --ro .:/data
    inside 'cat /data/.git/config'
    for round in 1 2; do
        git remote add "remote$round" "https://user:SECRET@example.com/repo$round"
        run -0 inside 'cat /data/.git/config'
        assert_has "example.com/repo$round"
        assert_lacks SECRET
    done
}

@test "a command that keeps reading never sees a secret that the host renames into place" {
    commit_all
    echo SECRET >.env
    echo old >plain
    live -w .
    inside --detach 'while :; do cat .env .env.local .git/config; echo >/tmp/began; done >>/tmp/seen 2>/dev/null'
    eventually bx cp box:/tmp/began - >/dev/null 2>&1
    inside 'cat .env.local .git/config >/dev/null 2>&1; true'
    save .env SECRET
    save .env.local SECRET
    git remote add origin https://user:SECRET@example.com/repo
    # It gets the new configuration without any further command.
    sleep 1
    run -0 inside 'grep -c example.com /tmp/seen; sort -u /tmp/seen'
    [ "${lines[0]}" -gt 0 ]
    assert_lacks SECRET
}

@test "a new secret is hidden from a command that is running" {
    live -w . --rw "$OUTSIDE:/out"
    start bx exec box -c 'touch /out/began; until test -e /out/go; do sleep 0.02; done; cat .env /out/.env >/out/seen; echo ran >>/out/seen' </dev/null
    eventually test -e "$OUTSIDE/began"
    echo SECRET | tee .env >"$OUTSIDE/.env"
    sleep 1
    touch "$OUTSIDE/go"
    finish
    assert_equal "$(<"$OUTSIDE/seen")" ran
}

@test "with --write, git's configuration and hooks stay frozen when the host replaces them" {
    commit_all
    live -w . --write
    inside true
    git config user.name Host
    rm -r .git/hooks && mkdir .git/hooks
    run -0 inside 'git config user.name; ! echo evil >>.git/config && ! echo evil >.git/hooks/pre-commit && ! mv .git moved && echo fine >.git/other'
    assert_has Host
    cp -a .git "$OUTSIDE/git" && rm -r .git && mv "$OUTSIDE/git" .git
    run -0 inside '! echo evil >>.git/config && ! echo evil >.git/hooks/pre-commit && ! mv .git moved'
    run -1 grep -rq evil .git
}

@test "with --write, the processes that were there while a mask was off are killed" {
    echo SECRET >.env
    live -w . --write
    start bx exec box -c 'touch began; sleep 40' </dev/null 2>"$OUTSIDE/errors"
    eventually test -e began
    save plain harmless
    inside 'cat plain'
    kill -0 "$PID"
    save .env SECRET
    finish
    assert_equal "$status" 137
    assert_has "the host replaced $PROJECT/.env" "$(<"$OUTSIDE/errors")"
    run -0 inside 'cat .env plain'
    assert_has harmless
    assert_lacks SECRET
}

@test "a mask goes when its file does, or is no secret any more" {
    echo SECRET >.env
    echo 'BEGIN PRIVATE KEY' >site.pem
    live -w .
    run -0 inside 'cat site.pem; test -e .env'
    assert_output ""
    rm .env
    save site.pem 'BEGIN CERTIFICATE'
    run -0 inside 'cat site.pem; test ! -e .env && echo own >.env'
    assert_output 'BEGIN CERTIFICATE'
    save .env SECRET
    run -0 inside 'cat .env'
    assert_output own
}

@test "a directory with a hidden file in it can be replaced" {
    mkdir deep
    echo SECRET >deep/.env
    live -w . --hide '**/.env'
    inside 'ls -A deep'
    rm -r deep && mkdir -p deep/deeper && echo SECRET | tee deep/.env >deep/deeper/.env && echo new >deep/plain
    run -0 inside 'cat deep/.env deep/deeper/.env deep/plain'
    assert_output new
}

@test "no command runs while bx cannot tell what to hide" {
    live -w .
    inside --detach 'sleep 40'
    mv "$PROJECT" "$OUTSIDE/moved"
    echo SECRET >"$OUTSIDE/moved/.env"
    cd "$OUTSIDE"
    run -125 inside 'cat /work/.env'
    assert_has "$PROJECT has been moved or replaced on the host"
    assert_lacks SECRET
    run -125 bx cp box:.env -
    mv "$OUTSIDE/moved" "$PROJECT"
    run -0 inside 'cat /work/.env; cat /proc/[0-9]*/cmdline | tr -d "\0" | grep -c "slee[p]40"; echo ran'
    assert_has $'0\nran'
    assert_lacks SECRET
}

@test "with --write, a command is told when a file of its own is hidden" {
    live -w . --write
    # It goes on until the refresh has ended, which a second command waits for.
    (eventually test -e hidden && inside 'touch /tmp/go') >/dev/null 2>&1 &
    run -0 inside 'echo own >made; mv made server.key; while grep -q own server.key; do sleep 0.02; done
        touch hidden; until test -e /tmp/go; do sleep 0.02; done'
    wait $!
    assert_has "$PROJECT/server.key has appeared, and is hidden now"
    assert_equal "$(<server.key)" own
}

@test "a worktree that the host adds later is not pruned" {
    commit_all
    live -w .
    inside 'git worktree list'
    git worktree add -q "$OUTSIDE/other"
    run -0 inside 'git worktree prune; ls .git/worktrees'
    assert_output other
    run -0 bx diff --json --include-guarded box
    assert_json '.changes == []'
}

@test "without inotify the host is still followed, and a new secret is hidden" {
    [ "$(id -u)" != 0 ] || skip "root may not start a sandbox in a user namespace"
    echo old >plain
    run -0 unshare -Ur bash -ec '
        echo 0 >/proc/sys/user/max_inotify_instances
        bx start --name own --parent $$ -w . --rw "$0" >/dev/null
        bx exec own --persist -c "exec 5<plain"
        echo new >saved && mv saved plain
        echo SECRET >.env
        bx exec own cat plain .env
        bx exec own -c "touch $0/began; until test -e $0/go; do sleep 0.02; done; cat .env.local; echo ran" &
        until test -e "$0/began"; do sleep 0.02; done
        echo SECRET >.env.local
        sleep 3
        touch "$0/go"
        wait
        bx stop own --discard' "$OUTSIDE" </dev/null
    assert_output $'new\nran'
}

@test "a signing key that is made after the start is hidden" {
    mkdir "$HOME/.config"
    live -w none --ro "$HOME/.config:/c"
    inside 'ls -R /c'
    for _ in 1 2; do
        rm -rf "$HOME/.config/bx"
        bx token keygen >/dev/null
        touch "$HOME/.config/plain"
        assert_equal "$(inside 'find /c -type f')" /c/plain
        run -125 bx cp box:/c/bx/keys/signing -
    done
}

@test "bx's own directories are hidden wherever they appear later" {
    for grant in --ro --rw; do
        top=$OUTSIDE/top$grant
        mkdir "$top"
        XDG_STATE_HOME=$OUTSIDE/state live -w none "$grant" "$top:/top"
        XDG_STATE_HOME=$OUTSIDE/state inside 'ls -R /top'
        mkdir "$top"/{config,local}
        ln -sfn "$top/config" "$HOME/.config"
        mkdir -p "$HOME/.local"
        ln -sfn "$top/local" "$HOME/.local/state"
        bx token keygen >/dev/null
        bx run --keep touch made 2>/dev/null
        touch "$top/config/plain"
        [ -f "$top/config/bx/keys/signing" ]
        [ -f "$top/local/bx/audit.jsonl" ]
        XDG_STATE_HOME=$OUTSIDE/state run -0 bx exec box find /top -type f </dev/null
        assert_output /top/config/plain
        XDG_STATE_HOME=$OUTSIDE/state bx stop box
    done
}

@test "a command cannot make bx's directory after the host has removed it" {
    mkdir "$HOME/.config"
    live -w none --rw "$HOME/.config:/c"
    inside true
    rmdir "$HOME/.config/bx"
    run -1 inside 'touch /c/other; mkdir -p /c/bx/profiles'
    [ -e "$HOME/.config/other" ]
    [ ! -e "$HOME/.config/bx/profiles" ]
    mv "$HOME/.config" "$HOME/moved"
    run -125 inside true
    [ ! -e "$HOME/.config" ]
}
