# A bats library that runs commands in a sandbox and checks what they did. It needs jq.
# Load it with: bats_load_library bx
# shellcheck shell=bash

bats_require_minimum_version 1.5.0

# bx_run [-N | !] [--separate-stderr] [OPTION...] [--] COMMAND [ARG...]
# Works like bats's `run`, but in a sandbox, and takes the options of `bx run`. Also sets $bx_result to the JSON result.
bx_run() {
    local bx_subcommand=(run)
    bx_capture "$@" || return
    # A test needs only the list of changes, which is in the result, so the kept run is discarded.
    if jq -e .changes <<<"$bx_result" >/dev/null; then bx discard "$(jq -r .id <<<"$bx_result")" 2>/dev/null; fi
}

# bx_start [OPTION...]: starts a sandbox that lasts, with the options of `bx start`, and sets $bx_sandbox to its name.
# Called in setup_file, it serves all the tests of the file. It ends with bx_stop, or else with the test or the file.
bx_start() {
    bx_sandbox=$(bx start --parent $$ "$@") && export bx_sandbox
}

# bx_exec [-N | !] [--separate-stderr] [OPTION...] [--] COMMAND [ARG...]
# Works like bx_run, but in that sandbox, and takes the options of `bx exec`.
bx_exec() {
    local bx_subcommand=(exec "${bx_sandbox:?call bx_start first}")
    bx_capture "$@"
}

# bx_stop: ends that sandbox, and discards its changes.
bx_stop() {
    [ -z "${bx_sandbox-}" ] || bx stop --discard "$bx_sandbox" || return
    bx_sandbox=
}

# For bx_run and bx_exec.
bx_capture() {
    local own=() file
    while [[ ${1-} =~ ^(-[0-9]+|!|--separate-stderr|--keep-empty-lines)$ ]]; do own+=("$1") && shift; done
    file=$(mktemp -p "${BATS_TEST_TMPDIR:-$BATS_FILE_TMPDIR}")
    bx_result=
    run "${own[@]}" bx "${bx_subcommand[@]}" --quiet --result /dev/fd/9 "$@" 9>"$file" || return
    bx_result=$(<"$file")
}

# bx_assert JQ_FILTER [JQ_OPTION...]: checks that the filter is true of the last result.
bx_assert() {
    [ -n "${bx_result-}" ] && jq -e "$@" <<<"$bx_result" >/dev/null && return
    echo "${FUNCNAME[1]}: expected ${bx_expected-$1}, and the result has:" >&2
    jq '{status, exit_code, error, denials, changes}' <<<"${bx_result-}" >&2
    return 1
}

# shellcheck disable=SC2016  # the variables are jq's
{
    # bx_assert_status STATUS: checks the run's status, which is exited, timeout, memory_limit, denied and so on.
    bx_assert_status() { bx_expected="the status $1" bx_assert '.status == $status' --arg status "$1"; }

    # bx_assert_denied KIND [WHAT]: checks that bx refused something of this kind, or exactly WHAT.
    bx_assert_denied() {
        bx_expected="a denial of $*" bx_assert 'any(.denials[]; .kind == $kind and (.what == $what or $what == ""))' --arg kind "$1" --arg what "${2-}"
    }

    bx_refute_denials() { bx_expected="no denial" bx_assert '.denials == []'; }

    # bx_assert_changed PATH [added|modified|deleted]: after `bx_run --keep`, checks that the command changed PATH.
    bx_assert_changed() {
        bx_expected="$1 to be ${2-changed} (under --keep)" bx_assert 'any(.changes[]?; .path == $path and (.change == $how or $how == ""))' --arg path "$1" --arg how "${2-}"
    }

    # bx_assert_only_changed [PATH...]: after `bx_run --keep`, checks that the command changed these paths and no
    # others. Directories are not counted.
    bx_assert_only_changed() {
        bx_expected="changes to just: $* (under --keep)" bx_assert '.changes and ([.changes[] | select(.type != "directory").path] | sort) == ($paths | split("\n") | sort)' \
            --arg paths "$(printf '%s\n' "$@")"
    }
}
