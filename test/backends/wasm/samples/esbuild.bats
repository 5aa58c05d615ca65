#!/usr/bin/env bats
# A real WASI program of 20 MB, which takes a minute to compile.
load ../../../support/helpers

setup() {
    common_setup
    needs_engine wasm
}

@test "esbuild bundles a real file, and a long compilation shows progress on a terminal" {
    [ -e "$BUILD/samples/esbuild.wasm" ] || lacking esbuild.wasm
    mkdir src
    echo 'export const twice = (n: number): number => n * 2;' >src/twice.ts
    echo 'import {twice} from "./twice"; console.log(twice(21));' >src/main.ts
    SHELL=/bin/sh run -0 script -qec "bx run $BUILD/samples/esbuild.wasm --version" /dev/null
    assert_has "bx: compiling esbuild.wasm... 1 s"
    assert_has 0.27.2
    bx run --write "$BUILD/samples/esbuild.wasm" src/main.ts --bundle --outfile=out/bundle.js
    assert_equal "$(node out/bundle.js)" 42
}
