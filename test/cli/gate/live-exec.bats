#!/usr/bin/env bats
# Each command in a live sandbox is judged by what the sandbox was started under.
load ../../support/helpers
load ../../support/gate

@test "the tool rules of the profile and of the ceiling judge every command" {
    ini ceiling 'tools.deny = touch secret'
    live --write --ceiling <(cat "$OUTSIDE/ceiling.ini" && echo 'filesystem.mode = rw') --set 'tools.allow=touch *' --set $'tools.deny=touch \xff%41'
    in_box touch made
    in_box touch $'\xff'A
    stopped tool 'no allow rule' rm made
    stopped tool 'no allow rule' --detach rm made
    stopped tool 'no allow rule' -c 'touch other'
    stopped tool 'deny = touch secret' touch secret
    run -126 in_box touch $'\xff%41'
    assert_equal "$(find . -type f | wc -l)" 2
}

@test "a ceiling holds as it was at the start, whatever becomes of its file" {
    ini ceiling 'tools.deny = id'
    live --ceiling "$OUTSIDE/ceiling.ini"
    rm "$OUTSIDE/ceiling.ini"
    stopped tool 'deny = id' id
    in_box true
}

@test "under allow rules, no command can start another program, or one that it has written" {
    printf '#!/bin/sh\necho listed\n' >listed
    chmod +x listed
    attempts() {
        run_any_status inside "$@" 'id >/dev/null && echo unlisted; for d in /tmp . ~; do cp /bin/cp $d/own && $d/own --version >/dev/null && echo written; done; ./listed' 2>/dev/null
        grep -x 'unlisted\|written\|listed' <<<"$output" | xargs
    }
    live
    assert_equal "$(attempts)" "unlisted written written written listed"
    restart --set 'tools.allow=sh -c *, ./listed' --set tools.helpers=cp
    assert_equal "$(attempts), $(attempts), $(attempts --persist)" "listed, listed, listed"
    run -0 in_box ./listed
    assert_output listed
    inside 'cp listed /tmp/listed'
    run -126 in_box --chdir /tmp ./listed
    assert_has "cannot execute"
}

@test "an ask rule asks the sandbox's approver each time, and shows it the whole sandbox" {
    approver 0 "test ! -e $OUTSIDE/no || exit 1"
    live --write --set "gate.approver=$APPROVER" --set tools.ask=touch -e FIRST=hunter2
    in_box true
    run -0 in_box --json -e SECOND=hunter3 touch one
    assert_json '.level == "L3"'
    touch "$OUTSIDE/no"
    stopped approval 'it matches `ask = touch`' touch two
    stopped approval 'it matches `ask = touch`' --persist touch two
    assert_equal "$(ls) $(requests)" "one 3"
    run -0 head -1 "$OUTSIDE/requests"
    assert_json '.command == ["touch", "one"] and .sandbox == "box" and .subcommand == "exec" and .level == "L3" and .policy["filesystem.mode"] == "rw"'
    assert_json '.policy["env.NAME"] == ["FIRST", "SECOND"] and .paths == [{path: "'"$PROJECT"'", access: "write"}]'
    assert_lacks hunter
}

@test "an ask rule asks on the command's own terminal, and max_level refuses it" {
    live --write --set tools.ask=touch
    run -126 setsid -w bx exec box touch made
    assert_has "no terminal to ask on"
    answer() { eventually grep -qs 'Allow it' "$OUTSIDE/screen" && echo "$1" && eventually grep -qs ^status "$OUTSIDE/screen"; }
    for reply in n y; do
        [ ! -e made ]
        rm -f "$OUTSIDE/screen"
        answer "$reply" | script -qfc 'bx exec box touch made; echo status $?' "$OUTSIDE/screen" >/dev/null
    done
    [ -e made ]
    assert_has "sandbox   box" "$(<"$OUTSIDE/screen")"
    assert_has "writes    $PROJECT" "$(<"$OUTSIDE/screen")"
    restart --set tools.ask=touch --set gate.max_level=L2
    stopped ceiling gate.max_level touch made
}

