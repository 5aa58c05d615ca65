# Loaded by every suite. Each test gets a home, a project to start in, and a directory outside both.
# shellcheck shell=bash

bats_require_minimum_version 1.5.0

SOURCE=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
BUILD=${BX_TEST_BUILD:-$SOURCE/build}
PROBE=$BUILD/probe
# Set for the suites that several backends share.
BACKEND=${BX_TEST_BACKEND-}
# "warm" is gVisor with a pool that is full before each run.
WARM=
[ "$BACKEND" != warm ] || BACKEND=gvisor WARM=true
# With "live-container" and its like, each run is a command in a live sandbox.
LIVE=
[[ $BACKEND != live-* ]] || BACKEND=${BACKEND#live-} LIVE=true

common_setup() {
    CALLER_HOME=$HOME
    PROJECT=$BATS_TEST_TMPDIR/project
    OUTSIDE=$BATS_TEST_TMPDIR/outside
    export HOME=$BATS_TEST_TMPDIR/home PATH=$BUILD:$PATH LC_ALL=C.UTF-8
    [ -z "${BX_TEST_DELEGATED-}" ] || PATH=$SOURCE/test/kernel/scoped:$PATH
    [ -z "$WARM" ] || export PATH=$SOURCE/test/backends/runtime/pool/warm:$PATH BX_TEST_BUILD=$BUILD
    [ -z "$LIVE" ] || export PATH=$SOURCE/test/support/live:$PATH BX_TEST_BUILD=$BUILD
    unset BX_PROFILE BX_SESSION BX_CEILING BX_TOKEN "${!XDG_@}" "${!GIT_@}"
    mkdir "$HOME" "$PROJECT" "$OUTSIDE"
    printf '[user]\nname = Test User\nemail = test@example.com\n' >"$HOME/.gitconfig"
    echo canary >"$OUTSIDE/canary"
    STARTED=()
    if [ -n "$BACKEND" ]; then
        export BX_PROFILE=$BATS_TEST_TMPDIR/backend.ini
        echo "sandbox.backend = $BACKEND" >"$BX_PROFILE"
    fi
    cd "$PROJECT" || return
    # Shares the result of test/run's probe of runsc, which each new home would otherwise repeat.
    if [[ $BACKEND == gvisor && -d ${BX_TEST_CACHE-}/bx/runsc ]]; then
        mkdir -p "$HOME/.cache/bx"
        cp -a "$BX_TEST_CACHE/bx/runsc" "$HOME/.cache/bx"
    fi
    needs_engine "$BACKEND"
}

common_teardown() {
    [ ! -d "${XDG_STATE_HOME:-$HOME/.local/state}/bx/live" ] || "$BUILD/bx" stop --all --discard 2>/dev/null || true
    [ ${#STARTED[@]} = 0 ] || { kill -KILL "${STARTED[@]}" && wait "${STARTED[@]}"; } 2>/dev/null || true
    chmod -R u+rwX "$BATS_TEST_TMPDIR" 2>/dev/null || true
    [ -z "$WARM" ] || all_were_warm
}

# Checks that every run was warm, except those that failed to start and were retried cold, and in tests that set COLD.
all_were_warm() {
    local log=$BATS_TEST_TMPDIR/home/.local/state/bx/audit.jsonl cold
    XDG_RUNTIME_DIR=$BATS_TEST_TMPDIR "$BUILD/bx" pool stop
    [[ -e $log && -z ${COLD-} ]] || return 0
    cold=$(jq -c 'select(.backend == "gvisor" and .status != "error" and .warm == false).command' "$log")
    [ -z "$cold" ] || fail "these ran cold: $cold"
}

setup() { common_setup; }
teardown() { common_teardown; }

# Every result goes to a file of its own there, for test/run to check against the schema.
result_file() { /usr/bin/mktemp -p "${BX_TEST_RESULTS:-$BATS_TEST_TMPDIR}"; }

bx() {
    [[ ${1-} =~ ^(run|exec)$ && " $* " == *" --json "* && -p /dev/stdout ]] || { command bx "$@"; return; }
    command bx "$@" | /usr/bin/tee "$(result_file)"
    return "${PIPESTATUS[0]}"
}

# on BACKEND...: whether this run is on one of them, for the differences that bx-backends(7) lists.
on() { [[ " $* " == *" ${BACKEND:-container} "* ]]; }

# A test of something that only a run does is not played again in a live sandbox.
only_for_runs() { [ -z "$LIVE" ]; }

# For tests of toolchains that live in the real home directory. The audit log stays the test's own.
use_real_home() {
    export XDG_STATE_HOME=$HOME/.local/state
    HOME=$CALLER_HOME
}

fail() {
    printf '%s\n' "$@" >&2
    return 1
}

# bx exits 125, 126 or 127 when the command never ran, which would satisfy any check that something
# did not happen. So `run` and `run !` fail on those three, and a test that expects one says `run -125`.
# `run_any_status` is bats's own `run`, for the few tests that look at $status themselves.
eval "run_any_status() $(declare -f run | tail -n +2)"
run() {
    run_any_status "$@" || return
    [[ $1 =~ ^-[0-9]+$ || ($1 == --* && ${2-} =~ ^-[0-9]+$) ]] || ((status < 125 || status > 127)) ||
        fail "exit $status, so the command never ran: $*" "${output-}" "${stderr-}"
}

assert_equal() { [ "$1" = "$2" ] || fail "expected: $2" "     got: $1"; }
assert_output() { assert_equal "$output" "$1"; }
assert_has() { [[ -n $1 && ${2-$output} == *"$1"* ]] || fail "expected to find: $1" "in: ${2-$output}"; }
# assert_lacks WORD [TEXT]: TEXT must not be empty, which it is when the command that made it failed.
assert_lacks() {
    [[ -n ${2-${output+set}} ]] || fail "there is nothing to look for $1 in" || return
    [[ ${2-$output} != *"$1"* ]] || fail "did not expect: $1" "in: ${2-$output}"
}
assert_one_line() { [[ $output != *$'\n'* && -n $output ]] || fail "expected one line: $output"; }
# assert_json FILTER: $output holds JSON, and the jq filter gives at least one value, and only true ones.
assert_json() {
    echo "$output" >"$(result_file)"
    jq -en "[inputs | ($1)] | length > 0 and all" <<<"$output" >/dev/null || fail "not true: $1" "of: $output"
}
assert_denied() { assert_json "any(.denials[]; .kind == \"$1\" and .what == \"$2\")"; }

# refused TEXT BX_ARGUMENT...: exits 125, says TEXT, and runs nothing.
refused() {
    local text=$1
    shift
    run -125 bx run "$@" -- echo it-ran
    assert_has "$text"
    assert_lacks it-ran
}

# probe [BX_OPTION... --] ACTION...: runs the probe in a sandbox, with the result as JSON.
probe() {
    local options=()
    if [[ $1 == -* ]]; then
        while [ "$1" != -- ]; do options+=("$1") && shift; done
        shift
    fi
    bx run --json --ro "$PROBE:/opt/probe" "${options[@]}" -- /opt/probe "$@"
}

# live [OPTION...]: starts the sandbox "box", or the one that --name names. It ends with the test, however that ends.
# On the second test host a user's workspace is a copy, and the first command gets a notice of that.
live() {
    local name
    name=$(bx start --name box --parent "$$" "$@") || return
    [[ -z ${BX_TEST_DELEGATED-} || $UID == 0 ]] || bx exec "$name" true </dev/null 2>/dev/null || true
}
# inside [EXEC_OPTION...] TEXT: runs shell text in it.
inside() { bx exec box "${@:1:$#-1}" -c "${*: -1}" </dev/null; }
# listed FIELD [NAME]: that field of its row in bx ls.
listed() { bx ls --json | jq -r --arg name "${2:-box}" ".sandboxes[] | select(.name == \$name).$1"; }

# start COMMAND...: in the background, as $PID, with the usual signal dispositions. Ended at teardown.
start() {
    env --default-signal "$@" 3>&- &
    PID=$!
    STARTED+=("$PID")
}

# finish: waits for $PID, and sets $status.
finish() {
    status=0
    wait "$PID" || status=$?
    STARTED=("${STARTED[@]/#$PID/}")
    read -ra STARTED <<<"${STARTED[*]}"
}

# eventually COMMAND...: succeeds within a minute, which an emulated guest can need.
eventually() {
    local end=$((SECONDS + 60))
    until "$@"; do
        [ "$SECONDS" -lt "$end" ] || fail "never true: $*" || return
        sleep 0.02
    done
}

descendants() {
    local child
    for child in $(pgrep -P "$1"); do echo "$child" && descendants "$child"; done
}

# Prints a sleep time that no other process on the machine has, by which a test finds its own process.
marker() { echo "40.$RANDOM$RANDOM"; }
sleeping() { pgrep -f "^sleep $1\$" >/dev/null; }
gone() { ! sleeping "$1"; }

# listen_on PATH: a Unix socket, abstract if it starts with "@", that accepts and says nothing.
listen_on() {
    start python3 -c '
import socket, sys, time
server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1].replace("@", "\0", 1) if sys.argv[1][0] == "@" else sys.argv[1])
server.listen(50)
time.sleep(40)' "$1"
    eventually "$PROBE" connect "$1" >/dev/null
}

# serve_on_loopback: the same over TCP, at $PORT.
serve_on_loopback() {
    start python3 -u -c '
import socket, time
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
time.sleep(40)' >"$OUTSIDE/port"
    eventually test -s "$OUTSIDE/port"
    PORT=$(<"$OUTSIDE/port")
}

commit_all() {
    git init -q -b main .
    git add -A -f
    git commit -qm start --allow-empty
}

# A digest of every name, mode and byte below the current directory.
tree_digest() { (find . -printf '%p %m %y %l\n' | sort && find . -type f -exec sha256sum {} + | sort) | sha256sum; }

# lacking WHAT: skips the test, except in CI, where that is a failure.
lacking() {
    [ -z "${CI-}" ] || fail "$1 is not installed" || return
    skip "$1 is not installed"
}
needs() { command -v "$1" >/dev/null || lacking "$1"; }

needs_engine() {
    case $1 in
    gvisor) needs runsc ;;
    microvm)
        [ -e "${BX_TEST_GUEST-}/bx/vm/v1/guest.json" ] || lacking "QEMU, or a kernel for it," || return
        # Every test shares one guest, with or without its environment.
        export XDG_DATA_HOME=$BX_TEST_GUEST
        mkdir -p "$HOME/.local/share/bx"
        ln -s "$BX_TEST_GUEST/bx/vm" "$HOME/.local/share/bx/vm"
        ;;
    wasm) [[ -e $BUILD/libwasmtime.so && -e $BUILD/portable.wasm ]] || lacking "Wasmtime, or clang for wasm32," ;;
    esac
}
