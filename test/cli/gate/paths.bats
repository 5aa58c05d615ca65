#!/usr/bin/env bats
# The paths that an approval pins, the files that the gate keeps hidden by every route, and what its errors do not
# quote.
load ../../support/helpers
load ../../support/gate
load ../../support/routes

setup() {
    common_setup
    bx token keygen >/dev/null
    ini ceiling "filesystem.workspace = $PROJECT"
    CEILING=BX_CEILING=$OUTSIDE/ceiling.ini
}

# Two directories, and a link to the harmless one.
swappable() {
    rm -rf "$OUTSIDE"/{asked,other,link,requests}
    mkdir "$OUTSIDE"/{asked,other}
    echo public >"$OUTSIDE/asked/file" && echo SECRET >"$OUTSIDE/other/file"
    ln -s asked "$OUTSIDE/link"
}

@test "a rule, a level and a widening all show the resolved paths, and the run uses exactly those" {
    ini ceiling 'gate.widening = ask' "gate.approver = $OUTSIDE/approver"
    own="--set=gate.approver=$OUTSIDE/approver"
    for cause in "$own --set=tools.ask=echo" "$own --set=gate.approve_from=L1" "--ceiling=$OUTSIDE/ceiling.ini"; do
        for route in "--ro=$OUTSIDE/link:/data" "--workspace=$OUTSIDE/link" "--copy-in=$OUTSIDE/link" "--copy-out=.:$OUTSIDE/link"; do
            read -ra options <<<"$cause $route"
            for swap in "ln -sfn other link" "mv asked old.\$\$; mv other asked"; do
                swappable
                approver 0 "cd $OUTSIDE; $swap"
                refused "since the run was judged" "${options[@]}"
                output=$(<"$OUTSIDE/requests")
                assert_json "any(.paths[]; .path == \"$OUTSIDE/asked\")"
            done
            approver 0
            run -0 bx run "${options[@]}" echo it-ran
        done
    done
}

@test "two grants cannot be swapped while approval is pending" {
    swappable
    ln -s other "$OUTSIDE/second"
    options=(--set "gate.approver=$OUTSIDE/approver" --set tools.ask=echo --ro "$OUTSIDE/link:/a" --ro "$OUTSIDE/second:/b")
    approver 0 "cd $OUTSIDE; ln -sfn other link; ln -sfn asked second"
    refused "since the run was judged" "${options[@]}"
    run -0 bx run "${options[@]}" echo
}

@test "the certificates, a module and the result's file are shown too, and the first two pinned" {
    needs_engine wasm
    swappable
    cp "$BUILD/portable.wasm" "$OUTSIDE/asked/m.wasm" && cp "$BUILD/portable.wasm" "$OUTSIDE/other/m.wasm"
    options=(--set "gate.approver=$OUTSIDE/approver" --set gate.approve_from=L0)
    approver 0 "ln -sfn other $OUTSIDE/link"
    run -127 bx run "${options[@]}" --result "$OUTSIDE/result" "$OUTSIDE/link/m.wasm" echo
    output=$(<"$OUTSIDE/requests")
    assert_json "[.paths[].path] == [\"$PROJECT\", \"$OUTSIDE/asked/m.wasm\", \"$OUTSIDE/result\"]"
    bx run "${options[@]}" "$OUTSIDE/link/m.wasm" echo
    approver 0 "ln -sfn ../other/file $OUTSIDE/asked/file"
    refused "since the run was judged" "${options[@]}" --set "network.ca_file=$OUTSIDE/asked/file"
    bx run "${options[@]}" --set "network.ca_file=$OUTSIDE/other/file" true
}

@test "no token is issued for a path that was swapped during its approval" {
    swappable
    issue=(bx token issue --set "gate.approver=$OUTSIDE/approver" --set tools.ask=cat --ro "$OUTSIDE/link:/data" -- cat /data/file)
    approver 0
    token=$("${issue[@]}")
    approver 0 "ln -sfn other $OUTSIDE/link"
    run -125 "${issue[@]}"
    assert_has "since the run was judged"
    assert_equal "$(bx run --token "$token" cat /data/file)" public
}