@test "--persist is shell text, so a function cannot pass for an allowed program" {
    live --set 'tools.allow=ls *, sh -c "ls() { echo function; }"' --set 'tools.deny=rm'
    inside --persist 'ls() { echo function; }'
    stopped tool 'no allow rule' --persist ls
    run -0 in_box ls /usr/bin/ls
    assert_output /usr/bin/ls
    # The shell evaluates the value of some variables.
    stopped tool 'no allow rule' --persist -e 'OPTIND=a[$(id)]' -c 'ls() { echo function; }'

    restart --set 'tools.deny=rm, echo "a b"'
    run -0 in_box --persist -e WORD=rm echo a b
    assert_output "a b"
    stopped tool 'deny = rm' --persist rm file
    stopped tool 'deny = rm' --persist -c 'cd /tmp; rm file'
    stopped tool 'deny = rm' --persist --detach -c 'rm file'
    stopped tool 'deny = echo \"a b\"' --persist echo 'a b'
}

@test "-e passes only what the sandbox's bounds pass" {
    export GIVEN=yes PRIVATE=hunter2
    ini ceiling 'env.pass = GIVEN'
    live --ceiling "$OUTSIDE/ceiling.ini"
    run -0 inside -e GIVEN -e OWN=set -e PATH=/usr/bin 'echo $GIVEN $OWN'
    assert_output "yes set"
    stopped ceiling env.pass -e PRIVATE env
    stopped ceiling env.pass -e '*' env
    stopped ceiling env.pass --persist -e PRIVATE env
    bx token keygen >/dev/null
    restart --token "$(bx token issue --tool env)"
    stopped token env.pass -e GIVEN env
    restart
    run -0 in_box -e PRIVATE printenv PRIVATE
    assert_output hunter2
}

@test "-e cannot change what the name of an allowed program stands for" {
    bx token keygen >/dev/null
    ini ceiling 'tools.allow = env' 'env.pass = LD_BIND_NOW'
    live --set tools.allow=env
    for variable in PATH=/tmp LD_PRELOAD=/tmp/own.so PATH '*'; do stopped tool env.NAME -e "$variable" env; done
    in_box -e OTHER=1 env
    restart --ceiling "$OUTSIDE/ceiling.ini"
    stopped ceiling env.NAME -e PATH=/tmp env
    LD_BIND_NOW=1 stopped ceiling env.NAME -e LD_BIND_NOW env
    restart --token "$(bx token issue --tool env)"
    stopped token env.NAME -e PATH=/tmp env
    restart --set tools.deny=id
    in_box -e PATH=/usr/bin -e LD_BIND_NOW=1 env
}

@test "-e never passes a secret's source, or the caller's token" {
    export KEY=hunter2 SOURCE_OF_OTHER=hunter3 OWN_SOURCE=hunter4 PLAIN=passed
    live --secret KEY@a.test --set secret.OTHER.from=env:SOURCE_OF_OTHER
    run -0 in_box -e '*' -e KEY -e SOURCE_OF_OTHER env
    assert_has PLAIN=passed
    assert_lacks hunter2
    assert_lacks hunter3

    ini ceiling 'env.pass = *' 'secret.OWN.from = env:OWN_SOURCE'
    restart --ttl 5m
    run -0 in_box --ceiling "$OUTSIDE/ceiling.ini" -e 'OWN_*' -e PLAIN env
    assert_has PLAIN=passed
    assert_lacks hunter4

    bx token keygen >/dev/null
    token=$(bx token issue -e 'BX_*' --tool env)
    restart --token "$token"
    BX_TOKEN=$token BX_OTHER=passed run -0 in_box -e 'BX_*' env
    assert_has BX_OTHER=passed
    assert_lacks bx1.
}

@test "-e leaves the placeholder of a secret that comes from a file" {
    echo hunter2 >"$OUTSIDE/key"
    export KEY=hunter2 PLAIN=passed
    live --secret KEY@a.test --set "secret.KEY.from=file:$OUTSIDE/key"
    for pattern in KEY '*'; do
        run -0 in_box -e "$pattern" -e PLAIN env
        assert_has PLAIN=passed
        assert_has KEY=bx_placeholder_
        assert_lacks hunter2
    done
}

@test "-t and --max-output stay within the bounds, or need approval where the ceiling asks" {
    ini ceiling 'resource_limits.timeout = 1h' 'resource_limits.output = 2Mi'
    live --ceiling "$OUTSIDE/ceiling.ini"
    in_box -t 1h --max-output 2Mi true
    stopped ceiling resource_limits.timeout -t 2h true
    stopped ceiling resource_limits.timeout -t none --detach true
    stopped ceiling resource_limits.output --max-output 3Mi true
    approver 0
    ini asking 'gate.widening = ask' "gate.approver = $APPROVER"
    restart --ceiling "$OUTSIDE/asking.ini" -m 2Gi
    in_box true
    assert_equal "$(requests)" 1
    in_box --max-output 3Mi true
    assert_equal "$(requests)" 2
}

