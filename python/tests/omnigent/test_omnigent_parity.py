"""omnigent's own client and the drop-in, on the same spec."""

import json
import os
from pathlib import Path

from harness.mocks import ECHO, Response, mock, result, usual
from omnigent.runner.identity import RUNNER_AUTH_SECRET_ENV_VARS
from omnigent_host import answered, omnigent_server, outcome, runner, same, server_pool, spec_of

import mcpool.omnigent
from shop import is_running, soon


async def test_the_runners_names_allow_lists_and_results(shop):
    spec = spec_of(
        **{"my-shop": shop.entry},
        few=shop.entry | {"tools": ["echo", "ref*"]},
        all=shop.entry | {"tools": []},
        missing={"command": "no-such-program"},
    )
    calls = [
        ("my-shop__echo", {"text": "é", "big": 2**70}),
        ("few__refund", {}),
        ("all__fail", {}),
        ("refund", {}),
        ("all__photo", {}),
        ("all__echo", {"error": {"code": -32602, "message": "bad"}}),
        ("all__nothing", {}),
        ("missing__echo", {}),
    ]

    async def observe():
        before = len(shop.events("start"))
        async with runner() as manager:
            listed = await manager.schemas_for(spec)
            results = [await outcome(manager.call_tool(spec, *call, "s1")) for call in calls]
            states = [it["status"] for it in manager.status_snapshot()["specs"][0]["servers"]]
        schemas = {schema["name"]: schema for schema in listed.schemas}
        return schemas, set(listed.failures), results, states, len(shop.events("start")) - before

    schemas, failures, results, states, processes = await same(observe)
    assert {"my-shop__refund", "few__echo", "all__refund"} <= set(schemas)
    assert "few__refund" not in schemas and results[1][0] == "RuntimeError"
    assert results[2:4] == ["Error: out of stock", "refunded"] and results[5] == ("McpError", "bad")
    assert (failures, states, processes) == ({"missing"}, ["ready"] * 3 + ["failed"], 1)


async def test_the_server_pool(shop):
    spec = spec_of(shop=shop.entry | {"tools": ["echo", "fail"]})

    async def observe():
        async with server_pool() as pool:
            listed = sorted(await pool.list_tools("a", spec), key=lambda it: it.tool.name)
            first = shop.events("start")[-1]["pid"]
            calls = [("shop", "echo", {"n": 1}), ("shop", "fail", {}), ("other", "echo", {})]
            results = [await outcome(pool.call_tool("b", spec, *call)) for call in calls]
            second = shop.events("start")[-1]["pid"]
            await pool.shutdown_for("a")
            await soon(lambda: not is_running(first))
            assert is_running(second)
        await soon(lambda: not is_running(second))
        return listed, results

    listed, results = await same(observe)
    assert [(it.server_name, it.tool.name) for it in listed] == [("shop", "echo"), ("shop", "fail")]
    assert results[:2] == ['{"n": 1}', "Error: out of stock"]


async def test_the_environment_and_folder(shop, monkeypatch, tmp_path):
    for name in set(os.environ) - {"PATH", "HOME", "OMNIGENT_DISABLE_TELEMETRY"}:
        monkeypatch.delenv(name)
    for name in ["API_KEY", *RUNNER_AUTH_SECRET_ENV_VARS]:
        monkeypatch.setenv(name, "secret")
    # mcpool would add the program's folder.
    monkeypatch.setenv("PATH", f"{Path(shop.entry['command']).parent}:/usr/bin")

    async def observe():
        seen = []
        async with runner(stdio_cwd=tmp_path) as manager:
            for env in ({}, {"MINE": "${HOME} $${x} $HOME"}):
                await manager.schemas_for(spec_of(shop=shop.entry | {"env": env}))
                start = shop.events("start")[-1]
                seen.append((start["env"], Path(f"/proc/{start['pid']}/cwd").resolve()))
        return seen

    (bare, folder), (full, _) = await same(observe)
    assert "API_KEY" not in bare and folder == tmp_path
    assert (full["API_KEY"], full["MINE"]) == ("secret", "${HOME} $${x} $HOME")
    assert not RUNNER_AUTH_SECRET_ENV_VARS & set(full)


async def test_questions_reach_the_session_that_called(shop):
    spec = spec_of(shop=shop.entry)

    async def observe():
        asked = []
        async with runner(server_client=omnigent_server(asked)) as manager:

            def call(session):
                return manager.call_tool(spec, "shop__ask_name", {}, session)

            answers = [
                await answered(call("s1"), True, {"name": "Ann"}),
                await answered(call("s2"), False),
                await call(None),
            ]
        return asked, [json.loads(answer) for answer in answers]

    asked, answers = await same(observe)
    assert [path for path, _ in asked] == ["/v1/sessions/s1/events", "/v1/sessions/s2/events"]
    assert (
        answers == [{"action": "accept", "content": {"name": "Ann"}}] + [{"action": "decline"}] * 2
    )


async def test_a_remote_server_with_odd_names():
    tools = [ECHO, ECHO | {"name": "a.b"}, ECHO | {"name": "long_" * 16}]
    with mock(lambda request: usual(request, tools)) as server:
        spec = spec_of(far={"url": server.url, "headers": {"X-Key": "${HOME}"}})

        async def observe():
            async with runner() as manager:
                names = (await manager.schemas_for(spec)).tool_names
                text = await manager.call_tool(spec, "far__" + "long_" * 16, {})
            return names, text, server.received("tools/call")[-1].headers["X-Key"]

        assert await same(observe) == ({"far__echo", "far__" + "long_" * 16}, "pong", "${HOME}")


async def test_a_legacy_server_that_answers_input_required_is_refused():
    """omnigent puts such a question to the user. mcpool takes it only from a modern server."""
    form = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
    requests = {"q": {"method": "elicitation/create", "params": form}}

    def handle(request):
        if request.method != "tools/call":
            return usual(request)
        asking = {"resultType": "input_required", "inputRequests": requests, "requestState": "r"}
        return Response(200, result(request.json, {"content": [], **asking}))

    with mock(handle) as server:
        spec = spec_of(far={"url": server.url})

        async def observe():
            async with runner() as manager:
                return await outcome(manager.call_tool(spec, "far__echo", {}, "s1"))

        assert (await observe())[0] == "McpElicitationRequired"
        mcpool.omnigent.install()
        assert (await observe()).startswith('Error: The server "far" asked a question')