@test "an approved token's variables, mode and toolchains cannot be taken away" {
    approver 0
    token=$(bx token issue --set "gate.approver=$APPROVER" --set tools.ask=true --write -- true)
    for change in env.pass= filesystem.mode=cow filesystem.toolchains=none; do
        denied token "${change%=*}" --token "$token" --set "$change" true
    done
    bx run --token "$token" true
}

@test "under a ceiling or a token, no grant or copy shows a file that is hidden from a plain run" {
    project_with_secrets
    ini ceiling "filesystem.workspace = $PROJECT" 'filesystem.hide = conf/token'
    ini parent "filesystem.workspace = $BATS_TEST_TMPDIR" 'filesystem.hide = conf/token'
    ini copying 'filesystem.workspace = none' "filesystem.copy_in = $PROJECT" 'filesystem.hide = conf/token'
    for bound in "$CEILING" "BX_CEILING=$OUTSIDE/parent.ini" "BX_CEILING=$OUTSIDE/copying.ini" \
        "BX_TOKEN=$(bx token issue --hide conf/token --tool /bin/sh)" "BX_TOKEN=$(bx token issue -p "$OUTSIDE/copying.ini" --tool /bin/sh)"; do
        export "${bound?}"
        for route in --copy-in=. --copy-in=.git --copy-in=conf --ro=.:/in --ro=conf:/in --ro=.git/modules:/in --workspace=conf; do
            assert_equal "$route $(secrets_seen -w none $route)" "$route seen:"
        done
        for file in .env conf/token .git/config conf/git.inc; do
            run -126 secrets_seen -w none --copy-in $file
            run -126 secrets_seen -w none --ro $file:/in
        done
        unset "${bound%%=*}"
    done
    assert_equal "$(secrets_seen -w none --ro .:/in)" "seen: SECRET4 SECRET5"
}

@test "credentials that a ceiling strips stay stripped under a token that was issued under it" {
    project_with_secrets
    token=$(env "$CEILING" bx token issue -w conf --tool /bin/sh)
    assert_equal "$(secrets_seen --token "$token")" "seen: SECRET5"
    assert_equal "$(secrets_seen -w conf)" "seen: SECRET2 SECRET5"
}

@test "dropping or replacing a secret uncovers neither its file nor its variable" {
    echo SECRET1 >key
    export WORD=SECRET2
    ini ceiling "secret.KEY.from = file:$PROJECT/key" 'secret.OTHER.from = env:WORD' 'env.pass = WORD'
    look='echo seen: $(cat key) $WORD'
    for bound in "$CEILING" "BX_TOKEN=$(bx token issue -p "$OUTSIDE/ceiling.ini" --tool /bin/sh)"; do
        for source in '' env:ABSENT; do
            assert_equal "$(env "$bound" bx run -e WORD --set "secret.KEY.from=$source" --set "secret.OTHER.from=$source" -c "$look")" seen:
        done
    done
    assert_equal "$(bx run -e WORD -c "$look")" "seen: SECRET1 SECRET2"
}

@test "a narrower copy-out or a result cannot name what the wider copy would guard" {
    mkdir -p "$OUTSIDE/out"/{.git/hooks,.vscode,sub}
    ini ceiling "filesystem.copy_out = .:$OUTSIDE/out"
    export "${CEILING?}"
    for place in .git .git/hooks .vscode; do
        denied ceiling filesystem.copy_out --copy-out ".:$OUTSIDE/out/$place" touch pre-commit
    done
    run -126 bx run --result "$OUTSIDE/out/.envrc" true
    bx run --copy-out ".:$OUTSIDE/out/sub" --result "$OUTSIDE/out/result" touch file
    assert_equal "$(cd "$OUTSIDE/out" && find . -type f | sort | xargs)" "./result ./sub/file"
}

