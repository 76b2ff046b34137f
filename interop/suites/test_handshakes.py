"""Servers that deviate in the handshake, in their framing, or in how they lose sessions."""

import sys
from pathlib import Path

import pytest

from harness.gateway import ADMIN_TOKEN, run, serve
from harness.mocks import ECHO, Request, Response, error, mock, usual
from harness.processes import ROOT
from harness.raw import Json, RawClient, failure, text


def call(folder: Path, entry: Json) -> str:
    return run(folder, {"mcp_servers": {"s": entry}}, "call", "s__echo", "--no-daemon").output


@pytest.mark.parametrize(
    "fault",
    [
        "lists-its-revision",
        "one-revision",
        "exits-on-refusal",
        "plain-capabilities",
        "no-capabilities",
        "stray-errors",
        "headers",
        "logs-a-header",
    ],
)
def test_a_deviant_child_works(tmp_path: Path, fault: str) -> None:
    arguments = [str(ROOT / "servers" / "deviant.py"), fault]
    assert "pong" in call(tmp_path, {"command": sys.executable, "args": arguments})


@pytest.mark.parametrize("status", [400, 500])
def test_capabilities_that_fail_to_parse_are_made_plain_and_kept(
    tmp_path: Path, status: int
) -> None:
    def spring(request: Request) -> Response:
        is_refused = request.method == "initialize" and b'"form"' in request.body
        return Response(status, b"Unrecognized field form") if is_refused else usual(request)

    with mock(spring) as server:
        assert "pong" in call(tmp_path, {"url": server.url})
    offer = server.received("initialize")[-1].json["params"]
    assert offer["capabilities"] == {"elicitation": {}, "sampling": {}}
    assert offer["protocolVersion"] == "2025-11-25"


def test_a_server_that_refuses_every_offer_is_reported_in_its_own_words(tmp_path: Path) -> None:
    with mock(lambda request: Response(200, error(request.json, "No licence"))) as server:
        assert "No licence" in call(tmp_path, {"url": server.url})


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_probe_is_not_blamed_on_the_token(tmp_path: Path, status: int) -> None:
    def api_gateway(request: Request) -> Response:
        is_known = request.method != "server/discover" and "X-Key" in request.headers
        return usual(request) if is_known else Response(status)

    with mock(api_gateway) as server:
        assert "pong" in call(tmp_path, {"url": server.url, "headers": {"X-Key": "k"}})
        assert "refused the credentials" in call(tmp_path, {"url": server.url})


def test_empty_params_are_left_out(tmp_path: Path) -> None:
    def strict(request: Request) -> Response:
        is_refused = request.method == "tools/list" and "params" in request.json
        return Response(422) if is_refused else usual(request)

    with mock(strict) as server:
        assert "pong" in call(tmp_path, {"url": server.url})


def test_a_progress_token_keeps_its_type_and_can_be_left_out(tmp_path: Path) -> None:
    with mock(usual) as server:
        config = {"mcp_servers": {"s": {"url": server.url, "request_progress": False}}}
        with serve(tmp_path, config) as gateway:
            client = RawClient(ADMIN_TOKEN).initialize(gateway.url)
            client.call(gateway.url, "s__echo")
            for token in ["mine", 7]:
                client.call(gateway.url, "s__echo", _meta={"progressToken": token})
    none, *others = (it.json["params"] for it in server.received("tools/call"))
    assert "_meta" not in none
    assert [type(it["_meta"]["progressToken"]) for it in others] == [str, int]


class Restarting:
    """Has sessions, which a test makes it lose. Like the SDKs, it answers pings without one."""

    def __init__(self, status: int, words: str) -> None:
        self.status, self.words, self.session, self.runs = status, words, 1, 0

    def __call__(self, request: Request) -> Response:
        peek = ECHO | {"name": "peek", "annotations": {"readOnlyHint": True}}
        arguments = request.json.get("params", {}).get("arguments", {})
        is_lost = request.headers.get("Mcp-Session-Id", str(self.session)) != str(self.session)
        if request.method == "tools/call" and not is_lost:
            self.runs += 1
            self.session += "then_restart" in arguments
        if "id" in request.json and request.method != "ping" and (is_lost or arguments):
            return Response(self.status, error(request.json, self.words))
        return usual(request, [ECHO, peek]).adding({"Mcp-Session-Id": str(self.session)})


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (200, "Invalid or expired session"),
        (200, "Session terminated"),
        (200, "Session not found"),
        (200, "Bad Request: Server not initialized"),
        (400, "No active session"),
        (401, "Unauthorized: Session not found"),
        (409, "Unknown session"),
        (503, "Session expired"),
    ],
)
def test_a_lost_session_is_renewed_within_a_safe_call(
    tmp_path: Path, status: int, words: str
) -> None:
    restarting, client = Restarting(status, words), RawClient(ADMIN_TOKEN)
    with (
        mock(restarting) as server,
        serve(tmp_path, {"mcp_servers": {"s": {"url": server.url}}}) as gateway,
    ):
        assert text(client.call(gateway.url, "s__peek")) == "pong"
        restarting.session += 1
        assert text(client.call(gateway.url, "s__peek")) == "pong"
    assert len(server.received("initialize")) == 2


def test_words_about_a_session_never_run_a_call_twice(tmp_path: Path) -> None:
    restarting, client = Restarting(200, "Session not found"), RawClient(ADMIN_TOKEN)
    with (
        mock(restarting) as server,
        serve(tmp_path, {"mcp_servers": {"s": {"url": server.url}}}) as gateway,
    ):
        own = client.call(gateway.url, "s__echo", {"browser_session": 7})
        assert own["error"]["message"] == "Session not found"
        assert len(server.received("initialize")) == 1
        assert (
            failure(client.call(gateway.url, "s__echo", {"then_restart": 1})) == "outcome_unknown"
        )
        assert text(client.call(gateway.url, "s__echo")) == "pong"
    assert restarting.runs == 3
