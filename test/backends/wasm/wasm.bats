#!/usr/bin/env bats
# Choosing the wasm backend, bad modules, the cache, and real programs.
load ../../support/helpers

setup() {
    common_setup
    needs_engine wasm
    cp "$BUILD/portable.wasm" tool.wasm
    CACHE=$HOME/.cache/bx/wasm/v1
}

# assemble NAME: turns the text format on stdin into NAME.wasm, with Wasmtime's own assembler.
assemble() {
    python3 -c '
import ctypes as c, sys
class Bytes(c.Structure): _fields_ = [("size", c.c_size_t), ("data", c.c_void_p)]
text, out = sys.stdin.buffer.read(), Bytes()
assert not c.CDLL(sys.argv[1]).wasmtime_wat2wasm(text, c.c_size_t(len(text)), c.byref(out)), "bad text"
sys.stdout.buffer.write(c.string_at(out.data, out.size))' "$BUILD/libwasmtime.so" >"$1.wasm"
}

@test "a module is known by its magic bytes, by any name, trusted or not" {
    cp tool.wasm plain
    install -D tool.wasm "$OUTSIDE/bin/on-path"
    for command in tool.wasm ./plain "$PROJECT/tool.wasm" "--untrusted tool.wasm" "-w none tool.wasm" "--ro $OUTSIDE:/o /o/bin/on-path" on-path; do
        # shellcheck disable=SC2086
        PATH=$OUTSIDE/bin:$PATH run -0 bx run --json $command echo hi
        assert_json '.backend == "wasm" and .stdout == "[hi]\n"'
    done
    cp tool.wasm true
    cp /bin/true native.wasm
    assert_equal "$(bx run --json true | jq -r .backend) $(bx run --json ./native.wasm | jq -r .backend)" "container container"
}

