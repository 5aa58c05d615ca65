#!/usr/bin/env bats
# bx opens nothing outside the sandbox's view for a link in the project.
load ../../support/helpers
load ../../support/routes

READ_BY_BX="a.pem .env/pyvenv.cfg .git/config .git/config.worktree .git/index .git/info/exclude .git/included
    .git/modules/lib/config .git/worktrees/other/gitdir .git/hooks .git/info .git/modules .git tool"

# plant NAME TARGET: a fresh repository in which NAME is a link.
plant() {
    rm -rf .git .env a.pem tool
    mkdir .env
    touch .netrc
    cp -a "$HOME/template" .git
    rm -rf "$1"
    ln -s "$2" "$1"
}

setup() {
    common_setup
    git init -q --bare --template= "$HOME/template"
    mkdir -p "$HOME"/template/{hooks,info,modules/lib,worktrees/other}
    touch "$HOME"/template/{modules/lib,worktrees/other}/HEAD
    printf '[include]\npath = included\n' >"$HOME/template/config"
}

# Whether a writer still waits for the FIFO's first reader. If it does, this is that reader.
writer_waits() { [ "$(timeout 20 cat "$OUTSIDE/fifo")" = waited ]; }
# A writer that is woken finds its reader gone, or has its line taken or dropped.
await_reader() {
    start sh -c 'echo waited >"$0"' "$OUTSIDE/fifo"
    eventually sleeps "$PID"
}
sleeps() { [[ $(<"/proc/$1/stat") == *"(sh) S "* ]]; }

@test "a FIFO's waiting writer does not wake" {
    mkfifo "$OUTSIDE/fifo"
    await_reader
    for name in $READ_BY_BX; do
        plant "$name" "$OUTSIDE/fifo"
        for options in --write --keep "-w none --copy-in . --copy-out /tmp:out"; do
            # shellcheck disable=SC2086
            bx run -q $options -c 'rm -f a.pem; ln -s "'"$OUTSIDE"'/fifo" a.pem; true' 2>/dev/null || fail "$name with $options"
        done
        sleeps "$PID" || fail "woken by $name"
    done
    ln -s "$OUTSIDE/fifo" named
    for option in --profile=./named --ceiling=named --token=named --set=network.ca_file=named --copy-in=named --result=named; do
        run_any_status timeout 20 bx run "$option" true
        assert_has "symbolic link inside the project"
    done
    refused "symbolic link inside the project" --secret KEY@a.test --set secret.KEY.from=file:named
    writer_waits
}

@test "the control: a file that is named by its real path is opened" {
    mkfifo "$OUTSIDE/fifo"
    await_reader
    refused "not 'waited'" -p "$OUTSIDE/fifo"
}

@test "no file is read and no directory is listed" {
    mkdir -p "$OUTSIDE/directory/lib"
    for file in file directory/{config,index,exclude,lib/HEAD,lib/config}; do echo '# BEGIN CERTIFICATE' >"$OUTSIDE/$file"; done
    for name in $READ_BY_BX; do
        [[ $name =~ (hooks|info|modules|git)$ ]] && target="directory" || target="file"
        plant "$name" "$OUTSIDE/$target"
        for options in --write --keep "-w none --copy-in ."; do
            # shellcheck disable=SC2086
            seen=$(reads "$OUTSIDE" bx run -q $options ./tool 2>/dev/null)
            [[ $seen =~ ^[0-9]+$ ]] || fail "$name with $options: $seen"
        done
    done
    ln -s "$OUTSIDE/directory" bin
    assert_equal "$(reads "$OUTSIDE" bx run --set tools.allow=true --set 'tools.helpers=./bin/*' true)" 0
    plant .git/config "$OUTSIDE/file"
    assert_equal "$(reads "$OUTSIDE" bx run --ro "$OUTSIDE/file" true)" "0 file"
}

