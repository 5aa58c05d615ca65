#!/usr/bin/env bats
# The rules of bx cp for destinations, and for hidden, guarded and linked paths.
load ../../support/helpers

@test "a copy in chooses its destination as cp does" {
    mkdir -p dir/sub
    echo one | tee file >dir/sub/inner
    tar cf pack.tar file
    live -w none --chdir /var/tmp
    inside 'mkdir there; echo old >old'
    bx cp file box:
    bx cp file box:old
    bx cp file box:there/named
    bx cp pack.tar box:there
    bx cp dir box:there
    bx cp dir/ box:fresh
    bx cp dir/. box:there
    run -0 inside 'find . -type f | sort | xargs; cat old'
    assert_output $'./file ./fresh/sub/inner ./old ./there/dir/sub/inner ./there/named ./there/pack.tar ./there/sub/inner\none'
    run -125 bx cp dir box:old
    assert_has "a directory cannot replace a file"
    run -125 bx cp file box:missing/
    assert_has "the sandbox has no directory missing/"
    run -125 bx cp file box:missing/file
    assert_has "/var/tmp/missing: No such file or directory"
    run -125 bx cp absent box:
    assert_has "absent: No such file or directory"
    run -125 bx cp - box:there <file
    assert_has "a directory takes an archive"
}

@test "a copy out chooses its destination as cp does" {
    live -w none
    inside 'mkdir -p dir/sub; echo one | tee file >dir/sub/inner'
    mkdir there
    echo old >old
    bx cp box:file .
    bx cp box:file old
    bx cp box:file there/named.tar
    bx cp box:dir there
    bx cp box:dir/ fresh
    bx cp box:dir/. there
    assert_equal "$(find . -type f | sort | xargs)" './file ./fresh/sub/inner ./old ./there/dir/sub/inner ./there/named.tar ./there/sub/inner'
    inside 'echo two >file'
    bx cp box:file old
    assert_equal "$(cat old there/named.tar)" $'two\none'
    run -125 bx cp box:dir old
    assert_has "a directory cannot replace a file"
    run -125 bx cp box:file missing/
    assert_has "there is no directory"
    run -125 bx cp box:absent .
    assert_has "/work/absent: No such file or directory"
    mkfifo pipe
    run -125 bx cp box:file pipe
    assert_has "neither a file nor a directory"
    [ -p pipe ]
}

@test "a directory arrives with its mode, even if it is empty" {
    mkdir -m 700 private empty
    echo one >private/file
    [ "$EUID" != 0 ] || chown 12345 "$OUTSIDE"
    live -w none
    for name in private empty; do
        bx cp "$name" box:
        bx cp "box:$name" "$OUTSIDE"
    done
    assert_equal "$(inside 'stat -c %a private empty' | xargs)" "700 700"
    owner=$(stat -c %u "$OUTSIDE")
    assert_equal "$(stat -c %a.%u "$OUTSIDE"/{private,empty} | xargs)" "700.$owner 700.$owner"
    run -125 bx cp empty box:/usr
    assert_has "would land outside"
}

@test "the project's own files can be copied to another place in it" {
    mkdir sub
    echo one | tee file >sub/inner
    live -w .
    bx cp box:file twin
    bx cp box:sub/. .
    bx cp box:sub other
    assert_equal "$(cat twin inner other/inner)" $'one\none\none'
}

@test "operands that name no sandbox, or two, are explained" {
    echo one >a:b
    live -w none
    run -125 bx cp one two
    assert_has "neither side names a sandbox"
    run -125 bx cp a:b box:
    assert_has "both sides name a sandbox"
    run -125 bx cp ./a:b nobody:
    assert_has nobody
    run -125 bx cp box:file ''
    assert_has "the host's path is empty"
    run -125 bx cp /dev/stdin box:file <a:b
    assert_has "name - in its place, and redirect standard input"
    run -125 bx cp box:/etc/passwd /dev/stdout
    assert_has "name - in its place, and redirect standard output"
    bx cp ./a:b box:
    assert_equal "$(bx cp box:a:b -)" one
}

@test "hidden files and credentials stay out of a copy in, also those that are newer than the sandbox" {
    commit_all
    live -w . --set filesystem.mode=copy
    echo SECRET >.env
    git remote add origin https://user:SECRET@example.com/repo
    run -0 bx cp . box:/tmp/copy
    assert_has "not copied: $PROJECT/.env: it is hidden"
    bx cp .git/config box:/tmp/config
    run -0 inside 'ls -A /tmp/copy; cat /tmp/copy/.git/config /tmp/config'
    assert_has example.com/repo
    assert_lacks SECRET
    assert_lacks .env
    bx cp .env box:/tmp/named
    assert_equal "$(inside 'cat /tmp/named')" SECRET
}