@test "copy-out writes nothing that the ceiling keeps read-only" {
    commit_all
    mkdir locked
    ini ceiling 'filesystem.mode = rw' "filesystem.ro = $PROJECT/locked"
    before=$(cd .git && tree_digest)
    env "$CEILING" bx run -w none --copy-out git:.git --copy-out top:. -c 'mkdir -p git/hooks top/locked; touch git/config git/hooks/pre-commit top/made top/locked/a.sample'
    assert_equal "$(cd .git && tree_digest) $(find made locked -type f)" "$before made"
}

@test "a module must be a file that the ceiling lets a run read" {
    needs_engine wasm
    cp "$BUILD/portable.wasm" tool.wasm && cp tool.wasm tool.key && cp tool.wasm "$OUTSIDE/tool.wasm" && cp tool.wasm "$OUTSIDE/bare"
    bx run "$OUTSIDE/bare" echo
    bx run --token "$(bx token issue --tool "$OUTSIDE/tool.wasm")" "$OUTSIDE/tool.wasm" echo
    export "${CEILING?}"
    bx run tool.wasm echo
    denied ceiling filesystem.ro "$OUTSIDE/tool.wasm" echo
    denied ceiling filesystem.ro -w none --backend wasm ./tool.key echo
    run -127 bx run "$OUTSIDE/bare" echo
    echo "tools.allow = $OUTSIDE/tool.wasm *" >>"$BX_CEILING"
    bx run "$OUTSIDE/tool.wasm" echo
}

@test "a call to the MCP server cannot load a module from outside its grants" {
    needs_engine wasm
    cp "$BUILD/portable.wasm" "$OUTSIDE/tool.wasm"
    call() {
        jq -nc --arg path "$OUTSIDE/tool.wasm" '{jsonrpc: "2.0", id: 1, method: "tools/call", params: {name: "run", arguments: {argv: [$path, "echo"]}}}' >"$OUTSIDE/call"
        coproc command bx mcp serve --trusted "$@" 3>&-
        STARTED+=("$COPROC_PID")
        cat "$OUTSIDE/call" >&"${COPROC[1]}"
        read -rt 60 output <&"${COPROC[0]}"
        kill "$COPROC_PID" && { wait "$COPROC_PID" || true; }
        STARTED=()
    }
    call
    assert_json '.result.isError and (.result.content[0].text | contains("not among the files"))'
    call --ro "$OUTSIDE"
    assert_json '.result.structuredContent | .backend == "wasm" and .exit_code == 0'
}

