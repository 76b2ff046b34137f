"""Follows a plan with the Python SDK 2.x."""

import anyio
import httpx2
import plan
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main() -> None:
    server = plan.launch() if plan.PLAN["transport"] == "stdio" else plan.PLAN["url"]
    if headers := plan.PLAN["headers"]:
        http = httpx2.AsyncClient(headers=headers, timeout=None)
        server = streamable_http_client(plan.PLAN["url"], http_client=http)
    async with Client(
        server,
        mode="auto" if plan.PLAN["era"] == "modern" else "legacy",
        elicitation_callback=plan.elicited,
        sampling_callback=plan.sampled,
        list_roots_callback=plan.roots,
    ) as client:
        tools = (await client.list_tools()).tools
        await plan.report(client.protocol_version, tools, client.call_tool)


anyio.run(main)
