#!/usr/bin/env bats
# The lint of the source's layout, on small trees. Each test first shows that the allowed form passes.
load ../support/helpers

setup() {
    common_setup
    mkdir backends cli completions examples man test
    touch Makefile README.md
}

# include FILE TARGET [SPELLING]: makes both files, and adds an #include of TARGET to FILE.
include() {
    mkdir -p "${1%/*}" "${2%/*}"
    touch "$2"
    echo "#include ${3:-\"$2\"}" >>"$1"
}

lint() { "$SOURCE/.ci/includes.py" "$PROJECT"; }

passes() {
    run -0 lint
    assert_output ''
}

# fails_with LINE...: these are all the faults.
fails_with() {
    run -1 lint
    assert_output "$(printf '%s\n' "$@")"
}

@test "a layer of backends/ includes every lower layer, and no higher one" {
    files=(backends/{base/a.h,api/a.h,runtime/jail/a.h,fifth/a.h,registry.c})
    names=(base/ api/ runtime/ 'a backend' registry.c)
    for high in 1 2 3 4; do
        for ((low = 0; low < high; low++)); do include "${files[high]}" "${files[low]}"; done
    done
    passes
    for high in 1 2 3 4; do
        for ((low = 0; low < high; low++)); do
            file=${files[low]%/*}/wrong.c
            include "$file" "${files[high]}"
            fails_with "$file:1: includes ${files[high]}: ${names[low]} may not include ${names[high]}, which is a higher layer"
            rm "$file"
        done
    done
}

@test "a backend includes its own subfolders, and no other backend" {
    include backends/fifth/a.c backends/fifth/part/a.h
    include backends/registry.c backends/fifth/a.h
    include backends/registry.c backends/sixth/a.h
    passes
    include backends/fifth/a.c backends/sixth/a.h
    fails_with 'backends/fifth/a.c:2: includes backends/sixth/a.h: a backend may not include another backend'
}

@test "backends/ includes neither cli/ nor test/" {
    include backends/registry.c backends/api/a.h
    passes
    include backends/registry.c cli/a.h
    include backends/registry.c test/a.h
    fails_with 'backends/registry.c:2: includes cli/a.h: backends/ may include nothing outside itself' \
        'backends/registry.c:3: includes test/a.h: backends/ may include nothing outside itself'
}

@test "cli/ includes only itself, api/ and base/" {
    for target in cli/gate/a.h backends/{api,base}/a.h; do include cli/main.c "$target"; done
    passes
    for target in backends/{runtime/a.h,fifth/a.h,api2/a.h,registry.c} test/a.h; do
        include cli/gate/a.c "$target"
        fails_with "cli/gate/a.c:1: includes $target: outside itself, cli/ may include only backends/api/ and backends/base/"
        rm cli/gate/a.c
    done
}

@test "an include is followed however it is spelled, and a system header is not" {
    printf '#include <stdio.h>\n#include "seccomp.h"\n/* #include "backends/runtime/a.h" */\n' >cli/main.c
    include backends/registry.c backends/runtime/a.h
    passes
    for spelling in '"../backends/runtime/a.h"' '<backends/runtime/a.h>' '"backends/api/../runtime/a.h"'; do
        mkdir -p backends/api
        include cli/wrong.c backends/runtime/a.h "$spelling"
        sed -i 's/#/ #  /' cli/wrong.c
        run -1 lint
        assert_has 'cli/wrong.c:1: includes backends/runtime/a.h: '
        rm cli/wrong.c
    done
}

@test "two folders do not include each other" {
    include cli/gate/a.c cli/config/a.h
    include cli/gate/b.c cli/config/a.h
    include cli/gate/a.c cli/gate/a.h
    passes
    include cli/config/a.c cli/gate/a.h
    fails_with 'cli/config/a.c:1: includes cli/gate/a.h: folders may not include each other: cli/config/ -> cli/gate/ -> cli/config/' \
        'cli/gate/a.c:1: includes cli/config/a.h: folders may not include each other: cli/gate/ -> cli/config/ -> cli/gate/ (and 1 more from cli/gate/ to cli/config/)'
}

@test "two folders do not include each other through a third, and a folder outside the cycle is not blamed" {
    include cli/a/a.c cli/b/b.h
    include cli/b/b.c cli/c/c.h
    include cli/a/a.c cli/c/c.h
    include cli/main.c cli/a/a.h
    passes
    include cli/c/c.c cli/a/a.h
    run -1 lint
    assert_has 'cli/b/b.c:1: includes cli/c/c.h: folders may not include each other: cli/b/ -> cli/c/ -> cli/a/ -> cli/b/'
    assert_lacks main.c
}

@test "a folder and its subfolder do not include each other" {
    include backends/runtime/network/a.c backends/runtime/network/relay/a.h
    passes
    include backends/runtime/network/relay/a.c backends/runtime/network/a.h
    run -1 lint
    assert_has 'backends/runtime/network/relay/a.c:1: includes backends/runtime/network/a.h: folders may not include each other'
}

@test "the top level has nothing more and nothing less" {
    mkdir build .ci
    passes
    mkdir docs
    rmdir man
    fails_with 'docs: the top level may have only Makefile, README.md, backends, cli, completions, examples, man, test, dot files and build' \
        'man: the top level must have this'
}
