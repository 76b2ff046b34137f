"""Measures this package beside the official `mcp` SDK, on a trivial stdio server.

Usage: calls.py SERVER-COMMAND…

Each round is a process of its own. Its CPU is that of all its threads, and not the server's.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

ROUNDS = 5
SECONDS = 0.5
IMPORTS = {"mcp": "from mcp import ClientSession, stdio_client", "mcpool": "import mcpool"}
FIGURES = {
    "1": "CPU per call, one at a time (µs)",
    "32": "CPU per call, 32 in flight (µs)",
    "import": "Import (ms)",
    "memory": "Peak resident memory (MiB)",
}

Echo = Callable[[str], Awaitable[str]]


@asynccontextmanager
async def with_mcpool(server: list[str]) -> AsyncIterator[Echo]:
    import mcpool

    entry = {"command": server[0], "args": server[1:], "protocol": "legacy"}
    async with mcpool.AsyncPool({"mcp_servers": {"bench": entry}}) as pool:
        agent = pool.agent()

        async def echo(text: str) -> str:
            return (await agent.call("bench__echo", {"text": text})).text

        yield echo


@asynccontextmanager
async def with_sdk(server: list[str]) -> AsyncIterator[Echo]:
    from mcp import ClientSession, StdioServerParameters, stdio_client
    from mcp.types import TextContent

    parameters = StdioServerParameters(command=server[0], args=server[1:])
    async with stdio_client(parameters) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def echo(text: str) -> str:
            (block,) = (await session.call_tool("echo", {"text": text})).content
            return block.text if isinstance(block, TextContent) else ""

        yield echo


async def cpu_per_call(echo: Echo, in_flight: int, seconds: float) -> float:
    calls, end, start = 0, time.monotonic() + seconds, time.process_time()

    async def keep_calling() -> None:
        nonlocal calls
        while time.monotonic() < end:
            calls += 1
            text = f"call {calls}"
            if await echo(text) != text:
                raise RuntimeError("a call got another's result")

    await asyncio.gather(*(keep_calling() for _ in range(in_flight)))
    return (time.process_time() - start) / calls * 1e6


async def one_round(client: str, server: list[str]) -> dict[str, float]:
    async with (with_sdk if client == "mcp" else with_mcpool)(server) as echo:
        await echo("first")
        await cpu_per_call(echo, 32, 0.1)
        figures = {str(count): await cpu_per_call(echo, count, SECONDS) for count in (1, 32)}
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return figures | {"memory": int(peak) / 1024}


def measure(client: str, server: list[str]) -> dict[str, float]:
    timed = (
        f"import time; t = time.perf_counter(); {IMPORTS[client]}; print(time.perf_counter() - t)"
    )
    seconds = float(subprocess.check_output([sys.executable, "-c", timed]))
    output = subprocess.check_output([sys.executable, __file__, "--round", client, *server])
    return {"import": seconds * 1000, **json.loads(output)}


def main() -> None:
    if sys.argv[1] == "--round":
        print(json.dumps(asyncio.run(one_round(sys.argv[2], sys.argv[3:]))))
        return
    rounds = [{client: measure(client, sys.argv[1:]) for client in IMPORTS} for _ in range(ROUNDS)]
    print("| Figure | `mcp` | `mcpool` | Share |\n|---|--:|--:|--:|")
    for key, title in FIGURES.items():
        sdk, own = (statistics.median(it[client][key] for it in rounds) for client in IMPORTS)
        print(f"| {title} | {sdk:.1f} | {own:.1f} | 1/{sdk / own:.1f} |")


if __name__ == "__main__":
    main()
