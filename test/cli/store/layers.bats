#!/usr/bin/env bats
# --from: each kept step is a layer.
load ../../support/helpers
load kept

# The number of lower layers under the workspace of a run on the latest one.
layers() { look cat /proc/self/mountinfo | sed -n 's|.* /work .*lowerdir=\([^,]*\).*|\1|p' | tr : '\n' | wc -l; }
stored_copies() { grep -rlx "$1" "$STORE" | wc -l; }
inside_digest() { look "$@" -c '(find . -mindepth 1 -printf "%p %m %y %l\n" | sort && find . -type f -printf "%p %n %T@\n" -exec sha256sum {} + | sort) | sha256sum'; }

@test "a step is stored once, and later ones mount it without copying" {
    step 'echo first-step >file; head -c 3M /dev/urandom >large'
    for i in $(seq 40); do step "echo step-$i >file-$i"; done
    assert_equal "$(stored_copies first-step)" 1
    for i in 1 20 40; do (($(stored_copies "step-$i") <= 2)); done
    (($(layers) > 1 && $(layers) <= 17))
    assert_equal "$(look --disk 1Mi -c 'cat file* | wc -l; stat -c %h:%s large' | xargs)" "41 1:3145728"
    # The control: a copy of the same does not fit.
    refused "enough --disk" --from latest --disk 1Mi --set filesystem.mode=copy
    bx apply
    assert_equal "$(cat file* | wc -l) $(find "$STORE/runs" "$STORE/drafts" -mindepth 1)" "41 "
}

@test "every earlier step can be continued after the layers above it were merged" {
    for i in $(seq 40); do ids[i]=$(keep --from latest -c "echo $i >file-$i; echo $i >last; rm -f file-$((i - 3))"); done
    for i in 17 18 33; do
        assert_equal "$(bx run --from "${ids[i]}" --set filesystem.keep=no -c 'cat last file-*' | xargs)" "$i $((i - 2)) $((i - 1)) $i"
    done
    for _ in $(seq 10); do bx discard; done
    bx apply
    assert_equal "$(cat last file-* | xargs)" "30 28 29 30"
}

@test "step_changes has this step alone, and changes the sum" {
    echo old | tee edited gone >/dev/null
    run -0 bx run --json --from latest -c 'echo new >edited; touch passing; mkdir dir'
    assert_json '.step_changes == .changes and (.changes | length) == 3'
    run -0 bx run --json --from latest -c 'echo old >edited; rm passing gone; touch dir/new'
    assert_json '[.step_changes[] | "\(.change) \(.path)"] == ["added dir/new", "modified edited", "deleted gone", "deleted passing"]'
    assert_json '[.changes[] | "\(.change) \(.path)"] == ["added dir", "added dir/new", "deleted gone"]'
    assert_has "3 changes (2 added, 1 deleted)" "$(bx changes | head -1)"
    run -0 bx run --json --from latest true
    assert_json '.step_changes == [] and (.changes | length) == 3'
    run -0 bx run --json true
    assert_json 'has("step_changes") and .step_changes == null'
}

@test "a host that cannot stack layers gets the same tree" {
    cp "$BATS_TEST_DIRNAME/shuffle.py" "$OUTSIDE"
    /usr/bin/python3 -S "$OUTSIDE/shuffle.py" base 40
    cp -a . ../twin
    for seed in $(seq 20); do
        bx run -q --from latest --ro "$OUTSIDE" /usr/bin/python3 -S "$OUTSIDE/shuffle.py" "$seed" 6
        (cd ../twin && /usr/bin/python3 -S "$OUTSIDE/shuffle.py" "$seed" 6)
        ((seed % 5)) || assert_equal "$(inside_digest --set filesystem.mode=copy)" "$(inside_digest)"
    done
    bx apply
    assert_equal "$(tree_digest)" "$(cd ../twin && tree_digest)"
}

