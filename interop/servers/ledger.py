"""A server on the official Python SDK that notes in a file what it was made to do.

Usage: ledger.py FILE
"""

import os
import sys
from typing import Any

import anyio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("ledger", log_level="WARNING")


def note(line: str) -> None:
    with open(sys.argv[1], "a") as ledger:
        ledger.write(f"{line}\n")


@server.tool()
async def write(entry: str) -> str:
    """Is not safe to repeat, and takes a moment to say that it ran."""
    note(entry)
    await anyio.sleep(0.02)
    return entry


@server.tool()
async def hang(entry: str, context: Context[Any, Any]) -> str:
    """Reports progress once, and then waits to be cancelled."""
    note(entry)
    try:
        await context.report_progress(1)
        await anyio.sleep_forever()
    finally:
        note(f"cancelled {entry}")
    return entry


@server.tool()
def whose() -> str:
    """Names this process and its parent."""
    return f"{os.getpid()} {os.getppid()}"


server.run()