@test "no error quotes a file that the run may not read" {
    mkdir -p "$HOME/.config/bx/profiles"
    for file in "$OUTSIDE/bad.ini" .env "$HOME/.config/bx/profiles/named.ini" open.ini; do echo SECRET-line >"$file"; done
    echo "sandbox.extends = $OUTSIDE/bad.ini" >child.ini
    ln -s .env link.ini
    for bound in "$CEILING" "BX_TOKEN=$(bx token issue --tool true)"; do
        for option in "--profile=$OUTSIDE/bad.ini" --profile=./.env --profile=link.ini --profile=child.ini --profile=named \
            "--ceiling=$OUTSIDE/bad.ini" --ceiling=.env --ceiling=link.ini --ceiling=child.ini "--profile=$OUTSIDE/$(printf './%.0s' {1..900})bad.ini"; do
            run -125 env "$bound" bx run --json "$option" true
            assert_lacks SECRET
            run -125 bx run "$option" true
            [[ ${#option} -gt 1000 ]] || assert_has SECRET-line
        done
        run -125 env "$bound" bx run -p open.ini true
        assert_has SECRET-line
    done
    run -125 env BX_CEILING="$OUTSIDE/bad.ini" bx run true
    assert_lacks SECRET
    run -125 env "$CEILING" BX_PROFILE="$OUTSIDE/bad.ini" bx run true
    assert_lacks SECRET
    run -125 env "$CEILING" bx mcp serve -p "$OUTSIDE/bad.ini"
    assert_lacks SECRET
    ini keys 'gate.keys = SECRET'
    run -125 env BX_CEILING="$OUTSIDE/keys.ini" bx run --token "$(bx token issue --tool true)" true
    assert_lacks SECRET
    run -125 bx run --token "$(bx token issue --tool true)" --ceiling "$OUTSIDE/bad.ini" true
    assert_lacks SECRET
}

@test "no denial or failed run quotes the values of a profile that the run may not read" {
    for line in 'filesystem.cache = secret-word:/cache' 'filesystem.ro = /secret-word' 'filesystem.chdir = /secret-word' \
        'sandbox.image = secret-word' 'filesystem.copy_in = secret-word' 'env.pass = secret-word'; do
        echo "$line" | tee open.ini >"$OUTSIDE/shut.ini"
        run_any_status env "$CEILING" bx run -p open.ini true
        assert_has secret-word
        expected=$status
        run "-$expected" env "$CEILING" bx run -p "$OUTSIDE/shut.ini" true
        assert_lacks secret-word
    done
}

@test "a hidden file cannot be a profile, and a token file that the run may not read is not quoted or used" {
    echo 'env.WORD = SECRET' | tee .env >open.ini
    assert_equal "$(env "$CEILING" bx run -p open.ini printenv WORD)" SECRET
    BX_CEILING=$OUTSIDE/ceiling.ini denied ceiling filesystem.hide -p ./.env printenv WORD
    bx token issue --tool secret-word | tee token >"$OUTSIDE/token"
    run -126 env "$CEILING" bx run --token token true
    assert_has secret-word
    run -126 env "$CEILING" bx run --token "$OUTSIDE/token" true
    assert_lacks secret-word
    bx token issue --write --tool touch >"$OUTSIDE/token"
    narrow=$(bx token issue --tool touch)
    BX_TOKEN=$narrow denied token malformed --token "$OUTSIDE/token" touch made
    BX_TOKEN=$narrow bx run --token "$(<"$OUTSIDE/token")" touch made
}

@test "a module that is replaced during its approval does not run" {
    needs_engine wasm
    options=(--set "gate.approver=$OUTSIDE/approver" --set gate.approve_from=L0)
    for swap in "mv trap.wasm m.wasm" "rm m.wasm; cp trap.wasm m.wasm"; do
        cp "$BUILD/portable.wasm" m.wasm && cp m.wasm trap.wasm
        approver 0 "cd $PROJECT; $swap"
        run -125 bx run "${options[@]}" ./m.wasm echo
        assert_has "since the run was judged"
    done
    approver 0
    bx run "${options[@]}" ./m.wasm echo
}

@test "a destination that was absent must still be absent after the approval" {
    mkdir victim && echo original >victim/file
    options=(--set "gate.approver=$OUTSIDE/approver" --set gate.approve_from=L0 --copy-out /tmp/file:out -c 'echo new >/tmp/file')
    approver 0 "mv $PROJECT/victim $PROJECT/out"
    run -125 bx run "${options[@]}"
    assert_has "since the run was judged"
    assert_equal "$(<out/file)" original
    rm -r out
    approver 0
    bx run "${options[@]}"
    assert_equal "$(<out/file)" new
}

@test "every key of a profile that the run may not read stays unquoted, however short its value" {
    ini ceiling "filesystem.workspace = $PROJECT" 'network.mode = host'
    for case in 'secret.PRIVATE_NAME.hosts = a.test|--net=host|PRIVATE_NAME' 'filesystem.chdir = /zq|-q|/zq'; do
        IFS='|' read -r line flag word <<<"$case"
        echo "$line" | tee open.ini >"$OUTSIDE/shut.ini"
        BX_CEILING=$OUTSIDE/ceiling.ini refused "$word" -p open.ini "$flag"
        BX_CEILING=$OUTSIDE/ceiling.ini refused "does not quote" -p "$OUTSIDE/shut.ini" "$flag"
        assert_lacks "$word"
    done
}
