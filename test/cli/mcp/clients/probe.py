"""A server that answers each request with what it was given and what it sees."""
import json
import os
import sys
from pathlib import Path

for line in sys.stdin:
    request = json.loads(line)
    result = {"arguments": sys.argv[1:], "env": dict(os.environ), "sees": Path(request["params"]["path"]).exists()}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
