"""With the official Python client, calls one tool on each of several servers and answers its form.

usage: matrix_client.py legacy|modern '[{"server": [URL | COMMAND, ARG...], "call": {...}}]'
"""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult


async def answer(_context, params):
    is_order = "size" in params.requested_schema["properties"]
    content = {"size": "large", "count": 2} if is_order else {"name": "Ada"}
    return ElicitResult(action="accept", content=content)


async def outcome(era, server, call):
    first, *args = server
    if not first.startswith("http://"):
        first = StdioServerParameters(command=first, args=args)
    mode = "auto" if era == "modern" else "legacy"
    async with Client(first, mode=mode, elicitation_callback=answer) as client:
        assert (client.protocol_version == "2026-07-28") == (era == "modern"), server
        tools = [tool.name for tool in (await client.list_tools()).tools]
        result = await client.call_tool(**call)
        return {"tools": tools, "text": "\n".join(block.text for block in result.content)}


async def main(era, cases):
    print(json.dumps([await outcome(era, **case) for case in json.loads(cases)]))


asyncio.run(main(*sys.argv[1:]))
