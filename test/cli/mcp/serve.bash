# Shared by the tests of `bx mcp serve`.
# shellcheck shell=bash

# talk [ARGUMENT...] <SCRIPT: see talk.py.
talk() { timeout 300 /usr/bin/python3 "$SOURCE/test/cli/mcp/talk.py" "$@" 3>&-; }

needs_sample() { [ -d "$BUILD/samples/$1" ] || lacking "the sample $1, of .ci/fetch mcp,"; }

# python_client MODE ROOT OPTION... <SCRIPT: see client.py.
python_client() { PYTHONPATH=$BUILD/samples/mcp-python timeout 300 /usr/bin/python3 "$SOURCE/test/cli/mcp/client.py" "$@" 3>&-; }

# typescript_client REVISION ROOT SCRIPT OPTION...: version 2 of the SDK; see client.mjs.
typescript_client() {
    printf '%s\n' mcp serve "${@:4}" | jq -Rn '{mcpServers: {bx: {command: "bx", args: [inputs]}}}' >"$OUTSIDE/client.json"
    REVISION=$1 node "$SOURCE/test/cli/mcp/client.mjs" "$BUILD/samples/mcp-client/node_modules" "$OUTSIDE/client.json" bx "$3" "$2" 3>&-
}
