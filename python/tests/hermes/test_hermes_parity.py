"""hermes's own client and the drop-in, on the same config."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

from harness.mocks import mock, usual
from hermes_host import odd_entry
from tools import approval, mcp_tool
from tools.registry import registry


def registered():
    tools = {}
    for name in mcp_tool.discover_mcp_tools():
        is_parallel = mcp_tool.is_mcp_tool_parallel_safe(name)
        tools[name] = (registry.get_toolset_for_tool(name), registry.get_schema(name), is_parallel)
    return tools


def test_names_schemas_filters_toolsets_and_status(hermes, shop):
    hermes.configure(
        **{"my-shop.eu": odd_entry(shop) | {"supports_parallel_tool_calls": "yes"}},
        few=shop.entry | {"tools": {"include": ["echo", "ref*"], "exclude": "echo"}},
        most=shop.entry | {"tools": {"include": [], "exclude": ["refund"], "prompts": False}},
        off=shop.entry | {"enabled": False},
    )

    def observe():
        probed = {name: sorted(tools) for name, tools in mcp_tool.probe_mcp_server_tools().items()}
        return registered(), mcp_tool.get_mcp_status(), probed, mcp_tool.has_registered_mcp_tools()

    tools, status, probed, has_tools = hermes.same(observe)
    assert tools["mcp__my_shop_eu__get_item_v2"][::2] == ("mcp-my-shop.eu", True)
    assert {"mcp__few__echo", "mcp__few__get_prompt", "mcp__most__read_resource"} <= set(tools)
    assert not {"mcp__few__refund", "mcp__most__refund", "mcp__most__get_prompt"} & set(tools)
    assert "mcp__my_shop_eu__read_resource" not in tools
    assert [row["status"] for row in status] == ["connected"] * 3 + ["disabled"]
    assert set(probed) == {"my-shop.eu", "few", "most"}
    assert has_tools and not mcp_tool.has_registered_mcp_tools()


def test_results(hermes, shop):
    hermes.configure(shop=shop.entry | {"tools": {"exclude": ["refund"]}}, odd=odd_entry(shop))
    blocks = [
        {"type": "resource_link", "uri": "shop://hours", "name": "hours"},
        {"type": "resource", "resource": {"uri": "shop://note", "text": "a note"}},
    ]

    def observe():
        return [
            hermes.call("shop__echo", text="é", big=2**70),
            hermes.call("shop__fail"),
            hermes.call("shop__refund"),
            hermes.call("shop__echo", error={"code": -32602, "message": "bad token=abc"}),
            hermes.call("shop__list_resources"),
            hermes.call("shop__read_resource", uri="shop://item/7"),
            hermes.call("shop__list_prompts"),
            hermes.call("shop__get_prompt", name="greet", arguments={"who": "Ann"}),
            hermes.call("odd__get_item_v2", a=None),
            hermes.call("odd__" + "long_" * 16),
            hermes.call("odd__list_resources"),
            hermes.call("odd__blocks", content=blocks),
            hermes.call("odd__blocks", content=[], structuredContent={"n": 1}),
            Path(hermes.call("shop__photo")["result"].removeprefix("MEDIA:")).read_bytes(),
        ]

    results = hermes.same(observe)
    assert results[0]["structuredContent"] == {"text": "é", "big": 2**70}
    assert results[1] == {"error": "out of stock"}
    assert "Unknown tool" in results[2]["error"]
    assert results[3]["error"].endswith("bad [REDACTED]")
    assert results[7] == {"messages": [{"role": "user", "content": "Hello, Ann"}]}


def keep_only(monkeypatch, **variables):
    for name in set(os.environ) - {"PATH", "HOME", "HERMES_HOME", "OSV_ENDPOINT"}:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def test_the_environment_arguments_and_folder(hermes, shop, monkeypatch, tmp_path):
    keep_only(monkeypatch, LANG="C.UTF-8", LOGNAME="ann", XDG_X="1", API_KEY="secret")
    monkeypatch.chdir(tmp_path)
    (hermes.home / ".env").write_text("SHOP_TOKEN=from-dotenv\n")
    env = {"TOKEN": "${SHOP_TOKEN}", "UNSET": "${NOT_SET}", "DOLLARS": "$$ $${x} $HOME", "NO": ""}
    entry = odd_entry(shop)
    entry["args"] += ["${NOT_SET}", "a b"]
    hermes.configure(odd=entry | {"env": env})
    env, _ = hermes.same(lambda: (shop.events("start")[-1]["env"], hermes.call("odd__where")))
    assert (env["TOKEN"], env["UNSET"], env["XDG_X"]) == ("from-dotenv", "${NOT_SET}", "1")
    assert not {"API_KEY", "SHOP_TOKEN"} & set(env)


def test_the_desktops_variables_are_withheld(hermes, shop, monkeypatch):
    keep_only(monkeypatch, LANG="C.UTF-8", DISPLAY=":7")
    hermes.configure(shop=shop.entry)
    assert hermes.same(lambda: shop.events("start")[-1]["env"].get("DISPLAY")) is None


def test_a_remote_server_gets_its_headers(hermes, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "t1")
    with mock(usual) as server:
        hermes.configure(far={"url": server.url, "headers": {"X-Key": "${SHOP_TOKEN} ${NOT_SET}"}})

        def observe():
            result = hermes.call("far__echo")
            return registered(), result, server.received("tools/call")[-1].headers["X-Key"]

        assert hermes.same(observe)[1:] == ({"result": "pong"}, "t1 ${NOT_SET}")


def test_questions_reach_the_conversation_that_called(hermes, shop, monkeypatch):
    hermes.configure(odd=odd_entry(shop))
    asked = []

    def consent(message, description, **options):
        asked.append((approval.get_current_session_key(), message, options))
        return approval.get_current_session_key()

    def answer(action):
        token = approval.set_current_session_key(action)
        try:
            return re.search(r'"action": "(\w+)"', hermes.call("odd__confirm")["result"])[1]
        finally:
            approval.reset_current_session_key(token)

    monkeypatch.setattr(approval, "request_elicitation_consent", consent)
    actions = ["accept", "decline", "cancel"]
    assert hermes.same(lambda: [answer(action) for action in actions]) == actions
    assert asked[:3] == asked[3:]


def test_sampling_keeps_its_model_and_limits(hermes, shop, monkeypatch):
    sampling = {"model": "small", "max_tokens_cap": 5, "max_rpm": 1}
    off = {"sampling": {"enabled": False}, "elicitation": {"enabled": False}}
    hermes.configure(shop=shop.entry | {"sampling": sampling}, mute=shop.entry | off)

    def call_llm(model, max_tokens, **_):
        message = SimpleNamespace(content=f"{model} {max_tokens}")
        choice = SimpleNamespace(message=message, finish_reason="stop")
        return SimpleNamespace(choices=[choice], model=model, usage=None)

    def observe():
        tools = ["shop__ask_model", "shop__ask_model", "mute__ask_model", "mute__ask_name"]
        answers = [hermes.call(tool)["result"] for tool in tools]
        return [("small 5" in it, '"code"' in it) for it in answers], mcp_tool.get_mcp_status()

    monkeypatch.setattr("agent.auxiliary_client.call_llm", call_llm)
    assert hermes.same(observe)[0] == [(True, False)] + [(False, True)] * 3


def test_an_agents_tools_follow_its_toolsets(hermes, shop):
    hermes.configure(shop=shop.entry, other=shop.entry)

    def observe():
        agent = SimpleNamespace(tools=[], enabled_toolsets=["shop"], disabled_toolsets=None)
        return mcp_tool.refresh_agent_mcp_tools(agent), agent.tools

    added, _ = hermes.same(observe)
    assert "mcp__shop__echo" in added and "mcp__other__echo" not in added


def test_the_probe_of_hermes_mcp_test(hermes, shop):
    from hermes_cli.mcp_config import _probe_single_server

    def observe():
        details = {}
        return sorted(_probe_single_server("shop", shop.entry, details=details)), details

    hermes.configure(shop=shop.entry)
    assert hermes.same(observe)[1] == {"prompts": 1, "resources": 1}
