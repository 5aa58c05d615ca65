#!/usr/bin/env bats
# Ceilings, and the comparison of profiles.
load ../../support/helpers
load ../../support/gate

setup() {
    common_setup
    mkdir "$OUTSIDE/data" "$OUTSIDE/out"
    ini ceiling "filesystem.workspace = $PROJECT" "filesystem.ro = $OUTSIDE/data" "filesystem.rw = $OUTSIDE/out" \
        'network.egress_allowlist = *.example.test, db.test:5432' 'resource_limits.memory = 256Mi'
    export BX_CEILING=$OUTSIDE/ceiling.ini
}

add_to_ceiling() { printf '%s\n' "$@" >>"$BX_CEILING"; }

@test "what the ceiling has may be asked for, and nothing is granted unasked" {
    run -0 bx run --json --ro "$OUTSIDE/out" --ro "$OUTSIDE/data" --allow-host a.example.test --allow-host '*.b.example.test' -m 64Mi true
    run -0 bx run --json test ! -e "$OUTSIDE/data"
    assert_json '.level == "L1" and .limits.memory.value == 268435456'
}

@test "every widening is refused by its key, and passes without the ceiling" {
    while read -r key options; do
        eval "denied ceiling $key $options true"
        BX_CEILING='' eval "run -0 bx run $options true"
    done <<END
filesystem.mode --write
filesystem.workspace -w $OUTSIDE
filesystem.ro --ro $OUTSIDE/data/..
filesystem.rw --rw $OUTSIDE/data
filesystem.hide --hide '!.env'
filesystem.hide --set filesystem.hide= --hide '!*'
filesystem.cache --cache name:/cache
filesystem.copy_in --copy-in $OUTSIDE/canary
filesystem.copy_out --copy-out .:$OUTSIDE/data
filesystem.package_caches --set filesystem.package_caches=cow
filesystem.size --disk 1Gi
env.pass -e 'AWS_*'
network.mode --net host
network.egress_allowlist --allow-host example.test
network.egress_allowlist --allow-host db.test
network.add_host --add-host a.example.test:127.0.0.1
secret.NAME.hosts --secret HOME@a.example.test
security.seccomp_allow --set security.seccomp_allow=mbind
resource_limits.memory -m none
resource_limits.timeout -t 1h
END
}

@test "a link cannot lead out of a grant, and what the ceiling hides stays hidden through every grant" {
    ln -s "$OUTSIDE" "$OUTSIDE/data/up"
    denied ceiling filesystem.ro --ro "$OUTSIDE/data/up" true
    mkdir -p deep/private
    echo hunter2 | tee .env >deep/private/key
    add_to_ceiling 'filesystem.hide = deep/private'
    denied ceiling filesystem.ro --ro .env true
    denied ceiling filesystem.workspace -w deep/private true
    run bx run -w none --ro "$PROJECT:/p" --ro "$PROJECT/deep:/d" cat /p/.env /d/private/key
    assert_lacks hunter2
    BX_CEILING='' run -0 bx run -w none --ro "$PROJECT/deep:/d" cat /d/private/key
}

@test "a result is written only where the ceiling allows" {
    run -126 bx run --result "$OUTSIDE/canary" true
    run -125 bx run --result "$OUTSIDE/canary" --bogus true
    run -126 bx run --result "/proc/self/fd/../root$OUTSIDE/canary" true
    run -125 bx run --result /dev/fd/4 true 4<"$OUTSIDE/canary"
    assert_equal "$(<"$OUTSIDE/canary")" canary
    BX_CEILING='' refused "belongs to bx itself" --result "$(log_file)"
    refused "is not a valid profile" -p "$OUTSIDE/canary"
    assert_lacks "'canary'"
    run -126 bx run --result "$OUTSIDE/out/result" --write true
    output=$(<"$OUTSIDE/out/result")
    assert_json '.status == "denied"'
}

@test "a ceiling can force untrusted, tokens, auditing and tool rules" {
    needs runsc
    add_to_ceiling 'sandbox.trust = untrusted' 'tools.deny = id' 'audit.mode = required'
    run -0 bx run --json true
    assert_json '.trust == "untrusted" and .backend == "gvisor"'
    denied ceiling sandbox.trust --trusted true
    denied ceiling audit.mode --set audit.mode=off true
    denied tool 'deny = id' --set tools.deny= id
    add_to_ceiling 'gate.require_token = true'
    denied token missing true
}

