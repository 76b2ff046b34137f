"""HTTP as it is deployed: balancers, compression, wrong labels, certificates and proxies."""

import gzip
import json
import socket
import socketserver
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from harness.certificates import self_signed
from harness.gateway import ADMIN_TOKEN, run, serve
from harness.mocks import EVENTS, Chunks, Request, Response, error, event, mock, reply_to, usual
from harness.raw import Json, RawClient, http, text

LOOPBACK = ("-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1")


def call(folder: Path, entry: Json, env: dict[str, str] | None = None, **settings: object) -> str:
    config = {"mcp_servers": {"s": entry}, **settings}
    return run(folder, config, "call", "s__echo", "--no-daemon", env=env).output


def is_request(request: Request) -> bool:
    return bool(request.method) and "id" in request.json


def test_cookies_go_back_and_stay_with_their_user(tmp_path: Path) -> None:
    def balanced(request: Request) -> Response:
        if request.method == "initialize":
            return usual(request).adding({"Set-Cookie": "replica=b; Path=/; HttpOnly"})
        cookie = request.json.get("params", {}).get("arguments", {}).get("set")
        return usual(request).adding({"Set-Cookie": cookie} if cookie else {})

    with mock(balanced) as server:
        entry = {"url": server.url, "headers": {"Cookie": "own=1"}}
        with serve(tmp_path, {"mcp_servers": {"s": entry}}) as gateway:

            def client(user: str) -> RawClient:
                body, admin = {"agent": "default", "user": user}, RawClient(ADMIN_TOKEN).headers
                made = http.post(f"{gateway.url}/v1/sessions", json=body, headers=admin)
                return RawClient(made.json()["token"])

            def cookies(client: RawClient, **arguments: str) -> set[str]:
                text(client.call(gateway.url, "s__echo", arguments))
                return set(server.requests[-1].headers["Cookie"].split("; "))

            first, second, common = client("first"), client("second"), {"own=1", "replica=b"}
            assert cookies(first, set="who=first") == common
            assert cookies(first, set="who=; Max-Age=0") == common | {"who=first"}
            assert cookies(first, set="who=again") == common
            assert cookies(second) == common


def raw_deflate(data: bytes) -> bytes:
    return zlib.compress(data, wbits=-15)


def brotli(data: bytes) -> bytes:
    """One uncompressed meta-block of RFC 7932, and an empty last one."""
    header = (len(data) - 1) * 16 + 2**20
    return header.to_bytes(3, "little") + data + b"\x03"


@pytest.mark.parametrize(
    ("encoding", "compress", "expected"),
    [
        ("gzip", gzip.compress, "pong"),
        ("deflate", zlib.compress, "pong"),
        ("deflate", raw_deflate, "pong"),
        ("br", brotli, "pong"),
        ("gzip", bytes, "damaged"),
        ("zstd", bytes, "Accept-Encoding: identity"),
    ],
)
def test_a_compressed_reply_is_read_or_explained(
    tmp_path: Path, encoding: str, compress: Callable[[bytes], bytes], expected: str
) -> None:
    def cdn(request: Request) -> Response:
        if not is_request(request):
            return usual(request)
        body = json.dumps(reply_to(request.json) | {"padding": "x" * 50_000}).encode()
        return Response(200, compress(body), {"Content-Encoding": encoding})

    with mock(cdn) as server:
        assert expected in call(tmp_path, {"url": server.url})


def test_a_compressed_stream_is_read_before_it_ends(tmp_path: Path) -> None:
    def streaming(request: Request) -> Response:
        if not is_request(request):
            return usual(request)
        chunks, packer = Chunks(), zlib.compressobj(wbits=31)
        message = event(reply_to(request.json) | {"padding": "x" * 200_000})
        chunks.put(packer.compress(message) + packer.flush(zlib.Z_SYNC_FLUSH))
        return Response(200, chunks, {"Content-Encoding": "gzip", "Content-Type": EVENTS})

    with mock(streaming) as server:
        assert "pong" in call(tmp_path, {"url": server.url})


def test_the_limit_applies_to_what_a_reply_unpacks_to(tmp_path: Path) -> None:
    body = gzip.compress(b'{"result":"' + b"x" * 2**25)

    def oversized(request: Request) -> Response:
        is_call = request.method == "tools/call"
        return Response(200, body, {"Content-Encoding": "gzip"}) if is_call else usual(request)

    with mock(oversized) as server:
        assert "message_bytes" in call(
            tmp_path, {"url": server.url}, limits={"message_bytes": 2**20}
        )


@pytest.mark.parametrize("label", ["application/json", EVENTS, "text/plain"])
@pytest.mark.parametrize("is_event", [False, True])
def test_the_body_counts_and_not_its_label(tmp_path: Path, label: str, is_event: bool) -> None:
    def labelled(request: Request) -> Response:
        if not is_request(request):
            return usual(request)
        reply = reply_to(request.json)
        return Response(200, event(reply) if is_event else reply, {"Content-Type": label})

    with mock(labelled) as server:
        assert "pong" in call(tmp_path, {"url": server.url})


def test_an_error_event_is_the_servers_reply(tmp_path: Path) -> None:
    def failing(request: Request) -> Response:
        failure = event(error(request.json, "Out of paper"), "error")
        is_call = request.method == "tools/call"
        return Response(200, failure, {"Content-Type": EVENTS}) if is_call else usual(request)

    with mock(failing) as server:
        assert "Out of paper" in call(tmp_path, {"url": server.url})


