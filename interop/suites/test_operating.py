"""Running a cluster: restarts, status, metrics, TLS between nodes and a partition."""

import json
import os
import re
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest

from harness import servers
from harness.certificates import self_signed
from harness.cluster import cluster, eventually
from harness.gateway import ADMIN_TOKEN, Gateway, serve
from harness.mocks import Request, Response, mock, usual
from harness.people import api
from harness.postgres import Postgres, postgres
from harness.processes import PATIENCE, ROOT, python_bin, running
from harness.raw import META, Json, RawClient, failure, http

DEPLOY = ROOT.parent / "deploy"


@pytest.fixture(scope="module")
def database() -> Iterator[Postgres]:
    with postgres() as server:
        yield server


def test_a_rolling_restart_behind_the_manuals_nginx_fails_no_call(
    database: Postgres, tmp_path: Path
) -> None:
    outcomes: Counter[object] = Counter()
    is_over = threading.Event()
    with (
        mock(usual) as server,
        cluster(
            tmp_path, database, {"mcp_servers": {"s": {"url": server.url}}}, names="ab"
        ) as nodes,
        ThreadPoolExecutor() as background,
    ):

        def keep_calling(client: RawClient) -> None:
            while not is_over.is_set():
                try:
                    outcomes[failure(client.call(nodes.balancer.url, "s__echo"))] += 1
                except httpx.HTTPError as error:
                    outcomes[str(error)] += 1

        clients = [RawClient(ADMIN_TOKEN) for _ in range(2)]
        clients += [RawClient(ADMIN_TOKEN).initialize(nodes.balancer.url) for _ in range(2)]
        callers = [background.submit(keep_calling, client) for client in clients]
        try:
            for name, node in zip("ab", nodes.nodes, strict=True):
                node.process.terminate()
                assert node.process.wait(PATIENCE) == 0
                nodes.start(name, node.url.removeprefix("http://"))
                eventually(outcomes.total, (outcomes.total() + 30).__lt__)
        finally:
            is_over.set()
        [caller.result() for caller in callers]
        assert list(outcomes) == [None]
        assert len(server.received("tools/call")) == outcomes.total()


def test_a_node_that_is_stopping_says_so(database: Postgres, tmp_path: Path) -> None:
    may_answer = threading.Event()

    def slow(request: Request) -> Response:
        if request.method == "tools/call":
            may_answer.wait(PATIENCE)
        return usual(request)

    with (
        mock(slow) as server,
        cluster(
            tmp_path, database, {"mcp_servers": {"s": {"url": server.url}}}, names="a"
        ) as nodes,
        ThreadPoolExecutor() as background,
    ):
        (node,) = nodes.nodes
        calling = background.submit(RawClient(ADMIN_TOKEN).call, node.url, "s__echo")
        eventually(lambda: server.received("tools/call"))
        node.process.terminate()
        try:
            for _ in range(3):
                eventually(
                    lambda: httpx.get(f"{node.url}/readyz", trust_env=False).status_code == 503
                )
        finally:
            may_answer.set()
        assert failure(calling.result()) is None
        assert node.process.wait(PATIENCE) == 0


def test_status_and_reconnect_cover_every_node(database: Postgres, tmp_path: Path) -> None:
    config = {"mcp_servers": {"s": {"command": os.environ["MCPOOL_BIN"], "args": ["demo-server"]}}}
    with cluster(tmp_path, database, config, names="ab") as nodes:

        def status() -> Json:
            return dict(json.loads(nodes.run("status", "--json")))

        def pids() -> dict[str, int]:
            return {row["node"]: row["pid"] for row in status()["servers"] if row["pid"]}

        before = eventually(pids, lambda found: len(found) == 2)
        assert status()["warnings"] == [] and nodes.run("status").count("Node ") == 2
        nodes.run("reconnect", "s")
        eventually(
            pids, lambda found: len(found) == 2 and not {*found.values()} & {*before.values()}
        )
        assert http.post(f"{nodes.balancer.url}/cluster/peer", content=b"forged").status_code == 404

        with serve(
            tmp_path / "a",
            {"auth": True, "timeout": 7},
            nodes.env | {"MCPOOL_HOME": str(tmp_path / "c")},
        ):
            eventually(lambda: "configs differ" in str(status()["warnings"]))


def test_the_example_alerts_are_sound_and_name_real_metrics(tmp_path: Path) -> None:
    subprocess.run(["promtool", "check", "rules", DEPLOY / "alerts.yaml"], check=True)
    subprocess.run(["promtool", "test", "rules", DEPLOY / "alerts.test.yaml"], check=True)
    with (
        mock(usual) as server,
        serve(tmp_path, {"mcp_servers": {"s": {"url": server.url}}}) as gateway,
    ):

        def metrics() -> str:
            return api(ADMIN_TOKEN, "GET", f"{gateway.url}/metrics").text

        RawClient(ADMIN_TOKEN).call(gateway.url, "s__echo")
        api("wrong", "GET", f"{gateway.url}/metrics")
        gateway.config.write_text("{")
        text = eventually(metrics, lambda found: "\nmcpool_config_refused 1" in found)
        subprocess.run(["promtool", "check", "metrics"], input=text.encode(), check=True)
        for line in ["reloads_refused_total 1", "credentials_refused_total 1", "store_up 1"]:
            assert f"mcpool_{line}\n" in text
        for name in re.findall(r"mcpool_\w+", (DEPLOY / "alerts.yaml").read_text()):
            assert f"\n{name}" in text
        reloads = api(ADMIN_TOKEN, "GET", f"{gateway.url}/v1/audit?event=admin").json()["records"]
        assert [(it["action"], it["outcome"]) for it in reloads] == [("reloadConfig", "refused")]