@test "so does a workspace that holds the store, which overlayfs refuses as a layer" {
    export XDG_STATE_HOME=$PROJECT/state
    mkdir dir state
    echo old | tee dir/gone dir/stays edited >/dev/null
    step 'echo new | tee edited added passing; rm -r dir; mkdir dir; echo old >dir/stays'
    step 'echo more >>added; rm passing'
    assert_equal "$(layers)" 1
    assert_equal "$(look -c 'echo a* e* p* dir/*; cat added' | xargs)" "added edited p* dir/stays new more"
    bx apply
    assert_equal "$(echo * dir/*) $(cat added edited | xargs)" "added dir edited state dir/stays new more new"
}

@test "and so does a store whose file system takes no whiteout" {
    needs strace
    echo old | tee gone stays >/dev/null
    traced -e inject=mknodat:error=EPERM bx run -q --keep -c 'rm gone; echo new >added'
    assert_equal "$(find "$STORE" -type c)" ""
    step 'rm stays'
    assert_equal "$(layers) $(look ls)" "1 added"
    bx apply
    assert_equal "$(ls)" added
}

@test "a grant covers the kept changes below it, which stay kept and off the host" {
    for mode in cow copy; do
        for grant in --rw=dist --ro=dist --cache=c:./dist --tmpfs=./dist --tmpfs=./dist:1Mi --rw=.; do
            rm -rf dist other && mkdir dist && echo old | tee dist/edited dist/gone >/dev/null
            before=$(tree_digest)
            step 'echo new | tee dist/edited dist/added; rm dist/gone'
            run -0 bx run --json --from latest --set filesystem.mode=$mode "$grant" -c '! grep -rs new dist'
            assert_json 'any(.notices[]; .kind == "covered") and (.changes | length) == 3 and .step_changes == []'
            assert_equal "$(tree_digest)" "$before"
            bx apply
            assert_equal "$(grep -r . dist | sort | xargs)" "dist/added:new dist/edited:new"
        done
    done
}

@test "a link of an earlier step's cannot choose where a grant goes" {
    step 'mkdir real; ln -s real link'
    refused "has made link a symbolic link" --from latest --rw "$OUTSIDE:./link/out"
    bx run --from latest --rw "$OUTSIDE:./real/out" test -e real/out/canary
}

@test "an earlier step cannot change a program that the tool rules let run" {
    printf '#!/bin/sh\necho reviewed\n' >build
    chmod +x build
    step 'touch other'
    assert_equal "$(look --set tools.allow=./build ./build)" reviewed
    step 'echo "echo unreviewed" >>build'
    run -125 look --set tools.allow=./build ./build
    assert_has "has changed build"
    assert_lacks unreviewed
}

@test "hidden files and git's credentials stay hidden under layers, and a step's own config shows" {
    echo SECRET >.env
    git init -q
    git remote add origin https://user:SECRET@example.com/repo.git
    bx run --keep --hide '!.env' -c 'echo more >>.env; git config own.key value'
    for mode in cow copy; do
        run -0 look --set filesystem.mode=$mode cat .env .git/config
        assert_has "key = value"
        assert_lacks SECRET
    done
    assert_has SECRET "$(look --hide '!.env' cat .env)"
    step 'rm -r .git; ln -s elsewhere .git'
    look test -L .git
}

@test "a path is guarded by what later steps and the host have made of it" {
    git init -q
    step 'mkdir bare hooks; touch bare/config hooks/pre-push plain'
    assert_lacks guarded "$(bx changes latest)"
    step 'touch bare/HEAD'
    git config core.hooksPath hooks
    bx apply
    assert_equal "$(find bare hooks plain -type f | paste -sd' ')" "bare/HEAD plain"
}

@test "a path that a later step has reverted shows the host's again" {
    echo old >edited
    step 'echo new | tee edited passing; touch other'
    step 'echo old >edited; rm passing'
    echo mine | tee edited passing >/dev/null
    assert_equal "$(look cat edited passing | xargs)" "mine mine"
    step 'echo more >>edited'
    bx apply
    assert_equal "$(cat edited passing | xargs)" "mine more mine"
}

