#!/usr/bin/env bats
# Checks of the tests themselves against release 0.1.0, so this needs the history.
load ../support/helpers
load release

@test "the list of names is all that 0.1.0 offers" {
    needs_engine gvisor
    python3 "$RELEASE/names.py" "$OLD_BX" /dev/null >names
    diff <(grep -v '^bats ' "$RELEASE/fixtures/names.txt") names
}

@test "0.1.0 accepts the restored runs as its own" {
    BX_TEST_RELEASE=fixtures stored
    (cd "$PROJECTS/chain" && "$OLD_BX" apply && diff "$SAID/chain-3.tree" <("$RELEASE/listing"))
    cd "$PROJECTS/conflict"
    run -1 "$OLD_BX" apply
}

@test "the model of store/model.py finds that 0.1.0 wrote kept changes through --rw" {
    needs strace
    TMPDIR=$BATS_TEST_TMPDIR run -1 /usr/bin/python3 -B "$SOURCE/test/cli/store/model.py" "$OLD_BX" 1 1
    assert_has "changed the host"
}
