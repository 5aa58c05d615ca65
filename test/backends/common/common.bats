#!/usr/bin/env bats
# What every backend must do, tested with one policy and one program.
load ../../support/helpers

setup() {
    common_setup
    if on wasm; then cp "$BUILD/portable.wasm" tool; else cp "$BUILD/portable" tool; fi
}

@test "the result names the backend, and so does BX_SANDBOX" {
    run -0 bx run --json ./tool env
    assert_json ".backend == \"$BACKEND\" and (.stdout | contains(\"BX_SANDBOX=$BACKEND\\n\"))"
    assert_json '.limits | map_values(.value) == {memory: 1073741824, cpu: 1, pids: 128, disk: 536870912, timeout: 300}'
}

@test "exit statuses pass through exactly, and a crash is not reported as one" {
    for code in 0 1 125 128 134 139 255; do
        run "-$code" bx run --json ./tool exit $code
        assert_json ".status == \"exited\" and .exit_code == $code and .stdout == \"1\\n3\\n\" and .stderr == \"2\\n4\\n\""
    done
    run -134 bx run --json ./tool crash
    assert_json '.status == "signaled" and .signal == 6'
    run -127 bx run ./absent
}

@test "arguments arrive exactly" {
    run -0 bx run ./tool echo '' 'a b' -- $'new\nline' é
    assert_output $'[][a b][--][new\nline][é]'
}

@test "the command gets only the environment that the policy gives it" {
    SECRET=1 PASSED=2 run -0 bx run -e PASSED -e 'SET=a=b' ./tool env
    assert_lacks SECRET
    assert_has $'\nPASSED=2\n'
    assert_has $'\nSET=a=b\n'
}

@test "bytes pass exactly, and in order" {
    head -c 3000000 /dev/urandom >"$OUTSIDE/in"
    bx run ./tool cat <"$OUTSIDE/in" | cmp - "$OUTSIDE/in"
    bx run ./tool cat < <(cat "$OUTSIDE/in") >"$OUTSIDE/out"
    cmp "$OUTSIDE/out" "$OUTSIDE/in"
    assert_equal "$(bx run ./tool exit 0 2>&1)" $'1\n2\n3\n4'
}

@test "unread input is left for the next reader, and closing the output pipe ends the writer" {
    assert_equal "$(echo kept | { bx run ./tool echo && cat; })" $'\nkept'
    run -0 timeout 20 bash -c 'env --default-signal bx run ./tool cat </dev/zero 2>/dev/null | head -c1 >/dev/null; echo "${PIPESTATUS[0]}"'
    assert_output 141
}

@test "the workspace is read by relative and absolute paths" {
    mkdir sub
    echo here >sub/file
    run -0 bx run ./tool cat sub/file ./sub/../sub/file /work/sub/file "$PROJECT/sub/file"
    assert_equal "$(uniq -c <<<"$output" | xargs)" "4 here"
    run -0 bx run --chdir sub /work/tool cat file
}

@test "writes vanish, unless --write keeps them or mode ro refuses them" {
    touch old
    run -0 bx run --json ./tool fill new 1
    assert_json '.discarded_changes == 1'
    bx run ./tool rm old
    assert_equal "$(echo *)" "old tool"
    run -1 bx run --set filesystem.mode=ro ./tool fill new 1
    bx run --write ./tool fill new 1
    bx run --write ./tool fill /work/absolute 1
    bx run --write ./tool rm old
    assert_equal "$(echo *) $(stat -c %u:%s new)" "absolute new tool $(id -u):1024"
}

@test "changes are kept, continued and applied; files are copied in and out" {
    touch old
    bx run --keep ./tool fill new 1
    run -0 bx run --json --from latest ./tool rm old
    assert_json '[.changes[] | "\(.change) \(.path)"] == ["added new", "deleted old"]'
    bx run --from latest --set filesystem.keep=no ./tool cat new | wc -c | grep -qx 1024
    bx apply
    assert_equal "$(echo *) $(stat -c %u:%s new)" "new tool $(id -u):1024"
    run -0 bx run --copy-in "$OUTSIDE/canary" ./tool cat canary
    assert_output canary
    bx run --copy-out /tmp/made:"$HOME/out" ./tool fill /tmp/made 2
    assert_equal "$(stat -c %u:%s "$HOME/out/made")" "$(id -u):2048"
}

@test "outside the grants nothing can be read" {
    ln -s "$OUTSIDE/canary" link
    ln -s ../outside/canary relative
    for path in "$OUTSIDE/canary" ../outside/canary link relative; do
        run -1 bx run ./tool cat "$path"
    done
    run -0 bx run --ro "$OUTSIDE" ./tool cat "$OUTSIDE/canary"
    run -0 bx run --ro "$OUTSIDE/canary:/data/file" ./tool cat /data/file
    assert_output canary
}

@test "--ro does not write, and --rw does" {
    run -1 bx run --ro "$OUTSIDE:/out" ./tool fill /out/new 1
    run -1 bx run --ro "$OUTSIDE:/out" ./tool rm /out/canary
    assert_equal "$(ls "$OUTSIDE")" canary
    bx run --rw "$OUTSIDE:/out" ./tool fill /out/new 1
    [ -s "$OUTSIDE/new" ]
}

@test "secret files are hidden" {
    echo SECRET >.env
    assert_equal "$(bx run ./tool cat .env)" ""
    assert_equal "$(bx run --hide '!.env' ./tool cat .env)" SECRET
}

@test "the disk limit holds" {
    run -1 bx run --json --disk 1Mi ./tool fill large 3000
    assert_denied limit disk
    run -0 bx run --disk 4Mi ./tool fill large 3000
}

@test "the memory limit holds" {
    run -137 bx run --json -m 64Mi ./tool hold 250 10
    assert_json '.status == "memory_limit"'
    run -0 bx run -m 300Mi ./tool hold 250 1
}

@test "the timeout and the CPU limit hold" {
    run -124 bx run --json -t 2 --cpus 0.4 ./tool spin
    assert_json '.status == "timeout" and .stdout == "ready\n" and .cpu_ms < 0.55 * .elapsed_ms'
}

@test "a signal reaches the command" {
    start bx run --result "$OUTSIDE/result" ./tool spin >"$OUTSIDE/out"
    eventually test -s "$OUTSIDE/out"
    kill -TERM "$PID"
    finish
    output=$(<"$OUTSIDE/result")
    assert_json '.status == "signaled" and .signal == 15 and .exit_code == 143'
}
