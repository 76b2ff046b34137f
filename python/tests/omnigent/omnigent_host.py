"""Specs, managers and a user for omnigent's MCP classes."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx
from omnigent.runner import pending_approvals
from omnigent.runner.mcp_manager import RunnerMcpManager
from omnigent.server.mcp_pool import ServerMcpPool
from omnigent.spec.types import AgentSpec, MCPServerConfig

import mcpool.omnigent
from shop import soon


def spec_of(**entries):
    servers = [
        MCPServerConfig(name=name, transport="http" if "url" in entry else "stdio", **entry)
        for name, entry in entries.items()
    ]
    return AgentSpec(spec_version=1, mcp_servers=servers)


@asynccontextmanager
async def runner(**options):
    manager = RunnerMcpManager(**options)
    try:
        yield manager
    finally:
        await manager.shutdown()


@asynccontextmanager
async def server_pool():
    pool = ServerMcpPool()
    try:
        yield pool
    finally:
        await pool.shutdown_all()


async def same(observe):
    """Checks that `observe` returns the same with omnigent's own client and with mcpool."""
    original = await observe()
    mcpool.omnigent.install()
    assert await observe() == original
    return original


async def outcome(call):
    try:
        return await call
    except Exception as error:
        return type(error).__name__, str(error)


async def answer(approved, content=None):
    """Answers the next question, as omnigent's page does."""
    await soon(lambda: pending_approvals._pending)
    assert pending_approvals.resolve(next(iter(pending_approvals._pending)), approved, content)


async def answered(call, approved, content=None):
    result, _ = await asyncio.gather(call, answer(approved, content))
    return result


def omnigent_server(asked):
    """A client of a mock of omnigent's server, which records the questions for users."""

    def handle(request):
        asked.append((request.url.path, json.loads(request.content)))
        return httpx.Response(200, json={"elicitation_id": f"e{len(asked)}"})

    return httpx.AsyncClient(transport=httpx.MockTransport(handle), base_url="http://127.0.0.1")
