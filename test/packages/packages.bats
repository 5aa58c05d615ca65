#!/usr/bin/env bats
# bx as its users get it: built from a clone and from the archive, installed, and with the sources gone.
load ../support/helpers

setup_file() {
    local top=$BATS_FILE_TMPDIR
    export MAKEFLAGS=-sj2 PREFIX=$top/prefix
    unset "${!GIT_@}"
    mkdir "$top/build" "$top/origin"
    make -C "$SOURCE" BUILD="$top/build" dist >/dev/null
    tar -C "$top/origin" --strip-components 1 -xf "$top"/build/bx-*.tar.gz
    (cd "$top/origin" && git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm sources)
    git clone -q "file://$top/origin" "$top/clone"
    mkdir "$top/clone/build"
    [ ! -e "$BUILD/libwasmtime.so" ] || cp "$BUILD/libwasmtime.so" "$top/clone/build"
    make -C "$top/clone" install deb >/dev/null
    mv "$top"/clone/build/bx_*.deb "$top/bx.deb"
    rm -rf "$top/clone" "$top/origin"
}

setup() {
    common_setup
    needs_engine wasm
    needs qemu-system-x86_64
    needs runsc
    export PATH=/usr/sbin:/usr/bin:/sbin:/bin XDG_DATA_HOME=$OUTSIDE/data
    cp "$BUILD/portable.wasm" .
    cat >"$OUTSIDE/use" <<END
set -e
bx vm prepare --accelerator tcg --kernel '$BUILD/samples/kernel.deb' 2>/dev/null
for backend in container gvisor microvm; do bx run --backend \$backend -c 'echo \$BX_SANDBOX; touch made'; done
bx run portable.wasm echo wasm
test ! -e made
man bx | grep -c 'run a command in a sandbox'
bash -c '. /usr/share/bash-completion/bash_completion; __load_completion bx; complete -p bx >/dev/null && echo bash'
zsh -fc 'fpath+=(\$ZSH_EXTRA); autoload compinit; compinit -uD; echo \$_comps[bx]'
fish -c 'complete -C "bx doc"' | cut -f1
env -i PATH="\$PATH" HOME="\$HOME" \${LIBRARY:+BATS_LIB_PATH="\$LIBRARY"} bats --tap "\$EXAMPLES/bats/cleanup.bats" | grep -c ^ok
END
    EXPECTED=$'container\ngvisor\nmicrovm\nwasm\n1\nbash\n_bx\ndoctor\n3'
}

use_prefix() {
    run -0 env PATH="$1/bin:$PATH" XDG_DATA_DIRS="$1/share" ZSH_EXTRA="$(echo "$1"/share/zsh/*)" LIBRARY="$1/lib/bats" EXAMPLES="$1/share/doc/bx/examples" bash "$OUTSIDE/use"
    assert_equal "$(tr -d '[]' <<<"$output")" "$EXPECTED"
}

@test "make install, from a clone" {
    use_prefix "$PREFIX"
}

@test "the .deb, installed by root or unpacked by a user" {
    assert_has libseccomp2 "$(dpkg-deb -f "$BATS_FILE_TMPDIR/bx.deb" Depends)"
    if [ "$(id -u)" != 0 ]; then
        dpkg-deb -x "$BATS_FILE_TMPDIR/bx.deb" "$OUTSIDE/unpacked"
        use_prefix "$OUTSIDE/unpacked/usr"
        return
    fi
    # Into overlays, in a namespace of the test's own.
    run -0 env EXAMPLES=/usr/share/doc/bx/examples unshare --mount bash -ec '
        mkdir "$0/layers" && mount -t tmpfs none "$0/layers"
        for place in /usr /var/lib/dpkg; do
            mkdir -p "$0/layers$place"/{upper,work}
            mount -t overlay none -o "lowerdir=$place,upperdir=$0/layers$place/upper,workdir=$0/layers$place/work" $place
        done
        dpkg --log /dev/null --no-triggers --path-include "/usr/share/*" -i "$1" >/dev/null
        bash "$0/use"
        dpkg --log /dev/null --no-triggers -r bx >/dev/null
        test ! -e /usr/bin/bx' "$OUTSIDE" "$BATS_FILE_TMPDIR/bx.deb"
    assert_equal "$(tr -d '[]' <<<"$output")" "$EXPECTED"
}
