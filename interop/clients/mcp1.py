"""Follows a plan with the Python SDK 1.x."""

from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio
import plan
from mcp import ClientSession, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client


def transport() -> AbstractAsyncContextManager[Any]:
    match plan.PLAN["transport"]:
        case "http":
            return streamable_http_client(plan.PLAN["url"])
        case "sse":
            return sse_client(plan.PLAN["url"])
        case _:
            return stdio_client(plan.launch())


async def main() -> None:
    async with (
        transport() as (read, write, *_),
        ClientSession(
            read,
            write,
            elicitation_callback=plan.elicited,
            sampling_callback=plan.sampled,
            list_roots_callback=plan.roots,
        ) as session,
    ):
        version = (await session.initialize()).protocolVersion
        await plan.report(version, (await session.list_tools()).tools, session.call_tool)


anyio.run(main)