@test "bx's own files and links in the project are no source or destination" {
    ln -s "$OUTSIDE" link
    live -w .
    inside 'echo one >file'
    run -125 bx cp link/canary box:/tmp
    assert_has "symbolic link inside the project"
    run -125 bx cp box:file link/
    assert_has "symbolic link inside the project"
    run -125 bx cp "$HOME/.local/state/bx/audit.jsonl" box:/tmp
    assert_has "belongs to bx itself"
    run -125 bx cp box:file "$HOME/.local/state/bx/"
    assert_has "belongs to bx itself"
    bx cp "$OUTSIDE/canary" box:/tmp
    bx cp box:file "$OUTSIDE"
}

@test "a link that a command has made in a writable grant is no source or destination" {
    mkdir "$OUTSIDE/rw"
    ln -s "$OUTSIDE" "$HOME/own"
    live -w none --rw "$OUTSIDE/rw"
    inside "echo new >file; ln -s ../canary $OUTSIDE/rw/link; ln -s .. $OUTSIDE/rw/up"
    for path in "$OUTSIDE"/rw/{link,up/canary} "$HOME/own/rw/link"; do
        run -125 bx cp box:file "$path"
        assert_has "is a symbolic link where the sandbox can write"
        run -125 bx cp "$path" box:stolen
        assert_has "is a symbolic link where the sandbox can write"
    done
    assert_equal "$(<"$OUTSIDE/canary") $(inside ls)" "canary file"
    bx cp box:file "$HOME/own/rw/plain"
    bx cp "$HOME/own/canary" box:
}

@test "bx's own directories stay out of a copy, also if they are newer than the sandbox or only the caller's" {
    live -w none
    inside 'mkdir -p made/bx; touch made/plain made/bx/planted'
    for config in "$HOME/.config" "$OUTSIDE/config"; do
        mkdir "$config"
        XDG_CONFIG_HOME=$config bx cp box:made/. "$config"
        assert_equal "$(find "$config" -type f)" "$config/plain"
        XDG_CONFIG_HOME=$config bx token keygen >/dev/null
        XDG_CONFIG_HOME=$config bx cp "$config/." box:copy
        assert_equal "$(inside 'ls -A copy')" plain
    done
}

@test "a copy out replaces no link on the way to bx's own directories" {
    live -w none
    inside 'mkdir made; ln -s planted made/.config; ln -s planted made/other'
    mkdir "$OUTSIDE/top"
    ln -s "$OUTSIDE" "$OUTSIDE/top/.config"
    ln -s "$OUTSIDE" "$OUTSIDE/top/other"
    XDG_CONFIG_HOME=$OUTSIDE/top/.config bx cp box:made/. "$OUTSIDE/top"
    assert_equal "$(readlink "$OUTSIDE"/top/{.config,other} | xargs)" "$OUTSIDE planted"
}

@test "a stand-in is not copied out, and nothing is copied over a hidden file" {
    echo SECRET >.env
    echo plain >plain
    live -w .
    run -125 bx cp box:.env -
    assert_has "only a stand-in"
    bx cp box:. "$OUTSIDE/copy"
    assert_equal "$(ls -A "$OUTSIDE/copy")" plain
    run -125 bx cp box:plain .env
    assert_has "it is hidden"
    assert_equal "$(<.env)" SECRET
    run -125 bx cp plain box:.env
    assert_has "a hidden file or a grant is in its place"
}

@test "a copy out leaves guarded paths alone" {
    commit_all
    git config core.hooksPath scripts
    live -w none
    inside 'mkdir -p out/.git/hooks out/.vscode out/scripts; cd out; for f in plain .envrc .git/hooks/pre-commit .vscode/tasks.json scripts/pre-push; do echo new >$f; done'
    run -0 bx cp box:out/. .
    assert_has "not copied: $PROJECT/.envrc"
    run -0 bx cp box:out/.vscode .
    run -125 bx cp box:out/.envrc .
    run -125 bx cp box:out/plain .envrc
    assert_has "could run code on the host"
    assert_lacks "not copied"
    assert_equal "$(grep -rlx new .)" ./plain
    bx cp box:out/.git/hooks/pre-commit .git/hooks/
    assert_equal "$(<.git/hooks/pre-commit)" new
}

@test "a repository below the destination keeps its credentials and its hooks" {
    repo=$OUTSIDE/all/repo
    git init -q "$repo"
    git -C "$repo" config include.path ../local.cfg
    git -C "$repo" config core.hooksPath scripts
    git config -f "$repo/local.cfg" remote.origin.url https://user:SECRET@example.com/repo
    live -w none
    bx cp "$OUTSIDE/all" box:
    inside 'cd all/repo && ! grep SECRET local.cfg && mkdir scripts && echo new | tee plain >scripts/pre-commit'
    run -0 bx cp box:all "$OUTSIDE"
    assert_has "not copied: $repo/local.cfg"
    assert_has SECRET "$(<"$repo/local.cfg")"
    assert_equal "$(grep -rlx new "$repo")" "$repo/plain"
}

