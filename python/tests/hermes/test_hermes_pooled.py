"""What the drop-in does that hermes's own client does not, and how it is installed."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hermes_host import odd_entry
from tools import approval, mcp_tool
from tools.interrupt import set_interrupt
from tools.mcp_tool import discover_mcp_tools
from tools.registry import registry

import mcpool
import mcpool.hermes
from shop import eventually, is_running


def test_a_crash_heals_and_the_call_is_not_repeated(hermes, shop):
    hermes.configure(shop=shop.entry)
    hermes.start()
    assert "OutcomeUnknownError" in hermes.call("shop__crash")["error"]
    assert eventually(lambda: hermes.call("shop__refund").get("result")) == "refunded"
    assert shop.called() == ["crash", "refund"]


def test_errors_of_a_tool_neither_repeat_it_nor_open_the_breaker(hermes, shop):
    hermes.configure(shop=shop.entry)
    hermes.start()
    hermes.call("shop__refund", error={"code": -32000, "message": "session expired"})
    assert [hermes.call("shop__fail") for _ in range(4)] == [{"error": "out of stock"}] * 4
    assert shop.called() == ["refund"] + ["fail"] * 4


def test_parallel_calls_overlap_and_an_interrupt_reaches_the_server(hermes, shop):
    hermes.configure(shop=shop.entry | {"supports_parallel_tool_calls": True})
    hermes.start()
    with ThreadPoolExecutor(1) as threads:
        thread = threads.submit(threading.get_ident).result()
        hanging = threads.submit(hermes.call, "shop__hang", seconds=20)
        eventually(shop.called)
        assert hermes.call("shop__refund") == {"result": "refunded"}
        set_interrupt(True, thread)
        assert "interrupted" in hanging.result()["error"]
        set_interrupt(False, thread)
    assert eventually(lambda: shop.events("cancelled"))


def test_a_timeout_reaches_the_server(hermes, shop):
    hermes.configure(shop=shop.entry | {"timeout": 0.5})
    hermes.start()
    assert "timed out" in hermes.call("shop__hang")["error"]
    assert eventually(lambda: shop.events("cancelled"))


def test_a_changed_list_is_registered(hermes, shop):
    hermes.configure(odd=odd_entry(shop))
    hermes.start()
    hermes.call("odd__grow")
    eventually(lambda: registry.get_schema("mcp__odd__grown"))
    assert registry.get_schema("mcp__odd__grow") is None


def test_register_reconnect_and_shut_down(hermes, shop):
    mcpool.hermes.install()
    assert "mcp__shop__echo" in mcp_tool.register_mcp_servers({"shop": shop.entry})
    assert (mcp_tool.reconnect_mcp_server("shop"), mcp_tool.reconnect_mcp_server("x")) == (
        True,
        False,
    )
    eventually(lambda: len(shop.events("start")) == 2)
    assert hermes.call("shop__refund") == {"result": "refunded"}
    mcp_tool.shutdown_mcp_servers()
    assert registry.get_schema("mcp__shop__echo") is None
    eventually(lambda: not any(is_running(start["pid"]) for start in shop.events("start")))


def test_bad_servers_fail_alone_and_say_why(hermes, shop, tmp_path):
    pid_file = tmp_path / "pid"
    silent = (
        f"import os, time; open({str(pid_file)!r}, 'w').write(str(os.getpid())); time.sleep(60)"
    )
    hermes.configure(
        missing={"command": "no-such-program"},
        empty={},
        address={"url": "ftp://127.0.0.1"},
        silent={"command": sys.executable, "args": ["-c", silent], "connect_timeout": 1},
        shop=shop.entry,
    )
    assert "mcp__shop__echo" in hermes.start()
    errors = {row["name"]: row.get("error") for row in mcp_tool.get_mcp_status()}
    assert "no-such-program" in errors["missing"] and "`command`" in errors["empty"]
    assert "http" in errors["address"] and errors["silent"] and errors["shop"] is None
    eventually(lambda: not is_running(int(pid_file.read_text())))


def test_a_server_that_is_down_keeps_its_tools_and_has_failed(hermes, shop, tmp_path):
    program = tmp_path / "server"
    program.write_text(f"#!/bin/sh\nexec {sys.executable} {' '.join(shop.entry['args'])}\n")
    program.chmod(0o755)
    hermes.configure(shop={"command": str(program)})
    hermes.start()
    program.unlink()
    hermes.call("shop__crash")
    eventually(lambda: mcp_tool.get_mcp_status()[0]["status"] == "failed")
    assert registry.get_definitions({"mcp__shop__echo"})
    assert "UnavailableError" in hermes.call("shop__echo")["error"]


@pytest.mark.parametrize("answer", ["accept", "decline"])
def test_a_rule_asks_through_hermess_prompt(hermes, shop, monkeypatch, answer):
    asked = []
    consent = lambda message, *_, **__: asked.append(message) or answer  # noqa: E731
    monkeypatch.setattr(approval, "request_elicitation_consent", consent)
    hermes.configure(shop=shop.entry)
    hermes.start(policies=[lambda call: mcpool.Ask("It costs money.")])
    result = hermes.call("shop__refund", order=7)
    assert 'shop__refund {"order":7}' in asked[0] and "It costs money." in asked[0]
    assert ("result" in result, shop.called()) == (
        (True, ["refund"]) if answer == "accept" else (False, [])
    )


def test_an_oauth_server_stays_with_hermes_unless_rules_must_bind_it(hermes, monkeypatch):
    started = []

    async def start(server, config):
        started.append(type(server).__name__)

    monkeypatch.setattr(mcp_tool.MCPServerTask, "start", start)
    hermes.configure(far={"url": "http://127.0.0.1:1/mcp", "auth": "oauth"})
    hermes.start(policies=[lambda call: mcpool.Allow()])
    assert "rules cannot bind" in mcp_tool.get_mcp_status()[0]["error"]
    hermes.start()
    assert started == ["MCPServerTask"]


def test_installing_late_moves_servers_at_the_next_reload(hermes, shop, caplog):
    hermes.configure(shop=shop.entry)
    discover_mcp_tools()
    mcpool.hermes.install()
    assert "until hermes reloads them: shop" in caplog.text
    assert hermes.call("shop__refund") == {"result": "refunded"}
    mcp_tool.shutdown_mcp_servers()
    discover_mcp_tools()
    assert type(mcp_tool._servers["shop"]).__name__ == "PooledServer"


def test_importing_mcpool_imports_neither_drop_in():
    code = "import sys, mcpool; print([it for it in sys.modules if 'hermes' in it or 'omni' in it])"
    folder = Path(mcpool.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True) == "[]\n"


def test_a_form_with_required_fields_is_not_accepted_empty(hermes, shop, monkeypatch):
    monkeypatch.setattr(approval, "request_elicitation_consent", lambda *_, **__: "accept")
    hermes.configure(shop=shop.entry)
    hermes.start()
    assert '"accept"' not in hermes.call("shop__ask_name")["result"]


def test_with_a_home_a_servers_stderr_is_kept(hermes, shop, home):
    script = ["-c", 'echo opening >&2; exec "$@"', "sh", sys.executable]
    hermes.configure(shop={"command": "sh", "args": script + shop.entry["args"]})
    hermes.start(home=True)
    assert eventually(lambda: [it for it in home.glob("logs/*") if "opening" in it.read_text()])
