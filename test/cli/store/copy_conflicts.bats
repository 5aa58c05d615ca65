#!/usr/bin/env bats
# --copy-out destroys nothing that the host has saved since the run began.
load ../../support/helpers
load kept

# copy_while HOST_TEXT COMMAND_TEXT BX_OPTION...: the host acts after the command, and before the copy.
copy_while() {
    pause_step --result "$OUTSIDE/result" "${@:3}" -- "$2"
    eval "$1"
    touch "$OUTSIDE/pause/go"
    finish
    output=$(<"$OUTSIDE/result")
}

@test "both versions survive if the host and the command change one file" {
    for mode in cow copy; do
        rm -rf d && mkdir d && echo old | tee d/edited d/renamed d/dated d/plain >d/same
        copy_while 'echo host | tee d/edited d/dated d/new >saved; mv saved d/renamed; ln -s host d/link; echo inside >d/same' \
            'cd d; for f in edited renamed dated plain same new; do echo inside >$f; done; touch -d 2001-01-01 dated; ln -s inside link' \
            --set filesystem.mode=$mode --copy-out d:d
        assert_equal "$status" 125
        assert_json '(.error | contains("changed on the host during the run")) and (.left_out | length) == 5'
        for name in edited renamed dated new; do
            assert_equal "$(cat d/$name d/$name.bx-conflict-* | xargs)" "host inside"
        done
        assert_equal "$(readlink d/link* | xargs) $(cat d/plain* d/same* | xargs) $(find . -name '.bx-*')" "host inside inside inside "
    done
}

@test "a long name is cut between two characters" {
    mkdir d
    name=x$(printf 'é%.0s' {1..120})
    copy_while "echo host >d/$name" "echo inside >$name" -w none --copy-out .:d
    assert_equal "$(cat "d/$name" "d/${name:0:100}".bx-conflict-* | xargs)" "host inside"
}

@test "an archive, and a directory outside the project, are protected too" {
    mkdir "$OUTSIDE/d"
    copy_while 'echo host | tee "$OUTSIDE/d/file" >out.tar' 'echo inside >file' -w none --copy-out ".:$OUTSIDE/d" --copy-out .:out.tar
    assert_equal "$status $(cat out.tar "$OUTSIDE"/d/file* | xargs) $(tar xOf out.tar.bx-conflict-*)" "125 host host inside inside"
}

@test "a file that only the host has changed is no conflict" {
    for options in "" "-w none --copy-in ."; do
        echo old | tee edited renamed >written
        # shellcheck disable=SC2086
        copy_while 'echo host >edited; mv renamed "$OUTSIDE/backup"; echo host >renamed' 'cat edited renamed; echo inside >written' $options --copy-out .:.
        assert_equal "$status $(cat ./* | xargs)" "0 host host inside"
    done
}

@test "an earlier step's file is copied unless the host's has changed since, whatever their mtimes" {
    for mode in cow copy; do
        rm -rf d && mkdir d && echo old | tee d/dated d/moved >d/linked && ln d/linked d/twin
        echo host >"$OUTSIDE/older" && touch -d 2000-01-01 "$OUTSIDE/older"
        bx run --keep -c 'cd d; for f in *; do rm $f; echo step >$f; done; touch -d 2001-01-01 dated'
        mv "$OUTSIDE/older" d/moved
        for _ in first second; do
            run -0 bx run --json --from latest --set filesystem.mode=$mode --copy-out d:d true
            assert_json '.left_out | length == 1 and (.[0] | contains("d/moved: it has been changed on the host"))'
            assert_equal "$(cat d/* | xargs)" "step step host step"
        done
    done
}

@test "what the copy itself changes is no conflict" {
    mkdir d && echo old >d/a && ln d/a d/b
    bx run -w none --copy-out one:d -c 'mkdir one; echo 1 | tee one/a >one/b'
    bx run -w none --copy-out one:d --copy-out two:d -c 'mkdir one two; echo 2 >one/a; echo 3 >two/a'
    assert_equal "$(cat d/* | xargs)" "3 1"
}

@test "a file that is open for writing is not replaced" {
    mkdir d
    exec 8>d/log
    run -125 bx run -w none --copy-out .:d -c 'echo inside >log'
    echo host >&8
    exec 8>&-
    assert_equal "$(cat d/log* | xargs)" "host inside"
}

@test "an edit that the host saves at any moment of the copy survives" {
    for ((moment = 1; ; moment++)); do
        rm -rf d && mkdir d && echo old >d/file
        status=0
        /usr/bin/python3 -S "$BATS_TEST_DIRNAME/stop_at.py" $moment 'echo host >saved && mv saved d/file' \
            bx run -w none --copy-out .:d -c 'echo inside >file' || status=$?
        [ "$status" != 99 ] || break
        assert_equal "$(<d/file)" host
        [ "$status" = 0 ] || assert_equal "$status $(cat d/file.bx-conflict-*)" "125 inside"
    done
    ((moment > 3))
}
