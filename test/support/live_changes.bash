# For the tests of what a live sandbox saves.
# shellcheck shell=bash

setup() {
    common_setup
    STORE=$HOME/.local/state/bx/changes/v2
}

# changed [ID|NAME]: its changes on one line, as +added ~modified -deleted, with ! after a conflict.
changed() { bx changes --json "${1:-box}" | jq -r "[.changes[] | $MARKED] | join(\" \")"; }
MARKED='{added: "+", modified: "~", deleted: "-"}[.change] + .path + (if .conflict then "!" else "" end)'
kept_ids() { bx changes --json | jq -r '[.runs[].id] | join(" ")'; }
is_dead() { [ "$(listed state)" = dead ]; }
has_ended() { [ -z "$(listed name)" ]; }
kill_sandbox() { kill -KILL "$(listed pid)" && eventually is_dead; }
# stored TEXT: whether a file in the store has this line, and the save that wrote it has ended.
stored() { grep -rqxsF "$1" "$STORE/runs" && bx exec box --json true >/dev/null </dev/null; }
store_kib() { du -sk "$STORE" | cut -f1; }
assert_store_empty() { assert_equal "$(find "$STORE"/{runs,drafts} -mindepth 1 2>/dev/null)" ''; }
on_terminal() { NO_COLOR=1 PAGER=cat script -qec "$1" /dev/null </dev/null | tr -d '\r'; }
# Before Linux 6.13, a save in the same tick of the clock as a command's start counts as made during the command.
host() { sh -c "$1" && sleep 0.02; }
