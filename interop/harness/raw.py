"""An MCP client that can send each request to a different node, which no SDK allows."""

import itertools
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx

from harness.clients import VERSIONS
from harness.processes import PATIENCE

Json = dict[str, Any]
META = "io.modelcontextprotocol/"

http = httpx.Client(trust_env=False, timeout=PATIENCE, limits=httpx.Limits(max_connections=None))


def events(response: httpx.Response) -> Iterator[tuple[str, Json]]:
    """Yields each JSON-RPC message of a response, paired with the id of its SSE event."""
    if response.headers["content-type"] == "application/json":
        yield "", json.loads(response.read())
        return
    last_id = ""
    for line in response.iter_lines():
        field, _, value = line.partition(": ")
        if field == "id":
            last_id = value
        elif field == "data" and value:
            yield last_id, json.loads(value)


def text(reply: Json) -> str:
    """The text of a call that must have worked."""
    assert "result" in reply and not reply["result"].get("isError"), reply
    return "\n".join(block["text"] for block in reply["result"]["content"])


def failure(reply: Json) -> str | None:
    """The kind of failure, if mcpool failed the call."""
    kind: str | None = reply["result"].get("_meta", {}).get("mcpool/error", {}).get("kind")
    return kind


class RawClient:
    """An MCP client on plain HTTP. It speaks the modern era unless `initialize` is called."""

    def __init__(self, token: str, capabilities: Json | None = None) -> None:
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json, text/event-stream",
        }
        self._capabilities = capabilities or {}
        self._ids = itertools.count(1)

    def initialize(self, url: str) -> "RawClient":
        params = {
            "protocolVersion": VERSIONS["legacy"],
            "capabilities": self._capabilities,
            "clientInfo": {"name": "raw", "version": "1"},
        }
        response = self.post(url, {"id": 0, "method": "initialize", "params": params})
        self.headers["Mcp-Session-Id"] = response.raise_for_status().headers["Mcp-Session-Id"]
        return self

    def post(self, url: str, message: Json) -> httpx.Response:
        return http.post(f"{url}/mcp", json={"jsonrpc": "2.0", **message}, headers=self.headers)

    @contextmanager
    def send(self, url: str, method: str, params: Json) -> Iterator[httpx.Response]:
        headers = self.headers
        if "Mcp-Session-Id" not in headers:
            meta = {
                f"{META}protocolVersion": VERSIONS["modern"],
                f"{META}clientCapabilities": self._capabilities,
            }
            params = params | {"_meta": meta | params.get("_meta", {})}
            headers = headers | {"MCP-Protocol-Version": VERSIONS["modern"], "Mcp-Method": method}
            if name := params.get("taskId", params.get("name")):
                headers["Mcp-Name"] = name
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        with http.stream("POST", f"{url}/mcp", json=request, headers=headers) as response:
            yield response

    def request(self, url: str, method: str, params: Json) -> Json:
        with self.send(url, method, params) as response:
            return [message for _, message in events(response.raise_for_status())][-1]

    def call(self, url: str, tool: str, arguments: Json | None = None, **more: object) -> Json:
        return self.request(url, "tools/call", {"name": tool, "arguments": arguments or {}, **more})

    @contextmanager
    def listen(self, url: str, more: Mapping[str, str] | None = None) -> Iterator[httpx.Response]:
        with http.stream("GET", f"{url}/mcp", headers={**self.headers, **(more or {})}) as response:
            yield response.raise_for_status()
