"""The store behind a real PgBouncer."""

import os
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.cluster import eventually
from harness.gateway import ADMIN_TOKEN, run, serve
from harness.postgres import PASSWORD, USER, Postgres, postgres
from harness.raw import RawClient, failure, http

PROGRAM = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin") or "pgbouncer"


@pytest.fixture(scope="module")
def server() -> Iterator[Postgres]:
    with postgres() as server:
        yield server


def has_prepared_statements() -> bool:
    version = subprocess.check_output([PROGRAM, "--version"], text=True)
    return tuple(map(int, re.findall(r"\d+", version)[:2])) >= (1, 21)


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def pooled(server: Postgres, *settings: str) -> Iterator[str]:
    """Yields the URL of a new database, by way of a PgBouncer with these settings."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    users = server.write("users", f'"{USER}" "{PASSWORD}"')
    lines = ["[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]"]
    lines += ["listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir ="]
    lines += ["auth_type = scram-sha-256", f"auth_file = {users}", *settings]
    # It refuses to run as root.
    user = ["-u", "nobody"] if os.geteuid() == 0 else []
    with subprocess.Popen([PROGRAM, *user, server.write("pool.ini", "\n".join(lines))]) as pooler:
        try:
            eventually(lambda: is_open(port))
            yield server.new_database().replace(f":{server.port}/", f":{port}/")
        finally:
            pooler.kill()


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_two_nodes_share_keys_and_counters(server: Postgres, tmp_path: Path, mode: str) -> None:
    settings = [f"pool_mode = {mode}"]
    if mode == "transaction":
        if not has_prepared_statements():
            pytest.skip("this PgBouncer is older than 1.21")
        settings += ["max_prepared_statements = 200", "default_pool_size = 2"]
        settings += ["server_round_robin = 1"]
    demo = {"command": os.environ["MCPOOL_BIN"], "args": ["demo-server"]}
    rules = [
        {"tools": "demo__echo", "count": {"calls": "1"}, "scope": "agent"},
        {"tools": "demo__echo", "when": "counters.calls >= 9", "action": "deny"},
    ]
    config = {"mcp_servers": {"demo": demo}, "policies": rules, "audit": True}
    (tmp_path / "other").mkdir()
    with (
        pooled(server, *settings) as url,
        serve(tmp_path, config, server.env(url)) as one,
        serve(tmp_path / "other", config, server.env(url)) as other,
    ):
        admin = RawClient(ADMIN_TOKEN).headers
        key = http.post(f"{one.url}/v1/keys", json={"agent": "default"}, headers=admin).json()
        client = RawClient(key["token"])
        replies = [client.call(it.url, "demo__echo", {"text": "a"}) for it in [one, other] * 5]
        assert list(map(failure, replies)) == [None] * 9 + ["denied"]
        http.delete(f"{one.url}/v1/keys/{key['id']}", headers=admin).raise_for_status()
        eventually(lambda: client.post(other.url, {"method": "ping", "id": 1}).status_code == 401)
        # Nothing is left set in the sessions that other clients share.
        assert server.query("SHOW statement_timeout", url) == "0"


def test_a_pooler_without_prepared_statements_is_named(server: Postgres, tmp_path: Path) -> None:
    off = ["max_prepared_statements = 0"] if has_prepared_statements() else []
    with pooled(server, "pool_mode = transaction", "default_pool_size = 1", *off) as url:
        said = [run(tmp_path, {}, "keys", "list", env=server.env(url)).output for _ in range(2)]
    assert "max_prepared_statements" in said[-1]
