#!/usr/bin/env bats
# bx mcp wrap warns of the paths that a server is given and will not see, and of no others.
# shellcheck disable=SC2001,SC2016,SC2088
load ../../support/helpers

setup() {
    common_setup
    mkdir .vscode data "$HOME"/{notes,"my files"}
    touch data/file server.js
    CONFIG=$PROJECT/.vscode/mcp.json
    profile
}

profile() { printf '%s\n' "sandbox.extends = mcp" "$@" >"$OUTSIDE/server.ini"; }
# warnings SERVER: sets $output to the warnings for a server, which is written for jq.
warnings() {
    jq -n "{servers: {a: ({command: \"cat\"} + $1)}}" >"$CONFIG"
    run -0 --separate-stderr bx mcp wrap -p "$OUTSIDE/server.ini" "$CONFIG"
    output=$(sed -n '/is passed in/d; s/^bx: a: warning: //p' <<<"$stderr")
}
not_granted() { assert_equal "$(sed 's/ is not granted.*//' <<<"$output")" "$(printf '%s\n' "$@")"; }

@test "a path is found however it is written" {
    for word in "$HOME/notes" '~/notes' '${userHome}${/}notes' '${env:HOME}/notes' '{env:HOME}/notes' '$HOME/notes' '${ABSENT:-~}/notes' \
        "--dir=$HOME/notes" "-d$HOME/notes" "file://$HOME/%6eotes" "sqlite:///$HOME/notes" "/usr/lib:$HOME/notes" "/usr,$HOME/notes" "cd '$HOME/notes' && ls"; do
        WORD=$word warnings '{args: [env.WORD]}'
        not_granted "$HOME/notes"
    done
    warnings '{command: "~/notes/server", args: ["~/my files", "${workspaceFolder}", "/etc/shadow"], env: {STORE: "~/notes/new/a.db", XDG_DATA_HOME: "/tmp"}}'
    not_granted "$HOME/notes/server" "$HOME/my files" "$PROJECT" /etc/shadow "$HOME/notes/new/a.db" /tmp
}

@test "what the server will see, and what is no path, gets no warning" {
    profile "filesystem.rw = ~/notes" "filesystem.workspace = $PROJECT"
    warnings '{cwd: "${workspaceFolder}", args: ["~/notes/new", "server.js", "./data/file", "${workspaceFolder}/data", "/bin/sh", "/etc/hosts", "/dev/null",
        "@scope/name", "/api/v1", "https://a.example/usr", "${input:key}"], env: {KEY: "/hunter2/abc=", HASH: "$2b$hunter2/abc", OTHER: "$hunter2/abc"}}'
    assert_output ""
    assert_lacks hunter2 "$stderr"
    mkdir -p "$HOME/.local/bin" "$HOME/tools"
    for directory in .local/bin tools; do install /bin/true "$HOME/$directory/server"; done
    PATH=$HOME/.local/bin:$PATH warnings '{command: "server"}'
    assert_output ""
    PATH=$HOME/tools:$PATH warnings '{command: "server"}'
    not_granted "$HOME/tools/server"
    printf '\0asm\1\0\0\0' >"$OUTSIDE/server.wasm"
    warnings "{command: \"$OUTSIDE/server.wasm\"}"
    assert_output ""
    warnings '{command: "node server.js"}'
    assert_output "node server.js is not a program on PATH"
}

@test "the warnings agree with what a sandbox shows" {
    echo text | tee "$HOME/notes/file" "$HOME/my files/file" data/file >.env
    ln -s "$OUTSIDE/canary" "$HOME/notes/out" && ln -s file "$HOME/notes/in"
    profile "sandbox.trust = trusted" "filesystem.ro = ~/notes, ~/my files:/files" "filesystem.workspace = $PROJECT"
    paths=("$HOME"/notes/{file,out,in} {"$HOME/my files",/files}/file "$PROJECT"/{.env,data/file} /work/data/file "$OUTSIDE/canary" /etc/{os-release,fstab})
    warnings "{args: $(printf '%s\n' "${paths[@]}" | jq -Rn '[inputs]')}"
    assert_has "/my files/file is /files/file in the sandbox"
    assert_has "/notes/out leads to $OUTSIDE/canary, which is not granted"
    assert_has "/.env is hidden"
    assert_equal "$(sed -E 's/ (is|leads) .*//' <<<"$output")" "$(bx run -p "$OUTSIDE/server.ini" sh -c 'for path; do grep -qs . "$path" || echo "$path"; done' - "${paths[@]}")"
}

@test "relative paths, cwd, and variables that only the client knows" {
    warnings '{args: ["server.js", "absent.js"]}'
    assert_one_line
    assert_has "$PROJECT/server.js is given as server.js, but the server starts in /work"
    warnings '{cwd: "data", args: ["file"]}'
    assert_has "not in its \`cwd\`, $PROJECT/data"
    assert_has "$PROJECT/data/file is given as file"
    CONFIG=$OUTSIDE/mcp.json
    warnings '{args: ["${workspaceFolder}", "--db=${input:place}/a.db", "./build"]}'
    for said in '${workspaceFolder} has a variable' '${input:place}/a.db has a variable' "./build is relative"; do assert_has "$said"; done
    profile "filesystem.ro = ~/absent"
    warnings '{}'
    assert_has "it may not start"
}

@test "a server that is wrapped already is checked with its own options" {
    warned() { jq -n '{projects: {(env.PWD): {mcpServers: {a: {command: "bx", args: (["run", "-p", "mcp"] + $ARGS.positional + ["--", "cat", "${workspaceFolder}/data"])}}}}}' --args -- "$@" | bx mcp wrap /dev/stdin 2>&1; }
    assert_has "$PROJECT/data is not granted" "$(warned)"
    assert_lacks warning "$(warned --ro '${workspaceFolder}')"
}
