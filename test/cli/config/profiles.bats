#!/usr/bin/env bats
# Profiles: finding, reading, extending and showing them.
load ../../support/helpers

# The effective policy, without the comments that say where each value is from.
policy() { bx profile show "$@" | sed -E 's/ +# [^"]*$//'; }
value() { policy "${@:2}" | sed -n "s/^$1 = //p" | paste -sd'|'; }
named() { mkdir -p "$HOME/.config/bx/profiles" && cat >"$HOME/.config/bx/profiles/$1.ini"; }
# rejects TEXT LINE...: a profile of these lines is refused with TEXT.
rejects() {
    printf '%s\n' "${@:2}" >bad.ini
    refused "$1" -p bad.ini
}

@test "the defaults are those of the manual" {
    assert_equal "$(value memory) $(value cpu) $(value pids) $(value timeout) $(value size) $(value output)" "1Gi 1.0 128 300s 512Mi 1Mi"
    assert_equal "$(value mode) $(value user) $(value trust) $(value chdir)" "cow|none|on 10001:10001 trusted /work"
}

@test "the built-in profiles" {
    run -0 bx profile list
    assert_equal "$(cut -d' ' -f1 <<<"$output" | paste -sd' ')" "default dev agent strict mcp"
    assert_equal "$(value workspace dev) $(value cpu dev) $(value timeout dev)" "git none none"
    assert_equal "$(value trust agent) $(value trust mcp) $(value workspace mcp)" "untrusted untrusted none"
    assert_equal "$(value memory strict) $(value cpu strict) $(value pids strict) $(value timeout strict)" "512Mi 0.5 64 30s"
    SECRET=1 TERM=vt100 run -0 bx run -p strict --trusted -c 'ls -A; env | cut -d= -f1 | sort'
    assert_equal "$(paste -sd' ' <<<"$output")" "BX_SANDBOX HOME PATH PWD USER"
}

@test "defaults, then extends, then the profile, then flags; and show says which" {
    named base <<<$'[resource_limits]\nmemory = 2Gi\npids = 10\ncpu = 2'
    named mine <<<$'[resource_limits]\npids = 20\ncpu = 3\n[sandbox]\nextends = base'
    run -0 bx profile show --cpus 4 -p mine --set resource_limits.output=2m
    for line in 'timeout = 300s +# default' 'memory = 2Gi +# .*/base.ini:2' 'pids = 20 +# .*/mine.ini:2' \
        'cpu = 4.0 +# --cpus' 'output = 2Mi +# --set'; do
        grep -qxE "$line" <<<"$output"
    done
}

@test "lists add up in three spellings, and an empty value clears them" {
    named base <<<$'[filesystem]\nro = /a\nro = /b, /c\nro = ["/d", "/e, f"]\nrw = /w'
    named mine <<<$'[sandbox]\nextends = base\n[filesystem]\nrw = []\nro = [\n  "/g",  # a note ]\n  "/h",\n]\nhide =\nhide = x'
    assert_equal "$(value ro -p mine --ro /i,j)" '/a|/b|/c|/d|"/e, f"|/g|/h|"/i,j"'
    assert_equal "$(value rw mine) $(value hide mine)" " x"
    assert_equal "$(value hide -p mine --set 'filesystem.hide="a, b"' --hide c,d)" 'x|a, b|["c,d"]'
}

@test "show prints a profile that gives the same policy" {
    options=(-p dev --ro 'a b:/x#y' --rw "it's" --tmpfs /t:1m --hide '[ab]*' -e $'A=x "y" \\ ; z\n' -e PASS=1 -e B= -e $'C=\u00a0' -e KEEP --set env.D=' d ')
    bx profile show "${options[@]}" >shown.ini
    diff <(policy "${options[@]}") <(policy -p shown.ini)
    for name in default agent strict mcp; do
        diff <(policy $name) <(policy -p <(bx profile show $name))
    done
}

@test "files as people save them give the same policy" {
    printf '[resource_limits]\nmemory = 512Mi\ntimeout = 90s\nrequire_hard = true\n[env]\nName = a b\n' >plain.ini
    same() { diff <(policy -p plain.ini) <(policy -p <(printf '%b' "$1")); }
    same '\xef\xbb\xbf[resource_limits]\r\nmemory = 512m\r\ntimeout = 90\r\nrequire_hard = yes\r\n[env]\r\nName = a b\r\n'
    same '  [ Resource_Limits ] ; note\n\tMEMORY=512MB# note\n    Timeout : 1m30s ; note\n Require-Hard: ON\n[ENV]\n  Name: "a b" # note'
    same "resource_limits.memory = '0.5 GiB'\rresource_limits.timeout\xc2\xa0=\xc2\xa01.5m\rresource_limits.require_hard=1\renv.Name = a b  \r"
    same "# $(printf '%0500d' 0) memory = 1\n$(<plain.ini)"
}

@test "a long line arrives whole" {
    long=$(seq 20000 | paste -sd-)
    printf '[env]\nLONG = %s\nNEXT = 1\n' "$long" >long.ini
    assert_equal "$(bx run -p long.ini printenv LONG NEXT)" "$long"$'\n1'
}

