"""Logins against oidc-provider, an authorization server that was written by others."""

import html
import json
import os
import re
import subprocess
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urljoin

import pytest

from harness.gateway import Gateway, serve
from harness.processes import PATIENCE, ROOT, listening


@pytest.fixture
def origin(tmp_path: Path) -> Iterator[str]:
    with listening(["node", ROOT / "servers" / "protected.ts"], tmp_path / "protected.log") as url:
        yield url


def config(origin: str, **oauth: str) -> dict[str, object]:
    return {"mcp_servers": {"s": {"url": f"{origin}/mcp", "auth": "oauth", "oauth": oauth}}}


def opener() -> urllib.request.OpenerDirector:
    direct = urllib.request.ProxyHandler({})
    return urllib.request.build_opener(direct, urllib.request.HTTPCookieProcessor())


def fetch(url: str, body: object = None, headers: dict[str, str] | None = None) -> dict[str, Any]:
    data = None if body is None else json.dumps(body).encode()
    with opener().open(urllib.request.Request(url, data, headers or {}), timeout=PATIENCE) as reply:
        return dict(json.load(reply))


def whoami(gateway: Gateway) -> str:
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": "s__whoami", "arguments": {}, "_meta": meta}
    headers = {
        "content-type": "application/json",
        "accept": "application/json",
        "mcp-protocol-version": "2026-07-28",
        "mcp-method": "tools/call",
        "mcp-name": "s__whoami",
    }
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return str(fetch(f"{gateway.url}/mcp", request, headers)["result"]["content"][0]["text"])


def sign_in(url: str, account: str) -> str:
    """Submits each form that the provider shows, and gives the last page."""
    browser, data = opener(), None
    for _ in range(10):
        with browser.open(url, data, timeout=PATIENCE) as reply:
            url, page = reply.url, reply.read().decode()
        form = re.search(r'<form[^>]*action="([^"]*)"', page)
        if not form:
            return str(page)
        hidden = re.findall(r'<input type="hidden" name="([^"]*)" value="([^"]*)"', page)
        fields = {**dict(hidden), "login": account, "password": "any"}
        url, data = urljoin(url, html.unescape(form[1])), urlencode(fields).encode()
    raise AssertionError(f"the forms do not end: {page}")


@contextmanager
def running(gateway: Gateway, *arguments: str) -> Iterator[subprocess.Popen[str]]:
    command, env = gateway.command(*arguments), {**os.environ, **gateway.env}
    with subprocess.Popen(
        command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
            assert process.stderr
            assert process.wait(PATIENCE) == 0, process.stderr.read()
        finally:
            process.kill()


def log_in(gateway: Gateway, account: str, *flags: str) -> None:
    with running(gateway, "login", "s", "--no-browser", *flags) as login:
        assert login.stderr
        said = ""
        while not (page := re.search(r"^ +(http://\S+)$", said, re.MULTILINE)):
            line = login.stderr.readline()
            assert line, said
            said += line
        sign_in(page[1], account)


def call(gateway: Gateway) -> str:
    """Calls the server with `mcpool call`, in a process of its own."""
    command, env = gateway.command("call", "s__whoami", "--no-daemon"), os.environ | gateway.env
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
    return (done.stdout + done.stderr).strip()


@pytest.mark.parametrize("flags", [(), ("--device",)], ids=["browser", "device"])
def test_log_in_refresh_and_log_out(origin: str, tmp_path: Path, flags: tuple[str, ...]) -> None:
    with serve(tmp_path, config(origin)) as gateway:
        assert "mcpool login s" in call(gateway)
        log_in(gateway, "ada", *flags)
        assert call(gateway) == "ada"
        fetch(f"{origin}/expire", {})
        assert call(gateway) == "ada"
        assert fetch(f"{origin}/grants")["refresh_token"] == 1
        with running(gateway, "logout", "s"):
            pass
        assert fetch(f"{origin}/grants")["revoked"] == 1
        assert "mcpool login s" in call(gateway)


def test_a_hundred_calls_from_three_processes_cause_one_refresh(
    origin: str, tmp_path: Path
) -> None:
    with serve(tmp_path, config(origin)) as first:
        log_in(first, "ada")
    with ExitStack() as stack, ThreadPoolExecutor(100) as threads:
        gateways = [stack.enter_context(serve(tmp_path, config(origin))) for _ in range(3)]
        assert [whoami(gateway) for gateway in gateways] == ["ada"] * 3
        fetch(f"{origin}/expire", {})
        assert list(threads.map(whoami, (gateways[n % 3] for n in range(100)))) == ["ada"] * 100
    assert fetch(f"{origin}/grants") == {"authorization_code": 1, "refresh_token": 1}


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_client_credentials(origin: str, tmp_path: Path, method: str) -> None:
    settings = config(
        origin,
        flow="client_credentials",
        client_id="robot",
        client_secret="a secret+with:odd%signs",
        token_endpoint_auth_method=method,
    )
    with serve(tmp_path, settings) as gateway:
        assert whoami(gateway) == "robot"
