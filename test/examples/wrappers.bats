#!/usr/bin/env bats
# The agents' wrappers, the bats library, and the recipes for CI.
load ../support/helpers

@test "both wrappers run untrusted, and pass any argument and input unharmed" {
    needs runsc
    words='["", "a b", "$(touch x)", "-n", "--write", "*", "line\n", "\"\\", "é😀", "\u001b"]'
    call=$(jq -nc --argjson words "$words" '{argv: (["/usr/bin/python3", "-c", "import json, sys; print(json.dumps([sys.argv[1:], sys.stdin.read()]))"] + $words), stdin: "in\u0000put\n\n"}')
    for wrapper in "$SOURCE"/examples/agent/run{-tool.sh,_tool.py}; do
        run -0 "$wrapper" <<<"$call"
        assert_json ".trust == \"untrusted\" and (.stdout | fromjson) == [$words, \"in\\u0000put\\n\\n\"]"
        run -0 "$wrapper" -t 300ms <<<'{"argv": ["sleep", "9"]}'
        assert_json '.status == "timeout"'
        run -0 "$wrapper" <<<'{"argv": ["--trusted", "true"]}'
        assert_json '.status == "not_found"'
        for bad in '' nonsense '[]' '{"argv": []}' '{"argv": "ls"}' '{"argv": [1]}' '{"argv": ["a\u0000b"]}' '{"argv": ["ls"], "stdin": 1}' "{\"argv\": [\"$(printf %0140000d 0)\"]}"; do
            run -0 --separate-stderr "$wrapper" <<<"$bad"
            assert_json '.status == "error" and (.error | contains("argv"))'
        done
    done
}

suite() { env -i PATH="$BUILD:/usr/local/bin:/usr/bin:/bin" HOME="$HOME" BATS_LIB_PATH="$SOURCE/examples/bats" bats --tap "$1" 3>&-; }

@test "the example suite passes, and leaves no kept run" {
    run -0 suite "$SOURCE/examples/bats/cleanup.bats"
    assert_equal "$(grep -c '^ok' <<<"$output")" 3
    assert_equal "$(bx changes --json | jq '.runs | length')" 0
}

@test "the example of a live sandbox passes, and leaves no sandbox and no kept run" {
    needs curl
    run -0 suite "$SOURCE/examples/bats/server.bats"
    assert_equal "$(grep -c '^ok' <<<"$output")" 2
    assert_equal "$(bx ls)$(bx changes)" ''
    assert_equal "$(jq -s 'map(select(.event == "start").sandbox) | unique | length' ~/.local/state/bx/audit.jsonl)" 1
}

@test "each assertion of the library can fail, and says why" {
    number=0
    for body in 'bx_run -1 true' 'bx_run true; bx_assert_status timeout' 'bx_run true; bx_assert_denied network' 'bx_run -t 0.1 sleep 9; bx_refute_denials' \
        'bx_run --keep touch a; bx_assert_changed a deleted' 'bx_run touch a; bx_assert_changed a' 'bx_run --keep touch a b; bx_assert_only_changed a' \
        'bx_run touch a; bx_assert_only_changed' 'bx_assert_status exited'; do
        printf '%s "%d" { bats_load_library bx; %s; }\n' @test $((++number)) "$body"
    done >"$OUTSIDE/failing.bats"
    run -1 suite "$OUTSIDE/failing.bats"
    assert_equal "$(grep -c '^not ok' <<<"$output") $(grep -c 'expected' <<<"$output")" "9 9"
}

@test "the recipes for CI are well formed, and their job runs" {
    printf 'test:\n\t@echo tested\n' >Makefile
    /usr/bin/python3 -c '
import sys, yaml
print(yaml.safe_load(open(sys.argv[1] + "/github-actions.yml"))["jobs"]["test"]["steps"][-1]["run"])
print(yaml.safe_load(open(sys.argv[1] + "/gitlab-ci.yml"))["test"]["script"][-1])' "$SOURCE/examples/ci" >"$OUTSIDE/jobs"
    sed -n 's/^CMD //p' "$SOURCE/examples/ci/Dockerfile" >>"$OUTSIDE/jobs"
    run -0 sh -e "$OUTSIDE/jobs"
    assert_output $'tested\ntested\ntested'
}