def owned_config(folder: Path) -> Path:
    """A config whose one server runs once for each session, so that calls must go to its node."""
    book = servers.launched([python_bin("mcp2"), ROOT / "servers" / "ledger.py", folder / "ledger"])
    config = {
        "auth": True,
        "startup_wait": PATIENCE,
        "mcp_servers": {"own": book | {"share": "session"}},
    }
    (path := folder / "mcpool.json").write_text(json.dumps(config))
    return path


def curl(prefix: list[str], url: str, token: str, tool: str | None = None) -> Json:
    """Gets a URL, or calls a tool at it. `prefix` is the command up to curl's own options."""
    command = [*prefix, "-sS", "--noproxy", "*", url, "-H", f"Authorization: Bearer {token}"]
    if tool:
        meta = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}}
        request = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": tool, "_meta": meta},
        }
        headers = [
            "MCP-Protocol-Version: 2026-07-28",
            "Mcp-Method: tools/call",
            f"Mcp-Name: {tool}",
        ]
        for header in [*headers, "Content-Type: application/json", "Accept: application/json"]:
            command += ["-H", header]
        command += ["-d", json.dumps(request)]
    return dict(json.loads(subprocess.check_output(command, timeout=PATIENCE)))


def test_nodes_reach_each_other_over_tls(database: Postgres, tmp_path: Path) -> None:
    options = ["-subj", "/CN=node", "-addext", "subjectAltName=IP:127.0.0.1"]
    pem = str(self_signed(tmp_path / "node.pem", *options, "-addext", "basicConstraints=CA:FALSE"))
    config, urls = owned_config(tmp_path), []
    env = database.env(database.new_database()) | {"SSL_CERT_FILE": pem}
    with ExitStack() as stack:
        for name in "ab":
            node = Gateway("", config, tmp_path / name)
            command = node.command(
                "serve", "--listen", "127.0.0.1:0", "--tls-cert", pem, "--tls-key", pem
            )
            urls.append(
                stack.enter_context(running(command, tmp_path / f"{name}.log", node.env | env))[1]
            )
        prefix = ["curl", "--cacert", pem]
        first, second = (
            curl(prefix, f"{url}/mcp", ADMIN_TOKEN, "own__whose")["result"] for url in urls
        )
        assert first["content"] == second["content"] and not first["isError"]
        nodes = curl(prefix, f"{urls[1]}/v1/status", ADMIN_TOKEN)["nodes"]
        assert [(node["address"], node["error"]) for node in nodes] == [
            (url, None) for url in urls[::-1]
        ]


@contextmanager
def network_namespace() -> Iterator[tuple[int, list[str]]]:
    """A namespace with only loopback: the process that holds it, and the command that enters it."""
    with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE) as holder:
        eventually(
            lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net")
        )
        enter = ["nsenter", "--net", "--target", str(holder.pid)]
        subprocess.run([*enter, "ip", "link", "set", "lo", "up"], check=True)
        yield holder.pid, enter


@pytest.mark.skipif(os.geteuid() != 0, reason="joining network namespaces takes root")
def test_a_partition_between_nodes_makes_no_second_owner(tmp_path: Path) -> None:
    config = owned_config(tmp_path)
    with (
        postgres() as database,
        network_namespace() as a,
        network_namespace() as b,
        ExitStack() as stack,
    ):
        # A socket in the file system reaches Postgres from every namespace.
        database.configure(unix_socket_directories=database.folder)
        database.restart()
        env = database.env(
            f"{database.url}{'&' if '?' in database.url else '?'}host={database.folder}"
        )

        def ip(enter: list[str], words: str) -> None:
            subprocess.run([*enter, "ip", *words.split()], check=True)

        def call(enter: list[str]) -> Json:
            return curl([*enter, "curl"], "http://127.0.0.1:7411/mcp", ADMIN_TOKEN, "own__whose")

        ip(a[1], f"link add link0 type veth peer name link0 netns {b[0]}")
        for number, (_, enter) in enumerate([a, b], 1):
            ip(enter, f"address add 10.0.0.{number}/24 dev link0")
            ip(enter, "link set link0 up")
            node = Gateway("", config, tmp_path / str(number))
            flags = ["--listen", "0.0.0.0:7411", "--advertise", f"http://10.0.0.{number}:7411"]
            stack.enter_context(
                running(
                    [*enter, *node.command("serve", *flags)],
                    tmp_path / f"{number}.log",
                    node.env | env,
                )
            )
        owner = call(a[1])["result"]["content"]
        assert call(b[1])["result"]["content"] == owner

        ip(a[1], "link set link0 down")
        assert failure(call(b[1])) in {"unavailable", "outcome_unknown"}
        assert call(a[1])["result"]["content"] == owner
        status = curl([*b[1], "curl"], "http://127.0.0.1:7411/v1/status", ADMIN_TOKEN)
        assert "10.0.0.1:7411 is left out" in status["warnings"][0]
        ip(a[1], "link set link0 up")
        eventually(lambda: call(b[1])["result"]["content"] == owner)
