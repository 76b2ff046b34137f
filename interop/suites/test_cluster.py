"""Three nodes on one Postgres, behind nginx."""

import itertools
import signal
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
import pytest

from harness import servers
from harness.clients import VERSIONS, Client
from harness.cluster import Cluster, Node, cluster, eventually
from harness.gateway import ADMIN_TOKEN
from harness.postgres import Postgres, postgres
from harness.processes import NODE_BIN, ROOT, python_bin
from harness.raw import Json, RawClient, events, failure, http, text

ASKS = "old__trigger-elicitation-request"
ELICITS: Json = {"elicitation": {"form": {}}}
ACCEPTED = {"action": "accept", "content": {"name": "Ada"}}
PING = {"id": 1, "method": "ping"}
EVERYTHING = servers.launched([NODE_BIN / "mcp-server-everything", "stdio"])


def admin(url: str, method: str, path: str, body: object = None) -> Json:
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    response = http.request(method, url + path, json=body, headers=headers).raise_for_status()
    answer: Json = response.json() if response.content else {}
    return answer


def key(nodes: Cluster, agent: str = "default") -> str:
    return str(admin(nodes.balancer.url, "POST", "/v1/keys", {"agent": agent})["token"])


def session(nodes: Cluster, agent: str) -> str:
    return str(admin(nodes.balancer.url, "POST", "/v1/sessions", {"agent": agent})["token"])


def config(folder: Path, **more: object) -> Json:
    (folder / "ledger").touch()
    book = servers.launched([python_bin("mcp2"), ROOT / "servers" / "ledger.py", folder / "ledger"])
    modern = servers.launched([python_bin("mcp2"), ROOT / "servers" / "questions.py", "stdio"])
    # Each test has a credential of its own, and so is another user of the shared legacy process.
    legacy = EVERYTHING | {"interactive": ["trigger-elicitation-request"]}
    agents = {
        "asking": {
            "mcp_servers": {"old": legacy, "new": modern},
            "policies": [{"tools": "old__echo", "action": "ask"}],
        },
        "browsing": {"mcp_servers": {"own": book | {"share": "session"}}},
        "careful": {
            "servers": ["book"],
            "policies": [
                {"tools": "book__whose", "label": ["seen"]},
                {"tools": "book__write", "when": "'seen' in labels", "action": "deny"},
            ],
        },
    }
    return {"mcp_servers": {"book": book | {"share": "all"}}, "agents": agents, **more}


def ledger(nodes: Cluster) -> list[str]:
    return (nodes.balancer.config.parent / "ledger").read_text().splitlines()


def urls(nodes: Cluster) -> list[str]:
    return [node.url for node in nodes.nodes]


def parent_of(nodes: Cluster, whose: str) -> Node:
    return next(node for node in nodes.nodes if str(node.process.pid) == whose.split()[1])


def hanging(entry: str) -> Json:
    return {"name": "book__hang", "arguments": {"entry": entry}, "_meta": {"progressToken": 1}}


def answering(asked: Json) -> dict[str, Any]:
    result = asked["result"]
    answers = dict.fromkeys(result["inputRequests"], ACCEPTED)
    return {"requestState": result["requestState"], "inputResponses": answers}


@pytest.fixture(scope="module")
def database() -> Iterator[Postgres]:
    with postgres() as database:
        yield database


@pytest.fixture(scope="module")
def nodes(tmp_path_factory: pytest.TempPathFactory, database: Postgres) -> Iterator[Cluster]:
    folder = tmp_path_factory.mktemp("cluster")
    with cluster(folder, database, config(folder)) as nodes:
        yield nodes


@pytest.fixture
def own_cluster(tmp_path: Path, database: Postgres) -> Iterator[Cluster]:
    """A cluster for one test alone, which may kill or freeze its nodes."""
    with cluster(tmp_path, database, config(tmp_path)) as nodes:
        yield nodes


@pytest.mark.parametrize(
    "client",
    [
        Client("typescript1", "legacy"),
        Client("typescript2", "modern"),
        Client("python2", "legacy"),
        Client("python2", "modern"),
    ],
    ids=str,
)
def test_an_official_client_gets_questions_and_an_approval(client: Client, nodes: Cluster) -> None:
    url, endpoint = nodes.balancer.url, (f"{nodes.balancer.url}/mcp", session(nodes, "asking"))
    calls: dict[str, Json] = {ASKS: {}, "new__elicit": {}, "old__echo": {"message": str(client)}}
    with ThreadPoolExecutor() as threads:
        run = threads.submit(client.run, nodes.balancer, calls, endpoint)
        while not (waiting := admin(nodes.nodes[0].url, "GET", "/v1/approvals")["approvals"]):
            assert not run.done(), run.result()
            time.sleep(0.05)
        admin(url, "POST", f"/v1/approvals/{waiting[0]['id']}", {"decision": "approve"})
        report = run.result()
    assert report.version == VERSIONS[client.era]
    assert report.answer in report.text(ASKS) and report.answer in report.text("new__elicit")
    assert str(client) in report.text("old__echo")


