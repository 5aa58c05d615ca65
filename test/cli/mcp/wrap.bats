#!/usr/bin/env bats
# bx mcp wrap: its options, what it refuses, and how it replaces a file.
# shellcheck disable=SC2016
load ../../support/helpers

setup() {
    common_setup
    CONFIG=$OUTSIDE/client.json
}

client() { node "$SOURCE/test/cli/mcp/client.mjs" "$MODULES" "$CONFIG" "$@" 3>&-; }
# mistake MESSAGE TEXT [OPTION...]: wrap refuses that text with that message, and leaves the file alone.
mistake() { echo "$2" >"$CONFIG" && run -125 bx mcp wrap --write "${@:3}" "$CONFIG" && assert_has "$1" && assert_equal "$(cat "$CONFIG"*)" "$2"; }
server() { echo '{"mcpServers": {"a": '"$1"'}}'; }

@test "the official file server, wrapped, reads a granted directory and not its neighbour" {
    MODULES=$BUILD/samples/mcp/node_modules
    needs runsc
    [ -d "$MODULES" ] || lacking "the MCP SDK"
    mkdir "$HOME/notes" "$HOME/private"
    echo granted >"$HOME/notes/file" && echo hunter2 >"$HOME/private/file"
    jq -n --arg node "$(command -v node)" --arg server "$MODULES/@modelcontextprotocol/server-filesystem/dist/index.js" --arg home "$HOME" \
        '{mcpServers: {files: {command: $node, args: [$server, $home]}}}' >"$CONFIG"
    read_both="return Promise.all(['notes', 'private'].map(async (name) => (await client.callTool({name: 'read_text_file', arguments: {path: '$HOME/' + name + '/file'}})).content[0].text))"
    run -0 client files "$read_both"
    assert_json '. == ["granted\n", "hunter2\n"]'
    { cat "$SOURCE/examples/mcp/files.ini" && echo "ro = $MODULES"; } >files.ini
    bx mcp wrap --write --profile files=files.ini "$CONFIG"
    cd /
    run -0 client files "$read_both"
    assert_json '.[0] == "granted\n" and (.[1] | test("ENOENT|does not exist"))'
    assert_equal "$(bx log --json | jq -r 'select(.event == "start").policy | .["sandbox.trust"] + .["resource_limits.timeout"]')" untrustednone
}

@test "wrap keeps all else, makes secrets of keys, warns of the rest, and is safe to run twice" {
    cat >"$CONFIG" <<'END'
{"theme": 0.1, "mcpServers": {
  "hub": {"command": "npx", "args": ["-y", "hub server", "--write"], "env": {"TOKEN": "hunter2", "REGION": "north", "LD_PRELOAD": "/x.so"}, "disabled": true},
  "time": {"command": "uvx", "args": ["time"]}, "far": {"url": "https://far.example/mcp"}, "own": {"command": "bx", "args": ["mcp", "serve"]}}}
END
    chmod 600 "$CONFIG" && cp "$CONFIG" original
    run -0 --separate-stderr bx mcp wrap --secret hub=TOKEN@api.example "$CONFIG"
    assert_json '.mcpServers.hub | .args == ["run", "-p", "mcp", "--secret", "TOKEN@api.example", "-e", "REGION", "-e", "LD_PRELOAD=/x.so", "--", "npx", "-y", "hub server", "--write"]'
    assert_json '.theme == 0.1 and (.mcpServers | .hub.disabled and .hub.env == {TOKEN: "hunter2", REGION: "north"} and (.hub.command | startswith("/")) and .far.url and .own.args == ["mcp", "serve"])'
    for said in "warning: REGION is passed in" "npx -y 'hub server' --write" "npm config get registry" "uvx downloads"; do assert_has "$said" "$stderr"; done
    assert_lacks "TOKEN is passed" "$stderr"
    assert_lacks hunter2 "$stderr"
    cmp original "$CONFIG"
    printed=$output
    for _ in 1 2; do bx mcp wrap --write --secret hub=TOKEN@api.example "$CONFIG"; done
    assert_equal "$(<"$CONFIG") $(stat -c %a "$CONFIG") $(echo "$CONFIG"*)" "$printed 600 $CONFIG $CONFIG.bak"
    bx mcp wrap --write --secret REGION@api.example "$CONFIG"
    assert_equal "$(jq -r '.mcpServers.hub.args[5:7] | join(" ")' "$CONFIG")" "--secret REGION@api.example"
    cmp original "$CONFIG.bak"
    run -0 --separate-stderr bx mcp wrap --secret REGION@right.example <(jq '{projects: {a: .}}' "$CONFIG")
    assert_json '.projects.a.mcpServers.hub.args | index("REGION@right.example") and (index("REGION@api.example") | not)'
}

@test "a server that was wrapped by hand stays as it is written" {
    server '{"command": "bx", "args": ["run", "--profile=mcp", "cat"]}' >"$CONFIG"
    bx mcp wrap "$CONFIG" | cmp - "$CONFIG"
}

@test "wrap names what is wrong, and changes nothing" {
    good='{"mcpServers": {"a": {"command": "x"}}}'
    mistake "line 1" '{"key": hunter2}'
    assert_lacks hunter
    mistake "no object" '[]'
    mistake "the server a: " '{"mcpServers": {"a": {"command": "x", "args": [1]}}}'
    mistake "no server is named 'b'" "$good" --profile b=mcp
    mistake "no profile is named" "$good" --profile absent
    mistake "no server has KEY" "$good" --secret KEY@a.example
}

