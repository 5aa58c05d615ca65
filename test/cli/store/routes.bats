#!/usr/bin/env bats
# Every way in and out gives the same answer for a hidden, a guarded and a rewritten path.
load ../../support/helpers
load ../../support/routes

@test "no copy and no mount of a repository, of a part of it or of its parent shows its credentials" {
    project_with_secrets
    assert_equal "$(grep -rsoh 'SECRET[0-9]' . | sort -u | xargs)" "SECRET1 SECRET2 SECRET3 SECRET4 SECRET5"
    assert_equal "$(secrets_seen)" "seen: SECRET5"
    rm .env conf/token
    for from in "$PROJECT" "$OUTSIDE"; do
        cd "$from"
        for part in . .git .git/modules .git/modules/lib conf; do
            for route in "--copy-in $PROJECT/$part" "--ro $PROJECT/$part:/in" "--rw $PROJECT/$part:/in"; do
                # shellcheck disable=SC2086
                assert_equal "$route $(secrets_seen -w none $route)" "$route seen:"
            done
        done
        for part in .git/config .git/modules/lib/config conf/git.inc ..; do
            assert_equal "$part $(secrets_seen -w none --copy-in "$PROJECT/$part")" "$part seen:"
        done
        assert_equal "$(secrets_seen -w "$PROJECT/.git/modules")" seen:
    done
    cd "$PROJECT"
    assert_equal "$(secrets_seen -w none --ro ..:/in)" seen:
}

@test "a copied repository still works, and keeps all but its credentials" {
    project_with_secrets
    run -0 bx run -w none --copy-in . -c 'git remote get-url origin; git config github.user; git log --format=%s; git config a.b c'
    assert_output $'https://example.test/repo.git\nincluded\nstart'
    run -0 bx run -w none --copy-in .git/config grep -o 'https.*git' config
    assert_output https://example.test/repo.git
}

@test "a copy strips nested, bare and linked repositories too" {
    project_with_secrets
    git worktree add -q "$OUTSIDE/linked"
    git config extensions.worktreeConfig true
    git -C "$OUTSIDE/linked" config --worktree github.token SECRET6
    git init -q --bare "$OUTSIDE/a/b/bare"
    git -C "$OUTSIDE/a/b/bare" config github.token SECRET7
    echo SECRET8 >"$OUTSIDE/a/notes"
    assert_equal "$(secrets_seen -w none --copy-in "$OUTSIDE" --copy-in .git/worktrees)" "seen: SECRET8"
}

@test "a copy leaves out what a plain run hides, unless it is named" {
    project_with_secrets
    echo SECRET6 >conf/linked && ln -s conf/linked .netrc
    for source in . .. conf; do
        assert_equal "$source $(secrets_seen -w none --hide conf/token --copy-in $source)" "$source seen:"
    done
    assert_equal "$(secrets_seen -w none --set filesystem.hide= --copy-in .)" "seen: SECRET4 SECRET5 SECRET6"
    assert_equal "$(secrets_seen -w none --copy-in .env) / $(secrets_seen -w none --ro .env:/in)" "seen: SECRET4 / seen: SECRET4"
}

@test "neither a secret's file nor a toolchain's credentials come in by a copy or a grant" {
    mkdir -p "$HOME/.sdkman/candidates/maven/3/"{bin,conf}
    echo SECRET1 >"$HOME/.sdkman/candidates/maven/3/conf/settings.xml"
    echo SECRET2 >"$OUTSIDE/key"
    routes=(-w none --copy-in "$OUTSIDE" --copy-in "$HOME/.sdkman/candidates/maven")
    assert_equal "$(secrets_seen "${routes[@]}")" "seen: SECRET1 SECRET2"
    PATH=$HOME/.sdkman/candidates/maven/3/bin:$PATH
    assert_equal "$(secrets_seen "${routes[@]}" --set "secret.KEY.from=file:$OUTSIDE/key")" seen:
    run -0 bx run --ro "$HOME/.sdkman" cat "$HOME/.sdkman/candidates/maven/3/conf/settings.xml"
    assert_output "<settings/>"
}

@test "a hidden module does not run" {
    needs_engine wasm
    cp "$BUILD/portable.wasm" tool.wasm
    run -127 bx run --hide tool.wasm ./tool.wasm echo
    run -0 bx run --hide tool.wasm --ro tool.wasm ./tool.wasm echo
}

@test "output that is appended to git's configuration does not uncover it" {
    project_with_secrets
    # shellcheck disable=SC2094
    bx run --rw "$OUTSIDE" cp .git/config "$OUTSIDE/seen" >>.git/config
    assert_has example.test "$(<"$OUTSIDE/seen")"
    assert_lacks SECRET "$(<"$OUTSIDE/seen")"
}

