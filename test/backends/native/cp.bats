#!/usr/bin/env bats
# bx cp on each backend: what it moves, and where it may write. cli/store/cp.bats has the rules for paths.
load ../../support/helpers

@test "a file that is copied in is seen at once, also one that the sandbox has read or missed before" {
    echo old >tracked
    echo first >"$OUTSIDE/file"
    live -w .
    run -0 inside 'cat tracked; test ! -e new; test ! -e /tmp/file; ls . /tmp ~ >/dev/null'
    for place in tracked new /tmp/ '~'; do bx cp "$OUTSIDE/file" "box:$place"; done
    run -0 inside 'cat tracked /work/new /tmp/file ~/file; ls'
    assert_output $'first\nfirst\nfirst\nfirst\nnew\ntracked'
    echo 'the second' | bx cp - box:tracked
    run -0 inside 'cat tracked; echo more >>tracked && rm new /tmp/file && test -O ~/file'
    assert_output 'the second'
    assert_equal "$(ls; cat tracked)" $'tracked\nold'
}

@test "a running command sees a file that is copied in" {
    live
    inside --detach 'until test -e /tmp/go; do sleep 0.02; done; cat /tmp/go >/tmp/seen.new; mv /tmp/seen.new /tmp/seen'
    echo go | bx cp - box:/tmp/go
    eventually bx cp box:/tmp/seen seen 2>/dev/null
    assert_equal "$(<seen)" go
}

@test "a tree goes in and comes out with its bytes, modes, links and odd names" {
    mkdir -p tree/empty 'tree/a dir'
    head -c 3000000 /dev/urandom >'tree/a dir/big'
    printf '#!/bin/sh\necho ran\n' >tree/tool
    chmod 750 tree/tool
    ln -s 'a dir/big' tree/link
    echo odd >tree/$'new\nline:\xff'
    live -w none
    bx cp tree box:/tmp
    run -0 inside /tmp/tree/tool
    assert_output ran
    bx cp box:/tmp/tree "$OUTSIDE/back"
    assert_equal "$(cd "$OUTSIDE/back" && tree_digest)" "$(cd tree && tree_digest)"
    assert_equal "$(stat -c %Y.%u "$OUTSIDE/back/tool")" "$(stat -c %Y.%u tree/tool)"
}

@test "a stream carries a file as its bytes, and a directory as a tar archive" {
    head -c 1000000 /dev/urandom >bytes
    live -w none
    live --name other -w none
    bx cp - box:file <bytes
    bx cp box:file - | cmp - bytes
    bx cp - box:empty </dev/null
    inside 'test -f empty && test ! -s empty && mkdir -p dir/sub && echo deep >dir/sub/file'
    assert_equal "$(bx cp box:dir - | tar t)" $'dir/\ndir/sub/\ndir/sub/file'
    assert_equal "$(bx cp box:dir/. - | tar t)" $'sub/\nsub/file'
    (set -o pipefail && bx cp box:dir - | bx cp - other:/tmp && tar cz -b 2000 bytes | bx cp - other:/tmp/dir/)
    run -0 bx exec other -c 'cat /tmp/dir/sub/file; wc -c </tmp/dir/bytes' </dev/null
    assert_output $'deep\n1000000'
}

@test "nothing is written to the host, or to what is read-only" {
    mkdir -p "$OUTSIDE"/{rw,ro} tree/rw
    echo new | tee file >tree/rw/file
    live -w . --write --rw "$OUTSIDE/rw:/tmp/up/rw" --ro "$OUTSIDE/ro:/ro"
    for place in copy /work/copy /tmp/up/rw/ /ro/ /usr/ /etc/copy /dev/null /proc/; do
        run -125 bx cp file "box:$place"
        run -125 bx cp - "box:${place%/}/" < <(tar c file)
    done
    run -125 bx cp file box:/tmp/up/rw
    assert_has "/tmp/up/rw/file would land outside the sandbox's own files"
    run -125 bx cp tree box:/tmp/up/rw
    run -125 bx cp tree/. box:/tmp/up
    assert_equal "$(ls -A "$OUTSIDE/rw")$(ls -A "$OUTSIDE/ro")$(ls -A)" $'file\ntree'
    bx cp file box:/tmp/up
    inside 'cp /tmp/up/file /tmp/up/rw/'
    [ -e "$OUTSIDE/rw/file" ]
}

@test "a copy counts against the disk, and a file that does not fit leaves the old one" {
    head -c 6000000 /dev/urandom >"$OUTSIDE/big"
    live -w . --disk 4Mi
    echo whole | bx cp - box:file
    run -125 bx cp "$OUTSIDE/big" box:file
    assert_has "No space left on device"
    assert_has --disk
    run -125 bx cp - box:file < <(head -c 50000000 /dev/zero && touch "$OUTSIDE/all-read")
    assert_has "No space left on device"
    [ ! -e "$OUTSIDE/all-read" ]
    run -0 inside 'ls -A; cat file'
    assert_output $'file\nwhole'
    head -c 3000000 "$OUTSIDE/big" | bx cp - box:file
}

@test "a copy that is killed leaves the old file, and nothing else" {
    mkfifo "$OUTSIDE/pipe"
    live -w .
    echo whole | bx cp - box:file
    exec 5<>"$OUTSIDE/pipe"
    start sh -c 'exec bx cp - box:file <"$0"' "$OUTSIDE/pipe" 5>&-
    # This is more than the pipes hold, so the copy has begun.
    head -c 1000000 /dev/urandom >&5
    kill -KILL "$PID"
    finish
    exec 5>&-
    interrupted() { bx log | grep -q 'the copy was interrupted'; }
    eventually interrupted
    run -0 inside 'ls -A; cat file'
    assert_output $'file\nwhole'
}

@test "links in the sandbox are not followed, in either direction" {
    echo new >file
    live -w .
    inside "ln -s '$OUTSIDE' dir; ln -s '$OUTSIDE/canary' link; mkdir -p tree/sub; echo own >tree/own; ln -s '$OUTSIDE/canary' tree/out; ln -s /tmp tree/sub/deep"
    for path in link dir dir/canary; do
        run -125 bx cp "box:$path" -
        assert_has "is a symbolic link, which bx does not follow"
        run -125 bx cp file "box:$path"
        assert_has "is a symbolic link"
    done
    mkdir -p source/sub/deep
    echo new >source/sub/deep/file
    run -125 bx cp source/. box:tree
    assert_has "through a symbolic link"
    run -125 bx cp box:tree copy
    assert_has "out points outside"
    assert_equal "$(find copy ! -type d)" copy/own
    assert_equal "$(ls "$OUTSIDE"; cat "$OUTSIDE/canary")" $'canary\ncanary'
}

@test "a tree is copied while a command changes it" {
    live -w none
    inside 'mkdir tree; echo steady >tree/steady'
    inside --detach "cd tree; while :; do mkdir d; for i in 1 2 3 4 5 6 7 8; do echo \$i >d/\$i; done; mkfifo d/9; rm -r d; done"
    for round in $(seq 30); do
        bx cp box:tree "$round"
        assert_equal "$(<"$round/steady")" steady
    done
}
