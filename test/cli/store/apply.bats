#!/usr/bin/env bats
# bx apply never destroys the only copy of anything.
load ../../support/helpers
load kept

stop_at() { /usr/bin/python3 -S "$BATS_TEST_DIRNAME/stop_at.py" "$@"; }
on_terminal() { NO_COLOR=1 PAGER=cat script -qec "$1" /dev/null </dev/null | tr -d '\r'; }
temporaries() { find . -name '.bx-*'; }

# A kept run with one change of each kind, made afresh.
each_kind() {
    rm -rf "$STORE" ./* .bx-* && mkdir tree becomes-file
    echo old | tee edited gone becomes-dir tree/file becomes-file/file >/dev/null
    step 'rm -r gone tree becomes-*; mkdir becomes-dir; echo new | tee edited added becomes-file becomes-dir/file'
}

@test "an edit that the host saves at any moment of an apply survives" {
    paths='edited gone added becomes-dir tree/file tree/new becomes-file/file'
    for save in 'echo "MINE $p" >$p' 'echo "MINE $p" >saving && mv -T saving $p'; do
        for ((moment = 1; ; moment++)); do
            each_kind
            run stop_at $moment "for p in $paths; do if ($save) 2>/dev/null; then echo \$p; fi; done >$OUTSIDE/saved; rm -f saving" bx apply
            [ "$status" != 99 ] || break
            [[ $status == 0 || ($status == 1 && $output == *conflict*) ]] || fail "$moment: $status $output"
            while read -r path; do
                assert_equal "$moment $(<"$path")" "$moment MINE $path"
            done <"$OUTSIDE/saved"
            assert_equal "$(temporaries)" ""
        done
        ((moment > 12))
    done
}

@test "so does one of the same size that puts the file's time back" {
    for ((moment = 1; ; moment++)); do
        rm -rf "$STORE" && echo old >file && touch -r file "$OUTSIDE/time"
        step 'echo new >file'
        run stop_at $moment "echo own >file; touch -r $OUTSIDE/time file" bx apply
        [ "$status" != 99 ] || break
        assert_equal "$moment $(<file)" "$moment own"
    done
    ((moment > 3))
}

@test "of two edits that meet one exchange, the earlier is set aside and named" {
    echo old >file
    step 'echo new >file'
    run -247 stop_at 3 kill bx apply
    echo first >"$(temporaries)"
    echo second >file
    run -1 bx apply
    assert_equal "$(<file) $(cat file.bx-conflict-*)" "second first"
    assert_has "is now file.bx-conflict-"
}

@test "a file that the host has open for writing is a conflict, and one open for reading is not" {
    echo old | tee edited gone >/dev/null
    step 'echo new >edited; rm gone'
    for path in edited gone; do
        run -1 bash -c "exec 7>>$path; bx apply"
        assert_has "has it open for writing: $path"
    done
    bx apply 7<edited 8<gone
    assert_equal "$(cat ./*)" new
}

@test "an apply that is killed at any moment loses nothing, and is completed or cleared away" {
    for ((moment = 1; ; moment++)); do
        each_kind
        run stop_at $moment kill bx apply
        [ "$status" != 99 ] || break
        if ((moment % 2)); then
            [ -z "$(bx changes)" ] || bx apply
            assert_equal "$(grep -r . . | sort | xargs)" "./added:new ./becomes-dir/file:new ./becomes-file:new ./edited:new"
        elif [ -n "$(bx changes)" ]; then
            bx discard --force
            [[ -e edited && -e becomes-dir ]] || fail "$moment: $(ls -A)"
        fi
        assert_equal "$moment $(temporaries)" "$moment "
    done
    ((moment > 12))
}

@test "an edit that a killed apply has displaced is put back by the next" {
    for next in apply 'discard --force'; do
        rm -rf "$STORE" && echo old >file
        step 'echo new >file'
        run stop_at 3 kill bx apply
        echo mine >"$(temporaries)"
        # shellcheck disable=SC2086
        run bx $next
        assert_equal "$(ls -A) $(<file)" "file mine"
    done
}

@test "a later step waits for an apply that was killed, and then goes on top of it" {
    echo old | tee first second >/dev/null
    id=$(keep -c 'echo new | tee first second')
    run -247 stop_at 3 kill bx apply
    step 'echo old >first'
    run -1 bx apply
    assert_has "bx apply $id"
    bx apply "$id"
    bx apply
    assert_equal "$(cat first second | xargs) $(temporaries)" "old new "
}

@test "without an exchange, as on NFS, the result is the same" {
    needs strace
    each_kind
    traced -e inject=renameat2:error=EINVAL bx apply
    assert_equal "$(grep -r . . | sort | xargs)" "./added:new ./becomes-dir/file:new ./becomes-file:new ./edited:new"
}

@test "a directory that the host moves into place is a conflict, and one that it only works in is not" {
    for mode in cow copy; do
        for host in 'mv dir aside; mv other dir' true; do
            rm -rf "$STORE" ./* && mkdir dir other
            echo old | tee dir/edited dir/gone >/dev/null
            echo own | tee other/edited other/gone >/dev/null
            touch -r dir/edited other/* dir/gone
            pause_step --keep --set filesystem.mode=$mode -- 'sed -i s/old/new/ dir/edited; rm dir/gone'
            sh -c "$host; touch dir/later later"
            resume_step
            run bx apply
            assert_equal "$mode $status $(cat dir/* | xargs)" "$mode $([ "$host" = true ] && echo 0 new || echo 1 own own)"
        done
    done
}

@test "also if it has a subdirectory or a hard link of the one that it replaces" {
    for shared in 'true|mv aside/sub dir' 'ln dir/kept other|true'; do
        rm -rf "$STORE" ./* && mkdir -p dir/sub other
        echo old | tee dir/edited dir/kept dir/sub/file >/dev/null
        echo own >other/edited
        sh -c "${shared%|*}"
        pause_step --keep -- 'echo new | tee dir/edited dir/sub/added'
        mv dir aside && mv other dir && sh -c "${shared#*|}" && touch dir/later
        resume_step
        run -1 bx apply
        assert_equal "$(<dir/edited)" own
    done
}

@test "no conflict comes of one that holds only directories, or a refresh of git's index" {
    mkdir -p src/main && echo old | tee src/main/edited other >/dev/null
    commit_all
    git worktree add -q ../linked
    for tree in . ../linked; do
        cd $tree
        pause_step --keep -- 'sed -i s/old/new/ src/main/edited && git commit -qam inside'
        mkdir src/later && touch later && touch -d '1 hour ago' other && git status
        resume_step
        bx apply
        assert_equal "$(git log -1 --format=%s) $(<src/main/edited)" "inside new"
    done
    index=$(git rev-parse --git-path index)
    cp "$index" "$OUTSIDE/index"
    for host in 'git add later' "cp $OUTSIDE/index $index"; do
        pause_step --keep -- 'touch added && git add added'
        sh -c "$host"
        resume_step
        run -1 bx apply
        assert_has /index
    done
}

@test "a directory that the host has made too keeps its mode" {
    step 'mkdir dir; head -c 300k /dev/urandom >dir/file'
    mkdir -m 700 dir
    run -125 bash -c 'trap "" XFSZ; ulimit -f 100; bx apply'
    bx apply
    assert_equal "$(stat -c %a dir) $(ls dir)" "700 file"
}

@test "the whole project that the host moves into place is a conflict, as is a file with the old one's size and time" {
    echo old >file
    cp -a . ../other && echo own >../other/file && touch -r file ../other/file
    pause_step --keep -- 'echo new >file'
    cd .. && mv project aside && mv other project && cd project
    resume_step
    run -1 bx apply
    step true && bx discard --all
    echo two >twin && touch -r file twin
    step 'rm file'
    mv twin file
    run -1 bx apply
    assert_equal "$(<file)" two
}

@test "nothing is deleted or replaced before every new name is there" {
    for ((moment = 1; ; moment++)); do
        rm -rf "$STORE" ./* .bx-* && echo first >a && echo second >b
        step 'mv a y; mv b z; echo new >b'
        run stop_at $moment kill bx apply
        [ "$status" != 99 ] || break
        assert_equal "$moment $(cat ./* | grep -v new | sort -u | xargs)" "$moment first second"
    done
    ((moment > 5))
}

@test "a deletion whose new name was left out is held back and named, and can be asked for" {
    for rename in 'mv image moved' 'mv image moved; echo more >>moved' 'mv image moved; echo new >image' 'mkdir -p $(printf "d/%.0s" $(seq 257)); mv image d/$(printf "d/%.0s" $(seq 256))'; do
        rm -rf "$STORE" ./* && echo precious >image && truncate -s 17M image
        bx run --keep --disk 8Mi -c "$rename; touch plain"
        assert_lacks "a/image" "$(bx diff | grep -v '^#')"
        run -0 bx apply
        assert_has "held back, since its bytes may be under a name that was left out: image"
        assert_equal "$(head -1 image) $(ls plain)" "precious plain"
        bx apply -- image
        run ! grep -qs precious image
    done
}

@test "where the file is known, other deletions are not held back" {
    echo precious | tee image junk >/dev/null
    truncate -s 17M image
    bx run --keep --disk 8Mi -c 'mv image moved; rm junk'
    bx apply
    assert_equal "$(ls)" image
}

@test "so is one whose new name is guarded, not asked for, or outside the workspace" {
    for case in 'mv notes .envrc|.' 'mv notes .envrc; echo more >>.envrc|.' 'cat notes >new; rm notes|notes' 'mv notes /tmp|.' 'mkdir .idea; mv notes .idea; echo other >notes|.'; do
        rm -rf "$STORE" ./* .idea && echo precious >notes
        step "${case%|*}"
        run -0 bx apply -- "${case#*|}"
        assert_has "left out: notes"
        bx discard
        assert_equal "$(<notes)" precious
    done
    step 'mv notes .envrc'
    bx apply --include-guarded
    assert_equal "$(<.envrc) $(ls)" "precious "
}

@test "so is one that was edited on its way to a guarded name, and not one that has nothing to do with that" {
    for mode in cow copy; do
        for work in 'echo more >>dir/notes|mv dir/notes .envrc' 'true|mv dir/notes .envrc; echo more >>.envrc; sed -i 1itop .envrc' 'true|mv dir .vscode; echo other >.vscode/notes'; do
            rm -rf "$STORE" ./* .vscode && mkdir dir && echo precious >dir/notes && echo unrelated >junk
            step "${work%|*}"
            bx run -q --from latest --set filesystem.mode=$mode -c "${work#*|}; rm junk"
            bx apply
            assert_equal "$(ls) $(<dir/notes)" "dir precious"
        done
    done
}

@test "a repository that is moved to a guarded name keeps its history, and a line of JSON its bytes" {
    mkdir sub && (cd sub && echo text >file && commit_all)
    echo '{"host": "localhost", "command": "serve", "port": 8000}' >mcp.json
    step 'mkdir .claude && mv sub .claude && mv mcp.json .mcp.json && sed -i s/8000/9000/ .mcp.json'
    bx apply
    bx discard
    assert_equal "$(git -C sub show HEAD:file) $(jq .port mcp.json)" "text 8000"
}

@test "a moved repository keeps its history if a git directory stays in its place" {
    for work in 'mv sub .claude && git init -q sub && git -C sub commit -qm other --allow-empty' 'mv sub/.git/* .claude'; do
        rm -rf "$STORE" sub .claude
        mkdir sub && (cd sub && echo text >file && commit_all && git gc -q)
        step "mkdir .claude && $work"
        bx apply
        bx discard
        assert_equal "$(git -C sub show HEAD:file)" text
    done
}

@test "a new repository in the place of a moved one does not take over its branch" {
    mkdir sub && (cd sub && echo text >file && commit_all && git gc -q)
    step 'mkdir .claude && mv sub .claude && git init -qb main sub && git -C sub commit -qm other --allow-empty'
    bx apply
    bx discard
    assert_equal "$(git -C sub show HEAD:file)" text
}

@test "a moved repository keeps its history if it was repacked at its new name" {
    for work in 'rm -r .claude/sub/.git/logs' 'git init -qb main sub'; do
        rm -rf "$STORE" sub .claude
        mkdir sub && (cd sub && echo text >file && commit_all)
        step "mkdir .claude && mv sub .claude && git -C .claude/sub gc -q && $work"
        bx apply
        bx discard
        assert_equal "$(git -C sub show HEAD:file)" text
    done
}

@test "a repository that is moved to a plain name, or only repacked, is not held back" {
    for name in moved packed; do
        mkdir $name && (cd $name && echo text >file && commit_all)
    done
    step 'mv moved new'
    bx apply
    step 'git init -qb main .claude && cd packed && git checkout -qb other && git gc -q'
    bx apply
    assert_equal "$(find moved -path '*/objects/*') $(git -C packed branch --show-current)" " other"
}

@test "what is left after a failed apply was completed is half applied only if that had begun on it" {
    for case in ':0' '--include-guarded:1'; do
        rm -rf "$STORE" ./*
        id=$(keep -c 'head -c 300k /dev/urandom >large; touch .envrc')
        run -125 bash -c "trap '' XFSZ; ulimit -f 100; bx apply ${case%:*}"
        bx apply
        run "-${case#*:}" bx discard "$id"
    done
    step 'touch later'
    bx apply
    [ -e later ]
}

@test "half-applied guarded changes need --force after a later step or other paths are applied" {
    for between in 'bx apply; bx run --from latest touch later' 'bx apply -- plain'; do
        rm -rf "$STORE" ./*
        step 'head -c 300k /dev/urandom >large; touch plain .envrc'
        run -125 bash -c "trap '' XFSZ; ulimit -f 100; bx apply --include-guarded"
        bash -ec "$between"
        bx apply
        run -1 bx discard
        assert_has "did not finish"
    done
}

@test "so do those of an apply by version 1 of the store, which left an empty marker" {
    step 'touch plain .envrc'
    touch "$(echo "$STORE"/runs/*)/applying"
    bx apply
    run -1 bx discard
    assert_has "did not finish"
}

@test "the rest of a half-applied run waits for a later step whose apply was killed" {
    echo old >file
    first=$(keep -c 'head -c 300k /dev/urandom >large; touch added plain')
    run -125 bash -c "trap '' XFSZ; ulimit -f 100; bx apply"
    bx apply -- large
    second=$(keep --from latest -c 'echo new >file')
    run -247 stop_at 2 kill bx apply
    run -1 bx apply "$first"
    assert_has "bx apply $second"
    bx apply "$second"
    assert_equal "$(echo *) $(<file) $(temporaries)" "added file large plain new "
}

@test "an edit that is named is applied without its backup" {
    echo old >file
    step 'sed -i.bak s/old/new/ file'
    bx apply -- file
    assert_equal "$(cat ./*)" new
}

@test "a file of an earlier step's is not deleted for a name that is left out" {
    step 'mkdir dir; echo precious >dir/file'
    run -0 bx run --from latest --disk 8Mi -c 'truncate -s 17M dir/file; mv dir/file large; rmdir dir'
    assert_has "not kept: dir/file: its deletion"
    assert_equal "$(look cat dir/file)" precious
    bx apply
    assert_equal "$(<dir/file)" precious
}

@test "after an apply that did not finish, discard needs --force" {
    echo precious >notes
    touch other
    step 'head -c 300k /dev/zero >large; mv notes moved; rm other'
    bx apply -- other
    run -125 bash -c 'trap "" XFSZ; ulimit -f 100; bx apply'
    bx apply -- notes moved
    id=$(bx changes --json latest | jq -r .id)
    keep touch unrelated
    for arguments in "$id" --all; do
        run -1 bx discard "$arguments"
        assert_has "bx apply $id"
    done
    bx discard
    bx discard --force
    assert_equal "$(bx changes) $(ls -A)" " moved"
}

@test "a conflict that stops an apply before its first write leaves discard free" {
    echo old >file
    step 'echo new >file'
    echo mine >file
    run -1 bx apply
    bx discard
}

@test "kept bytes that were cut short do not replace the host's" {
    echo old >file
    step 'echo new >file'
    truncate -s 0 "$STORE"/runs/*/tree/file
    run -125 bx apply
    assert_equal "$(ls -A) $(<file)" "file old"
}

