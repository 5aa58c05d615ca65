# For the tests of what release 0.1.0 left behind. They reach it only through bx's commands.
# shellcheck shell=bash

RELEASE=$SOURCE/test/release
OLD_BX=$BUILD/release/bx

# Whether 0.1.0 itself is there to store things. Otherwise they come from the fixtures.
with_old_bx() { [ "${BX_TEST_RELEASE-}" = built ]; }

# stored PART...: puts those parts of `populate` in $HOME, $PROJECTS and $SAID.
stored() {
    PROJECTS=$BATS_TEST_TMPDIR/projects
    SAID=$BATS_TEST_TMPDIR/said
    if with_old_bx; then
        SAMPLE_KERNEL=$BUILD/samples/kernel.deb "$RELEASE/populate" "$OLD_BX" "$BATS_TEST_TMPDIR" "$@"
    else
        python3 "$RELEASE/restore.py" "$RELEASE/fixtures/stored.tar.gz" "$BATS_TEST_TMPDIR"
    fi
}

# assert_keeps FILE [JQ_FILTER]: the JSON in $output has all that FILE has. It may have further fields.
assert_keeps() {
    # shellcheck disable=SC2016  # the variables are jq's
    local within='def within($new):
        . as $old | type == ($new | type) and
        if type == "object" then all(keys[]; . as $key | ($new | has($key)) and ($old[$key] | within($new[$key])))
        elif type == "array" then length == ($new | length) and all(keys[]; . as $at | $old[$at] | within($new[$at]))
        else . == $new end;'
    jq -en --slurpfile old "$1" "$within [inputs | ${2-.}] as \$new | \$old != [] and (\$old | map(${2-.}) | within(\$new))" \
        <<<"$output" >/dev/null || fail "0.1.0 said: $(jq -c "${2-.}" "$1")" "       now: $(jq -c "${2-.}" <<<"$output")"
}
