"""What holds with each adapter."""

import asyncio
import json

import pytest
from drivers import ASYNC_DRIVERS, DRIVERS, OpenAiAgents, PydanticAi, Seen

import mcpool
from shop import soon
from shop_server import PIXEL

ASK = {
    "name": "refunds",
    "tools": "shop__refund",
    "action": "ask",
    "approver": "caller",
    "reason": "It is money.",
}
REFUND = ("shop__refund", {})


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.param


@pytest.mark.parametrize("stream", [False, True])
async def test_arguments_results_and_images_pass(driver, agent, shop, stream):
    # The frameworks have parameters of these names.
    arguments = {"n": 2**200 + 1, "config": 1, "run_manager": 2, "self": 3, "runtime": 4, "ctx": 5}
    script = await driver(agent).run(("shop__echo", arguments), ("shop__photo", {}), stream=stream)
    echo, photo = script.results
    assert shop.events("call")[0]["arguments"] == json.loads(echo.text.splitlines()[0]) == arguments
    assert photo.images == (f"data:image/png;base64,{PIXEL}",) and photo.text
    assert script.schemas["shop__echo"]["properties"] == {"text": {"type": "string"}}


async def test_failures_reach_the_model_however_many_there_are(driver, agent, shop):
    script = await driver(agent).run(
        *[("shop__fail", {})] * 3,
        ("shop__echo", {"text": 5}),
        ("shop__echo", {"n": float("nan")}),
        ("shop__echo", {"error": {"code": -32000, "message": "the till is shut"}}),
    )
    assert script.results[:3] == [Seen("out of stock", True)] * 3
    assert [it.is_error for it in script.results[3:]] == [True] * 3
    assert "schema" in script.results[3].text and "the till is shut" in script.results[5].text
    assert shop.called() == ["fail"] * 3 + ["echo"]


async def test_a_run_survives_a_crashed_server(driver, agent, shop):
    crashed, refunded = (await driver(agent).run(("shop__crash", {}), REFUND)).results
    assert crashed.is_error and refunded == Seen("refunded")
    assert shop.called() == ["crash", "refund"] and len(shop.events("start")) == 2


async def test_only_an_approved_call_runs(driver, shop):
    asked = []

    async def confirm(approval):
        asked.append((approval.call.call_id, approval.reason))
        return approval.arguments["amount"] < 100

    async with mcpool.AsyncPool(shop.config(policies=[ASK])) as pool:
        calls = [("shop__refund", {"amount": amount}) for amount in [500, 5]]
        denied, approved = (await driver(pool.agent(on_approve=confirm)).run(*calls)).results
    assert denied.is_error and approved == Seen("refunded")
    assert [id for id, _ in asked] == ["call-0", "call-1"] and "It is money." in asked[0][1]
    assert [it["arguments"] for it in shop.events("call")] == [{"amount": 5}]


async def test_an_elicitation_is_answered(driver, agent, shop):
    chat = agent.session("c1", on_elicit=lambda question: {"name": question.call.call_id})
    (result,) = (await driver(chat.as_sync()).run(("shop__ask_name", {}))).results
    assert json.loads(result.text) == {"action": "accept", "content": {"name": "call-0"}}
    assert shop.called() == ["ask_name"]


async def test_concurrent_runs_keep_their_own_users_sessions_and_callbacks(driver, shop):
    users, callers, asking = ["ann", "bob"], [], set()

    def watch(call):
        callers.append((call.user, call.session, call.arguments["text"]))
        return mcpool.Allow()

    def chat(user):
        async def answer(question):
            asking.add(user)
            await soon(lambda: len(asking) == len(users))
            return {"name": user}

        return pool.agent().session(f"of-{user}", user=user, on_elicit=answer)

    async with mcpool.AsyncPool(shop.config({"share": "session"}), policies=[watch]) as pool:
        shared = driver(chat)
        runs = [shared.run(("shop__ask_name", {"text": user}), user=user) for user in users]
        scripts = await asyncio.gather(*runs)
    assert [json.loads(it.results[0].text)["content"]["name"] for it in scripts] == users
    assert sorted(callers) == [(user, f"of-{user}", user) for user in users]
    assert len({it["pid"] for it in shop.events("call")}) == 2


@pytest.mark.parametrize("driver", ASYNC_DRIVERS)
async def test_cancelling_a_run_reaches_the_server(driver, agent, shop):
    run = asyncio.create_task(driver(agent).run(("shop__hang", {})))
    await soon(shop.called)
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    assert await soon(lambda: shop.events("cancelled"))


async def test_a_strict_schemas_repairs_are_undone(driver, agent, shop):
    strict = driver(agent, provider="openai-responses-strict")
    script = await strict.run(("shop__echo", {"text": None}))
    assert script.schemas["shop__echo"]["required"] == ["text"]
    assert shop.events("call")[0]["arguments"] == {}
    if driver in [OpenAiAgents, PydanticAi]:
        assert script.strict["shop__echo"] is True
        assert (await driver(agent).run()).strict["shop__echo"] is False


async def test_each_providers_declarations_are_read(driver, agent):
    for provider in ["openai", "anthropic", "gemini", "gemini-openapi"]:
        script = await driver(agent, provider=provider).run()
        assert list(script.schemas["shop__echo"]["properties"]) == ["text"], provider
        assert script.schemas["shop__list_resources"]["type"].lower() == "object"


async def test_search_mode_finds_and_calls(driver, agent):
    script = await driver(agent, search=True).run(
        ("search_tools", {"query": "refunds an order"}),
        ("call_tool", {"name": "shop__refund", "arguments": {}}),
    )
    assert sorted(script.schemas) == ["call_tool", "search_tools"]
    assert "shop__refund" in script.results[0].text and script.results[1] == Seen("refunded")


async def test_tools_change_between_runs(driver, agent, shop):
    shared = driver(agent)
    assert "annex__refund" not in (await shared.run()).schemas
    agent.add_server("annex", shop.entry)
    agent.remove_server("shop")
    script = await shared.run(("annex__refund", {}))
    assert script.results == [Seen("refunded")] and "shop__refund" not in script.schemas


async def test_a_pool_in_place_of_an_agent_is_named(driver, pool):
    with pytest.raises(TypeError, match=r"pool\.agent\(\), not AsyncPool"):
        await driver(pool).run()