def test_an_approval_is_decided_at_another_node_and_only_once(nodes: Cluster) -> None:
    a, b, c = urls(nodes)
    with ThreadPoolExecutor() as threads:
        call = threads.submit(
            RawClient(key(nodes, "asking")).call, a, "old__echo", {"message": "hi"}
        )
        [approval] = eventually(lambda: admin(b, "GET", "/v1/approvals")["approvals"])
        admin(c, "POST", f"/v1/approvals/{approval['id']}", {"decision": "approve"})
        assert "hi" in text(call.result())
    with pytest.raises(httpx.HTTPStatusError, match="404"):
        admin(b, "POST", f"/v1/approvals/{approval['id']}", {"decision": "approve"})


@pytest.mark.parametrize("tool", [ASKS, "new__elicit"])
def test_a_modern_call_goes_on_at_another_node_once(nodes: Cluster, tool: str) -> None:
    (a, b, c), client = urls(nodes), RawClient(key(nodes, "asking"), ELICITS)
    retry = answering(client.call(a, tool))
    state = retry["requestState"]
    for at in [0, 20, len(state) - 5]:
        forged = state[:at] + ("B" if state[at] == "A" else "A") + state[at + 1 :]
        assert "error" in client.call(b, tool, **(retry | {"requestState": forged}))
    assert "error" in RawClient(key(nodes, "asking"), ELICITS).call(b, tool, **retry)
    assert "Ada" in text(client.call(b, tool, **retry))
    assert "already used" in client.call(c, tool, **retry)["error"]["message"]


def test_a_legacy_answer_finds_the_node_that_asked(nodes: Cluster) -> None:
    a, b, c = urls(nodes)
    client = RawClient(
        key(nodes, "asking"), ELICITS | {"experimental": {"x": "x" * 9000}}
    ).initialize(a)
    with client.send(b, "tools/call", {"name": ASKS}) as response:
        stream = (message for _, message in events(response))
        assert client.post(c, {"id": next(stream)["id"], "result": ACCEPTED}).status_code == 202
        assert "Ada" in text(next(stream))


def test_a_cancellation_finds_the_node_with_the_call(nodes: Cluster) -> None:
    (a, b, c), entry = urls(nodes), uuid.uuid4().hex
    client = RawClient(key(nodes)).initialize(a)
    with client.send(b, "tools/call", hanging(entry)) as response:
        stream = events(response)
        next(stream)
        client.post(c, {"method": "notifications/cancelled", "params": {"requestId": 1}})
        assert list(stream) == []
    eventually(lambda: ledger(nodes), lambda lines: f"cancelled {entry}" in lines)


def test_a_lost_stream_is_resumed_at_another_node(nodes: Cluster) -> None:
    a, b, c = urls(nodes)
    client = RawClient(key(nodes, "asking"), ELICITS).initialize(a)
    with client.send(b, "tools/call", {"name": ASKS}) as response:
        last_id, question = next(events(response))
    client.post(a, {"id": question["id"], "result": ACCEPTED})
    with client.listen(c, {"Last-Event-ID": last_id}) as response:
        assert "Ada" in text(next(events(response))[1])


def test_a_subscription_reaches_the_notification_stream_wherever_each_was_asked_for(
    nodes: Cluster,
) -> None:
    a, b, c = urls(nodes)
    client = RawClient(key(nodes, "asking")).initialize(a)
    uri = client.request(a, "resources/list", {})["result"]["resources"][0]["uri"]
    assert "result" in client.request(b, "resources/subscribe", {"uri": uri})
    with client.listen(c) as response:
        text(client.call(b, "old__toggle-subscriber-updates"))
        updates = (it for _, it in events(response) if it["method"].endswith("/updated"))
        assert next(updates)["params"]["uri"] == uri


def test_the_old_sse_transport_posts_to_any_node(nodes: Cluster) -> None:
    a, b, _ = urls(nodes)
    headers = RawClient(key(nodes)).headers
    with http.stream("GET", f"{a}/sse", headers=headers) as response:
        data = (line[6:] for line in response.iter_lines() if line.startswith("data: "))
        posted = http.post(b + next(data), json={"jsonrpc": "2.0", **PING}, headers=headers)
        assert posted.status_code == 202
        assert '"id":1,"result"' in next(data)