@test "copy-in writes through no grant, and nothing reaches the host when it refuses" {
    mkdir -p out "$OUTSIDE"/{tree/out/deep,granted}
    echo new | tee "$OUTSIDE/tree/out/deep/file" >"$OUTSIDE/tree/single"
    echo old >single
    tar -C "$OUTSIDE/tree" -cf "$HOME/a.tar" .
    tar -C "$OUTSIDE/tree" -cf "$HOME/b.tar" out/deep/file single
    for source in "$OUTSIDE/tree" "$HOME"/[ab].tar; do
        for grant in --rw=out --rw=single "--rw=$OUTSIDE/granted:/work" "--rw=$OUTSIDE/granted:$PROJECT/out" \
            --cache=c:/work/out --cache=c:/work --ro=out; do
            refused "outside the run's own workspace" "$grant" --copy-in "$source"
        done
        assert_equal "$(bx run --rw "$OUTSIDE/granted:/work/other" --copy-in "$source" cat out/deep/file single | xargs)" "new new"
    done
    assert_equal "$(find out "$OUTSIDE/granted" "$HOME/.cache/bx/caches/v1/c" -mindepth 1)$(<single)" old
}

@test "copy-in passes over what a grant shows already, and an empty mount point" {
    mkdir -p out "$OUTSIDE/tree/cache"
    echo old >out/file
    before=$(stat -c %i out/file)
    run -0 bx run --rw out --tmpfs /work/cache --copy-in . --copy-in "$OUTSIDE/tree" cat out/file
    assert_equal "$output $(stat -c %i out/file)" "old $before"
}

@test "no file name is special to a copy" {
    names=".bx-incomplete .bx-incomplete-1 .bx-incomplete.txt z"
    mkdir "$OUTSIDE/tree"
    for name in $names; do echo "$name" >"$OUTSIDE/tree/$name"; done
    bx run -w none --copy-in "$OUTSIDE/tree" --copy-out .:out --copy-out .:a.tar true
    diff -r "$OUTSIDE/tree" out
    assert_equal "$(tar -tf a.tar | xargs)" "$names"
}

@test "no stand-in and no stripped file is copied over the real one" {
    project_with_secrets
    mkdir .aws && echo SECRET6 >.aws/credentials && git add -f .aws
    before=$(tree_digest)
    bx run --copy-out .:. --copy-out .git:.git --copy-out .aws:.aws --copy-out .aws/credentials:.aws --copy-out conf/git.inc:conf true
    bx run --copy-out /tmp/git:.git --copy-out /tmp/conf:conf -c 'cp -r .git /tmp/git; cp -r conf /tmp/conf'
    bx run -w none --copy-in . --copy-out .:. touch .env
    (cd "$OUTSIDE" && bx run -w none --copy-in "$PROJECT" --copy-out ".:$PROJECT" --copy-out ".git:$PROJECT/.git" touch .env)
    bx run -w none --copy-in .git/config --copy-out config:.git true
    assert_equal "$(tree_digest)" "$before"
    bx run -w none --copy-in . --copy-out .:. -c 'echo changed >conf/plain'
    assert_equal "$(<conf/plain)" changed
}

@test "a stand-in stays out of a tar file through any mount, and a change to one is named" {
    project_with_secrets
    run -0 bx run --rw .:/again --copy-out "/again:$HOME/a.tar" --copy-out "$PROJECT:$HOME/b.tar" git config a.b c
    assert_has "$PROJECT/.git/config: the command changed"
    for archive in a b; do
        assert_equal "$(tar -tf "$HOME/$archive.tar" | grep -xE 'plain|.env|.git/config|conf/git.inc')" plain
    done
}

@test "copy-out guards what keeping guards, even in a destination with a guarded name" {
    mkdir -p .claude/project && cd .claude/project
    commit_all
    git config core.hooksPath scripts
    echo SECRET >.env
    write='mkdir -p /tmp/o/scripts /tmp/o/bare; cd /tmp/o; echo x | tee .env scripts/pre-commit bare/HEAD bare/config >plain
        echo "BEGIN CERTIFICATE" >ca.pem; echo "BEGIN PRIVATE KEY" >key.pem'
    run -0 bx run --json --keep -c "$write; cp -r . /work 2>/dev/null; true"
    assert_json '[.changes[] | select(.type == "file" and .guarded == null).path] == ["bare/HEAD", "ca.pem", "plain"]'
    bx run --copy-out /tmp/o:. -c "$write"
    assert_equal "$(find . -name .git -prune -o -type f -print | sort | xargs) $(<.env)" "./.env ./bare/HEAD ./ca.pem ./plain SECRET"
}

