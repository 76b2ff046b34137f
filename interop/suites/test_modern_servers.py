"""Tasks that outlive a gateway, and lists that must not go stale."""

from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness.clients import VERSIONS
from harness.cluster import eventually
from harness.gateway import ADMIN_TOKEN, serve
from harness.mocks import ECHO, EVENTS, Chunks, Request, Response, error, event, mock, result
from harness.raw import META, Json, RawClient, http

TASKS: Json = {"extensions": {f"{META}tasks": {}}}
LINK = {"type": "resource_link", "uri": "file:///report", "name": "report"}


@dataclass
class Modern:
    """Every call starts the task `1`, whose result links to a resource that the server lists."""

    ttl_ms: int = 3_600_000
    tools: list[Json] = field(default_factory=lambda: [ECHO])
    created_at: str = "2026-01-01T00:00:00Z"
    refusals: int = 0
    """How many more `subscriptions/listen` requests are refused."""
    streams: list[tuple[int, Chunks]] = field(default_factory=list)

    def __call__(self, request: Request) -> Response:
        task = {"taskId": "1", "createdAt": self.created_at, "ttlMs": 60_000}
        members: Json
        match request.method:
            case "server/discover":
                capabilities = {"tools": {"listChanged": True}, "resources": {}} | TASKS
                members = {"supportedVersions": [VERSIONS["modern"]], "capabilities": capabilities}
            case "subscriptions/listen" if self.refusals:
                self.refusals -= 1
                return Response(200, error(request.json, "Too many subscriptions"))
            case "subscriptions/listen":
                self.streams.append((request.json["id"], stream := Chunks()))
                self.notify("subscriptions/acknowledged")
                return Response(200, stream, {"Content-Type": EVENTS})
            case "tools/list":
                members = {"tools": self.tools, "ttlMs": self.ttl_ms}
            case "resources/list":
                members = {"resources": [LINK]}
            case "tools/call":
                members = task | {"resultType": "task", "status": "working"}
            case "tasks/get":
                content = [{"type": "text", "text": "key 1234"}, LINK]
                members = task | {"status": "completed", "result": {"content": content}}
            case _:
                return Response(200, error(request.json, "Method not found", -32601))
        return Response(200, result(request.json, {"resultType": "complete"} | members))

    def notify(self, name: str, **params: object) -> None:
        self.streams[-1][1].put(event({"method": f"notifications/{name}", "params": params}))


def names(url: str) -> list[str]:
    listed = RawClient(ADMIN_TOKEN).request(url, "tools/list", {})
    return [tool["name"] for tool in listed["result"]["tools"]]


def test_a_remote_task_outlives_the_gateway_with_its_owner_and_its_rules(tmp_path: Path) -> None:
    modern, owner = Modern(), RawClient(ADMIN_TOKEN, TASKS)
    rule = {"tools": "s__echo", "when": "has(args.hush)", "phase": "result", "redact": [r"\d{4}"]}
    with mock(modern) as server, mock(Modern()) as other:
        servers = {"s": {"url": server.url}, "other": {"url": other.url}}
        config = {"mcp_servers": servers, "policies": [rule]}
        with serve(tmp_path, config) as gateway:
            task = {"taskId": owner.call(gateway.url, "s__echo", {"hush": 1})["result"]["taskId"]}
        with serve(tmp_path, config) as gateway:
            url = gateway.url
            assert owner.call(url, "other__echo")["result"]["taskId"] != task["taskId"]
            said = owner.request(url, "tasks/get", task)["result"]["result"]["content"][0]["text"]
            assert said.startswith("key") and "1234" not in said
            key = http.post(f"{url}/v1/keys", json={"agent": "default"}, headers=owner.headers)
            stranger = RawClient(key.json()["token"], TASKS)
            assert stranger.request(url, "tasks/get", task)["error"]["code"] == -32602
            # The server gives the same id to the stranger's task.
            stranger.call(url, "s__echo")
        with serve(tmp_path, config) as gateway:
            assert owner.request(gateway.url, "tasks/get", task)["error"]["code"] == -32602
            assert "result" in stranger.request(gateway.url, "tasks/get", task)
            modern.created_at = "2026-02-02T00:00:00Z"
            assert stranger.request(gateway.url, "tasks/get", task)["error"]["code"] == -32602


def test_a_link_in_a_tasks_result_leads_to_its_server(tmp_path: Path) -> None:
    client = RawClient(ADMIN_TOKEN, TASKS)
    with mock(Modern()) as a, mock(Modern()) as b:
        with serve(
            tmp_path, {"mcp_servers": {"a": {"url": a.url}, "b": {"url": b.url}}}
        ) as gateway:
            names(gateway.url)
            task = {"taskId": client.call(gateway.url, "b__echo")["result"]["taskId"]}
            finished = client.request(gateway.url, "tasks/get", task)["result"]["result"]
        assert finished["content"][1]["uri"] == "mcpool+b:file:///report"


@pytest.mark.parametrize("end", ["refused", "cancelled"])
def test_a_subscription_that_ends_is_renewed(tmp_path: Path, end: str) -> None:
    modern = Modern(refusals=2 if end == "refused" else 0)
    with mock(modern) as server, serve(tmp_path, {"mcp_servers": {"s": {"url": server.url}}}) as it:
        assert names(it.url) == ["s__echo"]
        if end == "cancelled":
            modern.notify("cancelled", requestId=modern.streams[0][0])
        eventually(lambda: len(modern.streams) == (2 if end == "cancelled" else 1))
        modern.tools = [ECHO | {"name": "new"}]
        modern.notify("tools/list_changed")
        eventually(lambda: names(it.url) == ["s__new"])


def test_a_list_expires_although_the_server_announces_changes(tmp_path: Path) -> None:
    modern = Modern(ttl_ms=100)
    with mock(modern) as server, serve(tmp_path, {"mcp_servers": {"s": {"url": server.url}}}) as it:
        assert names(it.url) == ["s__echo"]
        modern.tools = [ECHO | {"name": "new"}]
        eventually(lambda: names(it.url) == ["s__new"])
