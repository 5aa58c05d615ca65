"""usage: names.py BX BATS_LIBRARY

Prints every name that BX offers to its callers, one on a line: subcommands, flags, profiles and their
keys, the fields of each JSON output, the MCP tool and its arguments, and the functions of the library.
"""
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading

BX = sys.argv[1]


def bx(*arguments, feed=""):
    return subprocess.run([BX, *arguments], input=feed, capture_output=True, text=True, timeout=300).stdout


def completions(*words):
    return [line.split("\t")[0] for line in bx("__complete", *words).splitlines()[1:]]


def fields(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from fields(item, path + "[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from fields(item, f"{path}.{key}")


def json_names(label, text):
    return [f"json {label} {field}" for line in text.splitlines() for field in fields(json.loads(line))]


def command_line():
    for command in completions(""):
        yield f"subcommand {command}"
        if command != "run":
            yield from (f"subcommand {command} {word}" for word in completions(command, "") if word[0] != "-")
        offered = bx(command, "--help") + " " + " ".join(completions(command, "-"))
        yield from (f"flag {command} {flag}" for flag in re.findall(r"(?<![\w-])--?[a-z][a-z-]*", offered))
    for flag in "--backend", "--net", "--profile":
        yield from (f"choice {flag} {word}" for word in completions("run", flag, ""))


def profile_keys():
    section = None
    for line in bx("profile", "show", "--secret", "KEY@service.test").splitlines():
        if match := re.match(r"\[(.*)\]", line):
            section = match[1]
        elif match := re.match(r"(\w+) =", line):
            yield f"key {section}.{match[1]}"
    yield from (f"key {word.rstrip('=')}" for word in completions("run", "--set", ""))


def results():
    noisy = "for fd in 1 2; do head -c 9000 /dev/zero | tr '\\0' '\\377' >&$fd; done; unshare -U true"
    yield from json_names("result", bx("run", "--json", "--timings", "--max-output", "1Ki", "-c", noisy))
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        allowed, denied = first.getsockname()[1], second.getsockname()[1]
        threading.Thread(target=lambda: first.accept()[0].close(), daemon=True).start()
        connect = f"cat </dev/tcp/localhost/{allowed}; : </dev/tcp/localhost/{denied}"
        result = bx("run", "--json", "-t", "60s", "--allow-host", f"localhost:{allowed}", "bash", "-c", connect)
    yield from json_names("result", result)
    lookup = bx("run", "--json", "--allow-host", "service.test", "getent", "hosts", "other.test")
    yield from json_names("result", lookup)


def kept_runs():
    result = bx("run", "--json", "--keep", "-c", "echo a >file; ln -s a \"$(printf '\\377')\"; printf '\\377' >bytes")
    run = json.loads(result)["id"]
    yield from json_names("result", result)
    yield from json_names("changes", bx("changes", "--json"))
    yield from json_names("changes-of-run", bx("changes", "--json", run))
    yield from json_names("diff", bx("diff", "--json", run))
    bx("discard", run)


def gate_and_log():
    bx("log", "prune", "--before", "0s", "--force")
    yield from results()
    bx("token", "keygen")
    for what in ("--tool", "true"), ("--", "true"):
        token = bx("token", "issue", "--once", *what).strip()
        yield from json_names("claim", bx("token", "verify", token))
        bx("run", "--token", token, "true")
    bx("run", "--set", "tools.deny=true", "true")
    bx("run", "--set", "tools.ask=true", "--set", "gate.approver=true", "true")
    for line in bx("log", "--json").splitlines():
        yield from json_names("log-" + json.loads(line)["event"], line)
    spans = bx("log", "export", "--otlp")
    yield from json_names("otlp", spans)
    yield from (f"otlp attribute {key}" for key in re.findall(r'"key":"([^"]*)"', spans))


def reports():
    subprocess.run("touch file && tar -cf ../root.tar file", shell=True, check=True)
    bx("image", "import", "../root.tar", "small")
    yield from json_names("images", bx("image", "list", "--json"))
    yield from json_names("doctor", bx("doctor", "--json"))
    yield from json_names("vm", bx("vm", "status", "--json"))
    try:
        bx("pool", "start", "--size", "1", "--idle", "1m")
        yield from json_names("pool", bx("pool", "status", "--json"))
    finally:
        bx("pool", "stop")


def mcp():
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [{"id": 1, "method": "initialize", "params": hello}, {"method": "notifications/initialized"},
                {"id": 2, "method": "tools/list"}]
    feed = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
    for line in bx("mcp", "serve", "--trusted", feed=feed).splitlines():
        for tool in json.loads(line).get("result", {}).get("tools", []):
            yield f"mcp {tool['name']}"
            yield from (f"mcp {tool['name']} {argument}" for argument in tool["inputSchema"]["properties"])


def bats_functions():
    script = "bats_require_minimum_version() { :; }; . /dev/stdin; compgen -A function bx_ || true"
    with open(sys.argv[2]) as library:
        listed = subprocess.check_output(["bash", "-c", script], input=library.read(), text=True)
    return [f"bats {name}" for name in listed.split()]


def main():
    names = set(bats_functions())
    with tempfile.TemporaryDirectory() as top:
        path = os.environ["PATH"]
        engines = {name: os.environ[name] for name in ("BX_RUNSC", "BX_QEMU", "BX_WASMTIME") if name in os.environ}
        os.environ.clear()
        os.environ.update(engines, PATH=path, HOME=f"{top}/home", XDG_RUNTIME_DIR=top)
        for name in "home", "project":
            os.mkdir(f"{top}/{name}")
        os.chdir(f"{top}/project")
        for part in command_line, profile_keys, kept_runs, gate_and_log, reports, mcp:
            names.update(part())
    print(*sorted(names), sep="\n")


main()
