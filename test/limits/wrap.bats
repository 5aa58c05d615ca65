#!/usr/bin/env bats
# The limits of bx mcp wrap on what a configuration holds.
load ../support/helpers

@test "wrap refuses what is past its limits, and takes what is at them" {
    limited() {
        python3 -c "n = $3; print($2)" >within && python3 -c "n = $3 + 1; print($2)" >past
        bx mcp wrap within &>/dev/null
        run -125 bx mcp wrap past
        assert_has "$1"
    }
    limited "2048 levels" "'{\"mcp\": {}, \"a\": ' + '[' * n + ']' * n + '}'" 2048
    limited "2048 levels" "'mcp = {}\n' + 'a.' * n + 'a = 1'" 2047
    limited "2000000 values" "'mcp = {}\na = [' + '[],' * n + ']'" 1999997
    limited "1000 variables" "'[mcp_servers.a]\ncommand = \"x\"\n' + ''.join(f'env.V{i} = \"\"\n' for i in range(n))" 1000
    limited "4096 words" "'[mcp_servers.a]\ncommand = \"bx\"\nargs = [\"run\",' + '\"-q\",' * n + '\"x\"]'" 4096
}