@pytest.mark.parametrize(("listens", "expected"), [(True, "pong"), (False, "without a reply")])
def test_replies_may_come_on_the_listening_stream(
    tmp_path: Path, listens: bool, expected: str
) -> None:
    stream = Chunks()

    def deferring(request: Request) -> Response:
        if request.verb == "GET":
            return Response(200, stream, {"Content-Type": EVENTS})
        if not request.method.startswith("tools/"):
            return usual(request)
        stream.put(event(reply_to(request.json)))
        return Response(202)

    with mock(deferring) as server:
        assert expected in call(tmp_path, {"url": server.url, "listening_stream": listens})
    assert any(request.verb == "GET" for request in server.requests) == listens


@pytest.mark.parametrize("taken", ["application/json", f"application/json, {EVENTS}"])
def test_a_configured_accept_is_sent_unless_it_is_refused(tmp_path: Path, taken: str) -> None:
    with mock(lambda it: usual(it) if it.headers["Accept"] == taken else Response(406)) as server:
        entry = {"url": server.url, "headers": {"accept": "application/json"}}
        assert "pong" in call(tmp_path, entry)


def test_a_header_that_is_not_sent_earns_a_warning(tmp_path: Path) -> None:
    entry = {"url": "http://127.0.0.1:1/mcp", "headers": {"Mcp-Session-Id": "mine"}}
    assert "is ignored" in run(tmp_path, {"mcp_servers": {"s": entry}}, "config", "check").output


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (LOOPBACK, "pong"),
        (("-subj", "/CN=127.0.0.1"), "pong"),
        (("-subj", "/CN=other"), "not valid for name"),
        (("-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=DNS:other"), "not valid for name"),
    ],
)
def test_a_named_self_signed_certificate_is_trusted_for_its_name(
    tmp_path: Path, options: tuple[str, ...], expected: str
) -> None:
    own = self_signed(tmp_path / "own.pem", *options)
    with mock(usual, own) as server:
        assert expected in call(tmp_path, {"url": server.url, "ssl_verify": str(own)})


def test_another_self_signed_certificate_is_refused(tmp_path: Path) -> None:
    own, other = (self_signed(tmp_path / name, *LOOPBACK) for name in ["own.pem", "other.pem"])
    with mock(usual, own) as server:
        assert "`ssl_verify`" in call(tmp_path, {"url": server.url, "ssl_verify": str(other)})
    assert not server.requests


def test_a_slash_redirect_that_loses_tls_stays_at_the_origin(tmp_path: Path) -> None:
    def starlette(request: Request) -> Response:
        moved = Response(307, headers={"Location": request.origin.replace("s:", ":") + "/mcp/"})
        return moved if request.path == "/mcp" else usual(request)

    with mock(starlette, self_signed(tmp_path / "own.pem", *LOOPBACK)) as server:
        assert "pong" in call(tmp_path, {"url": server.url, "ssl_verify": False})


def test_an_sse_endpoint_that_loses_tls_stays_at_the_origin(tmp_path: Path) -> None:
    stream = Chunks()

    def proxied(request: Request) -> Response:
        if request.verb == "GET":
            endpoint = request.origin.replace("s:", ":") + "/messages?session=1"
            stream.put(f"event: endpoint\ndata: {endpoint}\n\n".encode())
            return Response(200, stream, {"Content-Type": "text/plain"})
        if is_request(request) and request.query == {"session": "1"}:
            stream.put(event(reply_to(request.json)))
        return Response(202)

    with mock(proxied, self_signed(tmp_path / "own.pem", *LOOPBACK)) as server:
        assert "pong" in call(tmp_path, {"url": f"{server.origin}/sse", "ssl_verify": False})


def pump(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


@contextmanager
def socks_proxy(port: int) -> Iterator[tuple[int, list[bytes]]]:
    """Leads every tunnel to `port`. Yields its own port, and what clients said before a tunnel."""
    said: list[bytes] = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            said.append(greeting := self.request.recv(512))
            if greeting[0] == 4:
                self.request.sendall(bytes([0, 90, 0, 0, 0, 0, 0, 0]))
            else:
                for answer in [b"\5\2", b"\1\0"] if 2 in greeting[2:] else [b"\5\0"]:
                    self.request.sendall(answer)
                    said.append(self.request.recv(512))
                self.request.sendall(bytes([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]))
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=pump, args=[server, self.request], daemon=True).start()
                pump(self.request, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        yield proxy.server_address[1], said
        proxy.shutdown()


@pytest.mark.parametrize("start", ["socks5://", "socks5h://u:pass@", "socks://", "socks4a://"])
def test_a_socks_proxy_is_used_and_resolves_the_name(tmp_path: Path, start: str) -> None:
    with mock(usual) as server, socks_proxy(int(server.origin.split(":")[2])) as (port, said):
        env = {"all_proxy": f"{start}127.0.0.1:{port}"}
        assert "pong" in call(tmp_path, {"url": "http://behind.localhost/mcp"}, env)
    assert b"behind.localhost" in b"".join(said)
    assert (b"pass" in b"".join(said)) == ("@" in start)
