"""Has a release fill every table of its store, and restores what it wrote for a later build."""

import json
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from harness.cluster import eventually
from harness.postgres import Postgres
from harness.raw import Json, RawClient, http, text
from released import oauth_server
from released.installation import DEMO, Installation, RunningGateway

BACKENDS = ["sqlite", "postgres"]
SECRET_KEY = "01" * 32
# The tables that only a cluster writes.
CLUSTER_TABLES = ["nodes", "conversations"]
# The columns that say when a row lapses. A record has them moved to `FAR_FUTURE`, which with the
# copied `CLUSTER_TABLES` is the only change to what the release wrote.
DEADLINES = {
    "approvals": ["expires_at", "alive_until"],
    "audit_batches": ["expires_at"],
    "conversations": ["expires_at"],
    "tasks": ["expires_at"],
}
# The year 2200, in milliseconds since 1970.
FAR_FUTURE = 7_258_118_400_000
# The admin routes that show what a store holds.
LISTS = ["agents", "agents/shop", "keys", "sessions", "pins", "approvals", "audit"]

# `cached-demo` exists only while a release is recorded, so later its tools come from the cache.
CONFIG: Json = {
    "audit": True,
    "mcp_servers": {
        "account": oauth_server.ENTRY,
        "cached": {"command": "cached-demo", "args": ["demo-server"], "lazy": True},
    },
}
SHOP: Json = {
    "secrets": {"COMMAND": "demo-server"},
    "mcp_servers": {
        # It starts only with both the agent's secret and its own stored secret.
        "demo": DEMO | {"args": ["${COMMAND}"], "auth": {"type": "secret", "variable": "TOKEN"}},
        "pinned": {"command": "mcpool", "args": ["demo-server"], "pin": True},
    },
    "policies": [
        {"name": "count", "tools": "demo__add", "count": "sums", "label": "added"},
        {"name": "limit", "tools": "demo__add", "when": "counters.sums >= 2", "action": "deny"},
        {"name": "careful", "tools": "demo__echo", "when": "args.text == 'ask'", "action": "ask"},
        {
            "name": "after-sum",
            "tools": "demo__echo",
            "when": "args.text == 'labelled' && 'added' in labels",
            "action": "deny",
        },
    ],
}
SESSION: Json = {
    "agent": "shop",
    "user": "ann",
    "labels": ["given"],
    "policies": [
        {"tools": "demo__echo", "when": "args.text == 'own' && 'given' in labels", "action": "deny"}
    ],
}


@dataclass(frozen=True)
class Store:
    """An installation, and direct access to the database that it uses."""

    installation: Installation
    # Runs a statement, and gives its rows with each value as text.
    query: Callable[[str], list[list[str]]]
    tables_query: str

    def empty_tables(self) -> list[str]:
        tables = [name for [name] in self.query(self.tables_query)]
        assert "agents" in tables
        return [name for name in tables if not self.query(f"SELECT 1 FROM {name}")]


def _sqlite_query(file: Path, statement: str) -> list[list[str]]:
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        return [[str(value) for value in row] for row in database.execute(statement)]


def _sqlite_store(folder: Path) -> Store:
    installation = Installation(folder, {"MCPOOL_SECRET_KEY": SECRET_KEY})
    return Store(
        installation,
        lambda statement: _sqlite_query(installation.home / "store.db", statement),
        "SELECT name FROM sqlite_master WHERE type = 'table'",
    )


def _postgres_store(folder: Path, server: Postgres) -> Store:
    url = server.new_database()
    return Store(
        Installation(folder, {"MCPOOL_SECRET_KEY": SECRET_KEY, "MCPOOL_STORE": url}),
        lambda statement: [row.split("|") for row in server.query(statement, url).splitlines()],
        "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
    )


