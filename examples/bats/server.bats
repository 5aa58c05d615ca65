#!/usr/bin/env bats
# Tests a web server that runs in one sandbox for the whole file. Run it with: bats server.bats

setup_file() {
    bats_load_library bx
    cd "$BATS_FILE_TMPDIR" && mkdir project && cd project || return
    echo hello >index.html
    bx_start
    bx_exec -0 --detach -- python3 -m http.server --bind 127.0.0.1 8000
}

setup() { bats_load_library bx; }
teardown_file() { bx_stop; }

@test "it serves the page" {
    bx_exec -0 -- curl -s --retry 30 --retry-connrefused --retry-delay 1 http://127.0.0.1:8000/
    [ "$output" = hello ]
}

@test "it serves a file that is made later" {
    bx_exec -0 -c 'echo news >new.html'
    bx_exec -0 -- curl -s --retry 30 --retry-connrefused --retry-delay 1 http://127.0.0.1:8000/new.html
    [ "$output" = news ]
    bx_refute_denials
}
