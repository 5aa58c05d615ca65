#!/usr/bin/env bats
# bx as a wrapper for MCP servers and as a server itself, with the official SDK's client.
load ../../support/helpers

setup() {
    common_setup
    MODULES=$BUILD/samples/mcp/node_modules
    CONFIG=$OUTSIDE/client.json
    needs runsc
    [ -d "$MODULES" ] || lacking "the MCP SDK"
}

client() { node "$SOURCE/test/cli/mcp/client.mjs" "$MODULES" "$CONFIG" "$@" 3>&-; }
# serving OPTION...: configures `bx mcp serve` as the server "bx".
serving() { printf '%s\n' mcp serve "$@" | jq -Rn '{mcpServers: {bx: {command: "bx", args: [inputs]}}}' >"$CONFIG"; }
# raw LINE...: what the server answers to them, as one array.
raw() { printf '%s\n' "$@" | bx mcp serve --trusted | jq -sc .; }
call() { echo '{"jsonrpc":"2.0","id":'"$1"',"method":"tools/call","params":{"name":"run","arguments":'"$2"'}}'; }

@test "a sandboxed server's bytes pass at once, without a newline or an end" {
    coproc command bx run -p mcp cat 3>&-
    STARTED+=("$COPROC_PID")
    for word in one two; do
        printf %s $word >&"${COPROC[1]}"
        read -rt 20 -N 3 heard <&"${COPROC[0]}"
        assert_equal "$heard" $word
    done
}

@test "with mcp serve, files last from call to call, runs are untrusted and warm, and only the user applies" {
    echo old >file
    jq '.mcpServers.bx = .mcpServers.sandbox' "$SOURCE/examples/mcp/client.json" >"$CONFIG"
    ln -s "$PROJECT" "$HOME/project"
    cd /
    run -0 client bx "
        const first = await run({command: 'echo new >file; mkdir sub; cat >sub/input', stdin: 'a\0b'});
        let last;
        for (let i = 0; i < 50 && !last?.structuredContent.warm; i++) last = await run({argv: ['cat', '../file', 'input', 'absent'], cwd: 'sub'});
        return [(await client.listTools()).tools, first, last]"
    assert_json '.[0] | length == 1 and .[0].annotations == {readOnlyHint: false, destructiveHint: false, idempotentHint: false, openWorldHint: false}'
    assert_json '.[1] | .isError == false and .structuredContent.trust == "untrusted" and (.content[0].text | fromjson) == .structuredContent'
    assert_json '.[2] | .isError and .structuredContent.warm and .structuredContent.stdout == "new\na\u0000b"'
    cd "$PROJECT"
    assert_equal "$(<file)" old
    assert_has "+new" "$(bx diff)"
    bx apply
    assert_equal "$(<file) $(ls sub)" "new input"
    no_pool() { ! bx pool status; }
    eventually no_pool
}

@test "the annotations follow the policy" {
    hints() { echo '{"jsonrpc":"2.0","id":1,"method":"tools/list"}' | bx mcp serve --trusted "$@" 2>/dev/null | jq -r '.result.tools[0].annotations | with_entries(select(.value)) | keys | join(" ")'; }
    assert_equal "$(hints -w none), $(hints --write), $(hints --allow-host a.test)" "idempotentHint readOnlyHint, destructiveHint, destructiveHint openWorldHint"
}

@test "the model cannot widen the policy" {
    serving --trusted -t 1 --set tools.deny=id
    run -0 client bx "return [await run({command: 'true', options: ['--write']}), await run({argv: ['--write', 'touch', 'made']}), await run({command: '--write'}),
        await run({command: 'sleep 9', timeout: 3600}), await run({argv: ['id']}), await run({command: 'cat $OUTSIDE/canary; $BUILD/bx apply'})]"
    assert_json 'all(.isError) and (.[0].content[0].text | contains("no argument"))'
    assert_json '[.[1:][].structuredContent | .status] == ["not_found", "exited", "timeout", "denied", "exited"] and .[3].structuredContent.limits.timeout.value == 1'
    assert_lacks 'canary\n'
    [ ! -e made ]
}

@test "a cancelled call ends its run, and the next one goes on" {
    sleep=$(marker)
    serving --trusted
    run -0 client bx "
        const stop = new AbortController();
        const cancelled = run({command: 'trap \"\" TERM; sleep $sleep'}, {signal: stop.signal}).catch(() => 'cancelled');
        await client.ping();
        setTimeout(() => stop.abort(), 500);
        return [await cancelled, (await run({command: 'echo next'}, {timeout: 20000})).structuredContent.stdout]"
    assert_json '. == ["cancelled", "next\n"]'
    gone "$sleep"
}

@test "the client's roots narrow the files, and never widen them" {
    mkdir "a b" other "$OUTSIDE/data"
    echo a >"a b/file" && echo hunter2 >"a b/[key]" && echo other >other/file && echo data >"$OUTSIDE/data/file"
    serving --trusted --ro "$OUTSIDE/data:/data" --hide 'a b/?key?'
    run -0 client bx "
        const seen = async () => (await run({command: 'find /work /data $OUTSIDE -type f -exec cat {} + | sort | xargs'})).structuredContent.stdout;
        return [await seen(), (await setRoots('$OUTSIDE'), await seen()), (await setRoots('$PROJECT/a b'), await seen()), (await run({command: 'echo new >new', cwd: 'a b'})).isError,
            (await setRoots('$PROJECT/other'), await run({command: 'true'})).content[0].text]" /
    assert_json '.[:4] == ["a data other\n", "data\n", "a\n", false] and (.[4] | contains("a b has changes"))'
    bx apply
    assert_equal "$(cat "a b/new" other/file)" $'new\nother'
}

@test "neither a root nor an edit of the profile exposes a guarded or covered path" {
    commit_all
    mkdir private && echo hunter2 >private/key
    printf 'filesystem.mode = rw\nfilesystem.tmpfs = /work/private\n' >own.ini
    serving --trusted -p ./own.ini
    run -0 client bx "
        const tried = async (command) => (await run({command})).isError;
        return [await tried('touch made'), await tried('echo filesystem.ro = / >>own.ini || rm own.ini'),
            (await setRoots('$PROJECT/.git/hooks', '$PROJECT/private'), await tried('touch .git/hooks/new')), await tried('cat private/key')]" /
    assert_json '. == [false, true, true, true]'
}

@test "bad messages get errors, and the server goes on" {
    run -0 raw nonsense '[]' '{"jsonrpc":"2.0","id":1,"method":"absent"}' '{"jsonrpc":"2.0","method":"absent"}' '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"apply"}}' \
        "$(call 3 '{"argv":["a\u0000"]}')" "$(call '"four"' '{"command":"echo on"}')"
    assert_json '[.[] | .error.code // .result.isError] == [-32700, -32600, -32601, -32602, true, false] and .[5].id == "four"'
    run -0 raw '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"1999","capabilities":{"roots":{}}}}' "$(call 2 '{"command":"echo ran"}')"
    assert_json '.[0].result.protocolVersion == "2025-11-25" and .[1].method == "roots/list" and (.[2].result.content[0].text | contains("nothing was run"))'
    run -125 bx mcp serve --ro absent </dev/null
}