@test "what a link leads to inside the view is still stripped, hidden or spared" {
    mkdir conf
    printf '[github]\ntoken = SECRET1\n[include]\npath = %s\n' "$PROJECT/conf/more" >conf/config
    printf '[github]\ntoken = SECRET2\n' >"$OUTSIDE/more"
    ln -s "$OUTSIDE/more" conf/more
    plant .git/config ../conf/config
    echo 'BEGIN PRIVATE KEY SECRET3' >conf/key && ln -s conf/key key.pem
    echo 'BEGIN CERTIFICATE SECRET4' >conf/certificate && ln -s conf/certificate ca.pem
    assert_equal "$(secrets_seen --ro "$OUTSIDE:/in")" "seen: SECRET4"
}

@test "hooks that lie outside the project still freeze the scripts that they link to" {
    plant .git/hooks "$OUTSIDE"
    echo original | tee script >other
    ln -s "$PROJECT/script" "$OUTSIDE/pre-commit"
    run -0 bx run --write -c 'echo evil >script; echo fine >other'
    assert_equal "$(cat script other | xargs)" "original fine"
}

@test "a configuration that bx may not read stops a run that could change the project" {
    mkdir scripts
    printf '[core]\nhooksPath = scripts\n' >"$OUTSIDE/config"
    plant .git/config "$OUTSIDE/config"
    bx run true
    for option in --write --keep; do
        refused "remove the link" "$option"
        assert_lacks "$OUTSIDE/config"
    done
    run -1 bx run --write --ro "$OUTSIDE/config" touch made scripts/pre-commit
    assert_equal "$(find made scripts -type f)" made
}

@test "a module or a profile is reached through a link only within the project and the grants" {
    needs_engine wasm
    cp "$BUILD/portable.wasm" real.wasm && cp real.wasm "$OUTSIDE"
    ln -s real.wasm near.wasm && ln -s "$OUTSIDE/real.wasm" far.wasm
    bx run ./near.wasm echo
    run -125 bx run ./far.wasm echo
    assert_has "symbolic link inside the project"
    bx run --ro "$OUTSIDE" ./far.wasm echo
    echo 'env.WORD = set' >real.ini && ln -s real.ini near.ini
    assert_equal "$(bx run -p near.ini printenv WORD)" set
}

@test "the caller's own git settings are not read through a link in the project" {
    git config --global core.excludesFile "$PROJECT/ignore"
    ln -s "$OUTSIDE/canary" ignore
    run -0 bx run -c 'cat /etc/git/ignore 2>/dev/null; echo end'
    assert_output end
    git config --global core.excludesFile "$OUTSIDE/canary"
    assert_equal "$(bx run cat /etc/git/ignore)" canary
}

@test "nor does a grant or a copy reach the hooks that such a configuration may name" {
    mkdir inner && cd inner
    mkdir hk "$OUTSIDE/apart"
    echo original >hk/pre-commit
    git config --file "$HOME/template/config" core.hooksPath hk
    printf '%s\n' 'filesystem.mode = rw' >"$OUTSIDE/ceiling.ini"
    for link in .git/config .git; do
        plant "$link" "$HOME/template${link#.git}"
        for route in --rw=hk --rw=.. --copy-out=hk:hk --copy-out=.:. --copy-out=.:..; do
            refused "cannot guard git's hooks" "$route"
            refused "cannot guard git's hooks" -w none "$route"
        done
        refused "cannot guard git's hooks" --ceiling "$OUTSIDE/ceiling.ini" --copy-out hk:hk
        bx run --rw "$OUTSIDE/apart" --copy-out "hk:$OUTSIDE/apart" --copy-out hk:hk.tar true
        bx run --ro "$HOME/template" --copy-out .:. -c 'echo evil >hk/pre-commit; echo fine >made'
        assert_equal "$(cat hk/pre-commit made "$OUTSIDE/apart/pre-commit" | xargs)" "original fine original"
        rm made "$OUTSIDE/apart/pre-commit"
    done
}
