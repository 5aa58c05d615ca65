#!/bin/bash
# An agent's tool. Reads {"argv": ["prog", "arg"], "stdin": "text"} and prints bx's result, both as JSON.
# The script's own arguments are options for bx run, so you choose the policy and the model chooses only the command.
set -uo pipefail

call=$(cat) result=
if jq -es 'length == 1 and (.[0] | (.stdin // "" | type == "string") and
    (.argv | type == "array" and length > 0 and all(type == "string" and (explode | all(. > 0)))))' <<<"$call" >/dev/null 2>&1; then
    mapfile -d '' argv < <(jq -j '.argv[] + "\u0000"' <<<"$call")
    result=$(bx run --json --untrusted --max-output 64Ki "$@" -- "${argv[@]}" < <(jq -j '.stdin // ""' <<<"$call"))
fi
# A malformed call has no result yet. bx run without a command prints a complete error result, so only its message is replaced.
[ -n "$result" ] || result=$(bx run --json | jq -c '.hint = null | .error = "a call is {\"argv\": [STRING...], \"stdin\": STRING}, each argument under 128Ki"')
printf '%s\n' "$result"
