"""Runs the migration guide's own code blocks for omnigent, and its proxy against the gateway."""

import asyncio
import json
import os
import re
import site
import subprocess
import venv
from pathlib import Path

import httpx
import pytest
from omnigent_host import answered, runner, spec_of

from shop import Shop, eventually, soon

ROOT = Path(__file__).parents[3]
GUIDE = (ROOT / "docs/guides/from-hermes-and-omnigent.md").read_text()
ADMIN_TOKEN = "a" * 40


def step(heading):
    """The code block under a heading."""
    return re.search(rf"^### {re.escape(heading)}\n.*?^```\w*\n(.*?)^```", GUIDE, re.M | re.S)[1]


def shell(script, folder, programs):
    env = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    options = {"capture_output": True, "text": True, "timeout": 100}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def test_installing_after_omnigent_is_imported(shop):
    async with runner() as manager:
        exec(step("In a program that embeds omnigent"), {})
        assert (await manager.call_tool(spec_of(shop=shop.entry), "crash", {})).startswith("Error")
    assert shop.called() == ["crash"]


FORKED_RUNNER = """
import asyncio, json, os, sys, threading
assert "omnigent" not in sys.modules and "mcp" not in sys.modules
from omnigent.server import mcp_pool
from omnigent.runner.mcp_manager import RunnerMcpManager
from omnigent.spec.types import AgentSpec, MCPServerConfig
assert mcp_pool.McpServerConnection.__module__.startswith("mcpool.")
assert threading.active_count() == 1

async def main():
    entry = json.load(open("entry.json"))
    spec = AgentSpec(spec_version=1, mcp_servers=[MCPServerConfig("shop", "stdio", **entry)])
    manager = RunnerMcpManager()
    print((await manager.call_tool(spec, "shop__crash", {})).split()[0])
    print(await manager.call_tool(spec, "shop__refund", {}))
    await manager.shutdown()

os.wait() if os.fork() else asyncio.run(main())
"""


def test_a_pth_file_reaches_a_forked_runner(shop, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    (packages / "0.pth").write_text(f"{site.getsitepackages()[0]}\n{ROOT / 'python'}\n")
    (tmp_path / "entry.json").write_text(json.dumps(shop.entry))
    (tmp_path / "runner.py").write_text(FORKED_RUNNER)
    script = step("In every process of omnigent") + "python -P runner.py"
    assert shell(script, tmp_path, tmp_path / "env/bin") == "Error:\nrefunded\n"
    assert shop.called() == ["crash", "refund"]


async def test_moving_the_config_keeps_the_names(shop, other, tmp_path):
    from omnigent.spec.parser import parse

    folder = tmp_path / "agents/shop"
    (folder / "tools/mcp").mkdir(parents=True)
    inline = {"few": other.entry | {"type": "mcp", "tools": ["echo"]}}
    (folder / "config.yaml").write_text(json.dumps({"spec_version": 1, "tools": inline}))
    in_file = shop.entry | {"name": "my-shop", "transport": "stdio"}
    (folder / "tools/mcp/shop.yaml").write_text(json.dumps(in_file))
    programs = Path(os.environ["MCPOOL_BIN"]).parent
    shell(step("From omnigent"), tmp_path, programs)
    names = {tool["name"] for tool in json.loads(shell("mcpool tools --json", tmp_path, programs))}
    async with runner() as manager:
        assert names == (await manager.schemas_for(parse(folder))).tool_names
    assert {"few__echo", "my-shop__refund"} <= names


@pytest.fixture
def other(tmp_path):
    return Shop(tmp_path / "other.jsonl")


@pytest.fixture
def gateway(shop, other, tmp_path):
    """An admin's client of a gateway whose agent `store` has two servers."""
    config, log = tmp_path / "gateway.yaml", tmp_path / "gateway.log"
    config.write_text("mcp_servers: {}\n")
    command = [os.environ["MCPOOL_BIN"], "serve", "--listen", "127.0.0.1:0", "--config", config]
    rules = [
        {"name": "user", "tools": ["shop__refund"], "action": "ask", "approver": "caller"},
        {"name": "operator", "tools": ["shop__hang"], "action": "ask"},
        {"name": "never", "tools": ["shop__crash"], "action": "deny", "reason": "Not here."},
    ]
    agent = {"mcp_servers": {"shop": shop.entry, "other": other.entry}, "policies": rules}
    env = os.environ | {"MCPOOL_ADMIN_TOKEN": ADMIN_TOKEN}
    with log.open("w") as stderr, subprocess.Popen(command, env=env, stderr=stderr) as process:
        try:
            url = eventually(lambda: re.search(r"listening on (http://[\d.:]+)\D", log.read_text()))
            headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
            with httpx.Client(base_url=url[1], headers=headers) as admin:
                admin.put("/v1/agents/store", json=agent).raise_for_status()
                yield admin
        finally:
            process.terminate()


@pytest.fixture
async def proxy(gateway):
    names = {}
    exec(step("The gateway as omnigent's proxy"), names)
    manager = names["proxy_for"](str(gateway.base_url).rstrip("/"), ADMIN_TOKEN, "store")
    yield manager
    await manager._omnigent_client.aclose()


async def test_the_proxy_lists_and_calls_and_a_first_call_starts_one_server(proxy, shop, other):
    assert await proxy.call_tool(None, "shop__echo", {"n": 1}) == '{"n": 1}'
    assert (len(shop.events("start")), other.events("start")) == (1, [])
    assert json.loads(await proxy.call_tool(None, "shop__fail", {})) == {"error": "out of stock"}
    assert "Not here." in json.loads(await proxy.call_tool(None, "shop__crash", {}))["error"]
    listed = await proxy.schemas_for(spec_of(shop=shop.entry))
    assert {"shop__echo", "other__echo"} <= listed.tool_names and not listed.failures


async def test_the_proxys_user_approves_declines_and_fills_in_a_form(proxy, shop):
    assert "error" in json.loads(await answered(proxy.call_tool(None, "shop__refund", {}), False))
    assert shop.called() == []
    assert await answered(proxy.call_tool(None, "shop__refund", {}), True) == "refunded"
    form = await answered(proxy.call_tool(None, "shop__ask_name", {}), True, {"name": "Ann"})
    assert json.loads(form) == {"action": "accept", "content": {"name": "Ann"}}


async def test_an_operator_approves_a_long_call(proxy, gateway, shop):
    # After 10 s, the gateway would begin a stream for another client. The proxy reads only JSON.
    call = asyncio.create_task(proxy.call_tool(None, "shop__hang", {"seconds": 11}))
    [waiting] = await soon(lambda: gateway.get("/v1/approvals").json()["approvals"])
    assert shop.called() == []
    gateway.post(f"/v1/approvals/{waiting['id']}", json={"decision": "approve"}).raise_for_status()
    assert await call == "woke"


async def test_another_sessions_token_opens_nothing(proxy, gateway, shop):
    token = gateway.post("/v1/sessions", json={"agent": "store"}).json()["token"]
    proxy._omnigent_client.headers["Authorization"] = f"Bearer {token}"
    with pytest.raises(RuntimeError, match=r"40[134]"):
        await proxy.call_tool(None, "shop__echo", {})
    assert shop.events("start") == []