def test_a_session_id_is_its_principals_and_ends_everywhere(nodes: Cluster) -> None:
    a, b, c = urls(nodes)
    client, thief = RawClient(key(nodes)).initialize(a), RawClient(key(nodes))
    thief.headers["Mcp-Session-Id"] = client.headers["Mcp-Session-Id"]
    assert [thief.post(url, PING).status_code for url in (a, b)] == [404, 404]
    assert client.post(b, PING).status_code == 200
    assert http.delete(f"{b}/mcp", headers=client.headers).status_code == 200
    assert [client.post(url, PING).status_code for url in (a, b, c)] == [404, 404, 404]


def test_a_client_cannot_pose_as_a_node(nodes: Cluster) -> None:
    client = RawClient(key(nodes)).initialize(nodes.nodes[0].url)
    client.headers["Mcpool-Hop"] = client.headers["Mcp-Session-Id"]
    assert client.post(nodes.nodes[1].url, PING).status_code == 403


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_changing_nodes_does_not_shed_a_label(nodes: Cluster, era: str) -> None:
    (a, b, c), client = urls(nodes), RawClient(key(nodes, "careful"))
    client = client.initialize(a) if era == "legacy" else client
    text(client.call(b, "book__write", {"entry": "before"}))
    text(client.call(a, "book__whose"))
    assert {failure(client.call(it, "book__write", {"entry": "x"})) for it in (b, c)} == {"denied"}


def test_a_sessions_own_process_runs_on_one_node(nodes: Cluster) -> None:
    (a, b, c), token = urls(nodes), session(nodes, "browsing")
    conversations = [
        [RawClient(token), RawClient(token).initialize(b), RawClient(token).initialize(c)],
        [RawClient(key(nodes, "browsing")).initialize(a)],
        [RawClient(key(nodes, "browsing"))],
    ]
    seen = [
        {text(client.call(url, "own__whose")) for client in clients for url in (c, a, b)}
        for clients in conversations
    ]
    assert [len(it) for it in seen] == [1, 1, 1] and len(set.union(*seen)) == 3
    status = [admin(url, "GET", "/v1/status?agent=browsing")["servers"] for url in (a, b, c)]
    # Each node tells of the processes of all.
    assert [sum(bool(server.get("pid")) for server in servers) for servers in status] == [3, 3, 3]


def test_a_revoked_key_stops_working_on_every_node(nodes: Cluster) -> None:
    made = admin(nodes.balancer.url, "POST", "/v1/keys", {"agent": "default"})
    client = RawClient(made["token"]).initialize(nodes.balancer.url)
    assert {client.post(url, PING).status_code for url in urls(nodes)} == {200}
    admin(nodes.nodes[0].url, "DELETE", f"/v1/keys/{made['id']}")
    # No node acts on knowledge older than a second, however loaded the machine is.
    time.sleep(1)
    assert {client.post(url, PING).status_code for url in urls(nodes)} == {401}


def test_a_session_lives_while_any_node_serves_it(tmp_path: Path, database: Postgres) -> None:
    with cluster(tmp_path, database, {"limits": {"session_idle": 4}}) as nodes:
        a, b, c = urls(nodes)
        busy, idle = RawClient(key(nodes)).initialize(a), RawClient(key(nodes)).initialize(a)
        with busy.listen(b):
            time.sleep(8)
            assert [busy.post(url, PING).status_code for url in (a, c)] == [200, 200]
        assert [idle.post(url, PING).status_code for url in (c, b, a)] == [404, 404, 404]


def test_what_a_dead_node_held_is_outcome_unknown_and_the_rest_goes_on(
    own_cluster: Cluster,
) -> None:
    a, b, c = urls(own_cluster)
    modern, legacy = (
        RawClient(key(own_cluster, "asking"), ELICITS),
        RawClient(key(own_cluster)).initialize(a),
    )
    browser = RawClient(key(own_cluster, "browsing")).initialize(a)
    retry, before = answering(modern.call(a, ASKS)), text(browser.call(b, "own__whose"))
    assert parent_of(own_cluster, before).url == a
    with (
        legacy.send(a, "tools/call", hanging("direct")) as direct,
        browser.send(b, "tools/call", hanging("forwarded") | {"name": "own__hang"}) as forwarded,
    ):
        (last_id, _), stream = next(events(direct)), events(forwarded)
        next(stream)
        own_cluster.nodes[0].kill()
        assert failure(next(stream)[1]) == "outcome_unknown"
    assert failure(modern.call(b, ASKS, **retry)) == "outcome_unknown"
    with legacy.listen(c, {"Last-Event-ID": last_id}) as response:
        [(_, reply)] = events(response)
        assert (reply["id"], failure(reply)) == (1, "outcome_unknown")
    assert text(legacy.call(c, "book__write", {"entry": "after"})) == "after"
    after = {text(browser.call(url, "own__whose")) for url in (b, c)}
    assert len(after) == 1 and before not in after
    assert Counter(ledger(own_cluster))["direct"] == Counter(ledger(own_cluster))["forwarded"] == 1


