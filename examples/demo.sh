#!/bin/sh
# Builds and runs a small C project in a sandbox, then shows that a careless command cannot harm the project.
# shellcheck disable=SC2016  # the quoted text is for the sandbox's shell
set -eu
bx=${BX:-bx}
project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
cd "$project"

printf '#include <stdio.h>\nint main(void) { puts("hello from the sandbox"); }\n' >hello.c
printf 'test: hello\n\t./hello\n' >Makefile
echo 'API_KEY=not-for-the-sandbox' >.env

show() {
    printf '\n$ bx run %s\n' "$*"
    "$bx" run "$@" || echo "(exit status $?)"
}

"$bx" run true
show -- make test
show -c 'rm hello.c Makefile; echo "key: [$(cat .env)], files left: [$(ls)]"'
show -t 1 -c 'while :; do :; done'

printf '\n$ ls -A   # on the host, nothing has changed\n'
ls -A
test -f hello.c && test ! -e hello
