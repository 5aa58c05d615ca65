#!/usr/bin/env bats
# Runs the commands of the README and the manual, a page at a time, in a small project and a network with no way out.
load ../support/helpers
load ../support/images

# Prints a page's commands, except the synopses. Those that install things or need another machine are in the second
# test.
commands_of() {
    sed -nE '/^ *bx: /d; s/^(    |    \$ |\$ )((bx|echo|skopeo|sudo|docker|systemd-run) .*|(token|base|commit)=.*|git merge .*)/\2/p; /^make /p' "$1" | sed 's/ ARG\.\.\.$/ echo/' |
        grep -vE '^bx.*[ /](\[[-A-Za-z]|(COMMAND|NAME|FILE)(\.\.\.)?( |:|$))|--help \||^bx  '
}
# The tutorial has commands that are meant to fail, so man/tutorial.bats runs it and checks each status.
pages() { printf '%s\n' "$SOURCE"/README.md "$SOURCE"/man/*.md | grep -v /bx-tutorial.7.md; }
ELSEWHERE='^(make deps|sudo (cp|apparmor_parser|debootstrap)|docker run|systemd-run)'

# Prints what the text before a command has described.
situation_of() {
    case $1 in
    'bx exec dev -- npm run format') echo 'bx start --name dev' ;;
    'bx diff dev -- src/main.c'*) echo 'bx exec dev ./edit-one && sed -i "1i /* host */" src/main.c' ;;
    'bx apply -- docs tests') echo 'bx stop --all --discard && bx run --keep -c "touch docs tests && ./edit-two"' ;;
    commit=*) echo 'git init -q && git add . && git commit -qm first && bx run --keep -c "./edit-one && git commit -qam box" && git commit -q --allow-empty -m host' ;;
    'bx cp data.csv'*) echo 'touch data.csv && bx start --name box && bx exec box touch /tmp/server.log' ;;
    'bx cp first:build'*) echo 'bx start --name first && bx start --name second && bx exec first -c "mkdir build && touch build/made"' ;;
    "bx exec dev -c 'python3 -m"*) echo 'mkdir -p backend/.venv/bin && touch backend/.venv/bin/activate && bx start --name dev' ;;
    'bx start --name dev --from dev') echo 'bx exec dev ./edit-one && bx stop dev' ;;
    esac
}

script() { printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1"; }

make_project() {
    mkdir -p src bin config dist root/etc
    printf 'test install:\n\t@echo done\ndist:\n\tmkdir -p dist\n.PHONY: dist\n' >Makefile
    printf '%s\n' '/* colour */' '/* '{1..8}' */' >src/main.c
    for name in downloaded script report snippet; do echo 'print(42)' >$name.py; done
    for name in refactor.sh edit-one edit-two; do script "$name" "echo '/* $name */' >>src/main.c"; done
    # Those in bin stand for clients of services that are out of reach, and for tools that are not installed.
    for name in job serve server bin/{gh,pip,pytest}; do script "$name" 'echo ran'; done
    script bin/curl 'echo ran >>requests'
    printf '[package]\nname = "small"\nversion = "1.0.0"\nedition = "2018"\n' >Cargo.toml
    : >src/lib.rs
    echo '{"scripts": {"build": "touch dist/built", "format": "./edit-one", "serve": "./serve"}}' >package.json
    echo '{"mcpServers": {"files": {"command": "cat"}, "hub": {"command": "cat", "env": {"HUB_TOKEN": "x"}}}}' >client.json
    mkdir -p ~/.codex
    printf '[mcp_servers.files]\ncommand = "cat"\n' >~/.codex/config.toml
    cp "$SOURCE/examples/mcp/files.ini" .
    cp -r "$SOURCE/examples" .
    cp "$BUILD/portable.wasm" tool.wasm
    : >job.ini
    tar -cf job.tar Makefile && gzip -k job.tar
}

@test "every command of the README and the manual works" {
    needs qemu-system-x86_64
    needs_engine wasm
    small_image
    layer 'printf "#!/bin/sh\n" >tools/python3; chmod +x tools/python3'
    local namespace=(unshare --net) plain=() count=0 all
    mapfile -t all < <(pages)
    [ "$(id -u)" = 0 ] || { namespace+=(--map-current-user --keep-caps) && plain=(setpriv --ambient-caps -all --inh-caps -all); }
    for page in "${all[@]}"; do
        mkdir "$PROJECT/${page##*/}" && cd "$PROJECT/${page##*/}" && make_project
        # What would be downloaded is on the disk.
        commands_of "$page" | grep -vE "$ELSEWHERE" | sed -e "s|docker://[^ ]*|--insecure-policy oci:$LAYOUT:latest|; s/^sudo //" \
            -e "s|^bx vm prepare|& --accelerator tcg --kernel $BUILD/samples/kernel.deb|" >"$OUTSIDE/commands" || true
        count=$((count + $(wc -l <"$OUTSIDE/commands")))
        # A live sandbox answers only in the namespaces that it was started in.
        echo "trap 'bx stop --all --discard' EXIT" >"$OUTSIDE/script"
        while read -r command; do situation_of "$command" && echo "$command"; done <"$OUTSIDE/commands" >>"$OUTSIDE/script"
        run -0 env GIT_MERGE_AUTOEDIT=no TOKEN=x GITHUB_TOKEN=x PATH="$PWD/bin:$BUILD:/usr/local/bin:/usr/bin:/usr/sbin" "${namespace[@]}" sh -c 'ip link set lo up && exec "$@"' - \
            "${plain[@]}" bash -ex -o pipefail "$OUTSIDE/script" 3>&-
        assert_equal "$(bx ls)" ''
    done
    [ "$count" -ge 90 ]
}

@test "the rest are only those that install something or need Docker or systemd" {
    for page in "$SOURCE"/README.md "$SOURCE"/man/*.md; do commands_of "$page" || true; done | grep -E "$ELSEWHERE" >rest
    assert_equal "$(cut -d' ' -f1-2 rest | sort -u | paste -sd,)" "docker run,make deps,sudo apparmor_parser,sudo cp,sudo debootstrap,systemd-run --user"
    while read -r _ _ goal _; do MAKEFLAGS='' make -n -C "$SOURCE" BUILD="$OUTSIDE/build" "$goal" >/dev/null 2>&1 || fail "make $goal"; done < <(grep ^make rest)
}
