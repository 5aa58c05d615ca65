#!/usr/bin/env bats
# A live sandbox's copies that hold no work follow the host: applied, undone and merely touched files.
load ../../support/helpers
load ../../support/live_changes

# The first commands of a sandbox look at everything, and later ones at what inotify reports.
watched() { for _ in 1 2 3; do inside true && sleep 0.05; done; }
TREE='find . -name .git -prune -o -printf "%p %y %l\n" | sort; find . -name .git -prune -o -type f -print | sort | xargs -r grep -H ""'
assert_as_on_host() { assert_equal "$(inside "$TREE")" "$(sh -c "$TREE")"; }

@test "applied files follow the host, and their later changes apply" {
    for wait in true watched; do
        rm -rf ./* && mkdir tree && echo old | tee edited renamed removed deleted retyped tree/file >/dev/null
        live -w .
        inside 'echo box | tee edited renamed removed retyped; rm -r deleted tree; ln -s edited link; mkdir -p new/deep; echo box >new/deep/file'
        bx apply box
        $wait
        host 'echo host | tee edited deleted new/deep/file >/dev/null; sed -i s/box/host/ renamed; rm removed; ln -sf renamed link'
        assert_as_on_host
        host 'rm retyped; mkdir retyped tree; echo host | tee retyped/file tree/file removed >/dev/null; rm -r new'
        assert_as_on_host
        assert_equal "$(changed)" ''
        inside 'echo again | tee -a edited deleted tree/file; echo box | tee removed renamed; mkdir -p new/deep; echo box >new/deep/file'
        assert_equal "$(changed)" '~deleted ~edited +new +new/deep +new/deep/file ~removed ~renamed ~tree/file'
        bx apply box
        assert_as_on_host
        inside 'rm deleted'
        assert_equal "$(changed)" -deleted
        bx stop --discard box
    done
}

@test "a directory that the host removes goes too, unless it holds a deletion that is not applied" {
    mkdir applied pending && echo old | tee {applied,pending}/{gone,other} >/dev/null
    live -w .
    inside 'rm */gone'
    bx apply box -- applied
    host "mv applied pending $OUTSIDE"
    assert_equal "$(inside 'ls')" pending
    host "mv $OUTSIDE/pending ."
    assert_equal "$(inside 'ls pending') $(changed)" 'other -pending/gone'
}

@test "a file that was touched or changed back follows the host, and one with work in it does not" {
    echo old | tee touched undone worked >/dev/null
    live -w .
    inside 'touch touched; echo box | tee undone worked'
    inside 'echo old >undone'
    host 'echo host | tee touched worked >/dev/null'
    bx diff box
    host 'echo host >undone'
    assert_equal "$(inside 'cat touched undone worked' | xargs)" 'host host box'
    inside 'echo more | tee -a touched undone'
    assert_equal "$(changed)" '~touched ~undone ~worked!'
}

@test "work that no checkpoint has seen yet is not replaced" {
    echo old >file
    live -w .
    inside 'echo one >file'
    bx apply box
    inside 'echo two >file'
    host 'echo host >file'
    assert_equal "$(inside 'cat file') $(changed)" 'two ~file!'
}

@test "after git status inside and a commit on the host, the next commit inside undoes nothing" {
    echo old | tee a b >/dev/null && commit_all
    live
    for round in 1 2; do
        inside 'git status; git update-index --force-write-index'
        host "echo host-$round >>b; git commit -qam host"
        assert_equal "$(inside 'git status --short')" ''
        inside "echo box-$round >>a; git commit -qam box"
        bx apply box
        assert_equal "$(git show --format= --name-only) $(git status --short)" 'a '
    done
    git fsck
}

@test "so it is in a linked worktree, and in a sandbox that starts from a snapshot" {
    echo old | tee a b >/dev/null && commit_all && git worktree add -q "$OUTSIDE/topic"
    cd "$OUTSIDE/topic"
    live
    inside 'echo box >>a; git update-index --force-write-index'
    live --name fork --from "$(bx snapshot box)"
    host 'echo host >>b; git commit -qam host'
    for name in box fork; do
        assert_equal "$(bx exec $name git status --short </dev/null) $(changed $name)" ' M a ~a'
    done
}

@test "the applied files of --from follow the host" {
    base=$(bx run --json --keep -c 'mkdir dir; echo base | tee dir/a b' | jq -r .id)
    live -w . --from "$base"
    bx apply "$base"
    host 'echo host >dir/a'
    inside 'echo box >>dir/a'
    assert_equal "$(changed)" '~dir/a'
    bx apply box
    assert_equal "$(cat dir/a b | xargs)" 'host box base'
}

@test "a fork never overwrites a host's save that a kept layer has hidden from it" {
    echo old >.envrc
    live -w .
    inside 'echo box >.envrc'
    bx snapshot box
    inside 'echo old >.envrc'
    live -w . --name fork --from "$(bx snapshot box)"
    host 'echo host >.envrc'
    assert_equal "$(bx exec fork -c 'echo fork >>.envrc; cat .envrc' </dev/null | xargs) $(changed fork)" 'old fork ~.envrc!'
}