@test "a bare apply stops if the run has changed since diff showed it on this terminal" {
    needs script
    later='bx run -q --from latest touch unseen'
    for shown in 'bx diff' 'bx diff --stat | cat' 'bx diff; bx run --from latest touch dropped; bx discard'; do
        rm -rf "$STORE" ./* && step 'touch seen'
        output=$(on_terminal "$shown; $later; bx apply; echo status \$?; ls; bx diff; bx apply >/dev/null 2>&1")
        assert_has "has changed since \`bx diff\` showed"
        assert_has $'status 1\ndiff'
        assert_equal "$(echo *)" "seen unseen"
    done
}

@test "it goes on with an id, on another terminal, after steps that change nothing, and after an apply" {
    needs script
    later='bx run -q --from latest touch unseen'
    for text in "bx diff; $later; bx apply \$(bx changes | cut -c-16 | head -1)" "bx diff >/dev/null; $later; bx apply" \
        "script -qec 'bx diff' /dev/null; $later; bx apply" "$later; bx diff; bx run --from latest true; bx apply" \
        "bx diff; bx apply; $later; bx apply" "$later; bx diff; bx apply -- seen; bx apply" "$later; bx diff; bx discard; $later; bx apply"; do
        rm -rf "$STORE" ./* && step 'touch seen'
        on_terminal "$text"
        assert_equal "$text: $(echo *)" "$text: seen unseen"
    done
}

@test "--stat and the listings read no large file into memory" {
    mkdir .git
    head -c 48M /dev/zero | tee old .git/index >/dev/null
    step 'echo x | tee -a old .git/index small; yes line | head -c 48M >text'
    touch .git/index
    peak() { { /usr/bin/python3 -S -c 'import os, sys; print(os.wait4(os.spawnvp(os.P_NOWAIT, "bx", sys.argv[1:]), 0)[2].ru_maxrss >> 10, file=sys.stderr)' bx "$@" >"$OUTSIDE/printed"; } 2>&1; }
    for command in changes 'changes latest' 'changes --json latest' 'diff --stat'; do
        # shellcheck disable=SC2086
        (($(peak $command) < 40))
    done
    output=$(<"$OUTSIDE/printed")
    assert_has " text | Bin 0 -> 50331648 bytes"
    assert_has " 3 files changed, 1 insertion(+)"
    (($(peak diff -- old) > 40))
}