def test_a_frozen_owner_is_replaced_and_does_not_take_its_session_back(
    own_cluster: Cluster,
) -> None:
    a, b, c = urls(own_cluster)
    client, frozen = RawClient(session(own_cluster, "browsing")), own_cluster.nodes[0].process
    before = text(client.call(a, "own__whose"))
    frozen.send_signal(signal.SIGSTOP)
    try:
        assert failure(client.call(b, "own__whose")) == "outcome_unknown"
        after = text(client.call(b, "own__whose"))
    finally:
        frozen.send_signal(signal.SIGCONT)
    assert before != after == text(client.call(c, "own__whose"))
    eventually(lambda: text(client.call(a, "own__whose")), lambda whose: whose == after)


def test_a_wrong_address_fails_the_call_and_makes_no_second_owner(
    tmp_path: Path, database: Postgres
) -> None:
    with (
        servers.refusing() as nowhere,
        cluster(tmp_path, database, config(tmp_path), "--advertise", nowhere) as nodes,
    ):
        (a, b, _), client = urls(nodes), RawClient(session(nodes, "browsing"))
        text(client.call(a, "own__whose"))
        assert failure(client.call(b, "own__whose")) == "unavailable"
    assert "check its --advertise" in (tmp_path / "b.log").read_text()


def test_under_load_a_killed_node_and_a_restart_of_postgres_lose_and_repeat_nothing(
    tmp_path: Path,
) -> None:
    acknowledged: list[str] = []
    sessions: list[str] = []
    outcomes: Counter[str] = Counter()
    stop = threading.Event()

    def write(client: RawClient) -> None:
        while not stop.is_set():
            entry = uuid.uuid4().hex
            try:
                reply = client.call(url, "book__write", {"entry": entry})
                outcome = failure(reply) or "ok"
                acknowledged.extend([text(reply)] if outcome == "ok" else [])
            except httpx.HTTPStatusError as error:
                outcome = str(error.response.status_code)
            outcomes[outcome] += 1

    def open_sessions() -> None:
        while not stop.wait(0.02):
            try:
                sessions.append(session(nodes, "default"))
            except httpx.HTTPStatusError as error:
                assert error.response.status_code in (502, 503)

    def after_more_calls(count: int = 300) -> None:
        goal = len(acknowledged) + count
        eventually(
            lambda: len(acknowledged),
            lambda count: count >= goal or any(run.done() for run in runs),
        )

    with postgres() as database, cluster(tmp_path, database, config(tmp_path)) as nodes:
        url = nodes.balancer.url
        clients = [RawClient(key(nodes)) for _ in range(8)] + [
            RawClient(key(nodes)).initialize(url) for _ in range(8)
        ]
        for client, node in itertools.product(clients, nodes.nodes):
            text(client.call(node.url, "book__whose"))
        with ThreadPoolExecutor(len(clients) + 1) as threads:
            runs = [threads.submit(write, it) for it in clients] + [threads.submit(open_sessions)]
            try:
                after_more_calls()
                nodes.nodes[0].kill()
                after_more_calls()
                database.stop(crash=True)
                after_more_calls(100)
                database.start()
                opened = len(sessions)
                eventually(lambda: len(sessions), lambda count: count > opened)
                after_more_calls()
            finally:
                stop.set()
            for run in runs:
                run.result()
        print(f"outcomes: {dict(outcomes)}; sessions opened: {len(sessions)}")
        written = Counter(ledger(nodes))
        assert max(written.values()) == 1 and set(acknowledged) <= set(written)
        # Only a call that was at the killed node may fail, and each client had one at most.
        assert set(outcomes) <= {"ok", "502"} and outcomes["502"] <= len(clients)
        for token in sessions:
            assert "result" in RawClient(token).request(url, "tools/list", {})