@test "--result writes only where the sandbox's bounds allow" {
    mkdir "$OUTSIDE/results"
    ini ceiling "filesystem.rw = $OUTSIDE/results"
    live --ceiling "$OUTSIDE/ceiling.ini" --set tools.deny=id
    stopped ceiling --result --result "$OUTSIDE/canary" true
    run -125 bx exec box --result "$OUTSIDE/canary" --no-such-flag true
    run -125 bx exec missing --result "$OUTSIDE/canary" true
    assert_equal "$(<"$OUTSIDE/canary")" canary
    run -126 in_box --result "$OUTSIDE/results/one" id
    run -125 bx exec missing --result /dev/fd/7 true 7>"$OUTSIDE/two"
    assert_equal "$(jq -r .status "$OUTSIDE/results/one" "$OUTSIDE/two" | xargs)" "denied error"
}

@test "--result goes neither where the sandbox can write, nor through a link that it has made" {
    live --write
    inside "ln -s $OUTSIDE/canary link"
    cd "$HOME"
    run -125 in_box --result "$PROJECT/link" true
    assert_has "symbolic link inside the project"
    assert_equal "$(<"$OUTSIDE/canary")" canary
    run -125 in_box --result "$PROJECT/result" touch it-ran
    assert_has "could forge the result"
    assert_equal "$(ls "$PROJECT")" link
    in_box --result "$OUTSIDE/result" true
    cd "$PROJECT"
    restart
    in_box --result result true
    assert_equal "$(jq -r .status result)" exited
}

@test "--result follows no link that a command has made in a writable grant" {
    mkdir "$OUTSIDE/rw"
    ln -s "$OUTSIDE" "$HOME/own"
    live -w none --rw "$OUTSIDE/rw"
    inside "cd $OUTSIDE/rw; ln -s ../canary link; ln -s .. up"
    for path in "$OUTSIDE"/rw/{link,up/canary,up/new} "$HOME/own/rw/link"; do
        run -125 in_box --result "$path" true
        assert_has "is a symbolic link where the sandbox can write"
    done
    assert_equal "$(<"$OUTSIDE/canary")" canary
    [ ! -e "$OUTSIDE/new" ]
    in_box --result "$HOME/own/result" true
    assert_equal "$(jq -r .status "$OUTSIDE/result")" exited
}

@test "--result is refused for a descriptor of a file that the sandbox can write" {
    live --write
    run -125 in_box --result /dev/fd/7 touch it-ran 7>result
    assert_has "could forge the result"
    [ ! -e it-ran ]
    in_box --result /dev/fd/7 true 7>"$OUTSIDE/result"
    assert_equal "$(jq -r .status result "$OUTSIDE/result" | xargs)" "error exited"
}

@test "the record holds no value of a variable, no secret's command and no token" {
    bx token keygen >/dev/null
    token=$(bx token issue -e KEY=hunter2 --secret TOKEN@a.test --set 'secret.TOKEN.from=command:echo hunter3' --tool printenv)
    live --token "$token"
    run -0 in_box printenv KEY
    assert_output hunter2
    run -0 cat ~/.local/state/bx/live/v1/box.json
    assert_has '"backend"'
    assert_lacks hunter
    assert_lacks bx1.
    run -1 grep -r hunter ~/.local/state/bx
}

@test "a plain command does not ask the monitor for the rules, and a damaged record does not skip them" {
    needs strace
    connections() { ASAN_OPTIONS=detect_leaks=0 strace -qq -o "$OUTSIDE/trace" -e trace=connect bx exec box true </dev/null && grep -c '\.sock' "$OUTSIDE/trace"; }
    live
    assert_equal "$(connections)" 1
    restart --set tools.deny=id
    assert_equal "$(connections)" 2
    record=~/.local/state/bx/live/v1/box.json
    damaged=$(jq -c 'del(.gate)' "$record")
    echo "$damaged" >"$record"
    stopped tool 'deny = id' id
}
