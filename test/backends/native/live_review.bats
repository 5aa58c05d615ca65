#!/usr/bin/env bats
# bx diff, apply and snapshot on a sandbox that is running, and which host edits conflict with its changes.
load ../../support/helpers
load ../../support/live_changes

@test "apply, go on working, apply again and stop: each change is applied once" {
    mkdir dir && echo old | tee edited gone dir/file >/dev/null
    live -w .
    inside 'echo one >>edited; rm -r gone dir; mkdir new; echo one >new/file; ln -s edited link'
    assert_equal "$(listed changes)" 7
    assert_equal "$(changed)" '-dir -dir/file ~edited -gone +link +new +new/file'
    run -0 bx diff box
    assert_has $' old\n+one'
    bx apply box
    assert_equal "$(echo * new/*; cat edited)" $'edited link new new/file\nold\none'
    assert_equal "$(listed changes) $(changed)" '0 '
    run -0 bx apply box
    assert_has 'no changes to apply'

    inside 'echo two >>edited; echo two >>new/file'
    run -0 bx diff box
    assert_has $' one\n+two'
    assert_lacks '+one'
    first=$(stat -c '%i %z' link)
    bx apply box
    inside 'echo three >>edited'
    assert_equal "$(kept_ids)" ''
    run -0 bx stop box
    assert_has 'kept 1 change (1 modified)'
    bx apply
    assert_equal "$(cat edited new/file | xargs)" 'old one two three one two'
    assert_equal "$(stat -c '%i %z' link)" "$first"
    assert_store_empty
}

@test "what is undone inside after an apply is a change again" {
    mkdir dir && echo old | tee edited gone dir/file >/dev/null
    before=$(tree_digest)
    live -w .
    inside 'echo new >edited; rm -r gone dir; mkdir new; echo new | tee new/file added'
    bx apply box
    inside 'rm -r new added; mkdir dir; echo old | tee edited gone dir/file'
    assert_equal "$(changed)" '-added +dir +dir/file ~edited +gone -new -new/file'
    bx apply box
    assert_equal "$(tree_digest)" "$before"
    run -0 bx stop --json box
    jq -e '.sandboxes[0].kept == null' <<<"$output"
    assert_store_empty
}

@test "a file that the host saved and the sandbox then changed is no conflict" {
    mkdir src && echo old | tee appended rewritten removed src/{a,b} >/dev/null
    live -w .
    inside --detach 'sleep 50'
    inside 'echo first >>src/a'
    inside 'cat ./*ed src/b; ! test -e fresh'
    host 'echo host | tee appended removed fresh; sed -i s/old/host/ rewritten src/b; chmod g+w src'
    inside 'echo box | tee -a appended fresh; sed -i s/host/both/ rewritten src/b; rm removed'
    assert_equal "$(changed)" '~appended ~fresh -removed ~rewritten ~src/a ~src/b'
    bx apply box
    assert_equal "$(cat appended fresh rewritten src/b | xargs)" 'host box host box both both'
}

@test "a new file that the host then makes too conflicts, though no save lay between them" {
    live -w .
    inside 'echo box >fresh'
    host 'echo host >fresh'
    inside 'sed -i s/box/again/ fresh'
    assert_equal "$(changed | tr + '~')" '~fresh!'
}

