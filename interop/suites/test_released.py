"""What each release offered must still be there, and what it stored must still open whole."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.cluster import eventually
from harness.gateway import ADMIN_TOKEN
from harness.postgres import Postgres, postgres
from harness.raw import Json, RawClient, failure, text
from released import RELEASES, oauth_server, stores
from released.surface import surface

VERSIONS = sorted(folder.name for folder in RELEASES.iterdir())
PING: Json = {"id": 1, "method": "ping"}


@pytest.fixture(scope="module")
def server() -> Iterator[Postgres]:
    with postgres() as server:
        yield server


def test_every_released_flag_key_route_and_field_remains(tmp_path: Path, server: Postgres) -> None:
    today = surface(tmp_path, server)
    for version in VERSIONS:
        released = (RELEASES / version / "surface.txt").read_text().splitlines()
        missing = [fact for fact in released if fact not in today]
        assert not missing, f"{version} had these, and this build does not:\n" + "\n".join(missing)


def without_new_fields(found: object, released: object) -> object:
    """`found`, less the fields that `released` lacks, since an answer may gain fields."""
    if isinstance(found, dict) and isinstance(released, dict):
        return {
            key: without_new_fields(found[key], released[key]) for key in found.keys() & released
        }
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(without_new_fields, found, released))
    return found


@pytest.mark.parametrize("backend", stores.BACKENDS)
@pytest.mark.parametrize("version", VERSIONS)
def test_a_released_store_opens_whole(
    tmp_path: Path, server: Postgres, version: str, backend: str
) -> None:
    recorded = json.loads((RELEASES / version / f"{backend}.json").read_text())
    credentials, lists = recorded["credentials"], recorded["lists"]
    with stores.restored(RELEASES / version, backend, tmp_path, server) as (store, gateway):
        # Agents, keys, sessions, pins, approvals and audit records read as the release read them.
        assert without_new_fields(stores.read_lists(gateway), lists) == lists

        def outcome(client: RawClient, tool: str, **arguments: object) -> str:
            return failure(client.call(gateway.url, tool, arguments)) or "ok"

        def tools(client: RawClient) -> set[str]:
            return {
                it["name"]
                for it in client.request(gateway.url, "tools/list", {})["result"]["tools"]
            }

        callers = {name: RawClient(credentials[name]) for name in ["key", "session"]}
        if backend == "postgres":
            live, ended = RawClient(credentials["key"]), RawClient(credentials["key"])
            live.headers["Mcp-Session-Id"] = credentials["live_mcp_session"]
            ended.headers["Mcp-Session-Id"] = credentials["ended_mcp_session"]
            assert ended.post(gateway.url, PING).status_code == 404
            callers["MCP session"] = live
        for name, client in callers.items():
            # `demo` needs the agent's secret and a stored secret. The pins withhold `pinned`.
            assert {tool.split("__")[0] for tool in tools(client)} == {"demo"}
            assert outcome(client, "demo__echo", text="labelled") == "denied"
            assert outcome(client, "demo__echo", text="own") == (
                "denied" if name == "session" else "ok"
            )
            # The counter has room for one more sum.
            assert [outcome(client, "demo__add", a=1, b=2) for _ in range(2)] == ["ok", "denied"]
        assert RawClient(credentials["revoked_key"]).post(gateway.url, PING).status_code == 401

        # The stored OAuth login has expired, so this takes its refresh token.
        admin = RawClient(ADMIN_TOKEN)
        assert text(admin.call(gateway.url, "account__whoami")) == "logged in"
        # The program behind `cached` does not exist, so only the catalog cache knows its tools.
        assert "cached__add" in tools(admin)

        if "task" in credentials:
            owner = RawClient(credentials["task_key"], oauth_server.TASK_CAPABILITIES)
            task = owner.request(gateway.url, "tasks/get", {"taskId": credentials["task"]})
            assert task["result"]["status"] == "working"

        [approval] = lists["approvals"]["approvals"]
        gateway.admin("POST", f"/v1/approvals/{approval['id']}", {"decision": "deny"})
        if backend == "postgres":
            # The new node reads the killed node's row, sees no heartbeat, and removes the row.
            eventually(lambda: store.query("SELECT address FROM nodes") == [[gateway.url]])
