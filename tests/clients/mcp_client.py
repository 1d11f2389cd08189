"""Drives chatdock with the official MCP client, and prints all that it saw as JSON.

Its one argument is JSON: `mode`, `calls`, and either `url` with `token`, or `command`.
"""

import asyncio
import json
import os
import sys
from typing import Any

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def drive(client: Client, calls: list[dict[str, Any]]) -> dict[str, Any]:
    async with client:
        resources = (await client.list_resources()).resources
        seen = {
            "tools": (await client.list_tools()).tools,
            "resources": [(await client.read_resource(resource.uri)).contents[0] for resource in resources],
            "results": [await client.call_tool(**call) for call in calls],
        }
        dumped = {key: [item.model_dump(mode="json", by_alias=True) for item in items] for key, items in seen.items()}
        return {"revision": client.protocol_version, **dumped}


async def main(job: dict[str, Any]) -> dict[str, Any]:
    if "command" in job:
        server = StdioServerParameters(command=job["command"], args=["mcp"], env=dict(os.environ))
        return await drive(Client(server, mode=job["mode"]), job["calls"])
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {job['token']}"}, timeout=60) as http:
        return await drive(Client(streamable_http_client(job["url"], http_client=http), mode=job["mode"]), job["calls"])


print(json.dumps(asyncio.run(main(json.loads(sys.argv[1])))))
