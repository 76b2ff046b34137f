"""Questions, reports and cancellation, with sync and async callbacks."""

import asyncio
import contextvars
import json
import threading

import pytest
import uvloop

import mcpool
from shop import soon

request_id = contextvars.ContextVar("request_id")


def as_async(function):
    async def wrapper(given):
        await asyncio.sleep(0)
        return function(given)

    return wrapper


both_kinds = pytest.mark.parametrize("wrap", [lambda it: it, as_async], ids=["sync", "async"])


@both_kinds
async def test_callbacks_run_on_the_callers_loop_in_its_context(agent, wrap):
    loop = asyncio.get_running_loop()

    def elicit(question):
        assert asyncio.get_running_loop() is loop and list(question.schema["properties"]) == [
            "name",
            "age",
        ]
        return {"name": f"{request_id.get()} {question.call.tool}"}

    chat = agent.session("c1", on_elicit=wrap(elicit))
    for id in ["first", "second"]:
        request_id.set(id)
        answer = json.loads((await chat.call("shop__ask_name")).text)
        assert answer == {"action": "accept", "content": {"name": f"{id} ask_name"}}


@both_kinds
def test_callbacks_of_the_sync_pool_run_on_the_calling_thread(shop, wrap):
    request_id.set("mine")
    answer = wrap(lambda _: {"name": f"{request_id.get()} {threading.current_thread().name}"})
    with mcpool.Pool(shop.config()) as pool:
        assert "mine MainThread" in pool.agent().call("shop__ask_name", on_elicit=answer).text


@pytest.mark.parametrize(
    ("answer", "action"),
    [
        (lambda _: None, "decline"),
        (lambda _: mcpool.CANCEL, "cancel"),
        (lambda _: {"name": 5}, "decline"),
        (lambda _: "Ann", "decline"),
        (lambda _: 1 / 0, "decline"),
    ],
)
async def test_only_a_fitting_answer_is_accepted(agent, answer, action):
    result = await agent.call("shop__ask_name", on_elicit=answer)
    assert json.loads(result.text) == {"action": action}


async def test_a_sessions_question_gets_through_beside_its_other_calls(agent, shop):
    chat = agent.session("c1", on_elicit=lambda _: {"name": "Ann"})
    sibling = asyncio.create_task(chat.call("shop__hang"))
    await soon(shop.called)
    assert "Ann" in (await chat.call("shop__ask_name")).text
    stranger = agent.session("c2", on_elicit=lambda _: {"name": "Bob"})
    assert "interactive" in (await stranger.call("shop__ask_name")).text
    sibling.cancel()


async def test_a_callback_may_call_the_pool(agent):
    async def elicit(_):
        return {"name": (await chat.call("shop__refund")).text}

    chat = agent.session("c1", on_elicit=elicit)
    assert "refunded" in (await chat.call("shop__ask_name")).text


async def test_sampling_and_roots(shop, tmp_path):
    async with mcpool.AsyncPool(shop.config({"share": "session"})) as pool:
        chat = pool.agent().session(
            "c1",
            roots=[tmp_path],
            on_sample=lambda it: it.params["messages"][0]["content"]["text"] * 2,
        )
        assert "HelloHello" in (await chat.call("shop__ask_model")).text
        assert tmp_path.as_uri() in (await chat.call("shop__ask_roots")).text


@both_kinds
async def test_progress_and_logs_come_in_order_before_the_result(agent, wrap):
    seen = []
    await agent.call(
        "shop__count",
        on_progress=wrap(lambda it: seen.append((it.progress, it.total))),
        on_log=wrap(lambda it: seen.append((it.level, it.data))),
    )
    assert seen == [(1, 3), (2, 3), (3, 3), ("error", "an error line")]


async def test_a_failing_report_is_logged_and_harms_no_call(agent, caplog):
    assert (await agent.call("shop__count", on_progress=lambda _: 1 / 0)).text == "counted"
    assert "ZeroDivisionError" in caplog.text


async def test_cancelling_the_task_reaches_the_server_and_the_open_question(agent, shop):
    asked, withdrawn = asyncio.Event(), asyncio.Event()

    async def elicit(_):
        asked.set()
        try:
            await asyncio.Future()
        finally:
            withdrawn.set()

    task = asyncio.create_task(agent.call("shop__ask_name", on_elicit=elicit))
    await asked.wait()
    task.cancel()
    await withdrawn.wait()
    await soon(lambda: shop.events("cancelled"))
    assert task.cancelled()


async def test_a_question_that_times_out_cancels_its_callback(shop):
    async with mcpool.AsyncPool(shop.config({"elicitation": {"timeout": 0.05}})) as pool:
        result = await pool.agent().call("shop__ask_name", on_elicit=lambda _: asyncio.Future())
    assert json.loads(result.text) == {"action": "cancel"}


class LoopWithoutReaders(asyncio.SelectorEventLoop):
    """Like the loop on Windows."""

    def add_reader(self, *_):
        raise NotImplementedError


def test_one_pool_serves_one_loop_after_another(shop):
    pool = mcpool.AsyncPool(shop.config())
    for make in [asyncio.new_event_loop, uvloop.new_event_loop, LoopWithoutReaders]:
        loop = make()
        call = pool.agent().call("shop__ask_name", on_elicit=as_async(lambda _: {"name": "Ann"}))
        assert "Ann" in loop.run_until_complete(call).text
        loop.close()
    asyncio.run(pool.close())
    assert len(shop.events("start")) == 1