@test "an unknown key or a bad value: file, line and the nearest spelling" {
    rejects "bad.ini:3: unknown key 'resource_limits.memroy'; did you mean 'resource_limits.memory'?" '# note' '[resource_limits]' 'memroy = 1Gi'
    rejects "did you mean 'resource_limits.timeout'?" '[sandbox]' 'timeout = 5'
    rejects "did you mean 'filesystem.mode'?" '[filesytem]' 'mode = ro'
    rejects "bad.ini:2: filesystem.mode: 'cpoy' is not one of cow, copy, ro, rw; did you mean 'copy'?" '[filesystem]' 'mode = cpoy'
    rejects "did you mean '512Mi'?" 'resource_limits.memory = 512'
    rejects "is not a time" 'resource_limits.timeout = soon'
    rejects "out of range" 'resource_limits.timeout = 0'
    rejects "did you mean 'ptrace'?" 'security.seccomp_deny = ptarce'
    rejects "braces are not expanded" 'filesystem.hide = *.{key,crt}'
    rejects "a comment needs a space" 'filesystem.hide = a; the secret'
    rejects "would clear the list" 'filesystem.hide = #*#'
    rejects "at most 8 tmpfs" "filesystem.tmpfs = $(seq -f /%g:1m 9 | paste -sd,)"
    rejects "needs a value" 'resource_limits.memory ='
    rejects "not the name of a variable" '[env]' 'export A = 1'
}

@test "broken syntax is named with its line" {
    rejects "bad.ini:1: the section name has no closing ]" '[sandbox'
    rejects "bad.ini:3: expected KEY = VALUE" '[filesystem]' 'ro = /a' '   /b'
    rejects "bad.ini:2: filesystem.ro: a \" quote is not closed" '[filesystem]' 'ro = "/a'
    rejects "bad.ini:2: filesystem.ro:" '[filesystem]' 'ro = [/a,' 'mode = ro'
    rejects "bad.ini:2: env.A: the value starts with a [" '[env]' 'A = [x' '[filesystem]' 'mode = ro'
    printf '\xff\xfe[\0s\0' >wide.ini
    refused "UTF-16" -p wide.ini
    refused "larger than 1Mi" -p /dev/zero
}

@test "the five hardening measures have no off switch" {
    for setting in read_only_root_fs=false no_new_privileges=no cap_drop=NET_RAW user=0 user=5:0 user=root seccomp=unconfined; do
        refused "security.${setting%=*}" --set "security.$setting"
    done
    run -0 bx run --set security.read_only_root_fs=yes --set 'security.cap_drop=["ALL"]' --set security.seccomp=runtime/default true
}

@test "a profile of a later format is refused" {
    rejects "only version 1" 'sandbox.version = 2'
}

@test "a missing profile is refused with the nearest name" {
    refused "no profile is named 'dve'; did you mean 'dev'?" -p dve
    refused "cannot read the profile absent.ini" -p absent.ini
    BX_PROFILE=absent refused "BX_PROFILE: no profile"
    rejects "bad.ini:1: no profile is named 'absent'" 'sandbox.extends = absent'
}

@test "no file in the current directory is loaded unasked" {
    mkdir -p bx/profiles .config/bx/profiles
    echo env.FROM = project | tee default default.ini .bx.ini bx.ini base.ini bx/profiles/default.ini >.config/bx/profiles/default.ini
    run -1 bx run printenv FROM
    XDG_CONFIG_HOME=. run -1 bx run printenv FROM
    refused "-p ./base.ini" -p base
    named mine <<<'sandbox.extends = base.ini'
    refused "cannot read the profile" -p mine
    run -0 bx run -p ./default printenv FROM
}

@test "-p beats BX_PROFILE, which beats the user's default" {
    named default <<<$'sandbox.extends = default\nenv.FROM = default'
    named other <<<'env.FROM = other'
    assert_equal "$(bx run printenv FROM)" default
    assert_equal "$(BX_PROFILE=other bx run printenv FROM)" other
    assert_equal "$(BX_PROFILE=other bx run -p default printenv FROM)" default
    assert_has "built-in  (shadowed)" "$(bx profile list)"
}

@test "extends finds a file beside the profile, and refuses cycles and long chains" {
    for i in $(seq 17); do echo "sandbox.extends = $((i + 1)).ini" >"$OUTSIDE/$i.ini"; done
    echo 'resource_limits.pids = 7' >"$OUTSIDE/18.ini"
    assert_equal "$(value pids -p "$OUTSIDE/3.ini")" 7
    refused "more than 16 profiles" -p "$OUTSIDE/2.ini"
    echo 'sandbox.extends = 17.ini' >"$OUTSIDE/18.ini"
    refused "in a circle" -p "$OUTSIDE/17.ini"
}

@test "relative paths in a profile start at the current directory" {
    named mine <<<'filesystem.ro = ../outside:/data'
    assert_equal "$(bx run -p mine cat /data/canary)" canary
}

@test "check says ok, or what is wrong, for each file" {
    echo 'filesystem.mode = ro' >good
    echo 'filesystem.mode = or' >bad.ini
    run -0 bx profile check good
    assert_output "good: ok"
    run -125 bx profile check bad.ini good
    assert_has "bad.ini:1"
    assert_has "good: ok"
}

@test "the table spells each default as bx does, since the gate compares their texts" {
    run -0 bx profile show
    while read -r name default; do
        assert_has $'\n'"$name = $default"
    done < <(sed -nE 's/^KEY\(\w+, "\w+\.(\w+)", TYPE_(SIZE|DURATION|CORES|COUNT), "([^"]+)".*/\1 \3/p' "$SOURCE/cli/config/key_table.h")
}
