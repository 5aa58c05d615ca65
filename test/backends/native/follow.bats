#!/usr/bin/env bats
# A live sandbox sees what the host saves. follow_hidden.bats has what it must not see.
load ../../support/helpers
load ../../support/images

# save FILE TEXT: as an editor does, by renaming.
save() { echo "$2" >"$1.tmp" && mv "$1.tmp" "$1"; }

# Runs commands until the project is watched, so that the events decide what is looked at.
settle() { for _ in 1 2 3; do inside true && sleep 0.05; done; }

# The same edits must show in each kind of mount, at the path $1 inside.
follows_edits() {
    local show="cd $1; ls -A . sub; cat * sub/* 2>/dev/null; test ! -e new || echo exists"
    mkdir sub
    for name in edited gone renamed sub/renamed; do echo "old $name" >"$name"; done
    live "${@:2}"
    for round in 1 2; do
        inside "$show" >/dev/null
        echo "edited $round" >edited
        save renamed "renamed $round"
        save sub/renamed "deep $round"
        if [ $round = 1 ]; then rm gone && echo created >new; else rm new && echo back >gone; fi
        run -0 inside "$show"
        assert_output "$(sh -c "${show/"$1"/.}")"
        settle
    done
}

@test "the next command sees what the host has saved, renamed, created and removed" {
    follows_edits "$PROJECT" -w .
    run -0 inside 'cat /work/renamed'
    assert_output 'renamed 2'
}

@test "so it does in a read-only workspace" { follows_edits /work -w . --set filesystem.mode=ro; }

@test "so it does in a directory that is granted with --ro, which stays read-only" {
    follows_edits /data -w none --ro .:/data
    run ! inside 'touch /data/made'
    assert_has "Read-only file system"
}

@test "so it does with --write" { follows_edits /work -w . --write; }

@test "a directory that the host has removed, made again or swapped is followed" {
    mkdir -p dist/deep next
    echo one >dist/deep/file
    echo three >next/file
    live -w . --ro .:/data
    show='for top in . /work /data; do (cd $top && find . | sort && cat dist/*/file dist/file 2>/dev/null; test -d dist || echo none); done'
    same() {
        run -0 --separate-stderr inside "$show"
        assert_output "$(sh -c "${show/\/work \/data/. .}")"
        assert_equal "$stderr" ""
    }
    same
    rm -r dist && mkdir -p dist/deep && echo two >dist/deep/file
    same
    settle
    mv dist old && mv next dist
    same
    save dist/file four
    same
    rm -r dist
    same
    echo five >dist
    same
}

@test "a file that the sandbox has changed or removed stays so, and the host's edits are not its changes" {
    mkdir sub
    for name in changed removed followed sub/followed; do echo old >$name; done
    live -w .
    inside 'echo own >changed; rm removed; echo own >both; cat followed sub/followed'
    for name in changed removed both followed sub/followed; do save $name host; done
    run -0 inside 'cat changed both followed sub/followed; ls -A'
    assert_output $'own\nown\nhost\nhost\nboth\nchanged\nfollowed\nsub'
    run -0 bx stop --json box
    run -0 bx diff --json
    assert_json '[.changes[].path] == ["both", "changed", "removed"]'
}

@test "a file that a process holds open is followed, and that process keeps the old one" {
    mkdir sub
    echo old | tee file sub/file >gone
    live -w . --ro .:/data
    inside --persist 'exec 5<file 6<sub/file 7<gone 8</data/file 9<.; ls >/dev/null; cd sub'
    for round in 1 2; do
        save file "new $round"
        save sub/file "deep $round"
        rm -f gone
        echo made >"made$round"
        run -0 inside "cat file sub/file /data/file; test ! -e gone; ls | grep -x made$round"
        assert_output "new $round"$'\n'"deep $round"$'\n'"new $round"$'\n'"made$round"
        settle
    done
    run -0 inside --persist 'cat file - <&5'
    assert_output $'deep 2\nold'
}

