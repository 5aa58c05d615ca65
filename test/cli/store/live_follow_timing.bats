#!/usr/bin/env bats
# When a live sandbox's clean files follow the host: among running commands and processes, and while a save is held up.
load ../../support/helpers
load ../../support/live_changes

watched() { for _ in 1 2 3; do inside true && sleep 0.05; done; }
# A save cannot finish while this holds the store, as an apply of another project does.
lock_store() { exec 7<"$STORE/runs" && flock 7; }
unlock_store() { flock -u 7; }
save_is_waiting() { grep -q -- "-> FLOCK .*:$(stat -c %i "$STORE/runs") " /proc/locks; }
teardown() { exec 7<&- && common_teardown; }
runs() { find "$STORE/runs" -mindepth 1 -maxdepth 1 | sort; }

@test "a command that has touched the host's save still conflicts when it writes older text back" {
    echo old >file
    live -w .
    inside 'mkfifo /tmp/read /tmp/go'
    inside 'text=$(cat file); echo >/tmp/read; cat /tmp/go; touch file; echo >/tmp/read; cat /tmp/go; echo "$text more" >file' &
    inside 'cat /tmp/read'
    host 'echo host >file'
    inside 'echo >/tmp/go; cat /tmp/read'
    assert_equal "$(changed)" ''
    inside 'echo >/tmp/go'
    wait $!
    assert_equal "$(changed)" '~file!'
}

@test "a file that followed the host during a command is no conflict for a later one" {
    echo old | tee applied touched >/dev/null
    live -w .
    inside 'echo box >applied; mkfifo /tmp/read /tmp/go'
    bx apply box
    watched
    inside 'echo >/tmp/read; cat /tmp/go; touch touched; echo >/tmp/read; cat /tmp/go' &
    inside 'cat /tmp/read'
    host 'echo host | tee applied touched >/dev/null'
    inside 'echo >/tmp/go; cat /tmp/read'
    assert_equal "$(changed)" ''
    inside 'echo >/tmp/go'
    wait $!
    inside 'echo more | tee -a applied touched'
    assert_equal "$(changed)" '~applied ~touched'
}

@test "a file that was open for writing follows the host once the process has ended" {
    live -w .
    inside 'mkfifo /tmp/go; echo box >log; cat /tmp/go 3>>log &'
    bx apply box
    watched
    host 'echo host >log'
    inside ': >/tmp/go'
    has_followed() { [ "$(inside 'cat log')" = host ]; }
    eventually has_followed
}

@test "a file that has followed the host during a command is stored only once" {
    live -w .
    inside 'echo box >file; mkfifo /tmp/read /tmp/go'
    bx apply box
    inside 'echo >/tmp/read; cat /tmp/go' &
    inside 'cat /tmp/read'
    host 'echo host >file'
    assert_equal "$(inside 'cat file') $(changed)" 'host '
    before=$(runs)
    mkdir new
    watched
    assert_equal "$(runs)" "$before"
    inside 'echo >/tmp/go'
    wait $!
}

@test "a command does not wait for a checkpoint if the host has changed nothing" {
    mkdir dir && echo old | tee dir/file other >/dev/null
    sleep 0.02
    live -w .
    mkdir -p "$STORE/runs"
    lock_store
    inside 'mkdir packages; echo box | tee packages/file dir/file'
    eventually save_is_waiting
    run -0 inside 'cat dir/file'
    unlock_store
    assert_output box
}

@test "a store that stays locked holds up neither a command nor the hiding of a secret" {
    live -w . --rw "$OUTSIDE:/out"
    inside 'echo box >file'
    bx apply box
    bx exec box --detach -c 'until test -e /out/go; do sleep 0.02; done; cat .env >/out/seen; touch /out/ran' </dev/null
    sleep 1
    bx changes box
    lock_store
    host 'echo host >file'
    run -0 timeout 40 bx exec box cat file </dev/null
    unlock_store
    assert_has 'may keep old copies'
    echo SECRET >.env
    sleep 1
    touch "$OUTSIDE/go"
    eventually test -e "$OUTSIDE/ran"
    assert_equal "$(<"$OUTSIDE/seen") $(inside 'cat file')" ' host'
}

@test "a fork has no conflict over a file that followed the host during a command of its origin" {
    live -w .
    inside 'mkfifo /tmp/read /tmp/go'
    echo old >file
    inside 'echo >/tmp/read; cat /tmp/go; touch file; echo box >other; echo >/tmp/read; cat /tmp/go' &
    inside 'cat /tmp/read'
    host 'echo host >file'
    inside 'echo >/tmp/go; cat /tmp/read'
    live -w . --name fork --from "$(bx snapshot box)"
    inside 'echo >/tmp/go'
    wait $!
    assert_equal "$(bx exec fork -c 'echo more >>file; cat file' </dev/null | xargs) $(changed fork)" 'host more ~file +other'
}

@test "a change that is undone after the host's save stays a conflict until the host's file is copied in" {
    echo old >file
    live -w .
    inside 'echo box >file'
    bx changes box
    host 'echo host >file'
    inside 'echo old >file'
    assert_equal "$(inside 'cat file') $(changed)" 'old ~file!'
    bx cp file box:file
    assert_equal "$(changed)" ''
    host 'echo later >file'
    assert_equal "$(inside 'cat file')" later
}
