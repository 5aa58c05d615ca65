#!/usr/bin/env bats
# Every limit of size and nesting in the manual, just past its value, with 1Gi of memory and a minute.
load ../support/helpers
load ../support/network

capped() { (ulimit -v 1048576 && exec timeout 60 bx "$@"); }
# refused_over_limit TEXT BX_ARGUMENT...: bx refuses, and says TEXT.
refused_over_limit() {
    run_any_status capped "${@:2}"
    [[ $status == 12[56] ]] || fail "exit $status: ${output:0:300}"
    assert_has "$1" "${output:0:2000}"
}
letters() { head -c "$1" /dev/zero | tr '\0' "${2-a}"; }
nested() { letters "$1" | sed 's|a|d/|g'; }
# list KEY FORMAT COUNT: list.ini, with so many items.
list() { seq -f "$1 = $2" "$3" >list.ini; }
py() { /usr/bin/python3 -c "$@"; }

@test "profiles" {
    { letters $((1 << 20)) '\n'; } >large.ini
    capped profile check large.ini
    echo >>large.ini
    refused_over_limit "larger than 1Mi" profile check large.ini
    list env.pass A%g 4090
    capped profile check list.ini
    list env.pass A%g 4091
    refused_over_limit "at most 4096" profile check list.ini
    capped profile show --chdir "$(letters 4095)" >/dev/null
    refused_over_limit "longer than 4095" profile show --chdir "$(letters 4096)"
    echo "[$(letters 48)]" >long.ini
    refused_over_limit "longer than 47" profile check long.ini
    echo "env.$(letters 125) = 1" >long.ini
    refused_over_limit "longer than 128" profile check long.ini
    refused_over_limit "name of a variable" profile show -e "$(letters 256)"
    refused_over_limit "up to 64" profile show --cache "$(letters 65):/a"
    for link in $(seq 17); do echo "sandbox.extends = $((link + 1)).ini" >"$link.ini"; done
    : >17.ini
    capped profile check 2.ini
    refused_over_limit "more than 16" profile check 1.ini
    refused_over_limit "out of range" profile show --max-output 257Mi
    refused_over_limit "out of range" profile show -t 366d
    refused_over_limit "out of range" profile show -m 1048577Gi
    echo "gate.approval_timeout = 86401s" >ceiling.ini
    refused_over_limit "out of range" run --ceiling ceiling.ini true
}

@test "grants and hidden files" {
    list filesystem.tmpfs /t%g:1Mi 9
    refused_over_limit "at most 8" run -p ./list.ini true
    for link in $(seq 41); do ln -s $((link + 1)) "$OUTSIDE/$link"; done
    mkdir "$OUTSIDE/42"
    capped run --ro "$OUTSIDE/2" true
    refused_over_limit "Too many levels" run --ro "$OUTSIDE/1" true
    mkdir many && (cd many && seq 4097 | xargs touch)
    refused_over_limit 4096 run --hide 'many/*' true
    mkdir -p "$(nested 129)"
    refused_over_limit 128 run --hide '**/absent' true
    mkdir -p "$(nested 257)"
    refused_over_limit 256 run --set filesystem.mode=copy true
}

@test "a hidden directory that git tracks" {
    mkdir -p wide "deep/$(nested 65)"
    touch wide/tracked deep/tracked
    commit_all
    (cd wide && seq 19999 | xargs touch)
    refused_over_limit "20000 entries" run --hide wide true
    refused_over_limit "64 levels" run --hide deep true
}

@test "a repository's configuration and submodules" {
    mkdir -p ".git/modules/$(nested 16)"
    seq -f .git/%g 4096 | xargs touch
    seq -f '[include] path = %g' 4095 >.git/config
    capped run true
    seq -f '[include] path = %g' 4096 >.git/config
    refused_over_limit "4096 configuration files" run true
    echo '[include] path = 1' >.git/config
    for link in $(seq 9); do echo "[include] path = $((link + 1))" >".git/$link"; done
    echo '[include] path = ../.git/config' >.git/10
    capped run true
    echo '[include] path = 11' >.git/10
    refused_over_limit "10 deep" run true
    letters $((1 << 20)) '\n' >.git/config
    capped run true
    echo >>.git/config
    refused_over_limit "larger than 1Mi" run true
    : >.git/config
    mkdir ".git/modules/$(nested 17)"
    refused_over_limit "16 levels" run true
}

