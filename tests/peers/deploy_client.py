"""Calls `deploy` with the official Python client, and prints what happened as JSON.

usage: deploy_client.py legacy|modern SERVICE (URL | COMMAND [ARG...])
"""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult


async def main(era, service, server, *args):
    asked, progress = [], []

    async def answer(_context, params):
        fields = list(params.requested_schema["properties"])
        asked.append(fields)
        content = {"percent": 25} if "percent" in fields else {"ok": True, "strategy": "canary"}
        return ElicitResult(action="accept", content=content)

    async def report(done, _total, _message):
        progress.append(int(done))

    if not server.startswith("http://"):
        server = StdioServerParameters(command=server, args=list(args))
    mode = "auto" if era == "modern" else "legacy"
    async with Client(server, mode=mode, elicitation_callback=answer) as client:
        result = await client.call_tool("deploy", {"service": service}, progress_callback=report)
        outcome = {"revision": client.protocol_version, "asked": asked, "progress": progress}
        print(json.dumps(outcome | {"text": result.content[0].text}))


asyncio.run(main(*sys.argv[1:]))
