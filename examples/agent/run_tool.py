#!/usr/bin/env python3
"""An agent's tool. Reads {"argv": ["prog", "arg"], "stdin": "text"} and prints bx's result, both as JSON.

The script's own arguments are options for bx run, so you choose the policy and the model chooses only the command.
"""
import json
import subprocess
import sys
from collections.abc import Sequence
from typing import Any


def run_tool(call: str, options: Sequence[str] = ()) -> dict[str, Any]:
    try:
        fields = json.loads(call)
        argv = fields["argv"]
        if not isinstance(argv, list) or not argv:
            raise ValueError
        command = ["bx", "run", "--json", "--untrusted", "--max-output", "64Ki", *options, "--", *argv]
        done = subprocess.run(command, input=(fields.get("stdin") or "").encode(), stdout=subprocess.PIPE)
    except (AttributeError, KeyError, OSError, TypeError, ValueError):
        # The call is malformed. bx run without a command prints a complete error result, so only its message is replaced.
        empty = json.loads(subprocess.run(["bx", "run", "--json"], stdout=subprocess.PIPE).stdout)
        return {**empty, "hint": None, "error": 'a call is {"argv": [STRING...], "stdin": STRING}, each argument under 128Ki'}
    result: dict[str, Any] = json.loads(done.stdout)
    return result


if __name__ == "__main__":
    print(json.dumps(run_tool(sys.stdin.read(), sys.argv[1:]), separators=(",", ":")))