@test "a native program, a precompiled file, a network and a socket are refused" {
    refused "not a WebAssembly module" --backend wasm
    run -125 bx run --backend container ./tool.wasm
    assert_has "--backend wasm"
    bx run tool.wasm echo
    cp "$CACHE"/* precompiled.wasm
    run -125 bx run --backend wasm precompiled.wasm echo
    assert_has "loads no precompiled module"
    run -125 bx run --net host tool.wasm echo
    assert_has "has no sockets"
    listen_on "$OUTSIDE/socket"
    run -125 bx run --socket "$OUTSIDE/socket" tool.wasm echo
    assert_has "has no sockets"
}

@test "a trap is told apart from an exit, and shows its reason" {
    assemble divide <<<'(module (func $half (drop (i32.div_s (i32.const 1) (i32.const 0)))) (func (export "_start") (call $half)))'
    run -134 bx run divide.wasm
    assert_one_line
    assert_has "trapped: integer divide by zero in half"
    assemble deep <<<'(module (func $f (export "_start") (call $f)))'
    run -134 bx run --json deep.wasm
    assert_json '.status == "signaled" and (.trap | contains("call stack exhausted"))'
    assemble early <<<'(module (func $f unreachable) (start $f) (func (export "_start")))'
    run -134 bx run early.wasm
    run -134 bx run --json tool.wasm exit 134
    assert_json '.status == "exited" and .trap == null'
}

@test "a damaged module, a library, and one with other imports each get the cause" {
    head -c 1000 tool.wasm >cut.wasm
    run -126 bx run cut.wasm
    assert_has "cannot run cut.wasm: it is damaged"
    printf '\0asm' >tiny.wasm
    run -126 bx run tiny.wasm
    assemble library <<<'(module (func (export "add")))'
    run -126 bx run library.wasm
    assert_has "no _start"
    assemble needy <<<'(module (import "env" "launch" (func)) (func (export "_start")))'
    run -126 bx run --json needy.wasm
    assert_json '.status == "not_executable" and (.error | contains("env::launch"))'
    assemble odd <<<'(module (func (export "_start") (param i32)))'
    run -126 bx run odd.wasm
    run -127 bx run absent.wasm
    assert_has "module not found"
    truncate -s 257M cut.wasm
    run -126 bx run cut.wasm
    assert_has "at most 256Mi"
}

@test "a preview 2 component runs, with its output, arguments and outcome" {
    assemble component <"$BATS_TEST_DIRNAME/component.wat"
    run -0 bx run component.wasm hello
    assert_output hello
    run -1 bx run --json component.wasm
    assert_json '.status == "exited"'
    assemble empty <<<'(component)'
    run -126 bx run empty.wasm
    assert_has "no wasi:cli/run"
}

@test "the module's variables do not act on the engine" {
    run -0 bx run -e LD_PRELOAD=/no/such.so tool.wasm env
    assert_has LD_PRELOAD=/no/such.so
    assert_lacks "ld.so"
}

@test "a module cannot see the system directories or the engine's files" {
    for path in /etc/passwd /usr/bin/env /.bx/code /proc/self/maps ../.bx/code; do
        run -1 bx run tool.wasm cat $path
    done
    run -0 bx run --ro /etc/passwd:/data/passwd tool.wasm cat /data/passwd
}

@test "a module is compiled once, by content" {
    bx run tool.wasm echo
    first=$(stat -c '%n %i' "$CACHE"/*)
    cp tool.wasm renamed.wasm
    bx run renamed.wasm echo
    assert_equal "$(stat -c '%n %i' "$CACHE"/*)" "$first"
    assemble renamed <<<'(module (func (export "_start")))'
    run -0 bx run renamed.wasm echo
    assert_output ""
    cp "$BUILD/libwasmtime.so" "$OUTSIDE/other.so"
    BX_WASMTIME=$OUTSIDE/other.so bx run tool.wasm echo
    assert_equal "$(find "$CACHE" -type f | wc -l)" 3
}

@test "a damaged entry is compiled again, and without a cache the module still runs" {
    bx run tool.wasm echo
    truncate -s 100 "$CACHE"/*
    assert_equal "$(bx run tool.wasm cat <<<again)" again
    [ "$(stat -c %s "$CACHE"/*)" -gt 100 ]
    assert_equal "$(XDG_CACHE_HOME=/dev/null bx run tool.wasm echo uncached)" "[uncached]"
}

@test "a cache that others can write is not used" {
    mkdir -p "$CACHE"
    chmod 777 "$CACHE"
    bx run tool.wasm echo
    assert_equal "$(ls "$CACHE")" ""
}

@test "the cache is bounded in entries and in bytes, and the oldest go first" {
    install -d -m 700 "$CACHE"
    (cd "$CACHE" && seq 600 | xargs touch -d yesterday && truncate -s 1G huge && touch -d 'last week' huge && touch recent)
    bx run tool.wasm echo
    assert_equal "$(find "$CACHE" -type f | wc -l)" 512
    [ -e "$CACHE/recent" ]
    find "$CACHE" -type f -delete
    truncate -s 1G "$CACHE/huge"
    bx run tool.wasm echo
    [ ! -e "$CACHE/huge" ]
}

@test "no run can write to the cache, whatever it is granted" {
    bx run tool.wasm echo
    before=$(cd "$CACHE" && tree_digest)
    entry=$(basename "$CACHE"/*)
    run -1 bx run --set gate.approve_from=never --rw "$HOME:/h" tool.wasm fill "/h/.cache/bx/wasm/v1/$entry" 1
    run ! bx run --set gate.approve_from=never --rw "$HOME:/h" -c "echo x >/h/.cache/bx/wasm/v1/$entry"
    refused "belongs to bx itself" --rw "$CACHE"
    assert_equal "$(cd "$CACHE" && tree_digest)" "$before"
    run -0 bx run --set gate.approve_from=never --rw "$HOME:/h" tool.wasm fill /h/.cache/other 1
}

@test "a missing or incompatible library is refused by name, and the rest of bx works" {
    cp "$BUILD/bx" "$OUTSIDE"
    run -125 "$OUTSIDE/bx" run tool.wasm echo
    assert_has "make deps"
    run -0 "$OUTSIDE/bx" doctor
    assert_has "warn  wasm"
    echo 'int unrelated;' | cc -shared -fPIC -xc -o "$OUTSIDE/wrong.so" -
    BX_WASMTIME=$OUTSIDE/wrong.so run -125 bx run tool.wasm echo
    assert_has "cannot use $OUTSIDE/wrong.so: it has no wasm_engine_new"
    assert_has "ok    wasm" "$(bx doctor)"
}

@test "a plain run does not load Wasmtime" {
    run -0 env LD_DEBUG=files bx run tool.wasm echo
    assert_has libc.so
    assert_lacks libwasmtime
}

@test "a grant that covers a part of the project decides which module a host path names" {
    mkdir sub "$OUTSIDE/modules"
    echo '(module (func (export "_start") unreachable))' | assemble sub/tool
    cp tool.wasm "$OUTSIDE/modules"
    run -134 bx run "$PROJECT/sub/tool.wasm" echo hi
    run -0 bx run --ro "$OUTSIDE/modules:$PROJECT/sub" "$PROJECT/sub/tool.wasm" echo hi
    assert_output '[hi]'
}

@test "a module without a workspace does not learn the name of the home directory" {
    run -0 bx run tool.wasm env
    assert_has "HOME=$HOME"
    run -0 bx run -w none --ro "$OUTSIDE:~/data" tool.wasm env
    assert_has HOME=/home/sandbox
    run -0 bx run -w none --ro "$OUTSIDE:~/data" tool.wasm cat /home/sandbox/data/canary
    assert_output canary
}