@test "the copy-out of a live sandbox guards nested repositories, and hooks that are newer than its last command" {
    git init -q .
    git init -q nested
    git -C nested config core.hooksPath scripts
    live -w . --copy-out /tmp/out:.
    inside 'mkdir -p /tmp/out/nested/scripts /tmp/out/scripts; cd /tmp/out; echo new | tee plain scripts/pre-commit >nested/scripts/pre-commit'
    git config core.hooksPath scripts
    run -0 bx stop box
    assert_equal "$(grep -rlx new .)" ./plain
}

@test "a workspace that can no longer be searched stops only the copy-out that goes there" {
    live -w . --copy-out "/tmp/out:$OUTSIDE" --copy-out /tmp/out:.
    inside 'mkdir /tmp/out; echo new >/tmp/out/plain'
    touch .env.{0..4096}
    run -125 bx stop box
    [ -e "$OUTSIDE/plain" ]
    [ ! -e plain ]
}

@test "only what a command could read is copied out, and no mode is changed" {
    live -w none
    inside 'mkdir dir; echo one | tee dir/open >dir/shut; chmod 0 dir/shut'
    run -125 bx cp box:dir/shut -
    assert_has "Permission denied"
    run -125 bx cp box:dir copy
    assert_has "cannot read shut"
    assert_equal "$(ls copy) $(inside 'stat -c %a dir/shut')" "open 0"
    inside 'chmod 500 dir'
    run -125 bx cp copy/open box:dir/new
    assert_has "Permission denied"
    assert_equal "$(bx cp box:/etc/passwd -)" "$(inside 'cat /etc/passwd')"
}

@test "a grant that a command has moved is still not written to" {
    mkdir "$OUTSIDE/rw"
    echo one >file
    live -w none --rw "$OUTSIDE/rw:/tmp/up/rw"
    inside 'mv /tmp/up /tmp/moved'
    run -125 bx cp file box:/tmp/moved/rw
    assert_has "would land outside"
    [ ! -e "$OUTSIDE/rw/file" ]
    bx cp file box:/tmp/moved
}

@test "an archive cannot write outside its directory" {
    live -w none
    mkdir sub
    echo one >file
    run -125 bx cp - box:/work < <(cd sub && tar cP ../file)
    assert_has "points outside"
    run -125 bx cp - box:/work < <(tar cP "$PROJECT/file")
    assert_has "points outside"
    run -0 inside 'ls -A /work; test ! -e /file'
    assert_output ""
    tar c file | bx cp - box:/work
}

@test "a file that the host is writing is not replaced" {
    live -w none
    inside 'echo sandbox >file'
    exec 5>file
    echo host >&5
    run -125 bx cp box:file . 5>&-
    exec 5>&-
    assert_equal "$(cat file file.bx-conflict-*)" $'host\nsandbox'
}

@test "a copy is logged, and what it puts in the workspace is kept" {
    live -w .
    echo one | bx cp - box:file
    run -125 bx cp box:absent -
    run -0 bx log --json
    assert_equal "$(jq -r 'select(.command[1] == "cp") | "\(.event) \(.sandbox) \(.command[2]) \(.status)"' <<<"$output")" \
        $'start box - null\nend box - exited\nstart box box:absent null\nend box box:absent error'
    bx stop box
    bx apply
    assert_equal "$(ls -A; cat file)" $'file\none'
}

@test "a reader that has had enough ends the copy quietly" {
    live -w none
    inside 'head -c 5000000 /dev/zero >file'
    run -0 bash -c 'bx cp box:file - | head -c 1 | wc -c; echo "${PIPESTATUS[0]}"'
    assert_output $'1\n141'
}

@test "a copy whose own stream fails says so, and has one end in the log" {
    live -w none
    inside 'echo old >small; head -c 5000000 /dev/zero >large'
    for name in small small small large; do
        run -125 sh -c 'bx cp "box:$0" - >/dev/full' "$name"
        assert_has "No space left on device"
    done
    for _ in {1..60}; do run -125 bx cp - box:small <.; done
    assert_has "cannot read standard input"
    all_ended() { [ "$(bx log --json | jq -s 'map(select(.event == "end" and .command[1] == "cp")) | length')" = 64 ]; }
    eventually all_ended
    assert_equal "$(inside 'cat small')" old
}

@test "a copy says when it has not named all that it left out" {
    live -w none
    inside 'for i in $(seq 101); do mkdir -p tree/$i; touch tree/$i/.envrc; done'
    run -0 bx cp box:tree .
    assert_equal "${#lines[@]} ${lines[100]}" "101 bx: not copied: perhaps more than these 100"
}
