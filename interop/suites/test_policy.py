"""Rules and redaction between a server on the official Python SDK and the official clients."""

import json
from collections.abc import Iterator

import pytest

from harness import servers
from harness.clients import Client
from harness.gateway import Gateway, serve
from harness.processes import ROOT, python_bin

CLIENTS = [
    Client("python2", "modern"),
    Client("python1", "legacy"),
    Client("typescript1", "legacy"),
]
POLICIES = [
    {"redact": [r"\b\d{4}([ -]?\d{4}){3}\b"]},
    {"tools": "bank__close", "when": "args.account in [1, 2]", "action": "deny"},
    {
        "tools": "bank__close",
        "when": "args.?options.?force.orValue(false) != false",
        "action": "deny",
    },
]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gateway]:
    bank = servers.launched([python_bin("mcp2"), ROOT / "servers" / "bank.py"])
    config = {"mcpServers": {"bank": bank}, "policies": POLICIES}
    with serve(tmp_path_factory.mktemp("policy"), config) as gateway:
        yield gateway


@pytest.mark.parametrize("client", CLIENTS, ids=str)
def test_a_redacted_result_hides_every_copy_and_fits_its_schema(
    client: Client, gateway: Gateway
) -> None:
    report = client.run(gateway, {"bank__statement": {}})
    text = json.loads(report.text("bank__statement"))
    assert text["body"] == "card:\n[REDACTED] 卡号[REDACTED]"
    structured = report.outcomes["bank__statement"]["result"]["structuredContent"]
    assert (structured["card"], structured.get("spare_card"), structured["balance"]) == (0, None, 7)
    assert "4111" not in json.dumps(report.outcomes)


@pytest.mark.parametrize(
    "arguments",
    [{"account": "1"}, {"account": 3, "options": '{"force": true}'}],
    ids=["number-as-text", "object-as-text"],
)
def test_an_argument_that_the_server_would_convert_is_denied(
    arguments: dict[str, object], gateway: Gateway
) -> None:
    result = CLIENTS[0].run(gateway, {"bank__close": arguments}).outcomes["bank__close"]["result"]
    assert result["isError"] and "the tool's schema" in result["content"][0]["text"]


def test_an_optional_argument_may_be_null(gateway: Gateway) -> None:
    report = CLIENTS[0].run(gateway, {"bank__close": {"account": 3, "options": None}})
    assert report.text("bank__close") == "closed 3, with force: False"
