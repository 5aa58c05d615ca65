#!/usr/bin/env bats
# Ordinary programs doing real work under the default profile, with nothing denied.
load ../../support/helpers

# works EXPECTED SCRIPT
works() {
    run -0 bx run --json -c "set -e; $2"
    assert_equal "$(jq -r .stdout <<<"$output")" "$1"
    assert_json 'all(.denials[]; .what | startswith("io_uring"))'
}

@test "the shell and its tools" {
    echo data >file
    works $'sandbox\ndata\n4\n2\nbx' 'whoami; t=$(mktemp); cp -a file "$t"; tar -C /tmp -cf - "${t##*/}" | tar -xOf -
        head -c 4 /dev/urandom | wc -c; ls -l . >/dev/null; stat file >/dev/null; find . | wc -l; uname -n'
}

@test "git: status, add and commit, with the caller's name" {
    echo one >file
    commit_all
    works $' M file\nTest User second' 'echo two >file; git status --porcelain; git add file; git commit -qm second
        git log -1 --format="%an %s"; git gc -q; git fsck'
}

@test "make with gcc, in parallel" {
    printf '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%%d\\n", answer()); }\n' >main.c
    echo 'int answer(void) { return 42; }' >answer.c
    printf 'test: main\n\t@./main\nmain: main.o answer.o\n' >Makefile
    works 42 'make -s -j"$(nproc)" test'
    [ ! -e main ]
}

@test "python3 inside is the python3 outside" {
    use_real_home
    describe='import sys; print(sys.version, sys.prefix)'
    works "$(python3 -c "$describe")" "python3 -c '$describe'"
}

@test "Python: multiprocessing, asyncio, ssl, sqlite, and a server on the sandbox's loopback" {
    use_real_home
    cat >job.py <<'END'
import asyncio, getpass, multiprocessing, socket, sqlite3, ssl, zoneinfo

async def echo():
    async def serve(reader, writer):
        writer.write((await reader.readline()).upper())
        await writer.drain()
    server = await asyncio.start_server(serve, "127.0.0.1", 8080)
    reader, writer = await asyncio.open_connection("localhost", 8080)
    writer.write(b"hello\n")
    child = await asyncio.create_subprocess_exec("true")
    return (await reader.readline()).decode().strip(), await child.wait()

if __name__ == "__main__":
    with multiprocessing.Pool() as pool:
        print(sum(pool.map(abs, range(-10, 0))))
    print(*asyncio.run(echo()))
    print(ssl.create_default_context().cert_store_stats()["x509_ca"] > 0)
    database = sqlite3.connect("data.db")
    database.executescript("pragma journal_mode=wal; create table t(n); insert into t values (7)")
    print(*database.execute("select n from t").fetchone())
    print(getpass.getuser(), socket.gethostbyname(socket.gethostname()))
END
    works $'55\nHELLO 0\nTrue\n7\nsandbox 127.0.0.1' 'python3 job.py'
}

@test "Python: a new virtual environment, and one made outside" {
    use_real_home
    works /work/new 'python3 -m venv new; new/bin/pip --version >/dev/null; new/bin/python -c "import sys; print(sys.prefix)"'
    python3 -m venv --without-pip .venv
    printf '#!%s/.venv/bin/python\nimport sys; print(sys.prefix)\n' "$PROJECT" >.venv/bin/tool
    chmod +x .venv/bin/tool
    PATH=$PROJECT/.venv/bin:$PATH works "$PROJECT/.venv" tool
}

@test "Node: files, a child, a worker and HTTP" {
    use_real_home
    needs node
    cat >job.js <<'END'
const fs = require("fs"), http = require("http"), {Worker} = require("worker_threads");
fs.writeFileSync("file", require("child_process").execSync("echo from-child"));
const server = http.createServer((_, reply) => fs.createReadStream("file").pipe(reply)).listen(0, "127.0.0.1", () =>
    http.get({host: "127.0.0.1", port: server.address().port, agent: false}, reply => reply.on("data", text => {
        process.stdout.write(text);
        server.close();
        new Worker("console.log('from-worker')", {eval: true});
    })));
END
    works $'from-child\nfrom-worker' 'node job.js'
}

@test "Java: compiles, runs, and counts its processors" {
    use_real_home
    needs javac
    echo 'class Job { public static void main(String[] a) throws Exception {
        java.security.MessageDigest.getInstance("SHA-256");
        System.out.println(Runtime.getRuntime().availableProcessors() + " " + System.getProperty("user.name")); } }' >Job.java
    works "1 sandbox" 'javac Job.java; java Job'
}

@test "Go: builds and runs" {
    use_real_home
    needs go
    printf 'module job\ngo 1.18\n' >go.mod
    printf 'package main\nimport "runtime"\nfunc main() { println(runtime.NumCPU()) }\n' >main.go
    # An emulated machine would take minutes to compile Go's runtime.
    if on microvm; then go build && works 1 'go version >/dev/null; ./job 2>&1'; else works 1 'go run . 2>&1'; fi
}

@test "cargo: builds and tests" {
    use_real_home
    needs cargo
    works "Hello, world!" 'cargo new -q job; cd job; cargo test -q --offline >/dev/null; cargo run -q --offline'
}
