"""Writes each target's first inputs into a directory of its name."""
import hashlib
import json
import re
import ssl
import struct
from pathlib import Path

TOP = Path(__file__).resolve().parent.parent.parent


def client_hello():
    sent = ssl.MemoryBIO()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), sent, server_hostname="api.test").do_handshake()
    except ssl.SSLWantReadError:
        return sent.read()


def messages(*bodies):
    return "\n".join(json.dumps({"jsonrpc": "2.0", **body}) for body in bodies)


def steps(*each):
    """For the monitor: (action, peer, bytes), as test/fuzz/monitor.c numbers them."""
    return b"".join(struct.pack("<BBH", action, peer, len(data)) + data for action, peer, data in each)


def message(kind, number=0, command=0):
    names = re.findall(r"^\s+((?:ORDER|REPORT)_\w+),", (TOP / "backends/runtime/protocol.h").read_text(), re.M)
    return struct.pack("IiI", names.index(kind), number, command)


def command(flags, *reports):
    return steps((0, 0, b"exec"), (1, 0, message("ORDER_EXEC", flags)), (1, 0, message("ORDER_SIGNAL", 2)), *((5, 0, message(kind, number, 1)) for kind, number in reports))


# The id of the key whose seed is all zeros.
KEY = hashlib.blake2b(bytes.fromhex("3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29"), digest_size=16).hexdigest()[:16]
STATELESS = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {"roots": {}}, "progressToken": 1}
JSONC = [path.read_bytes() for path in sorted(TOP.glob("test/cli/mcp/clients/*.json"))]
TOML = [path.read_bytes() for path in sorted(TOP.glob("test/cli/mcp/clients/*.toml"))]
SEEDS = {
    "profile": [path.read_bytes() for path in sorted(TOP.glob("examples/*/*.ini"))] + [
        '[tools]\nallow = ["a, b *"]\n[secret.A]\nfrom = file:k\nhosts = *.a.test:1\n[network]\npublish = 1:2\nadd_host = a:[::1]\n[env]\nA = "\\x01 #"\n[filesystem]\ntmpfs = /a:1Mi'],
    "units": ["1.5GiB", "1m30s", "500m", "18446744073709551615"],
    "tools": ['git ** -f *\ngit push "a b" *\n/usr/bin/git\npush\na b\n-f', "*\nsh -c x\n/bin/sh\n-c\n--\nx"],
    "token": [json.dumps({"id": "ab", "key": KEY, "expires": 2**40, "level": "L3", "approved": True, "command": ["true"], "hidden": ["/a"], "grants": "[filesystem]\nro = /a"})],
    "audit": [(TOP / "test/cli/gate/v1/audit.jsonl").read_bytes()[:4096], b"".join((TOP / "test/cli/gate/v1/audit.jsonl").read_bytes().splitlines(True)[3:])],
    "mcp": [messages({"id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18", "capabilities": {"roots": {}}}},
                     {"id": 2, "method": "tools/call", "params": {"name": "run", "arguments": {"argv": ["a"], "cwd": "b", "timeout": 1.5, "stdin": ""}}},
                     {"id": 1, "result": {"roots": [{"uri": "file:///a"}]}}, {"method": "notifications/cancelled", "params": {"requestId": 2}}) + "\nfile:///a%20b",
            messages({"id": 1, "method": "server/discover", "params": {"_meta": STATELESS}},
                     {"id": 2, "method": "subscriptions/listen", "params": {"_meta": STATELESS, "notifications": {}}},
                     *({"id": 3, "method": "tools/call", "params": {"_meta": STATELESS, "inputResponses": {"roots": {"roots": []}}, "name": name, "arguments": arguments}}
                       for name, arguments in [("run", {"command": "a", "detach": True}), ("read_file", {"path": "a", "line": 2, "lines": 1}), ("logs", {}),
                                               ("write_file", {"path": "a/b", "content": "c"}), ("python", {"code": "1", "interpreter": "p", "timeout": 1})])),
            messages({"id": 1, "method": "tools/call", "params": {"name": "python", "arguments": {"code": "1"}}})
            + '\n{"exit_code":1,"status":"exited","stderr":"bx: the figures follow as images\\n","changes":[{"change":"added"},"]"],"left_out":[]}'],
    "wrap": JSONC + TOML,
    "jsonc": [*JSONC, r'{"a":[-1.5e+3,true,null,{},"\ud83d\ude00\n\u0000"]}'],
    "toml": TOML,
    "dns": [struct.pack(">6H", 1, 256, 1, 0, 0, 0) + b"\3api\4test\0\0\1\0\1"],
    "hello": [client_hello()],
    "http": ["POST http://a.test/ HTTP/1.1\r\nHost: a.test:80\r\nAuthorization: Basic cGxhY2Vob2xkZXI=\r\nUpgrade: websocket\r\nContent-Length: 5\r\n\r\n",
             "PUT / HTTP/1.1\nHost: [::1]\nTransfer-Encoding: chunked\nX: placeholder\n\n", "1f;x"],
    "hosts": ["https://user@A.test.:8443/path", "*.a.test", "[::ffff:10.0.0.1]:1", "192.0.2.0/24, .test"],
    "requests": ["PUT / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nab\r\n0\r\nA: b\r\n\r\nPOST / HTTP/1.1\r\nHost: b.test\r\nContent-Length: 1\r\n\r\na"],
    # A process, for each size that its settings may have.
    "guest": [struct.pack("7Q", 8, 1, 1, 1, 0, 0, 0) + bytes(size + 8) + b"/work\0true\0A=1\0" for size in range(256, 384, 8)] + [bytes(2500)],
    "monitor": [command(0, ("REPORT_STARTED", 0), ("REPORT_DENIED", 0), ("REPORT_STOPPED", 19), ("REPORT_FINISHED", 9)) + steps((1, 0, message("ORDER_KEEP_OUTPUT")), (1, 0, message("ORDER_RECORDED"))),
                command(32 | 64, ("REPORT_STARTED", 1), ("REPORT_FINISHED", 0)) + steps((0, 1, b"log"), (0, 2, b"status"), (0, 3, b"stop")),
                command(0, ("REPORT_FAILED", 6)) + steps((4, 0, b""), (5, 0, message("REPORT_IDLE"))),
                *(steps((0, 0, b"exec"), (2, 0, struct.pack("7Q", 8, 1, 1, 1, 0, 0, 0) + bytes(size + 8) + b"/work\0true\0A=1\0")) for size in range(256, 384, 8))],
    # A result with one denial, one notice and one host.
    "outcome": [struct.pack("7Q", 88, 18, 0, 0, 0, 0, 0) + bytes(128) + struct.pack("3Q", 1, 1, 1) + bytes(88) + b"=text\0" * 18],
    "record": [json.dumps({"id": "ab", "build": "cd", "error": "e", "gate": {"has_rules": False, "level": 1, "audit": 1, "timeout_ms": 1, "output_bytes": 1, "timeout_is_default": True,
                                                                             "untrusted": False, "session": "s", "image": None, "secret_sources": ["env:A"]}})],
    "description": [b'git "a b" %41 \xff *\n1 0\n5 "/bin/true"', b'true\n9 "x"\n6 2\n300 null'],
    "index": [(b"DIRC" + struct.pack(">2I", 2, 1) + bytes(60) + b"\0\1a\0" + b"TREE" + bytes(24)) * 2],
    # The frames of command 1's output, and then a message about it, of each type and of each size that one may have.
    "tunnel": [
        b"".join(struct.pack("IIQI", kind, 4, 5, 1) for kind in (2, 0, 3, 4, 1))
        + b"".join(struct.pack("IIQ3I", 8, size, 0, kind, 0, 1) + bytes(size - 12) for kind in range(40))
        for size in range(160, 208, 8)
    ],
    "pool": [struct.pack("IIQ", 3, 2, 1000), b"x" * 1000],
    "archive": [b"./a//b/c\0../../d"],
    "git": ['[remote "a\\"b"]\n\turl = https://u:p@h/ ; c\n[http]\nextraHeader = "a\\\nb"\n[include]\npath=~/x\n[a.b]c'],
}
for target, seeds in SEEDS.items():
    Path(target).mkdir()
    for number, seed in enumerate(seeds):
        Path(target, str(number)).write_bytes(seed if isinstance(seed, bytes) else seed.encode())
