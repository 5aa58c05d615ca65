#!/usr/bin/env bats
# Version managers and toolchains on the caller's PATH, and the package caches of `dev`.
load ../../support/helpers

tool() {
    mkdir -p "$(dirname "$1")"
    printf '#!/bin/sh\n%s\n' "${2:-echo found}" >"$1"
    chmod 700 "$1"
}

@test "each version manager's directory on PATH is shown, read-only" {
    for bin in .pyenv/shims .nvm/versions/node/v20/bin .cargo/bin .local/share/mise/shims .asdf/shims go/bin .local/bin; do
        tool "$HOME/$bin/tool"
        PATH=$HOME/$bin:$PATH run -0 bx run tool
        assert_output found
        PATH=$HOME/$bin:$PATH run -1 bx run touch "$HOME/$bin/new"
        assert_has "Read-only file system"
        PATH=$HOME/$bin:$PATH run -127 bx run --set filesystem.toolchains=none tool
        run -1 bx run test -e "$HOME/$bin/tool"
    done
}

@test "a shim finds its versions, and the variable that picks one" {
    tool "$HOME/.pyenv/shims/tool" 'exec "$HOME/.pyenv/versions/$PYENV_VERSION/bin/tool"'
    tool "$HOME/.pyenv/versions/3.9/bin/tool" 'echo 3.9'
    PYENV_VERSION=3.9 PATH=$HOME/.pyenv/shims:$PATH run -0 bx run tool
    assert_output 3.9
}

@test "an installation is recognised by its marker files, and another directory on PATH is not shown" {
    tool "$HOME/miniforge/bin/tool"
    tool "$HOME/scripts/bin/other"
    mkdir "$HOME/miniforge/conda-meta"
    PATH=$HOME/miniforge/bin:$HOME/scripts/bin:$PATH
    run -0 bx run tool
    run -127 bx run other
}

@test "credential files in and beside toolchains are never shown" {
    tool "$HOME/.cargo/bin/tool"
    tool "$HOME/.nvm/versions/node/v20/bin/node"
    tool "$HOME/conda/bin/conda"
    mkdir "$HOME/conda/conda-meta" "$HOME/.nvm/versions/node/v20/etc"
    echo SECRET | tee "$HOME"/{.cargo/credentials.toml,.nvm/.npmrc,.nvm/versions/node/v20/etc/npmrc,conda/.condarc,.npmrc,conda/plain} >/dev/null
    PATH=$HOME/.cargo/bin:$HOME/.nvm/versions/node/v20/bin:$HOME/conda/bin:$PATH run -0 bx run -c 'grep -rl SECRET ~'
    assert_output "$HOME/conda/plain"
}

@test "a socket in a toolchain does not reach the host" {
    tool "$HOME/.pyenv/bin/tool"
    listen_on "$HOME/.pyenv/socket"
    PATH=$HOME/.pyenv/bin:$PATH run -1 probe connect "$HOME/.pyenv/socket"
    assert_json '.stdout != "ENOENT\n"'
}

@test "a PATH entry that is a link to a toolchain works" {
    tool "$HOME/.local/share/fnm/node-versions/v20/bin/tool"
    ln -s "$HOME/.local/share/fnm/node-versions/v20" "$OUTSIDE/shell"
    PATH=$OUTSIDE/shell/bin:$PATH run -0 bx run tool
}

@test "neither a project's link nor a variable turns the home directory into a toolchain" {
    tool "$HOME/bin/tool"
    touch "$HOME/pyvenv.cfg" "$HOME/private"
    ln -s "$HOME" .venv
    PYENV_ROOT=$HOME PATH=$PROJECT/.venv/bin:$HOME/bin:$PATH run -1 bx run test -e "$HOME/private"
}

@test "dev has the package caches copy-on-write, and not the tokens beside them" {
    for cache in .cargo/registry go/pkg/mod .m2/repository .npm/_cacache .cache/pip; do
        mkdir -p "$HOME/$cache"
        echo cached >"$HOME/$cache/file"
        run -0 bx run -p dev --backend "$BACKEND" -c "cat ~/$cache/file && echo changed >~/$cache/file"
        assert_equal "$output $(<"$HOME/$cache/file")" "cached cached"
        run -1 bx run test -e "$HOME/$cache/file"
    done
    touch "$HOME/.m2/settings.xml"
    run -1 bx run -p dev --backend "$BACKEND" test -e "$HOME/.m2/settings.xml"
}
