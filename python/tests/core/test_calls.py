"""Calls, lists, resources, prompts and their errors."""

import asyncio
import json
import pickle

import pytest

import mcpool
from shop import Shop, soon

BIG = 2**200 + 1


async def test_a_call_goes_by_either_name_and_keeps_big_integers(agent):
    result = await agent.call("shop__echo", {"n": BIG, "cut": "\ud83d"}, meta={"trace": BIG})
    assert (
        result.structured
        == json.loads(result.text.replace("\ufffd", "\\ud83d"))
        == {"n": BIG, "cut": "\ud83d"}
    )
    assert result.meta["sent"]["trace"] == BIG and not result.is_error
    failed = await agent.call("fail", server="shop")
    assert (failed.text, failed.is_error, failed.structured) == ("out of stock", True, None)


async def test_tools_resources_and_prompts(agent):
    echo = next(tool for tool in await agent.tools() if tool.name == "shop__echo")
    assert echo[1:4] == ("shop", "echo", "Returns its arguments.")
    assert [it.uri for it in await agent.resources()] == ["shop://hours"]
    assert [it.uri for it in await agent.resource_templates()] == ["shop://item/{id}"]
    assert (await agent.read_resource("shop://item/7")).text == "at shop://item/7"
    assert [it.name for it in await agent.prompts()] == ["shop__greet"]
    assert (await agent.get_prompt("shop__greet", {"who": "you"})).text == "Hello, you"


async def test_a_servers_error_keeps_its_data(agent):
    error = {"code": -32001, "message": "no", "data": {"n": BIG}}
    with pytest.raises(mcpool.ServerError) as raised:
        await agent.call("shop__echo", {"error": error})
    assert vars(pickle.loads(pickle.dumps(raised.value))) == error


@pytest.mark.parametrize(
    ("name", "arguments", "options", "expected"),
    [
        ("shop__none", {}, {}, mcpool.UnknownToolError),
        ("echo", {}, {"server": "none"}, mcpool.UnknownServerError),
        ("shop__echo", [1], {}, mcpool.InvalidRequestError),
        ("shop__echo", {"a": float("nan")}, {}, mcpool.InvalidRequestError),
        ("shop__echo", {"a": object()}, {}, mcpool.InvalidRequestError),
        ("shop__echo", {}, {"timeout": -1}, mcpool.InvalidRequestError),
        ("shop__echo", {}, {"meta": "text"}, mcpool.InvalidRequestError),
        ("shop__echo", {}, {"timout": 1}, TypeError),
    ],
)
async def test_bad_input_is_refused_and_not_sent(agent, shop, name, arguments, options, expected):
    with pytest.raises(expected):
        await agent.call(name, arguments, **options)
    assert shop.called() == []


async def test_a_crash_is_outcome_unknown_and_the_server_comes_back(agent, shop):
    with pytest.raises(mcpool.OutcomeUnknownError) as raised:
        await agent.call("shop__crash")
    assert raised.value.kind == "outcome_unknown"
    await soon(lambda: agent.status()[0].state == "connected" and agent.status()[0].restarts)
    assert (await agent.call("shop__refund")).text == "refunded"
    assert shop.called() == ["crash", "refund"]


async def test_a_timeout_cancels_the_call_and_replaces_the_servers_own(shop):
    async with mcpool.AsyncPool(shop.config({"timeout": 0.05})) as pool:
        agent = pool.agent()
        assert (await agent.call("shop__hang", {"seconds": 0.2}, timeout=1e30)).text == "woke"
        with pytest.raises(TimeoutError):
            await agent.call("shop__hang", timeout=0.2)
        await soon(lambda: shop.events("cancelled"))


async def test_many_calls_at_once_each_get_their_own_result(agent):
    results = await asyncio.gather(*(agent.call("shop__echo", {"n": n}) for n in range(300)))
    assert [result.structured["n"] for result in results] == list(range(300))


async def test_a_first_call_starts_only_its_own_server(pool, tmp_path):
    one, other = Shop(tmp_path / "one"), Shop(tmp_path / "other")
    agent = pool.put_agent("two", {"mcp_servers": {"one": one.entry, "other": other.entry}})
    await agent.call("one__echo")
    assert [(it.name, it.state) for it in agent.status()] == [
        ("one", "connected"),
        ("other", "asleep"),
    ]
    assert not other.events("start")
    assert {tool.server for tool in await agent.tools()} == {"one", "other"}
    await pool.shutdown_agent("two")
    with pytest.raises(mcpool.UnknownAgentError):
        await agent.tools()


async def test_sessions_and_users_get_their_own_copies(shop):
    async with mcpool.AsyncPool(shop.config({"share": "user"})) as pool:
        for session, user in [("a", "ann"), ("b", "ann"), ("c", "bob")]:
            await pool.agent().session(session, user=user).call("shop__echo")
    first, second, third = (event["pid"] for event in shop.events("call"))
    assert first == second != third


async def test_events_tell_of_servers_and_tools(agent, shop):
    await agent.tools()
    events = agent.events()
    with pytest.raises(asyncio.TimeoutError):
        await asyncio.wait_for(anext(events), 0.01)
    agent.remove_server("shop")
    seen = [await anext(events), await anext(events)]
    assert seen[0] == mcpool.ServerRemoved("shop") and "shop__echo" in seen[1].removed
    agent.add_server("again", shop.entry)
    assert (await anext(events)).status.name == "again"


async def test_a_probe_registers_nothing(pool, shop):
    assert "echo" in [tool.own_name for tool in await pool.probe(shop.entry)]
    with pytest.raises(mcpool.UnavailableError, match="no-such-program"):
        await pool.probe({"command": "no-such-program"})
    assert [it.name for it in pool.status()] == ["shop"]


def test_the_sync_twins_have_the_same_methods():
    for name in ["Pool", "Agent", "Toolset", "Login"]:
        sync, other = (set(dir(getattr(mcpool, it))) for it in [name, f"Async{name}"])
        assert {it for it in sync ^ other if not it.startswith(("_", "as_"))} == set()


def test_the_sync_pool_does_the_same(shop):
    with mcpool.Pool(shop.config()) as pool:
        agent = pool.agent()
        events = agent.events()
        assert agent.call("shop__echo", {"n": BIG}).structured == {"n": BIG}
        assert next(events).status.name == "shop"
        assert agent.read_resource("shop://hours").text == "at shop://hours"
        assert agent.get_prompt("shop__greet", {"who": "me"}).text == "Hello, me"
        assert agent.toolset("openai").call("shop__refund").text == "refunded"
    with pytest.raises(mcpool.PoolClosedError):
        agent.call("shop__echo")