@test "no flag, profile or later ceiling chooses the approver, or a program to run on the host" {
    approver 0
    add_to_ceiling 'gate.approve_from = L1'
    ini own "gate.approver = $APPROVER" 'gate.approve_from = never'
    denied ceiling gate.approver --set "gate.approver=$APPROVER" true
    denied ceiling gate.approve_from -p "$OUTSIDE/own.ini" true
    run -126 setsid -w bx run --ceiling "$OUTSIDE/own.ini" true
    add_to_ceiling 'secret.KEY.hosts = a.example.test' 'gate.widening = ask' "gate.approver = $APPROVER"
    denied ceiling secret.NAME.from --secret KEY@a.example.test --set "secret.KEY.from=command:$APPROVER" true
    [ ! -e "$OUTSIDE/requests" ]
    run -0 bx run true
    [ -s "$OUTSIDE/requests" ]
}

@test "a widening needs approval if the ceiling says so, and every ceiling must be met" {
    approver 0
    add_to_ceiling 'gate.widening = ask' "gate.approver = $APPROVER"
    run -0 bx run --write touch made
    output=$(<"$OUTSIDE/requests")
    assert_json '.concerns[0] | contains("does not allow filesystem.mode")'
    ini second 'resource_limits.pids = 50'
    denied ceiling filesystem.mode --ceiling "$OUTSIDE/second.ini" --write touch other
    approver 1
    run -126 bx run --write touch other
    assert_equal "$(ls)" made
}

@test "approving one widening relaxes nothing else" {
    approver 0
    mkdir locked
    add_to_ceiling 'gate.widening = ask' "gate.approver = $APPROVER" 'filesystem.mode = rw' "filesystem.ro = $PROJECT/locked"
    run -1 bx run --write -t 1h touch made locked/made
    assert_equal "$(find . -type f)" ./made
    run -0 bx run --write --rw locked touch locked/made
}

@test "under allow rules, no flag puts another program in a listed one's place" {
    add_to_ceiling 'tools.allow = id'
    mkdir bin && printf '#!/bin/sh\necho other\n' >bin/id && chmod +x bin/id
    denied ceiling env.NAME -e PATH=/work/bin id
    denied ceiling env.NAME -e LD_PRELOAD=./own.so id
    denied ceiling filesystem.ro --ro bin/id:/usr/bin/id id
    run -0 bx run -e OTHER=1 --ro bin:/data id
    BX_CEILING='' run -0 bx run --ro bin/id:/usr/bin/id id
    assert_output other
}

@test "the machine's ceiling holds without any variable, and one that cannot be read stops every run" {
    # /etc is empty in a namespace of the test's own.
    on_machine() {
        local namespaces=(unshare --mount) plain=()
        [ "$(id -u)" = 0 ] || { namespaces+=(--map-current-user --keep-caps) && plain=(setpriv --ambient-caps -all --inh-caps -all); }
        env -u BX_CEILING "${namespaces[@]}" sh -c 'mount -t tmpfs none /etc && mkdir /etc/bx && cp -P "$0" /etc/bx/ceiling.ini && exec "$@"' "$1" "${plain[@]}" "${@:2}"
    }
    run -126 on_machine "$BX_CEILING" bx run --write true
    assert_has "/etc/bx/ceiling.ini does not allow filesystem.mode"
    run -0 on_machine "$BX_CEILING" bx run true
    ln -s absent "$OUTSIDE/dangling"
    run -125 on_machine "$OUTSIDE/dangling" bx run true
    BX_CEILING=$OUTSIDE/absent.ini refused "cannot use the ceiling"
}

@test "profile diff tells narrower from wider, key by key" {
    ini a "filesystem.rw = $OUTSIDE" 'resource_limits.memory = 1Gi' 'network.egress_allowlist = a.test'
    ini b "filesystem.ro = $OUTSIDE/data" 'resource_limits.memory = 2Gi' 'network.egress_allowlist = a.test:443'
    cd "$OUTSIDE/out"
    run -1 bx profile diff ../a.ini ../b.ini
    assert_output "narrower  filesystem.rw: only ../a.ini has writing $OUTSIDE
narrower  network.egress_allowlist: only ../a.ini has a.test
wider     resource_limits.memory: only ../b.ini has 2Gi"
    run -0 bx profile diff default strict
    assert_has "narrower  sandbox.trust"
    mkdir locked
    ini a 'filesystem.mode = rw' 'filesystem.ro = locked' 'tools.allow = git *'
    ini b 'filesystem.mode = rw' 'tools.allow = git status, git log *'
    run -1 bx profile diff ../a.ini ../b.ini
    assert_output "wider     filesystem.ro: only ../b.ini has writing $PWD/locked
narrower  tools.allow: only ../a.ini has git *"
    run -0 bx profile diff dev dev
    assert_output ""
}

@test "whatever passes a random ceiling reads and writes nothing that the ceiling does not grant" {
    unset BX_CEILING
    run -0 python3 "$SOURCE/test/cli/gate/within.py" "$OUTSIDE" "${SEED:-$RANDOM}" 25
}
