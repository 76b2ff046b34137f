"""Tools in the formats of the model APIs."""

import json

import pydantic
import pytest

import mcpool

ARGUMENTS = {"n": 2**200 + 1}
TEXT = json.dumps(ARGUMENTS)
REPLIES = {
    "openai": {"tool_calls": [{"id": "1", "function": {"name": "shop__echo", "arguments": TEXT}}]},
    "openai-responses": {
        "output": [
            {"type": "function_call", "call_id": "1", "name": "shop__echo", "arguments": TEXT}
        ]
    },
    "anthropic": {
        "content": [{"type": "tool_use", "id": "1", "name": "shop__echo", "input": ARGUMENTS}]
    },
    "gemini": {"parts": [{"functionCall": {"name": "shop__echo", "args": ARGUMENTS}}]},
}


@pytest.mark.parametrize("provider", REPLIES)
async def test_each_providers_calls_run_with_exact_numbers(agent, shop, provider):
    tools = await agent.toolset(provider)
    assert "shop__echo" in json.dumps(tools.definitions)
    assert str(ARGUMENTS["n"]) in json.dumps(await tools.run(REPLIES[provider]))
    assert shop.events("call")[0]["arguments"] == ARGUMENTS


async def test_a_reply_in_another_providers_format_is_an_error(agent):
    tools = await agent.toolset("anthropic")
    with pytest.raises(mcpool.InvalidRequestError, match="format of gemini"):
        await tools.run(REPLIES["gemini"])


async def test_a_reply_may_be_an_sdks_object_and_the_host_runs_its_own_tools(agent):
    class Block(pydantic.BaseModel):
        type: str = "tool_use"
        id: str
        name: str
        input: dict

    async def host(name, arguments):
        return {"ran": name, **arguments} if arguments else 1 / 0

    own = {"name": "now", "input_schema": {"type": "object"}}
    tools = await agent.toolset("anthropic", host_tools=[own])
    calls = [("now", ARGUMENTS), ("now", {}), ("shop__photo", {})]
    reply = [Block(id=str(at), name=name, input=it) for at, (name, it) in enumerate(calls)]
    (message,) = await tools.run(reply, host=host)
    ran, failed, photo = (json.dumps(block) for block in message["content"])
    assert str(ARGUMENTS["n"]) in ran and "ZeroDivisionError" in failed and "image/png" in photo


async def test_search_mode_finds_and_calls(agent):
    tools = await agent.toolset("openai", search=True)
    assert "shop__refund" not in tools.names
    assert "shop__refund" in (await tools.call("search_tools", {"query": "refunds an order"})).text
    assert (
        await tools.call("call_tool", {"name": "shop__refund", "arguments": {}})
    ).text == "refunded"


async def test_a_toolset_changes_only_on_refresh_and_can_be_saved(agent, shop):
    tools = await agent.toolset("openai", utilities=False)
    before = tools.names
    agent.add_server("annex", shop.entry)
    await agent.tools()
    assert tools.names == before
    assert "annex__echo" in (await tools.refresh()).added
    assert tools.names[: len(before)] == before and not await tools.refresh()
    restored = await agent.toolset("openai", utilities=False, saved=tools.save())
    assert restored.definitions == tools.definitions


async def test_mistakes_are_named(agent):
    with pytest.raises(mcpool.InvalidRequestError, match="anthropic"):
        await agent.toolset("antropic")
    with pytest.raises(mcpool.UnknownServerError):
        await agent.toolset("openai", servers=["none"])
    rendered = await (await agent.toolset("openai")).call("shop__echo", {"text": 5})
    assert rendered.is_error and "schema" in rendered.text
