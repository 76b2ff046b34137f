"""The store on a real Postgres: its own tests, and two gateways while the server fails."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from harness.cluster import eventually
from harness.gateway import ADMIN_TOKEN, Gateway, serve
from harness.postgres import PASSWORD, Postgres, postgres
from harness.processes import PATIENCE, ROOT
from harness.raw import Json, RawClient, failure, http

POLICIES = [
    {"tools": "demo__add", "count": "sums"},
    {"tools": "demo__echo", "when": "args.text == 'ask'", "action": "ask"},
]


@pytest.fixture(scope="module")
def server() -> Iterator[Postgres]:
    with postgres() as server:
        yield server


@pytest.fixture
def database(server: Postgres) -> str:
    if not server.is_running:
        server.start()
    return server.new_database()


@pytest.fixture
def nodes(server: Postgres, database: str, tmp_path: Path) -> Iterator[list[Gateway]]:
    demo = {"command": os.environ["MCPOOL_BIN"], "args": ["demo-server"]}
    config = {"mcp_servers": {"demo": demo}, "policies": POLICIES, "audit": True}
    with ExitStack() as stack:
        folders = [tmp_path / name for name in ("one", "other")]
        for folder in folders:
            folder.mkdir()
        yield [stack.enter_context(serve(it, config, server.env(database))) for it in folders]
    for folder in folders:
        assert PASSWORD not in (folder / "mcpool.log").read_text()


def admin(node: Gateway, method: str, path: str, body: object = None) -> tuple[int, Json]:
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    response = http.request(method, node.url + path, json=body, headers=headers)
    assert PASSWORD not in response.text
    return response.status_code, response.json() if response.text else {}


def new_key(node: Gateway) -> Json:
    status, key = admin(node, "POST", "/v1/keys", {"agent": "default"})
    assert status == 201, key
    return key


def call(node: Gateway, key: Json, tool: str, **arguments: object) -> str:
    """Calls a demo tool, and gives `ok`, the kind of the failure, or an HTTP status."""
    try:
        return failure(RawClient(key["token"]).call(node.url, f"demo__{tool}", arguments)) or "ok"
    except httpx.HTTPStatusError as refusal:
        return str(refusal.response.status_code)


def recover(nodes: list[Gateway]) -> None:
    eventually(
        lambda: all(call(node, {"token": "mcpool_key_none"}, "echo") == "401" for node in nodes)
    )
    eventually(
        lambda: {admin(node, "GET", "/v1/audit")[0] for node in nodes}, lambda codes: codes == {200}
    )


def audited(node: Gateway, query: str) -> int:
    return len(admin(node, "GET", f"/v1/audit?limit=1000&{query}")[1]["records"])


@pytest.mark.parametrize("module", ["store::tests::", "shared_store::", "kept_store::"])
def test_the_rust_tests_pass_on_postgres(server: Postgres, module: str) -> None:
    # With --workspace, these are the programs that `cargo test --workspace` has built.
    targets = ["--workspace", "--lib", "--test", "gateway"]
    done = subprocess.run(
        ["cargo", "test", "--locked", *targets, "--", "--include-ignored", module],
        cwd=ROOT.parent,
        env={**os.environ, "MCPOOL_TEST_POSTGRES": server.url},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"test {module}" in done.stdout, "no test has that name"


@pytest.mark.parametrize("fault", ["crashed", "frozen"])
def test_plain_calls_outlast_an_outage_and_all_else_fails_closed(
    server: Postgres, nodes: list[Gateway], fault: str
) -> None:
    known, unseen = new_key(nodes[0]), new_key(nodes[0])
    assert [call(node, known, "add", a=1, b=2) for node in nodes] == ["ok", "ok"]

    def meanwhile(node: Gateway) -> list[str]:
        needy: list[Callable[[], str]] = [
            lambda: call(node, known, "add", a=1, b=2),
            lambda: call(node, known, "echo", text="ask"),
            lambda: call(node, unseen, "echo", text="plain"),
            lambda: str(admin(node, "POST", "/v1/keys", {"agent": "default"})[0]),
        ]
        with ThreadPoolExecutor(len(needy)) as threads:
            outcomes = list(threads.map(lambda attempt: attempt(), needy))
        return [*outcomes, call(node, known, "echo", text="plain")]

    with ExitStack() as outage, ThreadPoolExecutor() as threads:
        if fault == "frozen":
            outage.enter_context(server.frozen())
        else:
            server.stop(crash=True)
            outage.callback(server.start)
        for outcomes in threads.map(meanwhile, nodes):
            assert outcomes == ["unavailable", "unavailable", "503", "503", "ok"]

    recover(nodes)
    assert [call(node, unseen, "add", a=1, b=2) for node in nodes] == ["ok", "ok"]
    assert audited(nodes[0], "tool=demo__echo&outcome=ok") == 2
    assert audited(nodes[0], "outcome=unavailable") == 4
    assert admin(nodes[0], "DELETE", f"/v1/keys/{known['id']}")[0] < 300
    time.sleep(1)
    assert call(nodes[1], known, "echo", text="plain") == "401"


@pytest.mark.slow
def test_known_callers_go_on_for_a_bounded_time(server: Postgres, nodes: list[Gateway]) -> None:
    key = new_key(nodes[0])
    assert call(nodes[0], key, "echo", text="plain") == "ok"
    server.stop()
    eventually(lambda: call(nodes[0], key, "echo", text="plain"), lambda outcome: outcome == "503")
    server.start()
    eventually(lambda: call(nodes[0], key, "echo", text="plain"), lambda outcome: outcome == "ok")


def test_a_crash_under_load_loses_nothing_acknowledged(
    server: Postgres, database: str, nodes: list[Gateway]
) -> None:
    key, outcomes, is_over = new_key(nodes[0]), list[str](), False
    assert [call(node, key, "echo", text="plain") for node in nodes] == ["ok", "ok"]

    def load(node: Gateway) -> None:
        while not is_over and len(outcomes) < 900:
            outcomes.append(call(node, key, "add", a=1, b=2))
            time.sleep(0.2 if outcomes[-1] != "ok" else 0.02)

    with ThreadPoolExecutor(4) as threads:
        runs = [threads.submit(load, node) for node in nodes * 2]
        try:
            eventually(lambda: outcomes, lambda seen: seen.count("ok") >= 40)
            server.restart(crash=True)
            recover(nodes)
        finally:
            is_over = True
        for run in runs:
            run.result()
    assert set(outcomes) <= {"ok", "unavailable"}
    counted = json.loads(server.query("SELECT marks FROM marks", database))["levels"][0]["counters"]
    # A commit whose answer was lost counts a call that did not run: one on each node at most.
    assert 0 <= counted["sums"] - outcomes.count("ok") <= len(nodes)
    eventually(lambda: audited(nodes[1], "tool=demo__add"), lambda count: count >= len(outcomes))
    assert audited(nodes[0], "tool=demo__add") == len(outcomes)


def test_a_waiting_approval_outlasts_a_restart(server: Postgres, nodes: list[Gateway]) -> None:
    key = new_key(nodes[0])
    with ThreadPoolExecutor() as threads:
        outcome = threads.submit(call, nodes[0], key, "echo", text="ask")
        eventually(lambda: admin(nodes[1], "GET", "/v1/approvals")[1]["approvals"])
        server.restart()
        recover(nodes)
        [approval] = eventually(lambda: admin(nodes[1], "GET", "/v1/approvals")[1]["approvals"])
        admin(nodes[1], "POST", f"/v1/approvals/{approval['id']}", {"decision": "approve"})
        assert outcome.result() == "ok"


def list_keys(server: Postgres, url: str, home: Path, **variables: str) -> str:
    """Runs `mcpool keys list`, and gives its error, or nothing if it works."""
    done = subprocess.run(
        [os.environ["MCPOOL_BIN"], "keys", "list"],
        env={"MCPOOL_HOME": str(home), "MCPOOL_LOG": "trace", **server.env(url), **variables},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert PASSWORD not in done.stdout + done.stderr
    return done.stderr[done.stderr.rindex("error: ") :] if done.returncode else ""


def test_a_database_that_is_unusable_is_named_with_the_cause(
    server: Postgres, database: str, tmp_path: Path
) -> None:
    latin = server.new_database("TEMPLATE template0 ENCODING 'LATIN1'")
    for url, cause in [
        (database.replace(PASSWORD, PASSWORD + "x"), "password authentication failed"),
        (database + "x", "does not exist"),
        (latin, "UTF8"),
    ]:
        said = list_keys(server, url, tmp_path)
        assert cause in said and f"postgres://mcpool@127.0.0.1:{server.port}/" in said


def test_tls_is_required_and_verified_as_the_url_says(
    server: Postgres, database: str, tmp_path: Path
) -> None:
    assert "TLS" in list_keys(server, f"{database}?sslmode=require", tmp_path)
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=store"),
            *("-addext", "subjectAltName=IP:127.0.0.1"),
            *("-addext", "basicConstraints=critical,CA:FALSE"),
            *("-out", str(certificate), "-keyout", str(key)),
        ],
        check=True,
        capture_output=True,
    )
    server.configure(
        ssl="on",
        ssl_cert_file=server.write(certificate.name, certificate.read_text()),
        ssl_key_file=server.write(key.name, key.read_text()),
    )
    server.restart()
    verified = f"{database}?sslmode=verify-full"
    assert list_keys(server, f"{database}?sslmode=require", tmp_path) == ""
    assert list_keys(server, f"{verified}&sslrootcert={certificate}", tmp_path) == ""
    assert "certificate" in list_keys(server, verified, tmp_path)


def make_certificate(folder: Path, name: str, issuer: str | None = None) -> str:
    """Writes NAME.pem and NAME.key for 127.0.0.1. Without an issuer it is its own authority."""
    signed = ("-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key") if issuer else ()
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-nodes", "-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"),
            *("-addext", f"basicConstraints=critical,CA:{'FALSE' if issuer else 'TRUE'}"),
            *("-out", f"{name}.pem", "-keyout", f"{name}.key", *signed),
        ],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return str(folder / f"{name}.pem")


def present(server: Postgres, certificate: str) -> None:
    """Restarts the server with a certificate from `make_certificate`."""
    key = Path(certificate).with_suffix(".key")
    server.configure(
        ssl="on",
        ssl_cert_file=server.write("server.pem", Path(certificate).read_text()),
        ssl_key_file=server.write("server.key", key.read_text()),
    )
    server.restart()


def test_only_the_authorities_in_sslrootcert_are_trusted(
    server: Postgres, database: str, tmp_path: Path
) -> None:
    public, own = make_certificate(tmp_path, "public"), make_certificate(tmp_path, "own")

    def error(query: str, **variables: str) -> str:
        # The system trusts `public` alone.
        url = f"{database}?{query}"
        return list_keys(server, url, tmp_path, SSL_CERT_FILE=public, **variables)

    present(server, make_certificate(tmp_path, "stranger", issuer="public"))
    assert error("sslmode=verify-full") == error("sslrootcert=system") == ""
    for mode in ["require", "verify-ca", "verify-full"]:
        assert "UnknownIssuer" in error(f"sslmode={mode}&sslrootcert={own}")
        assert "UnknownIssuer" in error("", PGSSLMODE=mode, PGSSLROOTCERT=own)
        assert "sslrootcert" in error(f"sslmode={mode}&sslrootcert={own}.absent")
    assert "sslmode" in error("", PGSSLMODE="verify_full")

    other_name = "host=db.test&hostaddr=127.0.0.1"
    for certificate in [make_certificate(tmp_path, "store", issuer="own"), own]:
        present(server, certificate)
        assert "certificate" in error("sslrootcert=system")
        for mode in ["require", "verify-ca", "verify-full"]:
            assert error(f"sslmode={mode}&sslrootcert={own}") == ""
        assert error(f"sslmode=verify-ca&sslrootcert={own}&{other_name}") == ""
        assert "db.test" in error(f"sslmode=verify-full&sslrootcert={own}&{other_name}")


def test_a_gateway_presents_its_certificate_and_listens_over_verified_tls(tmp_path: Path) -> None:
    own = make_certificate(tmp_path, "own")
    client = Path(make_certificate(tmp_path, "mcpool", issuer="own"))
    with postgres() as server:
        server.configure(ssl_ca_file=server.write("own.pem", Path(own).read_text()))
        present(server, make_certificate(tmp_path, "store", issuer="own"))
        identity = f"sslcert={client}&sslkey={client.with_suffix('.key')}"
        url = f"{server.new_database()}?sslmode=verify-full&sslrootcert={own}&{identity}"
        listeners = (
            "SELECT application_name, client_dn FROM pg_stat_activity JOIN pg_stat_ssl USING (pid)"
            " WHERE query LIKE 'LISTEN%'"
        )
        with serve(tmp_path, {}, env=server.env(url)):
            eventually(lambda: server.query(listeners) == "mcpool|/CN=mcpool")