@test "a file that the host saved after the sandbox's change conflicts, however often the sandbox rewrites it" {
    for between in true 'bx diff box'; do
        rm -rf ./* && mkdir dir && echo old | tee appended rewritten removed recreated dir/file >/dev/null
        live -w .
        inside 'echo box | tee -a appended fresh; sed -i s/old/box/ rewritten; rm -r removed recreated dir'
        $between
        host 'for file in appended rewritten removed recreated fresh dir/file; do echo host >$file; done'
        inside 'sed -i s/box/again/ appended rewritten fresh; echo again >recreated; mkdir dir; echo again >dir/file'
        assert_equal "$(changed | tr + '~')" '~appended! ~dir/file! ~fresh! ~recreated! -removed! ~rewritten!'
        run -1 bx apply box
        assert_has 'bx apply box -- PATH'
        bx stop box
        run -1 bx apply
        assert_equal "$(cat ./*ed fresh rewritten dir/file | sort -u)" host
        bx discard
    done
}

@test "a file that the host saves while a command has read it conflicts" {
    mkdir "$OUTSIDE/o"
    for how in '' --detach; do
        rm -f "$OUTSIDE"/o/* && echo old >file
        live -w . --rw "$OUTSIDE/o:/o"
        start bx exec box $how -c 'text=$(cat file); touch /tmp/ready; until [ -e /o/go ]; do sleep 0.02; done; echo $text box >file; touch /o/done' </dev/null
        eventually inside 'test -e /tmp/ready'
        host 'echo host >file'
        inside true
        touch "$OUTSIDE/o/go"
        eventually test -e "$OUTSIDE/o/done"
        finish
        assert_equal "$(changed)" '~file!'
        bx stop --discard box
    done
}

@test "a host edit after an apply survives the next" {
    echo old >file
    live -w .
    inside 'echo one >file; mkdir new; echo one >new/file'
    bx apply box
    host 'echo host | tee file new/file new/other >/dev/null'
    inside 'echo more >third'
    bx apply box
    assert_equal "$(cat file new/file new/other third | xargs)" 'host host host more'
    inside 'echo two >>file; rm -r new'
    host 'echo later >new/file'
    run -1 bx apply box
    bx apply box -- file
    assert_equal "$(cat file new/file new/other | xargs)" 'host two later host'
}

@test "a snapshot forks any number of sandboxes, and outlasts --discard" {
    echo old | tee edited gone >/dev/null
    live -w .
    inside 'echo one >>edited; rm gone; mkdir new; echo one >new/file; chmod 750 new/file'
    id=$(bx snapshot box)
    inside 'echo later >>edited'
    assert_equal "$(kept_ids) $(changed "$id")" "$id ~edited -gone +new +new/file"
    for name in left right; do
        live -w . --name $name --from "$id"
        run -0 bx exec $name -c "echo $name >>edited; echo * \$(cat edited) \$(stat -c %a.%h new/file)"
        assert_output "edited new old one $name 750.1"
    done
    bx stop --discard box left
    assert_equal "$(kept_ids)" "$id"
    bx stop right
    run -0 bx changes --json right
    jq -e --arg id "$id" '.from == $id and .sandbox == "right" and .status == "stopped" and .command == "bx start --name right"' <<<"$output"
    bx apply right
    assert_equal "$(echo *; xargs <edited)" $'edited new\nold one right'
    assert_store_empty
}

@test "--json has the changes of one command, and the sum" {
    step() { bx exec box --json -c "$1" </dev/null | jq -r "[.step_changes, .changes] | map(map($MARKED) | join(\" \")) | join(\" | \")"; }
    echo old | tee a b >/dev/null
    live -w .
    assert_equal "$(step true)" ' | '
    inside 'echo plain >plain'
    assert_equal "$(step 'echo new >a; mkdir d; echo new >d/c')" '~a +d +d/c | ~a +d +d/c +plain'
    assert_equal "$(step 'touch a b; rm plain; echo more >>d/c')" '~d/c -plain | ~a +d +d/c'
    bx snapshot box
    assert_equal "$(step 'echo old >a; rm b')" '~a -b | -b +d +d/c'
    bx apply box
    assert_equal "$(step 'echo back >b')" '+b | +b'
    inside --result "$OUTSIDE/result" 'rm d/c'
    jq -e '[.step_changes[].path] == ["d/c"]' "$OUTSIDE/result"
}

@test "a write through a shared mapping, and a file that is still open, are saved" {
    needs python3
    live -w .
    inside --detach 'exec python3 -c "
import mmap, os, time
with open(\"mapped\", \"w+b\", 0) as file, open(\"open\", \"wb\", 0) as log:
    file.write(b\"old\")
    memory = mmap.mmap(file.fileno(), 3)
    memory[:] = b\"one\"
    log.write(b\"line\n\")
    os.mkdir(\"/tmp/ready\")
    while not os.path.exists(\"/tmp/go\"):
        time.sleep(0.02)
    memory[:] = b\"two\"
    os.mkdir(\"/tmp/done\")
    time.sleep(50)"'
    eventually inside 'test -e /tmp/ready'
    run -0 bx diff box
    assert_has +line
    inside 'touch /tmp/go'
    eventually inside 'test -e /tmp/done'
    bx stop box
    bx apply
    assert_equal "$(cat mapped open)" twoline
}

@test "a killed sandbox leaves its last checkpoint as an ordinary kept run, which bx names" {
    echo old | tee edited gone >/dev/null
    live -w .
    id=$(listed id)
    inside 'echo new >edited; rm gone; mkdir new; echo checkpointed >new/file'
    # Nothing asks for this save.
    eventually grep -rqsx checkpointed "$STORE/runs"
    eventually compgen -G "$STORE/runs/*/changes"
    assert_equal "$(kept_ids)" ''
    run -125 bx diff
    assert_has 'bx diff box'
    kill_sandbox
    assert_equal "$(kept_ids) $(listed kept) $(listed changes)" "$id $id 4"
    assert_has "the kept run $id" "$(bx ls 2>&1)"
    run -125 inside true
    assert_has "the kept run $id"
    assert_equal "$(changed)" '~edited -gone +new +new/file'
    run -0 bx stop box
    assert_has "kept 4 changes (2 added, 1 modified, 1 deleted) as $id"
    live -w . --from "$id"
    run -0 inside 'echo *; cat new/file'
    assert_output $'edited new\ncheckpointed'
    bx stop box
    bx apply
    assert_equal "$(echo *; cat edited)" $'edited new\nnew'
    assert_store_empty
}