@test "archives and kept changes" {
    py '
import tarfile
def write(name, entries):
    with tarfile.open(name, "w:gz", compresslevel=1) as archive, open("/dev/zero", "rb") as zeros:
        for path, size in entries:
            entry = tarfile.TarInfo(path)
            entry.size = size
            archive.addfile(entry, zeros)
write("deep.tgz", [("d/" * 256 + "f", 0)])
write("many.tgz", [(str(n), 0) for n in range(257)])
write("large.tgz", [("f", (1 << 20) + 1)])'
    refused_over_limit "256 levels" run -w none --copy-in deep.tgz true
    refused_over_limit entries run -w none --disk 1Mi --copy-in many.tgz true
    refused_over_limit "--disk" run -w none --disk 1Mi --copy-in large.tgz true
    refused_over_limit "256 levels" image import deep.tgz deep
    refused_over_limit "--max-size" image import --max-size 1Mi large.tgz large
    refused_over_limit "200" image import many.tgz "$(letters 201)"
    refused_over_limit "--disk" run -w none --disk 1Mi --copy-out ".:$OUTSIDE/out" truncate -s 2049K sparse
    run -0 capped run --json --keep -c "mkdir -p $(nested 257); truncate -s 1025M sparse; mkdir -p $(for _ in $(seq 17); do printf '%s/' "$(letters 250)"; done)"
    assert_json '(.left_out | length) == 3'
}

