#!/usr/bin/env bats
# The command lines of bx start, exec, logs, ls and stop, and their mistakes.
load ../../support/helpers

@test "an unknown name is an error for every subcommand" {
    for words in 'exec nobody true' 'logs nobody' 'stop nobody' 'exec ../../audit true'; do
        # shellcheck disable=SC2086
        run -125 bx $words
        assert_has 'there is no sandbox named'
    done
    run -125 bx exec nobody --json true
    assert_json '.status == "error" and .sandbox == "nobody" and (.hint | contains("bx ls"))'
    run -0 bx stop --all
    run -0 bx ls --json
    assert_equal "$output" '{"schema":1,"sandboxes":[]}'
}

@test "a name in use is refused, and the sandbox that has it is unharmed" {
    live
    inside 'touch /tmp/file'
    run -125 live
    assert_has 'the name box is in use'
    inside 'test -e /tmp/file'
}

@test "of many that start under one name at once, one wins" {
    local i pids=()
    for i in 1 2 3 4 5 6; do
        { live 2>/dev/null && echo won; } >>"$OUTSIDE/winners" 3>&- &
        pids+=($!)
    done
    wait "${pids[@]}" || true
    assert_equal "$(<"$OUTSIDE/winners")" won
    inside true
}

@test "a sandbox whose record was deleted does not remove that of the next one with its name" {
    live -w none
    first=$(listed pid)
    rm "$HOME/.local/state/bx/live/v1/box.json"
    live -w none
    kill "$first"
    has_ended() { [[ $(ps -o stat= -p "$first") != [!Z]* ]]; }
    eventually has_ended
    assert_equal "$(listed state)" running
}

@test "a dead sandbox that is being forgotten is not starting, and its name can be taken meanwhile" {
    needs strace
    live -w none
    kill -KILL "$(listed pid)"
    is_dead() { [ "$(listed state)" = dead ]; }
    eventually is_dead
    start ASAN_OPTIONS=detect_leaks=0 strace -qq -o "$OUTSIDE/trace" -P box.json -e trace=unlinkat -e inject=unlinkat:delay_enter=2s bx stop box 2>/dev/null
    eventually grep -qs box.json "$OUTSIDE/trace"
    [ "$(listed state)" != starting ]
    live -w none
    finish
    assert_equal "$status $(listed state)" "0 running"
    inside true
}

@test "a name must be a plain word" {
    for name in a/b .hidden -dash 'two words' latest a:b é "$(printf 'x%.0s' {1..65})"; do
        run -125 bx start --name="$name"
        assert_has "cannot be a sandbox's name"
    done
    live --name "A.b_c-$(printf 'x%.0s' {1..58})"
}

@test "a sandbox of another build is refused, and can still be listed and stopped" {
    needs objcopy
    # The same program with another hash in its build id.
    objcopy -O binary --only-section=.note.gnu.build-id "$BUILD/bx" "$OUTSIDE/note"
    printf other | dd of="$OUTSIDE/note" bs=1 seek=16 conv=notrunc status=none
    objcopy --update-section .note.gnu.build-id="$OUTSIDE/note" "$BUILD/bx" "$OUTSIDE/other"
    cp "$BUILD/bx" "$OUTSIDE/copy"
    live -w .
    "$OUTSIDE/copy" exec box touch made </dev/null
    run -125 "$OUTSIDE/other" exec box echo it-ran
    assert_has 'started by another version or build of bx'
    run -0 "$OUTSIDE/other" ls
    assert_has idle
    "$OUTSIDE/other" stop box
    run -0 bx diff --stat
    assert_has made
}

@test "wasm has no live sandboxes" {
    run -125 live --backend wasm
    assert_has 'the wasm backend runs one module and ends'
    run -0 bx ls
    assert_output ''
}

@test "a start that fails says why, as JSON too, and leaves no sandbox" {
    run -125 bx start --json --name box --ro /no/such/directory
    assert_json '.status == "error" and .sandbox == null and (.error | contains("/no/such/directory"))'
    run -125 live --idle soon
    assert_has --idle
    run -125 bx start sleep 5
    assert_has 'takes no command'
    run -125 bx start --parent 0
    run -125 sh -c "bx start --parent $$ >/dev/full"
    run -0 bx ls
    assert_output ''
    run -0 bx start --json --name box --parent $$
    assert_json '.exit_code == 0 and .sandbox == "box" and .backend == "container"'
}

@test "an exec takes no option that would change the sandbox" {
    live
    for option in --write '--rw /tmp' '--net host' '--allow-host a.test' '-m 4Gi' '-p dev' '--set network.mode=host' '--from latest' --here; do
        # shellcheck disable=SC2086
        run -125 bx exec box $option echo it-ran
        assert_has 'is for the whole sandbox'
        assert_lacks it-ran
    done
    run -125 bx exec box
    assert_has 'no command'
    run -125 bx exec -c true
    assert_has 'no sandbox is named'
}

@test "the options of an exec can stand on either side of the name, and end at the command" {
    live
    run -0 bx exec -e A=1 --json box -t 20s -e B=2 sh -c 'echo $A$B $0 $1' --detach --json </dev/null
    assert_json '.stdout == "12 --detach --json\n"'
}

@test "--here starts a run at the project's own path, and --chdir host still names a directory" {
    mkdir -p host sub
    git init -q
    assert_equal "$(bx run pwd) $(bx run --here pwd) $(bx run --chdir host pwd)" "/work $PROJECT /work/host"
    cd sub
    assert_equal "$(bx run -w git --here pwd) $(bx run -w none --here pwd)" "$PROJECT/sub /work"
    bx run -w git --here --copy-out "made:$OUTSIDE/copied" -c 'echo text >made'
    assert_equal "$(<"$OUTSIDE/copied/made")" text
    live --chdir /work
    assert_equal "$(inside pwd)" /work
}

@test "completion offers the sandboxes' names, and each subcommand's options" {
    live
    offered() { bx __complete "$@" | cut -f1 | paste -sd' '; }
    assert_equal "$(offered exec b)" 'words box'
    assert_equal "$(offered exec -t 5s b)" 'words box'
    assert_equal "$(offered exec box --p)" 'words --persist'
    assert_equal "$(offered exec box --persist ma)" 'command 4'
    assert_equal "$(offered exec box -- ma)" 'command 4'
    assert_equal "$(offered stop other b)" 'words box'
    assert_equal "$(offered start --name x --tt)" 'words --ttl'
    assert_equal "$(offered start --name x --untr)" 'words --untrusted'
    assert_equal "$(offered start --backend gv)" 'words gvisor'
}

@test "with only the lasting shell left, a sandbox makes no further checkpoint" {
    live -w .
    inside --persist 'echo work >made'
    monitor=$(listed pid)
    # Each worker that has ended adds its page faults to this field.
    workers() { cut -d' ' -f11 "/proc/$monitor/stat"; }
    sleep 5
    before=$(workers)
    sleep 11
    assert_equal "$(workers)" "$before"
    inside --persist 'sleep 50 &'
    sleep 3
    before=$(workers)
    more() { [ "$(workers)" != "$before" ]; }
    eventually more
}