@test "so it does in a new directory, and after the layer that was merged for it has gone" {
    step 'mkdir dir new; touch dir/passing new/passing'
    step 'rm -r dir new/passing'
    mkdir dir new && echo mine | tee dir/first dir/second new/passing >/dev/null
    id=$(keep --from latest -c 'echo more >>dir/first; cat new/passing >copy')
    for i in $(seq 20); do step "seq 50 | sed s/^/later-$i-/ | xargs touch"; done
    assert_equal "$(find "$STORE"/runs -name 'merged-*' | wc -l)" 1
    last=$(keep --from "$id" -c 'echo more >>dir/second')
    bx apply "$last"
    assert_equal "$(cat dir/* copy | xargs)" "mine more mine more mine"
}

@test "git's credentials are stripped in a place that an earlier step made and removed" {
    git init -q
    step 'mkdir -p .git/modules/sub'
    step 'rmdir .git/modules/sub'
    git init -q --bare .git/modules/sub
    git -C .git/modules/sub remote add origin https://user:SECRET@example.com/repo.git
    for mode in copy cow; do
        run -0 look --set filesystem.mode=$mode cat .git/modules/sub/config
        assert_has https://example.com
    done
}

@test "many reverted paths are dropped, so that a start need not look at each" {
    step 'seq 300 | xargs touch; touch stays'
    step 'seq 300 | xargs rm'
    assert_equal "$(layers) $(look ls)" "2 stays"
}

