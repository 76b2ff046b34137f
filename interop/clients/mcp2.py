"""Follows a plan with the Python SDK 2.x."""

import anyio
import plan
from mcp import Client


async def main() -> None:
    async with Client(
        plan.launch() if plan.PLAN["transport"] == "stdio" else plan.PLAN["url"],
        mode="auto" if plan.PLAN["era"] == "modern" else "legacy",
        elicitation_callback=plan.elicited,
        sampling_callback=plan.sampled,
        list_roots_callback=plan.roots,
    ) as client:
        tools = (await client.list_tools()).tools
        await plan.report(client.protocol_version, tools, client.call_tool)


anyio.run(main)