@test "copy-out loses nothing that the command wrote where the destination shows" {
    mkdir out && echo old >out/old
    bx run --copy-out .:out -c 'echo new >out/new; echo top >top'
    assert_equal "$(find out -type f | sort | xargs)" "out/old out/out/new out/top"
    bx run -w none --copy-out "/tmp:$OUTSIDE" -c "mkdir -p '$OUTSIDE'; echo own >'$OUTSIDE/own'"
    assert_equal "$(find "$OUTSIDE" -name own -exec cat {} +)" own
}

@test "copy-out beside --rw leaves the host's files alone, and unlocks the command's" {
    mkdir out && echo old >out/file && ln out/file "$OUTSIDE/same"
    bx run --rw out --copy-out out:out --copy-out "/tmp/shut:$HOME/shut" -c 'echo new >>out/file; mkdir /tmp/shut; echo x >/tmp/shut/f; chmod 0 /tmp/shut/f /tmp/shut'
    [ out/file -ef "$OUTSIDE/same" ]
    assert_equal "$(xargs <out/file) $(stat -c %s "$HOME/shut/f")" "old new 2"
}

@test "copy-out does not put an untouched copy over the host's newer edit" {
    echo old | tee edited >written
    touch -d '1 hour ago' edited written
    mkdir "$OUTSIDE/flags"
    start bx run --set filesystem.mode=copy --rw "$OUTSIDE/flags:/f" --copy-out .:. \
        -c 'echo inside >written; touch /f/begun; until [ -e /f/edited ]; do sleep 0.02; done' 2>"$OUTSIDE/said"
    eventually test -e "$OUTSIDE/flags/begun"
    echo host >edited
    touch "$OUTSIDE/flags/edited"
    finish
    assert_equal "$status $(cat edited written | xargs)" "0 host inside"
    assert_has "$PROJECT/edited: it has been changed on the host" "$(<"$OUTSIDE/said")"
}

@test "one file that cannot be copied out costs none of the others" {
    mkdir -p "$OUTSIDE/a/taken"
    run -125 bx run -w none --copy-out ".:$OUTSIDE" -c 'echo x | tee a >b'
    assert_has "cannot write a"
    assert_equal "$(<"$OUTSIDE/b")" x
}

@test "copy-out puts no earlier step's copy over an edit that the host has made since" {
    echo old | tee edited >kept
    bx run --keep -c 'echo inside | tee edited kept'
    sleep 0.02 && echo host >edited
    run -0 bx run --from latest --copy-out .:. true
    assert_has "$PROJECT/edited: it has been changed on the host"
    assert_equal "$(cat edited kept | xargs)" "host inside"
}

@test "copy-out replaces no hidden file of another project" {
    echo SECRET | tee "$OUTSIDE/.env" >"$OUTSIDE/plain"
    git init -q "$OUTSIDE"
    options=(--copy-out "/tmp/x:$OUTSIDE" -c 'mkdir /tmp/x; echo new | tee /tmp/x/.env >/tmp/x/plain')
    run -0 bx run "${options[@]}"
    assert_has "$OUTSIDE/.env: it is hidden"
    assert_equal "$(cat "$OUTSIDE"/{.env,plain} | xargs)" "SECRET new"
    bx run --set filesystem.hide= "${options[@]}"
    assert_equal "$(<"$OUTSIDE/.env")" new
    rm -rf "$OUTSIDE/.git" && echo earlier >"$OUTSIDE/.env"
    bx run "${options[@]}"
    assert_equal "$(<"$OUTSIDE/.env")" new
}

@test "copy-out replaces no hidden file of the home directory" {
    mkdir "$HOME/.ssh" && echo SECRET | tee "$HOME/.netrc" >"$HOME/.ssh/id_rsa"
    write='mkdir -p /tmp/x/.ssh; cd /tmp/x; echo new | tee .netrc .ssh/id_rsa .ssh/authorized_keys >plain'
    run -0 bx run --set gate.approve_from=never --copy-out "/tmp/x:$HOME" -c "$write"
    assert_has "$HOME/.netrc: it is hidden"
    assert_equal "$(cat "$HOME"/{.netrc,.ssh/*,plain} | xargs)" "SECRET SECRET new"
    bx run --set gate.approve_from=never --copy-out "/tmp/x/.ssh:$HOME/.ssh" -c "$write"
    assert_equal "$(<"$HOME/.ssh/id_rsa")" SECRET
}

