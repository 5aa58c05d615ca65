#!/usr/bin/env bats
# Exit statuses, and the result as JSON.
load ../../support/helpers

@test "a run that goes well prints only what the command does" {
    run -0 --separate-stderr bx run -- echo hello
    assert_output hello
    assert_equal "$stderr" ""
}

@test "the command's exit status is bx's, whatever it is" {
    for code in 1 42 124 125 126 127 128 139 255; do
        run "-$code" bx run --json -c "exit $code"
        assert_json ".status == \"exited\" and .exit_code == $code and .signal == null and .error == null"
    done
}

@test "death by a signal is told apart from an exit" {
    run -139 bx run --json -c 'kill -SEGV $$'
    assert_json '.status == "signaled" and .signal == 11 and .exit_code == 139'
    run -137 bx run --json -c 'kill -KILL $$'
    assert_json '.status == "signaled" and .signal == 9'
}

@test "arguments arrive exactly, and options end at the command" {
    run -0 bx run printf '[%s]' '' 'a b' '$x' '*' $'new\nline' --json -t
    assert_output $'[][a b][$x][*][new\nline][--json][-t]'
}

@test "a command that is not found: 127, and one line with the flag that would help" {
    printf '#!/bin/sh\necho found\n' >"$OUTSIDE/tool"
    chmod +x "$OUTSIDE/tool"
    PATH=$OUTSIDE:$PATH run -127 bx run -- tool
    assert_one_line
    assert_has "tool: command not found"
    assert_has "--ro $OUTSIDE"
    PATH=$OUTSIDE:$PATH run -0 bx run --ro "$OUTSIDE" -- tool
    assert_output found
    run -127 bx run --json -- 'echo hi'
    assert_json '.status == "not_found" and (.hint | contains("-c"))'
}

@test "a missing interpreter is named as the cause" {
    printf '#!/no/such/interpreter\n' >script
    chmod +x script
    run -127 bx run ./script
    assert_has interpreter
}

@test "what cannot be executed: 126" {
    echo 'echo no shebang' >script
    run -126 bx run --json ./script
    assert_json '.status == "not_executable" and (.error | contains("Permission denied"))'
    run -126 bx run /usr
    assert_has "Is a directory"
    chmod +x script
    run -0 bx run ./script
    assert_output "no shebang"
}

@test "--json prints one line with every field" {
    run -3 bx run --json -c 'echo out; echo error >&2; exit 3'
    assert_one_line
    assert_json '.schema == 1 and (.id | test("^[0-9a-f]{16}$")) and .warm == '"${WARM:-false}"
    assert_json '.stdout == "out\n" and .stdout_bytes == 4 and .stdout_truncated == false'
    assert_json '.stderr == "error\n" and .stderr_bytes == 6 and (has("stdout_base64") | not)'
    assert_json '.elapsed_ms > 0 and .cpu_ms >= 0 and .peak_memory_bytes > 0 and .denials == []'
    assert_json '.limits | map_values(.value) == {memory: 1073741824, cpu: 1, pids: 128, disk: 536870912, timeout: 300}'
    assert_json 'all(.limits[]; (.enforced_by | type) == "string" and (.hard | type) == "boolean")'
}

@test "--json holds for bx's own errors, wherever it stands among the options" {
    for arguments in '--json' '--nonsense --json true' '--keep-going 3 --json true' '-m much --json true' \
        '--json -p absent true' '--json --ro /no/such/path true'; do
        # shellcheck disable=SC2086
        run -125 bx run $arguments
        assert_one_line
        assert_json '.status == "error" and .exit_code == 125 and (.error | length) > 0'
    done
}

@test "text that looks like JSON stays text" {
    run -0 bx run --json -- printf '"},\\\0\033\n{"status":"x"}'
    assert_one_line
    assert_json '.status == "exited" and .stdout == "\"},\\\u0000\u001b\n{\"status\":\"x\"}"'
}

@test "output that is not UTF-8 is shown with U+FFFD and is exact in base64" {
    head -c 3001 /dev/urandom >noise
    run -0 bx run --json -c 'cat noise; printf "a\377b" >&2'
    assert_json '.stderr == "a\ufffdb" and .stderr_base64 == "Yf9i"'
    jq -r .stdout_base64 <<<"$output" | base64 -d | cmp - noise
}

@test "truncated output keeps its head and its tail" {
    run -0 bx run --json --max-output 20 -- seq 100000
    assert_json '.stdout == "1\n2\n3\n4\n5\n99\n100000\n" and .stdout_head_bytes == 10'
    assert_json '.stdout_truncated and .stdout_bytes == 588895'
    run -0 bx run --json --max-output 7 -- printf 'ééééééééé'
    assert_json '.stdout == "ééé" and (has("stdout_base64") | not)'
}

# bats test_tags=run-only
@test "--result writes the same object while output streams" {
    run -7 --separate-stderr bx run --result "$OUTSIDE/result" -c 'echo out; echo error >&2; exit 7'
    assert_output out
    assert_equal "$stderr" error
    output=$(<"$OUTSIDE/result")
    assert_json '.exit_code == 7 and .stdout == "out\n" and .stderr == "error\n"'
    run -125 bx run --result "$OUTSIDE/result" -m much true
    output=$(<"$OUTSIDE/result")
    assert_json '.status == "error"'
}

@test "a result that cannot be written stops the run before it starts" {
    refused "cannot write the result" --result /no/such/directory/result
}

# bats test_tags=run-only
@test "a command that can write the project cannot forge the result in it" {
    mkdir out
    forge='rm -f out/result; mv out moved; mkdir -p out; seq 9999 >out/result; exit 9'
    run -9 bx run --write --result out/result -c "$forge"
    output=$(<out/result)
    assert_json '.exit_code == 9'
    run -9 bx run --write -c "$forge"
    assert_equal "$(head -1 out/result)" 1
}

@test "the level follows from the grants" {
    level() { bx run --json "$@" true | jq -r .level; }
    assert_equal "$(level -w none) $(level) $(level --write) $(level --set gate.approve_from=never --rw "$HOME")" "L0 L1 L2 L3"
}

@test "bx inside a sandbox exits 125 and says why" {
    run -125 bx run --ro "$BUILD/bx:/opt/bx" -- /opt/bx run true
    assert_has "inside a bx sandbox"
    run -125 bx run --ro "$BUILD/bx:/opt/bx" -- env -u BX_SANDBOX ASAN_OPTIONS=detect_leaks=0 /opt/bx run true
    assert_has "inside a bx sandbox"
}

@test "a link in the project cannot redirect --result to another file" {
    ln -s "$OUTSIDE/canary" result
    ln -s "$OUTSIDE" out
    refused "symbolic link inside the project" --result result
    refused "symbolic link inside the project" --result out/canary
    assert_equal "$(<"$OUTSIDE/canary")" canary
    run -0 bx run --result /dev/stdout true
    assert_json '.exit_code == 0'
}

@test "for a command that is hidden, or above the workspace, the remedy names the flag that grants it" {
    mkdir sub
    printf '#!/bin/sh\n' >sub/tool
    chmod +x sub/tool
    run -127 bx run --hide sub sub/tool
    assert_has "--hide '!sub'"
    mkdir other
    cd other
    run -127 bx run ../sub/tool
    assert_has "-w git"
}