@test "an image's manifests and entries" {
    py '
import gzip, hashlib, json, os, tarfile
def layout(name, layers=1, depth=0, padding=0):
    os.makedirs(f"{name}/blobs/sha256")
    def blob(data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        open(f"{name}/blobs/sha256/{hashlib.sha256(data).hexdigest()}", "wb").write(data)
        return {"digest": "sha256:" + hashlib.sha256(data).hexdigest(), "size": len(data)}
    layer = blob(tarfile.TarInfo("file").tobuf() + bytes(1024))
    top = blob({"config": blob({"os": "linux", "architecture": "amd64", "rootfs": {"diff_ids": [layer["digest"]] * layers}, "padding": " " * padding}), "layers": [layer] * layers})
    for _ in range(depth):
        top = blob({"manifests": [top]})
    json.dump({"manifests": [top]}, open(f"{name}/index.json", "w"))
    json.dump({"imageLayoutVersion": "1.0.0"}, open(f"{name}/oci-layout", "w"))
layout("good", depth=3)
layout("layers", layers=513)
layout("deep", depth=4)
layout("large", padding=4 << 20)
entry = tarfile.TarInfo(".")
entry.type = tarfile.DIRTYPE
open("entries.tgz", "wb").write(gzip.compress(entry.tobuf() * 1000) * 2000 + gzip.compress(entry.tobuf() + bytes(1024)))'
    capped image import good good
    refused_over_limit "512 layers" image import layers bad
    refused_over_limit "4 deep" image import deep bad
    refused_over_limit "larger than 4Mi" image import large bad
    refused_over_limit entries image import entries.tgz bad
}

@test "hosts, ports and secrets" {
    list network.egress_allowlist h%g.test 501
    refused_over_limit "at most 500" profile check list.ini
    list network.add_host h%g.test:192.0.2.1 501
    refused_over_limit "at most 500" profile check list.ini
    list network.publish %g 65
    refused_over_limit "64 published" profile check list.ini
    seq -f 'secret.S%g.hosts = a.test' 65 >list.ini
    refused_over_limit "64 secrets" profile check list.ini
    refused_over_limit "--allow-host" profile show --allow-host "$(for _ in 1 2 3 4; do printf %s. "$(letters 62)"; done)aa"
    KEY=$(letters 16384) capped run --secret KEY@a.test true
    KEY=$(letters 16385) refused_over_limit "longer than 16Ki" run --secret KEY@a.test true
    truncate -s 16777217 authorities
    refused_over_limit "too large" run --allow-host a.test --set network.ca_file=authorities true
}

@test "what a sandbox sends to its network" {
    serve
    run -0 capped run --json "${HOSTS[@]}" --allow-host "api.test:$HTTP" --allow-host '*.wild.test:1' /usr/bin/python3 -c "
import socket
def send(request):
    with socket.create_connection(('api.test', $HTTP)) as peer:
        try:
            peer.sendall(request)
            print(peer.recv(12)[9:].decode() or 'closed')
        except OSError:
            print('closed')
start = b'PUT / HTTP/1.1\r\nHost: api.test\r\n'
chunked = start + b'Transfer-Encoding: chunked\r\n\r\n'
send(start + b'A: b\r\n' * 256 + b'\r\n')
send((start + b'A: ').ljust(65533, b'a') + b'\r\n\r\n')
send(chunked + b'0;'.ljust(4097, b'a') + b'\r\n\r\n')
send(chunked + b'0\r\n' + b'A: b\r\n' * 65 + b'\r\n')
send(chunked + b'0\r\n' + b'A: b\r\n' * 63 + b'\r\n')
send((b'\x16\3\1\x40\0' + b'\1\1\0\0'.ljust(16384, b'\0')) * 4)
for number in range(8300):
    try:
        socket.gethostbyname(f'h{number}.wild.test')
    except OSError:
        pass"
    assert_json '.stdout == "403\n403\nclosed\nclosed\n200\nclosed\n" and (.denials | length) == 64'
    assert_json '[.denials[].reason] | any(contains("256")) and any(contains("64Ki")) and any(contains("TLS")) and any(contains("8192"))'
}

@test "tokens, pools and modules" {
    letters $(((1 << 20) + 1)) >token
    refused_over_limit "too large" run --token ./token true
    refused_over_limit "366d" token issue --ttl 367d --tool true
    refused_over_limit "1 to 64" pool start --size 65
    needs_engine wasm
    cp "$BUILD/portable.wasm" large.wasm && truncate -s 268435457 large.wasm
    refused_over_limit 256Mi run large.wasm
}

@test "MCP" {
    truncate -s 67108865 client.json
    refused_over_limit "too large" mcp wrap client.json
    echo '{"mcpServers": {"a": {"command": "true"}}}' >client.json
    touch client.json.bak{,{2..1000}}
    refused_over_limit "File exists" mcp wrap --write client.json
    py '
import json
def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}))
print(" " * ((16 << 20) - 1) + "{}")
print("[" * 2049 + "]" * 2049)
send(id=1, method="tools/call", params={"name": "run", "arguments": {"argv": ["a" * (128 << 10)]}})' >first
    run -0 capped mcp serve --trusted <first
    assert_has "larger than 16Mi" "${lines[0]}"
    assert_has "depth" "${lines[1]}"
    assert_has "128Ki" "${lines[2]}"
    py '
import json
def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}))
send(id=0, method="initialize", params={"capabilities": {"roots": {}}})
for number in range(65):
    send(id=number, method="tools/call", params={"name": "run", "arguments": {"command": "true"}})' >second
    roots() { head -2 second && sleep 0.5 && jq -nc "{jsonrpc: \"2.0\", id: 1, result: {roots: [range($1) | {uri: \"file:///\"}]}}"; }
    assert_has "64 calls are waiting" "$(capped mcp serve --trusted <second)"
    assert_has '"exited"' "$(roots 256 | capped mcp serve --trusted)"
    assert_has "nothing was run" "$(roots 257 | capped mcp serve --trusted)"
}
