"""usage: talk.py <SCRIPT

Runs a script that talks to `bx mcp serve` line by line, so that it decides the order of everything.
The script sees the names that are defined here.
"""

import base64
import json
import os
import subprocess
import sys
import time

import jsonschema

PREFIX = "io.modelcontextprotocol/"


def stateless(revision="2026-07-28", **capabilities):
    return {PREFIX + "protocolVersion": revision, PREFIX + "clientCapabilities": capabilities}


def shell(command):
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


def eventually(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end, "never true"
        time.sleep(0.02)


def sleeping(marker):
    return subprocess.run(["pgrep", "-f", f"^sleep {marker}$"], stdout=subprocess.DEVNULL).returncode == 0


def text_of(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def images_of(result):
    return [base64.b64decode(block["data"]) for block in result["content"] if block["type"] == "image"]


class Server:
    """With `roots`, it makes the handshake and answers each request for them."""

    def __init__(self, *options, roots=None):
        command = ["bx", "mcp", "serve", *options]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.count = 0
        self.heard = []
        self.roots = roots
        if roots:
            self.ask("initialize", protocolVersion="2025-11-25", capabilities={"roots": {}})
        self.tools = {tool["name"]: tool for tool in self.ask("tools/list")["result"]["tools"]}

    def write(self, line):
        print(line, file=self.process.stdin, flush=True)

    def notify(self, method, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}))

    def send(self, method, **params):
        self.count += 1
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, "id": self.count}))
        return self.count

    def read(self):
        message = json.loads(self.process.stdout.readline())
        if message.get("method") == "roots/list":
            roots = [{"uri": f"file://{os.path.abspath(root)}"} for root in self.roots]
            self.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": {"roots": roots}}))
        else:
            self.heard.append(message)
        return message

    def answered(self, number):
        return next((message for message in self.heard if message.get("id") == number), None)

    def wait(self, number):
        while not self.answered(number):
            self.read()
        return self.answered(number)

    def ask(self, method, **params):
        return self.wait(self.send(method, **params))

    def begin(self, tool, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def call(self, tool, **arguments):
        result = self.wait(self.begin(tool, **arguments))["result"]
        print(tool, str(arguments)[:200], "->", str(result)[:1500], file=sys.stderr)
        if "structuredContent" in result or not result["isError"]:
            jsonschema.validate(result["structuredContent"], self.tools[tool]["outputSchema"])
        return result

    def good(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result["isError"]
        return result["structuredContent"]

    def bad(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result["isError"]
        return text_of(result)

    def run(self, command, **arguments):
        return self.good("run", command=command, **arguments)["stdout"]

    def python(self, code, **arguments):
        return self.good("python", code=code, **arguments)["stdout"]

    def set_roots(self, *roots):
        self.roots = roots
        self.notify("notifications/roots/list_changed")

    def peak_mebibytes(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) >> 10 for line in status if line.startswith("VmHWM"))

    def close(self):
        self.process.stdin.close()
        self.heard += map(json.loads, self.process.stdout)
        assert self.process.wait() == 0


class LiveServer(Server):
    """It uses the suite's backend, or else the container."""

    def __init__(self, *options, roots=None):
        super().__init__("--live", "--trusted", *options, roots=roots)


exec(compile(sys.stdin.read(), "the test's script", "exec"))