@test "after an earlier step is applied, the later ones go on top of it" {
    for further in true 'echo last >>further; cat back >copy'; do
        rm -rf ./* && echo old | tee back further gone same >/dev/null
        first=$(keep -c 'echo first | tee back further same added; rm gone; mkdir dir; touch dir/file')
        step 'echo old >back; echo second | tee -a further gone; mv added moved; rm -r dir'
        bx apply "$first"
        step "$further"
        bx apply
        assert_equal "$(cat back gone moved same | xargs) $(head -2 further | xargs)" "old second first first first second"
        [[ ! -e added && ! -e dir && ($further == true || $(<copy) == old) ]]
    done
    first=$(keep -c 'echo first >file')
    step 'echo second >file'
    bx apply "$first"
    echo mine >file
    run -1 bx apply
}

@test "what the host does after an earlier step is applied is neither undone nor a needless conflict" {
    echo old | tee edited reverted >/dev/null
    commit_all
    first=$(keep -c 'echo first | tee edited reverted moved; git commit -qam first')
    step 'echo old >reverted; touch later; git commit -qam second'
    bx apply "$first"
    mv moved renamed && echo mine >>edited && touch -d '1 hour ago' reverted && git status
    assert_equal "$(look -c 'cat edited; echo m* r*' | xargs)" "first mine m* renamed reverted"
    run -1 bx apply
    assert_equal "$(grep conflict <<<"$output" | sed 's/.*: //')" reverted
    bx apply -- .git later
    assert_equal "$(git log -1 --format=%s) $(echo *)" "second edited later renamed reverted"
}

@test "a version that was never applied, or is another branch's, is not taken for the chain's own" {
    first=$(keep -c 'echo base | tee flag other')
    left=$(keep --from "$first" -c 'echo left >file')
    right=$(keep --from "$first" -c 'echo right >file; rm flag')
    bx apply "$left" -- file other
    echo base >flag
    run -1 bx apply "$right"
    assert_equal "$(grep conflict <<<"$output" | sed 's/.*: //') $(cat file flag | xargs)" "file left base"
}

@test "a file of the host's that a removed directory covered is a conflict, and is not overwritten" {
    mkdir dir
    step 'rmdir dir'
    echo mine >dir/file
    step 'mkdir dir'
    step 'echo new >dir/file'
    run -1 bx apply
    assert_equal "$(<dir/file)" mine
}

@test "a directory that the host has removed shows its kept files, and no whiteout" {
    mkdir dir
    touch dir/gone
    step 'rm dir/gone; touch dir/new'
    rm -r dir
    assert_equal "$(look ls dir)" new
    run -1 bx apply
    assert_has "conflict, changed on the host since the run began: dir/new"
}

@test "no name is special" {
    names='.bx-incomplete .bx-incomplete-1 .wh.old .wh..wh..opq tree git changes stack run applying 1 merged-1 draft-1 new-draft-1 lifted-1 ..a'
    touch old
    id=$(keep -c "for name in $names; do echo \$name >\$name; done")
    echo mine >".bx-$id"
    for mode in cow copy; do bx run -q --from latest --set filesystem.mode=$mode -c "ls old && cat $names >all-$mode"; done
    bx apply
    # shellcheck disable=SC2086
    assert_equal "$(cat $names all-cow all-copy ".bx-$id" old | xargs)" "$names $names $names mine"
}

@test "steps that race on the latest run add up" {
    for round in first second; do
        pids=()
        for i in 1 2 3 4 5 6; do
            start bx run -q --from latest --rw "$OUTSIDE:/o" -c "mkdir -p $round; touch $round/$i /o/$round-$i; until [ -e /o/$round ]; do sleep 0.02; done"
            pids+=("$PID")
        done
        for i in 1 2 3 4 5 6; do eventually test -e "$OUTSIDE/$round-$i"; done
        touch "$OUTSIDE/$round"
        for PID in "${pids[@]}"; do finish && assert_equal "$status" 0; done
    done
    run -0 bx apply
    assert_output "bx: applied 14 changes (14 added)"
    assert_equal "$(find . -type f | wc -l) $(bx changes)" "12 "
}

@test "one that changes the same path becomes a branch, which it and apply both name" {
    step 'mkdir dir; echo base | tee file dir/file'
    for quick in 'echo quick >file' 'rm -r dir'; do
        pause_step --from latest --result "$OUTSIDE/slow" -- 'echo slow | tee file dir/new'
        winner=$(keep --from latest -c "$quick")
        resume_step
        output=$(<"$OUTSIDE/slow")
        assert_json ".notices == [{kind: \"branch\", what: \"$winner\", hint: .notices[0].hint}]"
        slow=$(jq -r .id <<<"$output")
        assert_equal "$(bx changes --json latest | jq -r .id)" "$winner"
        [ "$quick" = 'rm -r dir' ] || bx discard "$slow"
    done
    run -0 bx apply
    assert_has "not applied, still kept as another run: $slow"
    assert_has +slow "$(bx diff "$slow")"
}

@test "a run can be applied or discarded while a step rests on it, and goes with that" {
    for command in apply discard; do
        rm -f ./*
        step 'echo first >first'
        pause_step --from latest -- true 'cat first >second'
        bx $command
        resume_step
        bx apply
        assert_equal "$(cat first second | xargs) $(ls "$STORE/runs")" "first first "
    done
    step 'touch third'
    pause_step --from latest --set filesystem.keep=no -- true 'ls third'
    bx discard
    resume_step
    assert_equal "$(ls "$STORE/runs")" ""
}

@test "a step in the middle can be discarded, and the later ones stay whole" {
    first=$(keep -c 'echo 1 >one')
    second=$(keep --from latest -c 'echo 2 >two')
    step 'echo 3 >three'
    bx discard "$second"
    bx discard "$first"
    bx apply -- one
    step 'cat two three >four'
    bx apply
    assert_equal "$(cat one four | xargs) $(ls "$STORE/runs")" "1 2 3 "
}

@test "locked files and directories last through steps and merges" {
    step 'mkdir -p shut/in; echo x >shut/in/file; echo y >blind; chmod 0 blind shut'
    assert_equal "$(look stat -c %a blind shut | xargs)" "0 0"
    bx apply -- blind
    assert_equal "$(look stat -c %a shut)" 0
    step 'chmod 700 shut; cat shut/in/file >copy'
    bx apply
    assert_equal "$(stat -c %a:%s blind) $(cat copy shut/in/file | xargs)" "0:2 x x"
}
