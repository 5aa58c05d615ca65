#!/usr/bin/env bats
# Promises of bx-gate(7) that no other file covers.
load ../../support/helpers
load ../../support/gate

@test "a refusal has one denial, and is logged" {
    ini ceiling 'tools.deny = id'
    denied ceiling filesystem.mode --ceiling "$OUTSIDE/ceiling.ini" --write --net host id
    assert_json '.denials | length == 1'
    denied tool 'deny = id' --ceiling "$OUTSIDE/ceiling.ini" id
    bx run --ceiling "$OUTSIDE/ceiling.ini" true
    assert_equal "$(events)" "refusal refusal start end"
}

@test "a rule may hold a comma, a class of characters and a quoted star" {
    ini rules '[tools]' 'allow = ["echo -d, *"]' 'allow = echo [ab]x' "allow = echo star '*'"
    export BX_PROFILE=$OUTSIDE/rules.ini
    bx run echo -d, any
    bx run echo ax
    bx run echo star '*'
    for arguments in -d cx 'star x'; do eval "denied tool 'no allow rule' echo $arguments"; done
}

@test "what is typed before the question is no answer" {
    ask() {
        python3 -c '
import os, pty, sys
go, going = os.pipe()
child, terminal = pty.fork()
if child == 0:
    os.read(go, 1)
    os.execvp("bx", ["bx", "run", "--set", "gate.approve_from=L0", "true"])
os.write(terminal, b"y\n")
shown = b""
while b"y" not in shown:
    shown += os.read(terminal, 65536)
os.write(going, b".")
while not shown.endswith(b"[y/N] "):
    shown += os.read(terminal, 65536)
os.write(terminal, sys.argv[1].encode() + b"\n")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))' "$1"
    }
    run -126 ask n
    run -0 ask YES
}

@test "a ceiling without a workspace allows the current directory, wherever that is" {
    ini open 'resource_limits.pids = 50'
    ini named "filesystem.workspace = $PROJECT"
    cd "$OUTSIDE"
    bx run --ceiling open.ini cat canary
    denied ceiling filesystem.workspace --ceiling named.ini cat canary
    run -0 bx profile show --ceiling open.ini
    assert_has "pids = 50"
}

@test "under allow rules or a token, no image and no mount takes the place of a program" {
    bx token keygen >/dev/null
    mkdir -p .venv/bin other
    ini ceiling 'tools.allow = true'
    PATH=$PROJECT/.venv/bin:$PATH
    for bound in "ceiling --ceiling=$OUTSIDE/ceiling.ini" "token --token=$(bx token issue --tool true)"; do
        denied "${bound% *}" sandbox.image "${bound#* }" --image other true
        denied "${bound% *}" filesystem.ro "${bound#* }" --ro other:./.venv/bin true
        bx run "${bound#* }" --ro other:./elsewhere true
    done
}

@test "a token holds a variable's value and not a secret's, and verifying does not spend it" {
    bx token keygen >/dev/null
    token=$(KEY=hunter2 bx token issue --once --ttl 366d -e WORD=plain --secret KEY@a.test --tool true)
    run -125 bx token issue --ttl 367d --tool true
    bx token verify "$token"
    run -0 bx token verify "$token"
    assert_has plain
    assert_lacks hunter2
    KEY=hunter2 bx run --token "$token" --net none true
    denied token reused --token "$token" --net none true
}

@test "a token's certificates and secrets cannot be moved behind a link" {
    bx token keygen >/dev/null
    for setting in "network.ca_file=$OUTSIDE/file" "secret.KEY.from=file:$OUTSIDE/file"; do
        rm -f "$OUTSIDE/file" && touch "$OUTSIDE/file"
        token=$(bx token issue --set "$setting" --tool true)
        bx run --token "$token" true
        ln -sf canary "$OUTSIDE/file"
        denied token moved --token "$token" true
    done
}

@test "a key in /etc/bx/keys is trusted" {
    bx token keygen >"$OUTSIDE/key"
    token=$(bx token issue --tool true)
    # /etc is empty in a namespace of the test's own.
    verify_with() {
        local namespaces=(unshare --mount)
        [ "$(id -u)" = 0 ] || namespaces+=(--map-current-user --keep-caps)
        HOME=$PROJECT "${namespaces[@]}" sh -c 'mount -t tmpfs none /etc && mkdir -p /etc/bx/keys && cp "$0" /etc/bx/keys/team.pub && bx token verify "$1"' "$1" "$token"
    }
    run -0 verify_with "$OUTSIDE/key"
    run -126 verify_with "$OUTSIDE/canary"
}
