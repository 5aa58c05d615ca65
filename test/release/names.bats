#!/usr/bin/env bats
# No name that release 0.1.0 offered has gone. fixtures/names.txt is what names.py finds in that release.
load ../support/helpers
load release

setup() {
    common_setup
    needs_engine gvisor
    LIBRARY=$SOURCE/examples/bats/bx/load.bash
}

# missing BX LIBRARY: the names of 0.1.0 that they lack.
missing() {
    python3 "$RELEASE/names.py" "$1" "$2" >"$OUTSIDE/names"
    LC_ALL=C comm -23 "$RELEASE/fixtures/names.txt" "$OUTSIDE/names"
}

@test "no subcommand, flag, key, JSON field, MCP argument or bats function has gone" {
    run -0 missing "$BUILD/bx" "$LIBRARY"
    assert_output ""
}

@test "control: a bx that has lost one name of each kind is noticed" {
    cat >"$OUTSIDE/bx" <<END
#!/bin/sh
'$BUILD/bx' "\$@" | sed -E 's/^discard\t/forget\t/; s/--retire-old/--retire/; s/require_hard/hard/; s/"(elapsed_ms|conflict|fix|expires|argv)"/"x_\1"/g'
END
    chmod +x "$OUTSIDE/bx"
    sed 's/bx_refute_denials/bx_refute/' "$LIBRARY" >"$OUTSIDE/load.bash"
    run -0 missing "$OUTSIDE/bx" "$OUTSIDE/load.bash"
    for name in 'subcommand discard' 'flag token --retire-old' 'key resource_limits.require_hard' 'json result .elapsed_ms' \
        'json log-end .elapsed_ms' 'json diff .changes[].conflict' 'json doctor .checks[].fix' 'json claim .expires' \
        'mcp run argv' 'bats bx_refute_denials'; do
        assert_has "$name"
    done
    assert_lacks 'json result .exit_code'
}

@test "the fixtures are small, and name no directory but their made-up home" {
    [ "$(cat "$RELEASE"/fixtures/* | wc -c)" -lt 100000 ]
    run -0 sh -c 'tar -xzOf "$0" | grep -aoE "/(home|root|tmp|work)/[[:alnum:]][[:alnum:]._-]*" | sort -u' "$RELEASE/fixtures/stored.tar.gz"
    assert_output $'/home/tools\n/home/user'
}