@test "a snapshot after a follow has the sandbox's files, and a command is not blamed for the host's" {
    echo old | tee a b >/dev/null
    live -w .
    inside 'echo one | tee a b'
    bx apply box
    host 'echo host | tee a b >/dev/null'
    run -0 bx exec box --json -c 'echo one >b'
    assert_json '[.step_changes[].path] == ["b"]'
    id=$(bx snapshot box)
    host 'echo later >a'
    assert_equal "$(bx run --from "$id" cat a b | xargs) $(changed "$id")" 'later one ~b'
}

@test "a process in a directory that the sandbox has created sees the host's save of an applied file" {
    live -w .
    bx exec box --persist -c 'mkdir app; cd app; echo box >main' </dev/null
    bx apply box
    host 'sed -i s/box/host/ app/main'
    assert_equal "$(bx exec box --persist cat main </dev/null)" host
}

@test "a command that was running during a follow still conflicts" {
    echo old >file
    live -w .
    inside 'echo box >file; mkfifo /tmp/read /tmp/go'
    bx apply box
    inside 'text=$(cat file); echo >/tmp/read; cat /tmp/go; echo "$text more" >file' &
    inside 'cat /tmp/read'
    host 'echo host >file'
    assert_equal "$(inside 'cat file; echo >/tmp/go')" host
    wait $!
    assert_equal "$(changed)" '~file!'
}

@test "a file that a process is writing stays the sandbox's" {
    live -w .
    inside 'mkfifo /tmp/go /tmp/done; echo box | tee log idle; (cat /tmp/go; echo late; echo >/tmp/done) >>log &'
    bx apply box
    host 'echo host | tee -a log idle >/dev/null'
    assert_equal "$(inside ': >/tmp/go; cat /tmp/done log idle' | xargs) $(changed)" 'box late box host ~log!'
}

@test "a secret that the host saves over an applied file stays hidden" {
    mkdir conf && echo old >conf/file
    live -w . --hide '*.key' --hide 'conf/*.key'
    inside 'echo box | tee plain a.key; rm -r conf'
    bx apply --include-guarded box
    host 'mkdir conf; echo secret | tee plain a.key conf/b.key >/dev/null'
    assert_equal "$(inside 'grep -rl secret . || true')" ./plain
}

@test "a file that the sandbox could not read is not copied in" {
    live -w .
    inside 'echo box | tee closed open'
    bx apply box
    host 'echo secret | tee closed open >/dev/null'
    if [ "$(id -u)" = 0 ]; then chown 4242 closed open && chmod 600 closed; else chmod 0 closed; fi
    assert_equal "$(inside 'cat closed open 2>/dev/null; true' | grep -c secret)" 1
}

@test "a file that does not fit is named, and follows once it does" {
    live -w . --disk 8Mi
    inside 'echo box >file'
    bx apply box
    head -c 12M /dev/urandom >file
    run -0 bx exec box --json cat file
    assert_json '.stdout == "box\n" and (.notices[] | select(.kind == "host_change") | .what | contains("cannot update file"))'
    host 'echo host >file'
    run -0 bx exec box --json cat file
    assert_json '.stdout == "host\n" and .notices == []'
}

@test "the host's save straight after a command leaves a diff against the old text" {
    printf '%s\n' 1 2 3 4 5 6 7 8 9 >file
    live -w .
    inside 'sed -i s/1/box/ file'
    sed -i s/9/host/ file
    run bx diff box
    assert_equal "$(grep '^[-+][^-+]' <<<"$output" | xargs)" '-1 +box'
}

@test "a merged file that is copied in ends the conflict" {
    for mode in cow copy; do
        seq 9 >file
        live -w . --set filesystem.mode=$mode
        inside 'sed -i s/1/box/ file'
        bx changes box
        host 'sed -i s/9/host/ file'
        assert_equal "$(changed)" '~file!'
        bx diff box -- file | git apply
        bx cp file box:file
        inside 'echo more >>file'
        bx apply box
        assert_equal "$(xargs <file)" 'box 2 3 4 5 6 7 8 host more'
        bx stop box
    done
}

@test "a shell on a terminal sees the host's saves while it runs" {
    needs script
    echo old | tee renamed applied >/dev/null
    live -w .
    inside 'echo box >applied; mkfifo /tmp/ready'
    bx apply box
    waits='cat renamed applied new; touch ready; until [ "$(cat renamed applied new | xargs)" = "host host host" ]; do sleep 0.05; done'
    (eventually bx cp box:ready "$OUTSIDE/ready" && sed -i s/old/host/ renamed && echo host | tee applied new) >/dev/null 2>&1 &
    output=$(on_terminal "bx exec box -t 20s -c '$waits' 2>/dev/null; echo status \$?")
    wait $!
    assert_has 'status 0'
}
