#!/usr/bin/env bats
# The manual, the examples and installation stay true to the program.
load ../support/helpers

@test "bx-run(1) has every flag, and bx-profile(5) every key" {
    for flag in $(bx __complete run -- | tail -n +2 | cut -f1); do
        grep -qE -- "\`$flag\b" "$SOURCE/man/bx-run.1.md" || fail "$flag is not in bx-run(1)"
    done
    for key in $(bx __complete run --set '' | tail -n +2 | cut -d= -f1); do
        grep -qF "\`${key#*.}\`" "$SOURCE/man/bx-profile.5.md" || fail "$key is not in bx-profile(5)"
    done
    [ -n "$flag" ] && [ -n "$key" ]
}

@test "each subcommand's help names the page that bx(1) gives for it" {
    for name in $(bx __complete '' | tail -n +2 | cut -f1); do
        case $name in
        changes | diff | apply | discard) page='bx-changes(1)' ;;
        exec | logs | ls | stop | snapshot | shell) page='bx-start(1)' ;;
        profile | doctor) page='bx(1)' ;;
        token) page='bx-gate(7)' ;;
        vm) page='bx-backends(7)' ;;
        *) page="bx-$name(1)" ;;
        esac
        run -0 bx "$name" --help
        assert_has "See $page"
        grep -qF "bx $name" "$SOURCE/man/$(tr '()' .. <<<"$page")md" || fail "$page does not describe bx $name"
    done
}

@test "the demo runs a real job and leaves the project as it was" {
    run -0 "$SOURCE/examples/demo.sh"
    assert_has "hello from the sandbox"
    assert_has "key: [], files left: []"
    assert_has "timed out after 1s"
}

@test "the example profiles do what they say" {
    profiles=$SOURCE/examples/profiles
    mkdir -p reports deep
    echo SECRET >deep/.env
    bx run -p "$profiles/ci.ini" touch reports/kept lost
    [ -e reports/kept ]
    [ ! -e lost ]
    bx run -p "$profiles/formatter.ini" -c 'cat deep/.env >formatted'
    [ -e formatted ]
    [ ! -s formatted ]
    run -1 bx run -p "$profiles/reader.ini" touch new
    run -0 bx profile check "$profiles"/*
}

@test "make install puts a working bx, its manual and completions under DESTDIR and PREFIX" {
    needs lowdown
    mkdir "$OUTSIDE/build"
    cp "$BUILD/bx" "$OUTSIDE/build"
    where=(-s -C "$SOURCE" -o "$OUTSIDE/build/bx" BUILD="$OUTSIDE/build" DESTDIR="$OUTSIDE/stage" PREFIX=/usr)
    MAKEFLAGS='' make "${where[@]}" install
    usr=$OUTSIDE/stage/usr
    assert_equal "$("$usr/bin/bx" run echo installed) $(stat -c %a "$usr/bin/bx")" "installed 755"
    for page in bx bx-run bx-profile bx-security bx-benchmarks bx-architecture; do
        run -0 --separate-stderr man -M "$usr/share/man" $page
        assert_has "$page(" "${lines[0]}"
    done
    ls "$usr"/share/{bash-completion/completions/bx,zsh/site-functions/_bx,fish/vendor_completions.d/bx.fish}
    MAKEFLAGS='' make "${where[@]}" uninstall
    assert_equal "$(find "$usr" -type f)" ""
}

@test "without apt, make deps lists the packages" {
    mkdir bin
    for tool in dirname tr grep paste id; do ln -s "$(command -v $tool)" bin; done
    PATH=$PWD/bin run -1 /bin/bash "$SOURCE/.ci/deps" demo
    assert_has "libseccomp-dev "
    assert_has libseccomp-devel
    assert_lacks bats
}
