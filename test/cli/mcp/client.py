"""usage: client.py MODE ROOT OPTION... <SCRIPT

Starts `bx mcp serve OPTION...` with the official Python SDK, which checks each message against the protocol's
types and each result against its tool's schema. SCRIPT may await, and sees `client`. MODE is `auto`, `legacy`
or a revision.
"""

import ast
import asyncio
import os
import pathlib
import sys

from mcp import Client, StdioServerParameters, types


async def main(mode, root, *options):
    async def list_roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=pathlib.Path(root).as_uri())])

    script = compile(sys.stdin.read(), "the test's script", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    server = StdioServerParameters(command="bx", args=["mcp", "serve", *options], env=dict(os.environ))
    async with Client(server, mode=mode, list_roots_callback=list_roots) as client:
        await eval(script, {"client": client, "mode": mode})


asyncio.run(main(*sys.argv[1:]))
