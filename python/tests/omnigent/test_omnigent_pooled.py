"""What the drop-in does that omnigent's own client does not."""

import asyncio
import json

import pytest
from harness.mocks import Response, mock, usual
from mcp import McpError
from omnigent_host import answer, answered, omnigent_server, runner, server_pool, spec_of

import mcpool
import mcpool.omnigent
from shop import soon


async def test_a_crash_heals_and_the_call_is_not_repeated(shop):
    spec = spec_of(shop=shop.entry)
    async with runner() as manager:
        mcpool.omnigent.install()
        assert (await manager.call_tool(spec, "shop__crash", {})).startswith("Error: ")
        assert await manager.call_tool(spec, "shop__refund", {}) == "refunded"
    assert shop.called() == ["crash", "refund"]


async def test_the_server_pool_overlaps_calls_and_enforces_its_allow_list(shop):
    mcpool.omnigent.install()
    spec = spec_of(shop=shop.entry | {"tools": ["hang", "echo"]})
    async with server_pool() as pool:
        hanging = asyncio.create_task(pool.call_tool("a", spec, "shop", "hang", {}))
        await soon(shop.called)
        assert await pool.call_tool("a", spec, "shop", "echo", {}) == "{}"
        with pytest.raises(RuntimeError, match="not among"):
            await pool.call_tool("a", spec, "shop", "refund", {})
        hanging.cancel()
        await soon(lambda: shop.events("cancelled"))
    assert shop.called() == ["hang", "echo"]


async def test_a_timeout_is_the_sdks_error(shop):
    mcpool.omnigent.install()
    async with runner() as manager:
        with pytest.raises(McpError) as raised:
            await manager.call_tool(spec_of(shop=shop.entry | {"timeout": 2}), "shop__hang", {})
    assert raised.value.error.code == 408


async def test_two_sessions_that_call_at_once_each_get_their_own_question(shop):
    mcpool.omnigent.install()
    spec, asked = spec_of(shop=shop.entry), []
    async with runner(server_client=omnigent_server(asked)) as manager:
        calls = {
            it: asyncio.create_task(manager.call_tool(spec, "shop__ask_name", {}, it))
            for it in "ab"
        }
        for count in (1, 2):
            await soon(lambda count=count: len(asked) == count)
            await answer(True, {"name": asked[-1][0].split("/")[3]})
        for session, call in calls.items():
            assert json.loads(await call)["content"] == {"name": session}


async def test_a_rule_binds_its_own_server_and_asks_the_sessions_user(shop):
    def check(call):
        return mcpool.Ask("It costs money.") if call.tool == "live__refund" else mcpool.Allow()

    mcpool.omnigent.install(policies=[check])
    spec, asked = spec_of(test=shop.entry, live=shop.entry), []
    async with runner(server_client=omnigent_server(asked)) as manager:

        def refund(server, session="s1"):
            return manager.call_tool(spec, f"{server}__refund", {"at": server}, session)

        assert await refund("test") == "refunded"
        assert (await refund("live", None)).startswith("Error: ")
        assert (await answered(refund("live"), False)).startswith("Error: ")
        assert await answered(refund("live"), True) == "refunded"
    assert [call["arguments"]["at"] for call in shop.events("call")] == ["test", "live"]
    assert "It costs money." in asked[0][1]["data"]["message"]


async def test_an_expired_databricks_token_is_replaced(monkeypatch):
    token = "first"

    def handle(request):
        is_valid = request.headers["Authorization"] == f"Bearer {token}"
        return usual(request) if is_valid else Response(401)

    monkeypatch.setattr("omnigent.tools.mcp._resolve_databricks_token", lambda profile: token)
    mcpool.omnigent.install()
    with mock(handle) as server:
        spec = spec_of(far={"url": server.url, "databricks_profile": "work"})
        async with runner() as manager:
            assert await manager.call_tool(spec, "far__echo", {}) == "pong"
            token = "second"
            assert await manager.call_tool(spec, "far__echo", {}) == "pong"
