#!/usr/bin/env bats
# bx mcp wrap on each client's file in clients/. Other people's parsers read the results.
# shellcheck disable=SC2016
load ../../support/helpers

setup() {
    common_setup
    CLIENTS=$SOURCE/test/cli/mcp/clients
    MODULES=$BUILD/samples/jsonc/node_modules
    [ -d "$MODULES" ] || lacking jsonc-parser
    cp "$CLIENTS"/*.json "$CLIENTS"/*.toml .
    BX=$(realpath "$BUILD/bx")
}

read_as_client() { /usr/bin/python3 "$CLIENTS/read.py" "$MODULES" "$@" 3>&-; }
comments() { grep -oE '(^|\s)(//|#) [A-Za-z]{2}.*|/\*.*\*/' "$1" | sed 's/^\s*//'; }

@test "each client's server starts in a sandbox, with its arguments and variables" {
    needs runsc
    printf 'sandbox.extends = mcp\nfilesystem.toolchains = none\nfilesystem.ro = %s\n' "$CLIENTS/probe.py:/opt/probe.py" >probe.ini
    export FORWARDED=yes ALSO=yes PRIVATE=yes
    sed "s|/opt/probe.py|$CLIENTS/probe.py|" zed.json >"$OUTSIDE/zed.json"
    run -0 read_as_client "$OUTSIDE/zed.json" "$OUTSIDE/canary"
    assert_json '.result | .sees and .env.PRIVATE'
    for file in *.json *.toml; do
        run -0 bx mcp wrap --write --profile probe=probe.ini "$file"
        assert_lacks "probe.py is not granted"
        run -0 read_as_client "$file" "$OUTSIDE/canary"
        assert_json '.result | .arguments == ["a \"b\" // c\\ é😀"] and (.sees | not) and (.env | .WORD == "hello" and .LD_LIBRARY_PATH == "/usr/lib" and (.PRIVATE | not))'
        assert_json ".result.env | (.FORWARDED and .ALSO) == (\"$file\" == \"codex.toml\")"
    done
}

@test "the comments, the order and all other values stay, and a second wrapping changes nothing" {
    rest='walk(if type == "object" then del(.args, .LD_LIBRARY_PATH, .XDG_DATA_DIRS, .HOME) | with_entries(select(.value != {})) else . end)
        | walk(if type == "object" then (.command, .path | select(type == "string" or type == "array")) = "" else . end)'
    for file in *.json *.toml; do
        for _ in 1 2; do bx mcp wrap --write "$file"; done
        [ ! -e "$file.bak2" ]
        run -1 cmp -s "$file" "$CLIENTS/$file"
        assert_equal "$(comments "$file")" "$(comments "$CLIENTS/$file")"
        before=$(read_as_client "$CLIENTS/$file") && after=$(read_as_client "$file")
        assert_equal "$(jq -c "$rest" <<<"${after//\\ud83d,/}")" "$(jq -c "$rest" <<<"${before//\\ud83d,/}")"
        output=${after//\\ud83d,/} assert_json '[.. | objects | .command | select(.) | .path? // .[0]? // .] | length > 0 and all(test("(^|/)bx$"))'
    done
}

@test "every byte outside the changed values stays, also with a BOM and CRLF" {
    sed -e "s|\"python3\",|\"$BX\",|" -e '/LD_LIBRARY_PATH/d' \
        -e 's|"args": \[|&"run", "-p", "mcp", "-e", "WORD", "-e", "LD_LIBRARY_PATH=/usr/lib", "-e", "PORT", "--", "python3",|' vscode.json >vscode.json.wanted
    sed -e "s|'python3'|\"$BX\"|" -e 's|^LD_LIBRARY_PATH[^#]*||' -e "s|\"cat\"\(.*\)|\"$BX\"\1\n  args = [\"run\", \"-p\", \"mcp\", \"--\", \"cat\"]|" \
        -e 's|^args = \[|&"run", "-p", "mcp", "-e", "WORD", "-e", "LD_LIBRARY_PATH=/usr/lib", "-e", "FORWARDED", "-e", "ALSO", "--", "python3",|' codex.toml >codex.toml.wanted
    windows() { printf '\xef\xbb\xbf' && sed 's/$/\r/' "$1" | head -c -2; }
    for file in vscode.json codex.toml; do
        bx mcp wrap "$file" | cmp - "$file.wanted"
        bx mcp wrap <(windows "$file") | cmp - <(windows "$file.wanted")
    done
}

@test "options change a wrapped server in each shape" {
    for file in zed-old.json opencode.json codex.toml; do
        bx mcp wrap --write "$file"
        bx mcp wrap --write --secret WORD@api.example --profile probe=strict "$file"
        assert_equal "$(comments "$file")" "$(comments "$CLIENTS/$file")"
        run -0 read_as_client "$file"
        assert_json '[.. | arrays | select(index("/opt/probe.py")) | join(" ")] | length == 1 and (.[0] | test("run -p strict --secret WORD@api.example -e .* -- python3 /opt/probe.py a"))'
    done
    run -0 bx mcp wrap --secret FORWARDED@api.example --secret probe=ABSENT@api.example codex.toml
    assert_has '"--secret", "FORWARDED@api.example"'
    assert_has 'named in `env_vars`'
}

@test "what still runs outside a sandbox is named" {
    run -0 bx mcp wrap zed.json
    assert_has "postgres: warning: an extension of Zed starts it, outside any sandbox"
    run -0 bx mcp wrap <(echo 'mcp_servers.far = {url = "https://far.example", http_headers_helper = "get-key"}')
    assert_has "far: warning: the command that makes its headers runs outside"
    run -0 bx mcp wrap <(echo '{"mcp": {"allowed": ["a"]}}')
    assert_has "the file lists no server"
}