@test "a directory that a process is in cannot be replaced, which is said, until that leaves it" {
    mkdir sub
    echo old >sub/file
    live -w .
    inside --persist 'cd sub; ls'
    rm -r sub && mkdir sub && echo new >sub/file
    run -0 inside --persist 'cd ..'
    # A microVM's guest holds no directory of the host's open.
    on microvm || assert_has "the sandbox keeps the old $PROJECT/sub"
    run -0 inside 'cat sub/file'
    assert_output new
}

@test "git sees the host's commits and checkouts" {
    mkdir sub
    echo one >sub/file
    commit_all
    live -w .
    show='git log --all --format=%s; git branch --show-current; git --no-optional-locks status --short; git ls-files | xargs cat; ls'
    same() {
        run -0 inside "$show"
        assert_output "$(sh -c "$show")"
    }
    same
    git checkout -qb topic
    mkdir added && echo two | tee added/file >sub/file
    git add -A && git commit -qm second
    same
    settle
    git checkout -q main
    same
    git gc -q && git checkout -q topic
    same
}

@test "kept steps stay on top of what the host saves" {
    mkdir sub
    echo old | tee sub/kept >sub/followed
    bx run --keep -q -c 'echo kept >sub/kept' </dev/null
    live -w . --from latest
    inside --persist 'exec 5<sub/kept 6<sub/followed; cd sub; ls'
    save sub/kept host
    save sub/followed host
    echo host >sub/new
    run -0 inside 'cat sub/*'
    assert_output $'host\nkept\nhost'
}

@test "bx cp reads what the host has saved" {
    echo old >file
    live -w .
    inside 'cat file'
    save file new
    assert_equal "$(bx cp box:file -)" new
}

@test "a copy does not follow the host, and neither does a file that is granted by itself" {
    echo old | tee file >"$OUTSIDE/single"
    live -w . --set filesystem.mode=copy --ro "$OUTSIDE/single:/single"
    inside 'cat file /single'
    save file new
    save "$OUTSIDE/single" new
    run -0 --separate-stderr inside 'cat file /single'
    assert_output $'old\nold'
    assert_has "keeps the old $OUTSIDE/single" "$stderr"
    run -0 inside 'cat /single'
    assert_output old
}

@test "the git directory of a linked worktree is followed, also under tool rules" {
    echo old >file
    commit_all
    git worktree add -q "$OUTSIDE/tree"
    cd "$OUTSIDE/tree"
    live -w . --set 'tools.allow=git *, cat *'
    bx exec box git log </dev/null
    save file new
    echo SECRET >.env
    git commit -qam second
    run -0 bx exec box git log --format=%s </dev/null
    assert_output $'second\nstart'
    run -0 bx exec box cat file .env </dev/null
    assert_output new
}

@test "a read-only grant with a mount in it is followed" {
    [ "$(id -u)" = 0 ] || skip "only root can mount"
    mkdir plain mounted
    run -0 unshare -m bash -ec '
        mount -t tmpfs none mounted
        echo old | tee plain/file >mounted/file
        bx start --name own --parent $$ -w none --ro .:/data >/dev/null
        bx exec own cat /data/plain/file /data/mounted/file
        for place in plain mounted; do echo new >$place/saved && mv $place/saved $place/file; done
        bx exec own cat /data/plain/file /data/mounted/file
        bx stop own' </dev/null
    assert_output $'old\nold\nnew\nnew'
}

@test "a directory that the host removes after one of its files was followed is gone, and is no change" {
    mkdir early late
    echo old | tee early/file >late/file
    live -w .
    inside --persist 'exec 5<early/file 6<late/file'
    save early/file new
    save late/file new
    inside --persist 'exec 5<&- 6<&-; grep new early/file late/file'
    rm -r early
    run -0 inside 'ls; test ! -e early'
    assert_output late
    rm -r late
    run -0 bx stop --json box
    assert_json '.sandboxes[0].kept == null'
}

@test "under an image the host is followed too, and a new secret is hidden" {
    small_image
    bx image import "$LAYOUT" followed
    echo old >file
    live -w . --image followed
    inside 'cat file'
    save file new
    echo SECRET >.env
    run -0 inside 'cat file .env'
    assert_output new
}
