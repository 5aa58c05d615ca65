"""usage: read.py JSONC_MODULES FILE [PATH]

Reads a configuration as its client does, with Python's tomllib or VS Code's jsonc-parser, and prints it as JSON.
With PATH, starts its server "probe" instead, and prints what that says of the path.
"""
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import tomllib

JSONC = """
const errors = [], text = require("fs").readFileSync(0, "utf8").replace(/^\\ufeff/, "");
const value = require("jsonc-parser").parse(text, errors, {allowTrailingComma: process.argv[1] == "lax"});
if (errors.length) throw new Error(JSON.stringify(errors));
console.log(JSON.stringify(value));
"""


def parse(modules: str, file: Path) -> Any:
    if file.suffix == ".toml":
        return tomllib.loads(file.read_bytes().decode("utf-8-sig"))
    commas = "lax" if file.stem in {"vscode", "zed", "opencode"} else "strict"
    env = {**os.environ, "NODE_PATH": modules}
    return json.loads(subprocess.check_output(["node", "-e", JSONC, commas], input=file.read_bytes(), env=env))


def find_probe(value: Any) -> Any:
    if not isinstance(value, dict):
        return None
    return value.get("probe") or next(filter(None, map(find_probe, value.values())), None)


def start(server: Any, path: str) -> str:
    if isinstance(server["command"], dict):
        server = {**server["command"], "command": server["command"]["path"]}
    words = server["command"] if isinstance(server["command"], list) else [server["command"], *server["args"]]
    given = server.get("env", server.get("environment"))
    variables = {name: str(value) for name, value in given.items() if value is not None}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "look", "params": {"path": path}})
    return subprocess.check_output(words, input=request + "\n", text=True, env={**os.environ, **variables}, cwd="/")


configuration = parse(sys.argv[1], Path(sys.argv[2]))
print(start(find_probe(configuration), sys.argv[3]) if sys.argv[3:] else json.dumps(configuration, default=str))
