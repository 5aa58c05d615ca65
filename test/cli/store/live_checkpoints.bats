#!/usr/bin/env bats
# What a live sandbox stores, and what is left when it is killed or the disk is full.
load ../../support/helpers
load ../../support/live_changes

save() { bx exec box --json -c "$1" </dev/null >/dev/null; }
# A limit on the size of the monitor's files stands in for a full disk.
limit_files() { prlimit --pid "$(listed pid)" --fsize="$1":; }
store_is_under() { (($(store_kib 2>/dev/null) < $1)); }
awaits_answer() { [[ $(<"/proc/$1/stat") == *'(bx) S '* && -n $(find "/proc/$1/fd" -lname 'socket:*') ]]; }
stopped_as() { bx changes --json box | jq -r .status; }

@test "a checkpoint stores only what has changed, and drops what has been replaced" {
    live -w .
    save 'mkdir many; cd many; seq 600 | xargs -I{} sh -c "head -c 8192 /dev/urandom >{}"; head -c 2M /dev/urandom >../large'
    first=$(store_kib)
    touch "$OUTSIDE/then"
    save 'echo one >>many/1'
    (($(find "$STORE" -type f -newer "$OUTSIDE/then" -printf '%s\n' | awk '{ sum += $1 } END { print sum }') < 16384))
    for _ in {1..8}; do save 'head -c 2M /dev/urandom >large'; done
    eventually store_is_under $((first + 512))
    for round in {1..4}; do inside "echo $round >>many/2" && bx snapshot box; done
    eventually store_is_under $((first + 1024))
    inside 'cat large many/*' | cksum >"$OUTSIDE/sum"
    bx stop box
    eventually store_is_under $((first + 1024))
    bx apply
    assert_equal "$(LC_ALL=C; cat large many/* | cksum)" "$(<"$OUTSIDE/sum")"
}

@test "--from takes the name of a sandbox that is dead or has ended" {
    live -w .
    save 'echo one >file'
    run -125 bx start --parent "$$" --from box
    assert_has 'bx snapshot box'
    kill_sandbox
    run -0 bx ls
    assert_has "bx start --from $(listed id)"
    assert_equal "$(cd "$OUTSIDE" && bx run -w "$PROJECT" --from box --set filesystem.keep=no cat file)" one
    live -w . --from box
    inside 'echo two >>file'
    bx stop box
    live -w . --name other --from box
    assert_equal "$(bx exec other cat file)" $'one\ntwo'
    live -w .
    kill_sandbox
    run -125 bx run --from box true
    assert_has 'has left no changes'
    run -125 bx run --from absent true
    assert_has "no kept run 'absent'"
}

@test "files that come and go leave nothing in the store" {
    live -w .
    save 'mkdir many; cd many; seq 600 | xargs -I{} sh -c "head -c 8192 /dev/urandom >{}"'
    (($(store_kib) > 4096))
    save 'rm -r many'
    eventually store_is_under 100
    kill_sandbox
    assert_equal "$(kept_ids) $(listed kept)" ' null'
    run -0 bx stop box
    assert_has 'has left no changes'
    assert_store_empty
}

@test "a sandbox that changes nothing leaves no kept run, also on top of one" {
    echo old >file
    live -w .
    save 'touch file; cp file copy; mv copy file'
    run -0 bx stop box
    assert_output ''
    assert_store_empty
    base=$(bx run --json --keep touch base | jq -r .id)
    live -w . --from latest
    save true
    bx stop box
    assert_equal "$(kept_ids)" "$base"
    live -w . --from latest
    inside 'rm base'
    bx stop box
    assert_equal "$(bx run -q --from latest ls)" file
}

@test "a running sandbox's checkpoints are not listed, continued or discarded with the others" {
    live -w .
    save 'touch live'
    bx run -q --keep touch kept
    save 'touch more'
    run -125 bx run --from "$(listed id)" true
    assert_equal "$(bx run -q --from latest --set filesystem.keep=no ls) $(kept_ids | wc -w)" 'kept 1'
    bx discard --all
    kill_sandbox
    assert_equal "$(changed)" '+live +more'
    bx stop --discard box
    assert_store_empty
}

@test "a step with --from latest that ends while such a sandbox runs is added up with it" {
    live -w . --from latest
    save 'touch live'
    bx run -q --from latest touch step
    bx stop box
    assert_equal "$(changed latest)" '+live +step'
}

@test "a checkpoint that is being read keeps its bytes" {
    live -w .
    inside 'echo one >file'
    start bx exec box --result "$OUTSIDE/result" -c 'touch /tmp/ready; until [ -e /tmp/go ]; do sleep 0.02; done' </dev/null
    eventually inside 'test -e /tmp/ready'
    save 'echo two >file'
    save 'echo one >file'
    inside 'touch /tmp/go'
    finish
    jq -e '.step_changes == [] and (.changes | length) == 1' "$OUTSIDE/result"
}

@test "bx stop says what it has kept and left out, and the run says how the sandbox ended" {
    live -w .
    save 'echo new >file; ln file second; mkfifo pipe; echo lost >/tmp/scratch'
    run -0 bx stop box
    assert_has 'not kept: pipe: it is a FIFO or a socket'
    assert_has 'the hard link of file'
    assert_has /tmp/scratch
    assert_has "box: kept 2 changes (2 added) as $(kept_ids)"
    assert_equal "$(stopped_as)" stopped
    live -w . && inside 'touch file; mkfifo pipe'
    bx stop --json box | jq -e '.sandboxes[0] | .kept.added == 1 and (.left_out | length) == 1 and .error == null'
    live -w . && inside 'touch file' && kill "$(listed pid)" && eventually has_ended
    assert_equal "$(stopped_as)" terminated
    live -w . --idle 2s && inside 'touch file' && eventually has_ended
    assert_equal "$(stopped_as)" idle
    live -w . && save 'touch file' && kill_sandbox
    assert_equal "$(stopped_as)" killed
    bx stop --discard box
    assert_equal "$(kept_ids | wc -w)" 4
}

