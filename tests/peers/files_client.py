"""Uses `rondo serve --write` with the official Python client, and prints what happened as JSON.

usage: files_client.py legacy|modern URL
"""

import asyncio
import json
import sys

from mcp import Client
from mcp.types import ElicitResult, ResourceTemplateReference


async def main(era, url):
    asked = []

    async def approve(_context, params):
        asked.append(params.message)
        return ElicitResult(action="accept", content={"approve": True})

    mode = "auto" if era == "modern" else "legacy"
    async with Client(url, mode=mode, elicitation_callback=approve) as client:
        listed = (await client.list_resources()).resources
        resources = [resource for resource in listed if resource.uri.startswith("file:")]
        template = (await client.list_resource_templates()).resource_templates[0].uri_template
        reference = ResourceTemplateReference(type="ref/resource", uri=template)
        completed = await client.complete(reference, {"name": "path", "value": "my"})
        before = await client.read_resource(resources[0].uri)
        path, edits = resources[0].name, [{"oldText": "two", "newText": "2"}]
        await client.call_tool("edit_file", {"path": path, "edits": edits})
        after = await client.call_tool("read_text_file", {"path": path, "tail": 1})
        outcome = {
            "revision": client.protocol_version,
            "tools": len((await client.list_tools()).tools),
            "names": [resource.name for resource in resources],
            "completed": completed.completion.values,
            "before": before.contents[0].text,
            "asked": len(asked),
            "after": after.structured_content["content"],
            "hidden": (await client.call_tool("read_text_file", {"path": ".env"})).is_error,
        }
        print(json.dumps(outcome))


asyncio.run(main(*sys.argv[1:]))
