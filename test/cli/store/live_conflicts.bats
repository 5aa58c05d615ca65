#!/usr/bin/env bats
# Applying a live sandbox's changes, together with the other features that touch the same files.
load ../../support/helpers
load ../../support/live_changes

@test "each path is judged by its own time in a tree of many directories" {
    for number in {1..100}; do mkdir "d$number" && echo old | tee "d$number"/{early,late} >/dev/null; done
    live -w .
    inside 'for d in d*; do touch $d/mark; done'
    inside 'sed -i s/old/box/ d7/early'
    host 'echo host | tee d7/early d8/late >/dev/null'
    inside 'sed -i s/^/again-/ d7/early d8/late; rm d*/mark'
    assert_equal "$(changed)" '~d7/early! ~d8/late'
}

@test "a directory that is moved into place before the sandbox's edit is saved conflicts too" {
    mkdir src other && echo old >src/file && echo other >other/file
    sleep 0.02
    live -w .
    bx exec box --detach -c 'sed -i s/old/box/ src/file; echo done'
    is_done() { [ "$(bx logs box)" = "done" ]; }
    eventually is_done
    inside true
    host 'mv src away; mv other src; touch src/more'
    inside true
    assert_equal "$(changed)" '~src/file!'
}

@test "a directory that the host moves into place after the sandbox's edit conflicts, and other saves do not" {
    for move in 'mv src away; mv other src; touch src/more|!' 'sed -i s/old/host/ src/beside top|'; do
        rm -rf ./* && mkdir src other && echo old | tee top src/{file,beside} >/dev/null && echo other >other/file
        sleep 0.02
        live -w .
        inside 'sed -i s/old/box/ src/file'
        host "${move%|*}"
        inside true
        assert_equal "$(changed)" "~src/file${move#*|}"
        bx stop --discard box
    done
}

@test "a file that the host removes after the sandbox's edit conflicts, and a renamed one does not" {
    echo old | tee rewritten appended before >/dev/null && sleep 0.02
    live -w .
    inside 'sed -i s/old/box/ rewritten; echo box >>appended; mv before after'
    host 'rm rewritten appended'
    changed | grep -Ex '\+after [+~]appended! -before [+~]rewritten!'
}

@test "a file that the sandbox only touched, or made and removed, is not deleted or changed on the host" {
    echo old >touched
    live -w .
    inside 'touch touched; mkdir dir; echo box | tee dir/file brief; mkfifo pipe'
    bx diff box
    inside 'rm -r dir brief pipe'
    host 'mkdir dir; echo host | tee touched dir/file dir/other brief pipe >/dev/null'
    inside true
    assert_equal "$(changed)" ''
}

@test "what the host adds to a directory that the sandbox has replaced is left alone" {
    mkdir modules && echo old | tee modules/{same,gone} >/dev/null
    live -w .
    inside 'rm -r modules; mkdir modules; echo old >modules/same; echo new >modules/new'
    bx apply box
    host 'echo host >modules/cache'
    inside 'rm modules/same'
    assert_equal "$(changed)" '-modules/same'
    bx apply box
    assert_equal "$(echo modules/*)" 'modules/cache modules/new'
}

@test "an apply of some paths leaves the rest in the sandbox, and in the run that it continues" {
    base=$(bx run --json --keep -c 'echo base | tee a b' | jq -r .id)
    live -w . --from "$base"
    inside 'echo box >>a; echo box >c'
    run -0 bx apply box -- a
    assert_has 'the rest is still kept as box'
    assert_equal "$(changed) / $(kept_ids)" "+b +c / $base"
    inside 'echo again >>a'
    fork=$(bx snapshot box)
    live -w . --name fork --from "$fork"
    bx exec fork -c 'echo fork >>a'
    assert_equal "$(changed fork)" '~a +b +c'
    bx stop --discard fork
    bx apply box
    assert_equal "$(cat a b c | xargs) / $(kept_ids)" 'base box again base box / '
}

@test "applying a snapshot or the run of --from while the sandbox runs causes no conflict" {
    base=$(bx run --json --keep -c 'echo base >a' | jq -r .id)
    live -w . --from "$base"
    bx apply "$base"
    inside 'echo one >>a'
    id=$(bx snapshot box)
    inside 'echo two >>a'
    bx diff box
    bx apply "$id"
    inside 'echo three >>a'
    bx stop box
    bx apply
    assert_equal "$(xargs <a)" 'base one two three'
    assert_store_empty
}

@test "guarded and hidden paths are held back, and so is a deletion whose bytes went there or to /tmp" {
    echo tasks >tasks.json && echo only >moved
    live -w . --hide '*.key'
    inside 'echo run >.envrc; echo new >new.key; echo plain >plain; mkdir .vscode; mv tasks.json .vscode; mv moved /tmp'
    run -0 bx apply box
    assert_has 'could run code on the host: .envrc'
    assert_has 'a hidden file: new.key'
    assert_has 'bx apply --include-guarded box'
    assert_equal "$(LC_ALL=C; shopt -s dotglob; echo *)" '.vscode moved plain tasks.json'
    bx apply --include-guarded box
    assert_equal "$(LC_ALL=C; shopt -s dotglob; echo *)" '.envrc .vscode moved new.key plain'
    assert_equal "$(changed)" -moved
}

@test "commits in a linked worktree are applied, one after the other" {
    echo old >file && commit_all && git worktree add -q "$OUTSIDE/topic"
    cd "$OUTSIDE/topic"
    live
    for word in one two; do
        inside "echo $word >>file && git commit -qam $word"
        bx apply box
        assert_equal "$(git log -1 --format=%s) $(git status --short)" "$word "
    done
    git fsck
}

@test "git status inside is no conflict with a commit on the host" {
    echo old | tee a b >/dev/null && commit_all
    for first in true 'echo zero >>b; git commit -qam zero'; do
        live
        host "$first"
        inside 'touch a; git status'
        [ "$first" = true ] || bx diff box
        host 'echo host >>b; git commit -qam host'
        inside 'echo box >>a; git status; git update-index --force-write-index'
        assert_equal "$(changed)" '~a'
        bx stop --discard box
    done
}

@test "--copy-in and bx cp count as changes, and --copy-out is done at the end" {
    echo given >"$OUTSIDE/given" && echo old >file
    live -w . --copy-in "$OUTSIDE/given" --copy-out "/tmp/made:$OUTSIDE/made"
    host 'echo host >file'
    bx cp "$OUTSIDE/given" box:file
    bx cp "$OUTSIDE/given" box:copied
    host 'echo host >copied'
    inside 'echo made >/tmp/made'
    assert_equal "$(changed)" '+copied! ~file +given'
    [ ! -e "$OUTSIDE/made" ]
    bx stop box
    assert_equal "$(cat "$OUTSIDE"/made/* "$OUTSIDE"/made 2>/dev/null)" made

    live -w . --copy-out "/tmp/missing:$OUTSIDE/missing"
    inside 'echo work >work'
    run -125 bx stop box
    assert_has 'cannot copy out'
    assert_has 'kept 1 change'
}

@test "a workspace that is a copy is applied in the same way" {
    mkdir dir && echo old | tee edited gone both dir/file >/dev/null
    live -w . --set filesystem.mode=copy
    inside 'echo one >edited; rm -r gone dir; echo one >new'
    bx apply box
    inside 'echo old >edited; rm new; echo box >both'
    host 'echo host >both'
    assert_equal "$(changed)" '~both! ~edited -new'
    bx apply box -- edited new
    assert_equal "$(echo *; cat both edited)" $'both edited\nhost\nold'
}

@test "files that their owner cannot read are saved, and keep their modes inside" {
    live -w .
    inside 'mkdir dir; echo secret | tee file dir/file; chmod 0 file dir'
    id=$(bx snapshot box)
    run -0 inside 'stat -c %a file dir'
    assert_output $'0\n0'
    run -0 bx diff "$id"
    assert_equal "$(grep -c '^+secret' <<<"$output")" 2
    bx stop box
    bx apply
    assert_equal "$(stat -c %a file dir | xargs)" '0 0'
}

@test "bx apply NAME stops if the sandbox has changed since bx diff showed it on this terminal" {
    needs script
    live -w . --name other && live -w .
    change() { echo "bx exec box -c 'echo $1 >>file' </dev/null"; }
    for before_apply in true 'bx stop box'; do
        output=$(on_terminal "$(change seen); bx diff box; $(change unseen); $before_apply; bx apply box; echo status \$?")
        assert_has 'has changed since `bx diff` showed it'
        assert_has 'status 1'
        [ ! -e file ]
    done
    live -w .
    on_terminal "$(change one); bx diff box; bx diff other; bx snapshot box; bx apply box"
    assert_equal "$(cat file)" one
    on_terminal "$(change two); bx exec box touch more; bx diff box; bx apply box -- more; bx stop box; bx apply"
    assert_equal "$(xargs <file)" 'one two'
}

@test "an apply that is killed is finished by the next, and the host loses nothing" {
    needs strace
    for more in true 'echo more >c'; do
        rm -rf ./* && echo old | tee a b >/dev/null
        live -w .
        inside 'echo new | tee a b'
        ASAN_OPTIONS=detect_leaks=0 run -137 strace -o /dev/null -e inject=renameat2:signal=KILL:when=2 bx apply box
        assert_equal "$(cat a b | xargs)" 'new old'
        inside "$more"
        if [ "$more" != true ]; then
            run -1 bx apply box
            [[ $output =~ first\ run\ \`bx\ apply\ ([0-9a-f]+) ]]
            bx apply "${BASH_REMATCH[1]}"
        fi
        bx apply box
        assert_equal "$(cat a b | xargs) $(find . -name '.bx-*')$(changed)" 'new new '
        bx stop box
        assert_store_empty
    done
}

@test "a name wins over the start of an ID, and a sandbox that keeps nothing says why" {
    id=$(bx run --json --keep touch kept | jq -r .id)
    live -w . --name "${id:0:6}"
    bx exec "${id:0:6}" touch live
    assert_equal "$(changed "${id:0:6}") $(changed "${id:0:7}")" '+live +kept'
    run -125 bx discard "${id:0:6}"
    assert_has 'is running'
    bx discard --all
    assert_equal "$(changed "${id:0:6}")" +live
    for case in '-w . --write|in the project already' '-w none|has no workspace' '-w . --set filesystem.keep=no|filesystem.keep=no' \
        '-w . --set filesystem.mode=ro|read-only'; do
        # shellcheck disable=SC2086
        live ${case%|*}
        for subcommand in diff apply changes snapshot; do
            run -125 bx $subcommand box
            assert_has "${case#*|}"
        done
        assert_equal "$(listed changes)" null
        run -0 bx exec box --json true
        assert_json '.changes == null and .step_changes == null and .left_out == []'
        bx stop box
    done
}