@test "if the changes cannot be saved, the sandbox stays, and a second try or --discard ends it" {
    for second in '' --discard; do
        live -w .
        limit_files 100000
        inside 'head -c 1M /dev/zero | tr "\0" x >large; echo small >a'
        run -125 bx stop box
        assert_has 'cannot save the changes of box'
        assert_has 'nothing is lost'
        assert_has large "$(listed save_error)"
        run -0 inside 'wc -c <large'
        assert_output 1048576
        [ -n "$second" ] || limit_files unlimited
        bx stop $second box
        [ -n "$second" ] || { assert_equal "$(changed)" '+a +large' && bx discard; }
        assert_store_empty
    done
}

@test "bx stop names the kept run of a sandbox that was ending already, or dies meanwhile" {
    for end in TERM:terminated KILL:killed; do
        live -w .
        save 'echo one >a'
        monitor=$(listed pid) id=$(listed id)
        kill -STOP "$monitor"
        start bx stop --json box >"$OUTSIDE/stopped"
        eventually awaits_answer "$PID"
        kill "-${end%:*}" "$monitor"
        [ "${end%:*}" = KILL ] || kill -CONT "$monitor"
        wait "$PID"
        assert_equal "$(jq -r '.sandboxes[0].kept | "\(.id) \(.status)"' "$OUTSIDE/stopped")" "$id ${end#*:}"
        has_ended
        bx discard
    done
}

@test "a sandbox stays if there is no room for --copy-out, and each of two stops at once gets an answer" {
    live -w . --copy-out "/tmp/large:$OUTSIDE/out"
    limit_files 100000
    inside 'head -c 1M /dev/zero | tr "\0" x >/tmp/large; touch one'
    pid=$(listed pid)
    kill -STOP "$pid"
    start timeout 60 bx stop box && first=$PID
    start timeout 60 bx stop box
    sleep 0.5
    kill -CONT "$pid"
    for PID in "$PID" "$first"; do finish && assert_equal "$status" 125; done
    assert_equal "$(kept_ids)" ''
    limit_files unlimited
    inside 'touch two'
    bx stop box
    assert_equal "$(wc -c <"$OUTSIDE/out/large") $(changed) $(kept_ids | wc -w)" '1048576 +one +two 1'
}

@test "an end that nobody has asked for is tried again until the changes are saved" {
    for end in ttl terminated; do
        live -w . --ttl "$([ $end = ttl ] && echo 3s || echo none)"
        limit_files 100000
        inside 'head -c 1M /dev/zero | tr "\0" x >large'
        if [ $end = ttl ]; then sleep 3; else kill "$(listed pid)"; fi
        sleep 1
        assert_has large "$(listed save_error)"
        limit_files unlimited
        eventually has_ended
        assert_equal "$(stopped_as) $(changed)" "$end +large"
    done
}

@test "a save that is killed at any moment leaves a whole checkpoint, and the next one is right" {
    needs strace
    for victim in worker sandbox; do
        for ((moment = 1; ; moment++)); do
            rm -rf ./* && echo old | tee edited gone >/dev/null
            live -w .
            save 'echo one | tee edited brief'
            pid=$(listed pid)
            # The command's own checkpoint is not due before the snapshot has begun, unless the machine is slow.
            calls=renameat,renameat2,linkat,unlinkat,mkdirat,ftruncate
            start strace -f -o "$OUTSIDE/calls" -p "$pid" -e trace=$calls -e "inject=${calls}:signal=KILL:when=$moment" 2>"$OUTSIDE/attached"
            eventually grep -q attached "$OUTSIDE/attached"
            inside 'echo two >edited; rm gone brief; echo two >added'
            run_any_status bx snapshot box
            snapshot=$status
            kill "$PID" && finish
            [ $victim = worker ] || kill_sandbox
            [[ $(changed) == '+added ~edited -gone' || ($victim == sandbox && $(changed) == '+brief ~edited') ]] || fail "$victim $moment: $(changed)"
            bx stop box 2>/dev/null
            bx apply box 2>/dev/null
            [[ $(cat ./* | xargs) =~ ^(two two|one one old)$ ]] || fail "$victim $moment: $(cat ./*)"
            [ -z "$(kept_ids)" ] || bx discard --all
            bx run -q true
            assert_store_empty
            [ "$snapshot" != 0 ] || break
        done
        ((moment > 3))
    done
}

@test "a file that is being renamed while the sandbox is saved is never only deleted" {
    needs python3
    mkdir a z m m/{1..300}
    live -w .
    inside 'echo only >a/0; for d in m/*; do touch $d/file; done'
    bx apply box
    inside --detach 'exec python3 -c "
import itertools, os
for number in itertools.count():
    os.rename(\"%s/%d\" % (\"az\"[number % 2], number), \"%s/%d\" % (\"za\"[number % 2], number + 1))"'
    eventually inside 'test ! -e a/0'
    for _ in {1..6}; do
        bx apply box
        grep -rqx only a z
    done
    bx stop box
    bx apply
    assert_equal "$(cat a/* z/* 2>/dev/null)" only
}

@test "hard links cannot make the checkpoints larger than twice --disk" {
    live -w . --disk 4Mi
    save 'head -c 3M /dev/urandom >0'
    for number in {1..5}; do save "ln 0 $number"; done
    (($(store_kib) < 8192))
    run -0 bx stop box
    assert_has 'over twice the size of --disk'
}
