"""HTTP servers on loopback whose every byte a test decides, for the ways real servers deviate."""

import json
import queue
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from harness.raw import Json

ECHO: Json = {"name": "echo", "inputSchema": {"type": "object"}}
EVENTS = "text/event-stream"

Chunks = queue.Queue[bytes | None]
"""The body of a response that stays open. `None` ends it."""


@dataclass(frozen=True)
class Request:
    verb: str
    origin: str
    path: str
    query: dict[str, str]
    headers: Message
    body: bytes

    @property
    def json(self) -> Json:
        return dict(json.loads(self.body)) if self.body.startswith(b"{") else {}

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode()))

    @property
    def method(self) -> str:
        """The JSON-RPC method, or an empty string."""
        return str(self.json.get("method", ""))


@dataclass(frozen=True)
class Response:
    status: int = 200
    body: Json | bytes | Chunks = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    def adding(self, headers: Mapping[str, str]) -> "Response":
        return Response(self.status, self.body, {**self.headers, **headers})


Handler = Callable[[Request], Response]


@dataclass(frozen=True)
class Mock:
    origin: str
    requests: list[Request]

    @property
    def url(self) -> str:
        return f"{self.origin}/mcp"

    def received(self, method: str) -> list[Request]:
        return [request for request in self.requests if request.method == method]


def result(request: Json, members: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request["id"], "result": members}


def error(request: Json, message: str, code: int = -32000, **more: object) -> Json:
    details = {"code": code, "message": message, **more}
    return {"jsonrpc": "2.0", "id": request.get("id"), "error": details}


def saying(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}


def event(message: Json, name: str = "message") -> bytes:
    return f"event: {name}\ndata: {json.dumps(message)}\n\n".encode()


def reply_to(request: Json, tools: list[Json] | None = None) -> Json:
    """What a well-behaved legacy server replies. Its tools say `pong`."""
    match request["method"]:
        case "initialize":
            members = {"capabilities": {"tools": {}}, "serverInfo": {"name": "m", "version": "1"}}
            version = request["params"]["protocolVersion"]
            return result(request, {"protocolVersion": version, **members})
        case "tools/list":
            return result(request, {"tools": tools or [ECHO]})
        case "tools/call":
            return result(request, saying("pong"))
        case "ping":
            return result(request, {})
    return error(request, "Method not found", -32601)


def usual(request: Request, tools: list[Json] | None = None) -> Response:
    """What a well-behaved legacy server without a listening stream responds."""
    if request.verb != "POST":
        return Response(405)
    is_request = request.method and "id" in request.json
    return Response(200, reply_to(request.json, tools)) if is_request else Response(202)


@contextmanager
def mock(handler: Handler, identity: Path | None = None) -> Iterator[Mock]:
    """Serves `handler`. With `identity`, a PEM file of a certificate and its key, it speaks TLS."""

    class Connection(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def exchange(self) -> None:
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            query = dict(parse_qsl(url.query))
            request = Request(self.command, served.origin, url.path, query, self.headers, body)
            served.requests.append(request)
            self.respond(handler(request))

        def respond(self, response: Response) -> None:
            body = response.body
            body = json.dumps(body).encode() if isinstance(body, dict) else body
            headers = {"Content-Type": "application/json", **response.headers}
            if isinstance(body, bytes):
                headers["Content-Length"] = str(len(body))
            else:
                headers["Connection"] = "close"
            self.send_response(response.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in [body] if isinstance(body, bytes) else iter(body.get, None):
                self.wfile.write(chunk)

        def handle(self) -> None:
            with suppress(OSError):
                super().handle()

        def log_message(self, format: str, *args: Any) -> None:  # noqa: ANN401
            pass

        do_GET = do_POST = do_DELETE = exchange

    server = ThreadingHTTPServer(("127.0.0.1", 0), Connection)
    server.block_on_close = False
    if identity:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(identity)
        server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
    served = Mock(f"http{'s' if identity else ''}://127.0.0.1:{server.server_port}", [])
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield served
    finally:
        server.shutdown()
        server.server_close()
