"""Official clients in a conversation that a platform has set up through the admin API."""

import json
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from harness import servers
from harness.clients import VERSIONS, Client
from harness.gateway import ADMIN_TOKEN, Gateway, serve
from harness.processes import NODE_BIN, PATIENCE

CLIENTS = [
    Client("typescript1", "legacy"),
    Client("typescript2", "modern"),
    Client("python2", "modern"),
]
each_client = pytest.mark.parametrize("client", CLIENTS, ids=str)


def admin(gateway: Gateway, method: str, path: str, body: object = None) -> dict[str, Any]:
    request = urllib.request.Request(
        gateway.url + path,
        data=None if body is None else json.dumps(body).encode(),
        headers={"Authorization": f"Bearer {ADMIN_TOKEN}", "Content-Type": "application/json"},
        method=method,
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(request, timeout=PATIENCE) as response:
        answer: dict[str, Any] = json.load(response)
        return answer


@pytest.fixture(scope="module")
def gateway(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gateway]:
    with serve(tmp_path_factory.mktemp("sessions"), {"auth": True}) as gateway:
        server = servers.launched([NODE_BIN / "mcp-server-everything", "stdio"])
        spec = {
            "secrets": {"COLOUR": "ultramarine"},
            "mcp_servers": {"shop": server | {"env": {"FAVOURITE": "${COLOUR}"}}},
            "policies": [{"tools": "shop__echo", "when": "args.message != ''", "action": "ask"}],
        }
        admin(gateway, "PUT", "/v1/agents/shop", spec)
        yield gateway


def open_session(gateway: Gateway) -> tuple[str, str]:
    session = admin(gateway, "POST", "/v1/sessions", {"agent": "shop", "user": "ann"})
    return session["mcp_url"], session["token"]


@each_client
def test_a_client_uses_the_servers_of_its_session(client: Client, gateway: Gateway) -> None:
    url, token = open_session(gateway)
    calls: dict[str, dict[str, object]] = {
        "shop__get-env": {},
        "shop__trigger-elicitation-request": {},
    }
    report = client.run(gateway, calls, (url, token))
    assert report.version == VERSIONS[client.era]
    environment = report.text("shop__get-env")
    assert "ultramarine" in environment
    assert token not in environment and ADMIN_TOKEN not in environment
    assert report.answer in report.text("shop__trigger-elicitation-request")


@each_client
@pytest.mark.parametrize("decision", ["approve", "deny"])
def test_a_call_waits_for_the_operator(client: Client, gateway: Gateway, decision: str) -> None:
    arguments = {"message": f"{client} to {decision}"}
    with ThreadPoolExecutor() as threads:
        run = threads.submit(client.run, gateway, {"shop__echo": arguments}, open_session(gateway))
        while not (waiting := admin(gateway, "GET", "/v1/approvals")["approvals"]):
            assert not run.done(), run.result()
            time.sleep(0.05)
        [approval] = waiting
        assert arguments["message"] in json.dumps(approval)
        admin(gateway, "POST", f"/v1/approvals/{approval['id']}", {"decision": decision})
        report = run.result()
    if decision == "approve":
        assert arguments["message"] in report.text("shop__echo")
    else:
        result = report.outcomes["shop__echo"]["result"]
        assert result["_meta"]["mcpool/error"]["kind"] == "denied"


@pytest.mark.parametrize("scope", ["session", "user"])
def test_only_a_wider_scope_binds_a_client_with_a_session_for_each_call(
    gateway: Gateway, scope: str
) -> None:
    policies = [
        {"tools": "web__get-env", "label": "web", "scope": scope},
        {"tools": "web__echo", "when": "'web' in labels", "action": "deny"},
    ]
    server = servers.launched([NODE_BIN / "mcp-server-everything", "stdio"])
    spec = {"mcp_servers": {"web": server}, "policies": policies}
    admin(gateway, "PUT", f"/v1/agents/{scope}", spec)
    key = admin(gateway, "POST", "/v1/keys", {"agent": scope, "user": "ann"})
    client, endpoint = Client("python2", "legacy"), (f"{gateway.url}/mcp", key["token"])
    client.run(gateway, {"web__get-env": {}}, endpoint)
    report = client.run(gateway, {"web__echo": {"message": "hi"}}, endpoint)
    assert bool(report.outcomes["web__echo"]["result"].get("isError")) == (scope == "user")