def _fill(store: Store, is_cluster: bool) -> Json:
    """Uses a gateway, kills it in the middle of its work, and gives the credentials it issued."""
    installation = store.installation
    (installation.programs / "cached-demo").symlink_to(installation.programs / "mcpool")
    stalled = {"stalled": {"mcp_servers": {"stalled": oauth_server.STALLED_ENTRY}}}
    installation.configure(CONFIG | {"agents": stalled})
    with oauth_server.oauth_server(), ThreadPoolExecutor() as waiting, installation.serve() as node:
        oauth_server.log_in(node, "default", "account")
        node.admin("GET", "/dashboard/agents/default/tools")

        # The pins are of another server, so each tool of the demo server waits to be accepted.
        servers = SHOP["mcp_servers"] | {"pinned": oauth_server.ENTRY | {"pin": True}}
        node.admin("PUT", "/v1/agents/shop", SHOP | {"mcp_servers": servers})
        node.admin("PUT", "/v1/agents/shop/mcp-servers/demo/login", {"secret": "stored"})
        oauth_server.log_in(node, "shop", "pinned")
        eventually(lambda: node.admin("GET", "/dashboard/agents/shop/tools") and _has_pins(store))
        node.admin("DELETE", "/v1/agents/shop/mcp-servers/pinned/login")
        node.admin("PUT", "/v1/agents/shop", SHOP)

        key = node.admin("POST", "/v1/keys", {"agent": "shop", "user": "ann", "name": "kept"})
        revoked = node.admin("POST", "/v1/keys", {"agent": "shop"})
        node.admin("DELETE", f"/v1/keys/{revoked['id']}")
        session = node.admin("POST", "/v1/sessions", SESSION)
        credentials = {
            "secret_key": SECRET_KEY,
            "key": key["token"],
            "revoked_key": revoked["token"],
            "session": session["token"],
        }
        for token in key["token"], session["token"]:
            text(RawClient(token).call(node.url, "demo__add", {"a": 1, "b": 2}))
        text(RawClient(key["token"]).call(node.url, "demo__echo", {"text": "plain"}))
        node.admin("PUT", "/v1/agents/jobs", {"mcp_servers": {"jobs": oauth_server.TASK_ENTRY}})
        credentials["task_key"] = node.admin("POST", "/v1/keys", {"agent": "jobs"})["token"]
        owner = RawClient(credentials["task_key"], oauth_server.TASK_CAPABILITIES)
        credentials["task"] = owner.call(node.url, "jobs__start")["result"]["taskId"]
        if is_cluster:
            live, ended = (RawClient(key["token"]).initialize(node.url) for _ in range(2))
            text(live.call(node.url, "demo__add", {"a": 1, "b": 2}))
            # A subscription makes the node the session's owner, which is written down at once.
            live.request(node.url, "resources/subscribe", {"uri": "none://"})
            http.delete(f"{node.url}/mcp", headers=ended.headers).raise_for_status()
            credentials["live_mcp_session"] = live.headers["Mcp-Session-Id"]
            credentials["ended_mcp_session"] = ended.headers["Mcp-Session-Id"]

        waiting.submit(RawClient(key["token"]).call, node.url, "demo__echo", {"text": "ask"})
        waiting.submit(node.request, "GET", "/dashboard/agents/stalled/tools")
        try:
            eventually(lambda: node.admin("GET", "/v1/approvals")["approvals"])
            eventually(lambda: len(node.admin("GET", "/v1/pins")["changes"]) == 3)
            node.admin("GET", "/v1/audit")
            eventually(lambda: store.query("SELECT 1 FROM token_leases"))
        finally:
            node.process.kill()
    return credentials


def _has_pins(store: Store) -> bool:
    return bool(store.query("SELECT 1 FROM pins"))


def record(release: Path, folder: Path, server: Postgres) -> None:
    """Writes the stores of the binary under test, and its own reading of them, into `release`."""
    postgres, sqlite = (
        _postgres_store(folder / "postgres", server),
        _sqlite_store(folder / "sqlite"),
    )
    credentials = {"postgres": _fill(postgres, True), "sqlite": _fill(sqlite, False)}
    for table in CLUSTER_TABLES:
        for row in postgres.query(f"SELECT * FROM {table}"):
            values = ", ".join(f"'{value}'" if value else "NULL" for value in row)
            sqlite.query(f"INSERT INTO {table} VALUES ({values})")
    for table, columns in DEADLINES.items():
        for store, column in product([postgres, sqlite], columns):
            store.query(f"UPDATE {table} SET {column} = {FAR_FUTURE}")
    cache = sqlite.installation.home / "cache.db"
    _sqlite_query(cache, f"UPDATE catalogs SET used_at = {FAR_FUTURE}")
    (release / "postgres.sql").write_text(server.dump(postgres.installation.env["MCPOOL_STORE"]))
    for name in "store.db", "cache.db":
        # This folds the write-ahead log into the file.
        _sqlite_query(sqlite.installation.home / name, "PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.copyfile(sqlite.installation.home / name, release / name)
    for backend in BACKENDS:
        with restored(release, backend, folder / f"{backend}-again", server) as (_, gateway):
            expected = {"credentials": credentials[backend], "lists": read_lists(gateway)}
        (release / f"{backend}.json").write_text(json.dumps(expected, indent=1) + "\n")


@contextmanager
def restored(
    release: Path, backend: str, folder: Path, server: Postgres
) -> Iterator[tuple[Store, RunningGateway]]:
    """Serves a copy of a release's store and catalog cache."""
    if backend == "sqlite":
        store = _sqlite_store(folder)
        shutil.copyfile(release / "store.db", store.installation.home / "store.db")
    else:
        store = _postgres_store(folder, server)
        store.query((release / "postgres.sql").read_text())
    assert store.empty_tables() == []
    shutil.copyfile(release / "cache.db", store.installation.home / "cache.db")
    # Any program may have the killed node's port by now, so no request may go there.
    store.query(f"UPDATE nodes SET address = '{oauth_server.ORIGIN}'")
    store.installation.configure(CONFIG)
    with oauth_server.oauth_server(), store.installation.serve() as gateway:
        yield store, gateway


def read_lists(gateway: RunningGateway) -> Json:
    """What the admin API shows of the store, with the gateway's own URL taken out."""
    lists = {path: gateway.admin("GET", f"/v1/{path}") for path in LISTS}
    portable: Json = json.loads(json.dumps(lists).replace(gateway.url, ""))
    return portable