@test "a server or a place that wrap does not know is refused by name" {
    mistake 'the server a: it has no `command` and no `url`, and bx does not know `cmd`' "$(server '{"cmd": "x"}')"
    mistake "the server a: it is not an object" "$(server '"npx server"')"
    mistake "its \`type\` is 'docker'" "$(server '{"type": "docker", "command": "x"}')"
    mistake '`command.shell`' "$(server '{"command": {"path": "x", "shell": true}}')"
    mistake '`command.path` is not a string' "$(server '{"command": {}}')"
    mistake 'it has `args`' "$(server '{"command": ["x"], "args": ["y"]}')"
    mistake '`command` is empty' "$(server '{"command": []}')"
    mistake '`args` is not a list' "$(server '{"command": "x", "args": ["a\u0000b"]}')"
    mistake '`env.A` is not a string' "$(server '{"command": "x", "env": {"A": []}}')"
    mistake '`amp.mcpServers` has servers' '{"servers": {}, "amp.mcpServers": {"a": {"command": "x"}}}'
    mistake '`customizations.vscode.mcp.servers` has servers' '{"customizations": {"vscode": {"mcp": {"servers": {"a": {"command": "x"}}}}}}'
    mistake '`mcpServers` has servers' '{"mcpServers": [{"name": "a", "command": "x"}]}'
    mistake '`mcp.serverCommand` is a server' '{"mcpServers": {}, "mcp": {"serverCommand": "node server.js"}}'
    CONFIG=$OUTSIDE/config.toml mistake "\`environment_id\` is 'far'" 'mcp_servers.a = {command = "x", environment_id = "far"}'
    CONFIG=$OUTSIDE/config.yaml mistake "not YAML" 'mcpServers: {}'
    run -0 bx mcp wrap <(server '{"command": "x", "novel": 1, "//": "a comment"}')
    assert_has 'does not know its key `novel`'
    assert_lacks 'key `//`'
}

@test "a variable's name is never a pattern for others" {
    mistake "'A*' is not the name of a variable" "$(server '{"command": "x", "env": {"A*": "1"}}')"
    run -0 bx mcp wrap <(server '{"command": "x", "env": {"A": "1"}}')
    assert_has '"-e", "A", "--"'
}

@test "a mistake of syntax gets its line, and no value is quoted" {
    mistake "line 2, column 7: expected , or }" $'{"a":\n"key" "hunter2"}'
    assert_lacks hunter
    mistake "closing */" '{} /* open'
    mistake "the key 'command' appears twice" "$(server '{"command": "x", "comm\u0061nd": "y"}')"
    mistake "unknown escape" "$(server '{"command": "C:\Users"}')"
    mistake "not UTF-8" "$(server $'{"command": "caf\xe9"}')"
    mistake "expected a key" '{,}'
    mistake "end of the file" '{} {}'
    CONFIG=$OUTSIDE/config.toml
    mistake "line 2, column 16: the key 'a' appears twice" $'[mcp_servers.a]\n[mcp_servers.a]'
    mistake "the key 'a' appears twice" $'mcp_servers.a = {command = "x"}\nmcp_servers.a.args = []'
    mistake "a string needs quotes" 'mcp_servers.a.command = hunter2'
    assert_lacks hunter
    mistake "closing quote" 'a = """open'
    mistake "no-break space" $'a =\xc2\xa01'
    mistake "CR without an LF" $'a = 1\rb = 2'
    mistake "end of the line" 'a = 1 b = 2'
    server '{"command": "x"}' | iconv -t UTF-16 >wide.json
    run -125 bx mcp wrap wide.json
    assert_has "save it as UTF-8"
}

@test "an envFile is not passed in, may hold secrets, and may not act on bx" {
    mkdir .vscode
    CONFIG=$PROJECT/.vscode/mcp.json
    text='{"servers": {"a": {"command": "cat", "envFile": "${workspaceFolder}/.env"}}}'
    printf '# A=1\r\nexport TOKEN="hunter2\nINNER=x"\r\nREGION = north\r\n' >.env
    echo "$text" >"$CONFIG"
    run -0 --separate-stderr bx mcp wrap --secret TOKEN@api.example "$CONFIG"
    assert_json '.servers.a.args == ["run", "-p", "mcp", "--secret", "TOKEN@api.example", "--", "cat"]'
    assert_equal "$(grep -o '[A-Z]* is in its `envFile`' <<<"$stderr")" 'REGION is in its `envFile`'
    echo LD_PRELOAD=/x.so >>.env
    mistake '`envFile` sets LD_PRELOAD' "$text"
    rm .env
    run -0 bx mcp wrap "$CONFIG"
    assert_has 'cannot read its `envFile`'
}

@test "--write follows a link, and leaves the file whole if it cannot finish" {
    server '{"command": "cat"}' | tee original >"$CONFIG"
    ln -s "$CONFIG" link.json
    run -125 bash -c 'trap "" XFSZ; ulimit -f 0; bx mcp wrap --write link.json'
    assert_has "cannot replace it"
    assert_equal "$(cat "$CONFIG"*)" "$(<original)"
    run -125 bx mcp wrap --write <(cat original)
    assert_has "not a regular file"
    bx mcp wrap --write link.json
    [ -L link.json ]
    assert_has '"run"' "$(<"$CONFIG")"
    cmp original "$CONFIG.bak"
}

@test "--write does not replace what the client has saved meanwhile" {
    server '{"command": "cat"}' >"$CONFIG"
    start ASAN_OPTIONS=detect_leaks=0 strace -qo trace -e trace=fsync -e inject=fsync:signal=STOP "$BUILD/bx" mcp wrap --write "$CONFIG" 2>said
    eventually grep -qs "stopped by SIGSTOP" trace
    server '{"command": "newer"}' | tee newer >"$CONFIG"
    kill -CONT "$(pgrep -P "$PID")"
    finish
    assert_equal "$status $(cat "$CONFIG"*)" "125 $(<newer)"
    assert_has "saved it meanwhile" "$(<said)"
}
