#!/usr/bin/env bats
# The command line itself, and completion.
load ../../support/helpers

@test "help and version" {
    run -0 bx --help
    assert_has doctor
    run -0 bx run --help
    assert_has "--timeout TIME"
    assert_equal "$(bx help run)" "$output"
    run -0 bx profile --help
    run -0 bx doctor --help
    [[ $(bx --version) =~ ^bx\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
}

@test "bad usage exits 125 with the nearest spelling" {
    run -125 bx
    run -125 bx rnu
    assert_has "did you mean 'run'?"
    run -125 bx profile shwo
    assert_has "did you mean 'show'?"
    run -125 bx run
    assert_has "no command"
    run -125 bx run -c echo extra
    assert_has "follows the shell text"
    refused "did you mean '--timeout'?" --timeot 5
    refused "did you mean '--memory'?" --mem 1Gi
    refused "unknown option '-z'" -z
    refused "--timeout needs a value" -t
    refused "takes no value" --write=no
    refused "the value is empty" --hide ''
    refused "is not SECTION.KEY=VALUE" --set memory
}

@test "an unknown option is answered with the subcommand's own help and options" {
    for case in 'run|timeot|timeout' 'exec box|detatch|detach' 'start|nme|name' 'shell|idel|idle' 'mcp serve|lve|live' \
        'pool start|sise|size' 'token issue|onse|once' 'profile show|timeot|timeout'; do
        IFS='|' read -r command typed meant <<<"$case"
        read -ra words <<<"$command"
        run -125 bx "${words[@]}" -d </dev/null
        assert_has "bx ${words[0]} --help"
        run -125 bx "${words[@]}" "--$typed" </dev/null
        assert_has "did you mean '--$meant'?"
        assert_has "bx ${words[0]} --help"
    done
}

@test "a flag's value may be attached, and letters joined" {
    assert_equal "$(bx run -t5 --memory=64m -eA=1 -qc 'echo $A')" 1
    run -127 bx run -c -x
}

@test "a message never carries control characters to the terminal" {
    run -127 bx run -- $'\e[2Jname\n'
    assert_has '\x1b[2Jname\x0a'
    run -125 bx run --json --ro $'/\xff\e' true
    assert_json '.error | contains("/\ufffd\u001b")'
}

@test "bash completes subcommands, flags, values and the command" {
    offers() {
        bash -c '. "$1"; shift; COMP_WORDS=(bx "$@") COMP_CWORD=$#; _bx bx; echo "${COMPREPLY[*]}"' - "$SOURCE/completions/bx.bash" "$@"
    }
    touch some-file
    assert_equal "$(offers doc) $(offers run --time) $(offers run -p de) $(offers run --net h)" "doctor --timeout default dev host"
    assert_equal "$(offers run --set filesystem.m) $(offers run --ro so)" "filesystem.mode= some-file"
    assert_equal "$(offers run -e A = b --wr) $(offers run -t 5 cat so)" "--write some-file"
    assert_has whoami "$(offers run -- whoam)"
}

@test "fish completes them" {
    needs fish
    offers() { fish --no-config -c 'source $argv[1]; complete -C $argv[2]' "$SOURCE/completions/bx.fish" "$1" | cut -f1 | paste -sd' '; }
    assert_equal "$(offers 'bx do') $(offers 'bx run --time') $(offers 'bx run -p stri')" "doctor --timeout strict"
    assert_has whoami "$(offers 'bx run -t 5 whoam')"
}

@test "zsh completes them" {
    needs zsh
    term() { tmux -S "$BATS_TEST_TMPDIR/tmux" -f /dev/null "$@"; }
    shows() { term capture-pane -p | grep -q -- "$1"; }
    echo "fpath=('$SOURCE/completions' \$fpath); autoload compinit; compinit -u; PS1='ready> '" >"$HOME/.zshrc"
    SHELL=/bin/sh term new-session -d 'zsh -d' 3>&-
    STARTED+=("$(term display -p '#{pid}')")
    eventually shows 'ready>'
    term send-keys 'bx ru' Tab '--time' Tab '5 -p stri' Tab 'whoam' Tab
    eventually shows 'bx run --timeout 5 -p strict whoami'
}
