#!/usr/bin/env bats
# Tests a script that deletes files, without letting it delete any real ones. Run it with: bats cleanup.bats

setup() {
    bats_load_library bx
    cd "$BATS_TEST_TMPDIR" && mkdir project && cd project || return
    touch main.c main.o
    printf '#!/bin/sh\nrm -f ./*.o\necho cleaned | tee log\n' >cleanup.sh
}

@test "it removes the objects and nothing else" {
    bx_run -0 --keep sh cleanup.sh
    [ "$output" = cleaned ]
    bx_assert_changed main.o deleted
    bx_assert_only_changed main.o log
    bx_refute_denials
    [ -e main.o ]
}

@test "a call home is seen" {
    bx_run ! --net allowlist -- getent hosts telemetry.example
    bx_assert_denied network telemetry.example
}

@test "a hang is cut short" {
    bx_run -124 -t 200ms -- sleep 60
    bx_assert_status timeout
}
