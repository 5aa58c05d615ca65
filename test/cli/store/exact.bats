#!/usr/bin/env bats
# Whatever a command does to a tree, keeping and applying it gives the tree that it would have left.
load ../../support/helpers

setup() {
    common_setup
    cp "$BATS_TEST_DIRNAME/shuffle.py" "$OUTSIDE"
    shuffle=(/usr/bin/python3 -S "$OUTSIDE/shuffle.py")
}

# fresh SEED: a random tree in the project, and its twin.
fresh() {
    cd "$BATS_TEST_TMPDIR" && rm -rf project twin patched && mkdir project && cd project || return
    "${shuffle[@]}" "base-$1" 60
    cp -a . ../twin
}

same_as_twin() { [ "$(tree_digest)" = "$(cd ../twin && tree_digest)" ] || fail "seed $1:" "$(diff -rq --no-dereference . ../twin)"; }

# What a patch can carry: files, links, and the executable bit.
patch_digest() { (find . ! -type d -printf '%p %y %l\n' -perm -u+x -type f -printf '%p x\n' | sort && find . -type f -exec sha256sum {} + | sort) | sha256sum; }

@test "random operations: through keep and apply, and through diff and git apply" {
    for seed in $(seq "${SEEDS:-16}"); do
        fresh "$seed"
        cp -a . ../patched
        before=$(tree_digest)
        ((seed % 4)) && mode=cow || mode=copy
        bx run -q --keep --set filesystem.mode="$mode" --ro "$OUTSIDE" "${shuffle[@]}" "$seed" 25
        (cd ../twin && "${shuffle[@]}" "$seed" 25)
        assert_equal "$(tree_digest)" "$before"
        bx diff >"$OUTSIDE/patch"
        run -1 grep -a $'\e' "$OUTSIDE/patch"
        bx apply
        same_as_twin "$seed"
        # git removes a directory that it has emptied, but puts no file in the place of one that holds empty ones.
        (cd ../patched && find . -mindepth 1 -type d -empty -delete && git apply --whitespace=nowarn "$OUTSIDE/patch")
        assert_equal "$(cd ../patched && patch_digest) $seed" "$(patch_digest) $seed"
    done
}

@test "random operations in many steps, applied once" {
    for seed in $(seq "${SEEDS:-6}"); do
        fresh "$seed"
        ((seed % 3)) && mode=cow || mode=copy
        for step in 1 2 3 4; do
            bx run -q --from latest --set filesystem.mode="$mode" --ro "$OUTSIDE" "${shuffle[@]}" "$seed-$step" 12
            (cd ../twin && "${shuffle[@]}" "$seed-$step" 12)
        done
        bx apply
        same_as_twin "$seed"
        assert_equal "$(bx changes)" ""
    done
}

@test "an apply that is killed at any step is completed by the next" {
    needs strace
    for step in 1 2 3 5 8 13; do
        for call in renameat,renameat2 unlinkat mkdirat; do
            fresh "$step"
            bx run -q --keep --ro "$OUTSIDE" "${shuffle[@]}" "$step" 60
            (cd ../twin && "${shuffle[@]}" "$step" 60)
            ASAN_OPTIONS=detect_leaks=0 strace -o /dev/null -e "inject=$call:signal=KILL:when=$step" bx apply || killed=$((killed + 1))
            [ -z "$(bx changes)" ] || bx apply
            same_as_twin "$step"
        done
    done
    ((killed >= 9))
}

@test "an apply that runs out of room says so, and is completed by the next" {
    echo old | tee a z >/dev/null
    bx run --keep -c 'echo new | tee a z; head -c 300k /dev/urandom >m; sha256sum m >sum'
    run -125 bash -c 'trap "" XFSZ; ulimit -f 100; bx apply'
    assert_has "cannot write m: File too large"
    assert_has "again"
    assert_equal "$(ls -A) $(<z)" $'a\nz old'
    bx apply
    sha256sum -c sum
    assert_equal "$(cat a z)" $'new\nnew'
}

@test "locked files and directories, and files with several names" {
    mkdir locked
    echo old | tee locked/file one >/dev/null
    ln one two
    chmod 555 locked
    cp -a . ../twin
    work='chmod u+w locked; echo new >locked/file; touch locked/more; chmod 555 locked; rm one two; echo 1 >one; echo 2 >two
        mkdir -p shut/in; echo x >shut/in/file; chmod 400 shut/in/file; chmod 500 shut/in shut'
    bx run --keep -c "$work; echo secret >blind; chmod 0 blind"
    (cd ../twin && sh -c "$work")
    bx apply -- locked/more one
    bx apply
    assert_equal "$(stat -c %a:%s blind)" 0:7
    rm -f blind
    same_as_twin
}
