"""The audit trail's sinks, pages and write-ahead records, and quotas on SQLite."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import servers
from harness.cluster import eventually
from harness.gateway import ADMIN_TOKEN, run, serve
from harness.mocks import Request, Response, mock, usual
from harness.people import api
from harness.processes import ROOT, python_bin
from harness.raw import Json, RawClient, failure, text


def key_of(url: str, user: str) -> RawClient:
    return RawClient(
        api(ADMIN_TOKEN, "POST", f"{url}/v1/keys", {"agent": "default", "user": user}).json()[
            "token"
        ]
    )


def test_every_sink_gets_a_record_also_after_an_outage_and_a_restart(tmp_path: Path) -> None:
    is_down = True

    def collect(_: Request) -> Response:
        return Response(503 if is_down else 200, {})

    with mock(usual) as server, mock(collect) as hook, mock(collect) as collector:
        sinks = ["stdout", {"webhook": {"url": hook.url}}, {"otlp": {"url": collector.origin}}]
        config = {"audit": {"sinks": sinks}, "mcp_servers": {"s": {"url": server.url}}}
        with serve(tmp_path, config) as gateway:
            RawClient(ADMIN_TOKEN).call(gateway.url, "s__echo")
            eventually(lambda: '"tool":"s__echo"' in (tmp_path / "mcpool.log").read_text())
            eventually(lambda: hook.requests and collector.requests)
        hook.requests.clear()
        collector.requests.clear()
        is_down = False
        with serve(tmp_path, config):
            eventually(lambda: hook.requests and collector.requests)
    assert [record["tool"] for record in hook.requests[0].json["records"]] == ["s__echo"]
    assert collector.requests[0].path == "/v1/logs"
    [log] = collector.requests[0].json["resourceLogs"][0]["scopeLogs"][0]["logRecords"]
    assert json.loads(log["body"]["stringValue"])["tool"] == "s__echo"


@pytest.mark.parametrize("write_ahead", [True, False])
def test_a_write_is_on_record_before_it_is_sent(tmp_path: Path, write_ahead: bool) -> None:
    ledger = tmp_path / "ledger"
    book = servers.launched([python_bin("mcp2"), ROOT / "servers" / "ledger.py", ledger])
    config = {"audit": {"write_ahead": write_ahead}, "mcp_servers": {"book": book}}
    with serve(tmp_path, config) as gateway, ThreadPoolExecutor() as threads:
        client = RawClient(ADMIN_TOKEN)
        gateway_pid = int(text(client.call(gateway.url, "book__whose")).split()[1])
        threads.submit(client.call, gateway.url, "book__hang", {"entry": "pay"})
        eventually(ledger.exists)
        os.kill(gateway_pid, signal.SIGKILL)
    trail = run(tmp_path, config, "audit", "--tool", "book__hang", "--json").output
    events = [record["event"] for record in json.loads(trail)["records"]]
    assert events == (["intent"] if write_ahead else [])


def test_a_persons_day_is_read_whole_and_in_full_pages(tmp_path: Path) -> None:
    with mock(usual) as server:
        config = {"mcp_servers": {"s": {"url": server.url}}}
        with serve(tmp_path, config) as gateway:
            ann, bob = key_of(gateway.url, "Ann"), key_of(gateway.url, "bob")
            for client in [ann] * 60 + [bob] * 30:
                client.call(gateway.url, "s__echo")

            def page(more: str = "") -> Json:
                url = f"{gateway.url}/v1/audit?user=ann&event=call&limit=30{more}"
                return dict(api(ADMIN_TOKEN, "GET", url).json())

            newer = page()
            older = page(f"&before={newer['earlier']}")
            assert (len(newer["records"]), len(older["records"])) == (30, 30)
            assert older["earlier"] is None
            assert page(f"&until={older['records'][0]['at']}")["records"] == []
        words = ["audit", "--user", "ann", "--event", "call", "--since", "1h", "--json"]
        assert len(json.loads(run(tmp_path, config, *words).output)["records"]) == 60


def test_a_quota_outlasts_a_restart_and_is_not_charged_for_a_call_that_did_not_run(
    tmp_path: Path,
) -> None:
    with mock(usual) as server:
        config = {
            "mcp_servers": {"s": {"url": server.url}},
            "policies": [
                {"name": "daily", "quota": {"limit": 2, "per": "1d", "by": "user"}},
                {"when": "has(args.secret)", "action": "deny"},
            ],
        }
        with serve(tmp_path, config) as gateway:
            ann = key_of(gateway.url, "ann")
            assert failure(ann.call(gateway.url, "s__echo", {"secret": 1})) == "denied"
            assert [failure(ann.call(gateway.url, "s__echo")) for _ in "12"] == [None, None]
        with serve(tmp_path, config) as gateway:
            other_key = key_of(gateway.url, "ann")
            assert failure(other_key.call(gateway.url, "s__echo")) == "rate_limited"
            assert failure(key_of(gateway.url, "bob").call(gateway.url, "s__echo")) is None
            assert run(tmp_path, config, "quotas", "reset", "--user", "ann").code == 0
            assert failure(ann.call(gateway.url, "s__echo")) is None