@test "copy-out does not replace what a plain directory's .envrc links to" {
    echo old >"$OUTSIDE/script" && ln -s script "$OUTSIDE/.envrc"
    run -0 bx run --copy-out "/tmp/x:$OUTSIDE" -c 'mkdir /tmp/x; echo new | tee /tmp/x/script >/tmp/x/plain'
    assert_equal "$(cat "$OUTSIDE"/{script,plain} | xargs)" "old new"
}

@test "a writable grant above or below the current project hides what a plain run does" {
    mkdir inner && cd inner
    project_with_secrets
    for place in .. conf; do
        assert_equal "$place $(secrets_seen -w none --hide conf/token --rw $place:/in)" "$place seen:"
    done
    assert_equal "$(secrets_seen -w none --set filesystem.hide= --rw ..:/in)" "seen: SECRET4 SECRET5"
    assert_equal "$(secrets_seen -w none --rw conf:/in)" "seen: SECRET5"
}

@test "a copy keeps the links that a plain run spares" {
    mkdir .venv && touch .venv/pyvenv.cfg && ln -s .venv .env
    echo 'BEGIN CERTIFICATE' >r.crt && ln -s r.crt c.pem
    echo 'BEGIN PRIVATE KEY' >private && ln -s private k.pem
    assert_equal "$(bx run -w none --copy-in . ls -A | LC_ALL=C sort | xargs)" ".env .venv c.pem r.crt"
}

@test "copy-in lands in a tmpfs, but not in a grant within it" {
    mkdir -p modules/deep "$OUTSIDE/granted"
    echo text | tee top >modules/deep/file
    for tmpfs in /work /work:64M /work/modules /work/modules:1Mi; do
        assert_equal "$(bx run -w none --tmpfs "$tmpfs" --copy-in . cat top modules/deep/file | xargs)" "text text"
        refused "outside the run's own workspace" -w none --tmpfs "$tmpfs" --rw "$OUTSIDE/granted:/work/modules/deep" --copy-in .
    done
    assert_equal "$(ls -A "$OUTSIDE/granted")" ""
}

@test "cargo's credentials, beside the part that is shown, stay hidden too" {
    mkdir -p "$HOME/.cargo/bin"
    echo SECRET1 >"$HOME/.cargo/credentials.toml"
    echo SECRET2 >"$HOME/.cargo/notes"
    for route in "--copy-in=$HOME/.cargo" "--ro=$HOME/.cargo:/in"; do
        assert_equal "$(secrets_seen -w none "$route")" "seen: SECRET1 SECRET2"
        assert_equal "$(PATH=$HOME/.cargo/bin:$PATH secrets_seen -w none "$route")" "seen: SECRET2"
    done
}

@test "a bare repository's configuration is guarded in any case of letters" {
    bx run --copy-out /tmp/o:out -c 'mkdir -p /tmp/o/bare /tmp/o/plain; cd /tmp/o; touch bare/hEad bare/Config plain/Config'
    assert_equal "$(find out -type f | sort | xargs)" "out/bare/hEad out/plain/Config"
}

@test "copy-out guards the hooks and the hidden files of a repository below the destination" {
    repo=$OUTSIDE/all/repo
    git init -q "$repo"
    git -C "$repo" config include.path ../local.cfg
    git -C "$repo" config core.hooksPath scripts
    echo '# old' | tee "$repo/local.cfg" >"$repo/.env"
    run -0 bx run -w none --copy-out ".:$OUTSIDE/all" -c 'for top in repo plain; do
        mkdir -p $top/scripts; echo new | tee $top/file $top/.env $top/local.cfg >$top/scripts/pre-commit; done'
    assert_has "$repo/scripts/pre-commit"
    assert_equal "$(grep -rlx new "$repo")" "$repo/file"
    assert_equal "$(grep -rlx new "$OUTSIDE/all/plain" | wc -l)" 4
}

@test "a repository below the destination that cannot be guarded gets no file, and the rest is copied" {
    mkdir -p "$OUTSIDE/all/repo"
    git init -q "$OUTSIDE/real"
    ln -s "$OUTSIDE/real/.git" "$OUTSIDE/all/repo/.git"
    run -125 bx run -w none --copy-out ".:$OUTSIDE/all" -c 'mkdir repo; echo new | tee a z >repo/file'
    assert_has "cannot guard git's hooks"
    assert_equal "$(grep -rlx new "$OUTSIDE/all" | sort | xargs)" "$OUTSIDE/all/a $OUTSIDE/all/z"
}
