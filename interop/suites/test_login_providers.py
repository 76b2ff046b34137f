"""Logging in at mocks that do what users report of real providers."""

import base64
import hashlib
import json
import socket
import ssl
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

import pytest

from harness.certificates import self_signed
from harness.gateway import run
from harness.mocks import EVENTS, Chunks, Handler, Mock, Request, Response, mock, usual
from harness.processes import ROOT
from harness.raw import Json

RESOURCE = "/.well-known/oauth-protected-resource"
METADATA = "/.well-known/oauth-authorization-server"


@dataclass
class Provider:
    """An MCP server and its authorization server, on one origin. `ORIGIN` stands for that."""

    folder: Path
    resource: Json = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)
    routes: dict[str, Handler] = field(default_factory=dict)
    """Handlers that replace the usual ones, by path."""
    tokens: set[str] = field(default_factory=set)
    server: Mock = field(init=False)

    def __call__(self, request: Request) -> Response:
        return self.routes.get(request.path, self.usual)(request)

    def usual(self, request: Request) -> Response:
        if request.path == "/mcp":
            if request.headers.get("Authorization", "")[7:] in self.tokens:
                return usual(request)
            return Response(401, headers={"WWW-Authenticate": "Bearer"})
        if request.path == "/authorize":
            return self.back(request, code="granted")
        if request.path == "/token":
            return Response(200, self.grant())
        if request.path == "/register":
            return Response(201, request.json | {"client_id": "made", "client_secret": "hush"})
        if request.path == RESOURCE:
            document: Json = {"resource": "ORIGIN/mcp", "authorization_servers": ["ORIGIN"]}
            document |= {"scopes_supported": ["read"]} | self.resource
        elif request.path.startswith(METADATA):
            document = {"issuer": "ORIGIN", "authorization_endpoint": "ORIGIN/authorize"}
            document |= {
                "token_endpoint": "ORIGIN/token",
                "registration_endpoint": "ORIGIN/register",
            }
            document |= {"scopes_supported": ["offline_access"]} | self.metadata
        else:
            return Response(404)
        return Response(200, json.dumps(document).replace("ORIGIN", request.origin).encode())

    def back(self, request: Request, **answer: str) -> Response:
        query = urlencode(answer | {"state": request.query["state"]})
        return Response(302, headers={"Location": f"{request.query['redirect_uri']}?{query}"})

    def grant(self) -> Json:
        self.tokens.add(token := f"token-{len(self.server.requests)}")
        return {"access_token": token, "refresh_token": f"next-{token}", "expires_in": 3600}

    def run(self, *command: str, entry: Json | None = None, **oauth: object) -> str:
        """Runs a command, and gives `ok` or else its output."""
        entry = {"url": self.server.url, "auth": "oauth", "oauth": oauth} | (entry or {})
        config = json.loads(json.dumps(entry).replace("ORIGIN", self.server.origin))
        env = {"BROWSER": str(ROOT / "servers" / "browser.py")}
        outcome = run(self.folder, {"mcp_servers": {"s": config}}, *command, env=env)
        return "ok" if outcome.code == 0 else outcome.output

    def login(self, entry: Json | None = None, **oauth: object) -> str:
        outcome = self.run("login", "s", entry=entry, **oauth)
        return self.call(entry, **oauth) if outcome == "ok" else outcome

    def call(self, entry: Json | None = None, **oauth: object) -> str:
        return self.run("call", "s__echo", "--no-daemon", entry=entry, **oauth)

    def last(self, path: str) -> Request:
        return [request for request in self.server.requests if request.path == path][-1]


@pytest.fixture
def provider(tmp_path: Path) -> Iterator[Provider]:
    provider = Provider(tmp_path)
    with mock(provider) as provider.server:
        yield provider


def test_entra(provider: Provider) -> None:
    scope = "api://app/.default"
    provider.resource = {
        "authorization_servers": ["ORIGIN/common/v2.0"],
        "scopes_supported": [scope],
    }
    provider.metadata = {"issuer": "ORIGIN/{tenantid}/v2.0"}
    provider.routes = {
        "/authorize": lambda it: provider.back(it, code="c", iss=f"{it.origin}/1234/v2.0"),
        "/token": lambda _: Response(200, provider.grant() | {"scope": f"api://app/mcp {scope}"}),
    }
    assert provider.login(client_id="app") == "ok"
    assert not {"prompt", "resource"} & provider.last("/authorize").query.keys()
    provider.tokens.clear()
    assert provider.call(client_id="app") == "ok"
    renewal = provider.last("/token").form
    assert (renewal["scope"], renewal.get("resource")) == (f"{scope} offline_access", None)


def test_an_assertion_names_its_certificate(provider: Provider) -> None:
    pem = self_signed(provider.folder / "client.pem", "-subj", "/CN=client")
    files = {"private_key_file": str(pem), "certificate_file": str(pem)}
    assert provider.call(None, flow="client_credentials", client_id="app", **files) == "ok"
    parts = provider.last("/token").form["client_assertion"].split(".")
    header, claims = (json.loads(base64.urlsafe_b64decode(f"{it}==")) for it in parts[:2])
    certificate = ssl.PEM_cert_to_DER_cert(pem.read_text()[pem.read_text().index("-----BEGIN C") :])
    assert base64.urlsafe_b64decode(f"{header['x5t']}=") == hashlib.sha1(certificate).digest()
    assert claims["aud"] == f"{provider.server.origin}/token"


def test_consent_is_forced_only_for_a_new_client_or_by_the_setting(provider: Provider) -> None:
    def prompt(**oauth: object) -> str | None:
        assert provider.login(None, **oauth) == "ok"
        return provider.last("/authorize").query.get("prompt")

    assert prompt(client_id="app") is None
    assert prompt(client_id="app", authorization_params={"prompt": "login"}) == "login"
    assert prompt() == "consent"
    assert prompt(offline_access=False) is None
    assert "cannot set `state`" in provider.login(authorization_params={"state": "mine"})


def test_a_refused_resource_names_the_setting(provider: Provider) -> None:
    provider.routes["/authorize"] = lambda it: (
        provider.back(it, error="invalid_target") if "resource" in it.query else provider.usual(it)
    )
    assert "`oauth.resource`" in provider.login()
    assert provider.login(resource=False) == "ok"
    assert "resource" not in provider.last("/token").form


def test_a_renewal_names_the_granted_scopes_until_that_is_refused(provider: Provider) -> None:
    def token(request: Request) -> Response:
        if "scope" in request.form:
            refusal = {"error_description": "scope parameter not supported"}
            return Response(400, refusal | {"error": "invalid_request"})
        return Response(200, provider.grant() | {"scope": "granted"})

    provider.routes["/token"] = token
    assert provider.login() == "ok"
    for _ in range(2):
        provider.tokens.clear()
        assert provider.call() == "ok"
    forms = [it.form for it in provider.server.requests if "refresh_token" in it.form]
    assert [form.get("scope") for form in forms] == ["granted", None, None]


def test_slack(provider: Provider) -> None:
    provider.routes["/token"] = lambda _: Response(
        200, {"ok": True, "access_token": "a bot's", "authed_user": provider.grant()}
    )
    assert provider.login(client_id="app") == "ok"


def test_a_token_may_come_as_a_form(provider: Provider) -> None:
    provider.routes["/token"] = lambda _: Response(200, urlencode(provider.grant()).encode())
    assert provider.login() == "ok"


def test_google(provider: Provider) -> None:
    provider.resource = {"scopes_supported": ["https://www.googleapis.com/auth/calendar"]}
    assert provider.login(client_id="app") == "ok"
    query = provider.last("/authorize").query
    assert (query["access_type"], query["prompt"]) == ("offline", "consent")


def test_another_issuer_is_refused_until_it_is_named(provider: Provider) -> None:
    provider.metadata = {"issuer": "ORIGIN/elsewhere"}
    assert "`oauth.issuer`" in provider.login()
    assert "the issuer should be" in provider.login(issuer="ORIGIN/third")
    assert provider.login(issuer="ORIGIN/elsewhere") == "ok"


def test_a_named_issuers_own_metadata_beats_a_copy(provider: Provider, tmp_path: Path) -> None:
    real = Provider(tmp_path, tokens=provider.tokens)
    with mock(real) as real.server:
        provider.metadata = {"issuer": real.server.origin}
        assert provider.login(issuer=real.server.origin, client_id="app", client_secret="s") == "ok"
    assert not any(request.path == "/token" for request in provider.server.requests)


def test_another_resource_is_refused_until_it_is_named(provider: Provider) -> None:
    challenge = {"WWW-Authenticate": f'Bearer resource_metadata="{RESOURCE}"'}
    provider.routes["/mcp"] = lambda it: provider.usual(it).adding(challenge)
    provider.resource = {"resource": "api://elsewhere"}
    assert "`oauth.resource`" in provider.login()
    assert provider.login(resource="api://elsewhere") == "ok"


def test_a_list_of_resources_is_read(provider: Provider) -> None:
    provider.resource = {"resource": ["ORIGIN/other", "ORIGIN/mcp/"]}
    assert provider.login() == "ok"
    assert provider.last("/token").form["resource"] == f"{provider.server.url}/"


def test_token_url_keeps_the_other_metadata_but_no_foreign_revocation(provider: Provider) -> None:
    with mock(lambda _: Response()) as foreign:
        provider.metadata = {"token_endpoint": foreign.url, "revocation_endpoint": foreign.url}
        assert provider.login(token_url="ORIGIN/token") == "ok"
        assert provider.run("logout", "s", token_url="ORIGIN/token") == "ok"
    assert provider.last("/authorize").query["scope"] == "read offline_access"
    assert not foreign.requests


def test_metadata_may_be_at_a_named_url(provider: Provider) -> None:
    provider.routes[METADATA] = lambda _: Response(404)
    assert "none has usable metadata" in provider.login()
    assert provider.login(metadata_url=f"ORIGIN{METADATA}/hidden") == "ok"


@pytest.mark.parametrize("fault", [500, 502, 302])
def test_one_failing_metadata_address_is_passed_over(provider: Provider, fault: int) -> None:
    failing = Response(fault, headers={"Location": "file:///page"})
    provider.routes[f"{RESOURCE}/mcp"] = lambda _: failing
    assert provider.login() == "ok"


def test_an_outage_selects_no_default_endpoints(provider: Provider) -> None:
    provider.routes = {RESOURCE: lambda _: Response(500), METADATA: lambda _: Response(500)}
    provider.routes[f"{METADATA}/mcp"] = lambda _: Response(404)
    assert "HTTP 500" in provider.login()


def test_metadata_may_redirect_to_the_provider(provider: Provider, tmp_path: Path) -> None:
    real = Provider(tmp_path, tokens=provider.tokens)
    with mock(real) as real.server:
        moved = Response(301, headers={"Location": real.server.origin + METADATA})
        provider.routes[METADATA] = lambda _: moved
        assert real.server.origin in provider.login()
        assert provider.login(issuer=real.server.origin) == "ok"


def test_an_endless_get_does_not_hold_up_discovery(provider: Provider) -> None:
    endless = Response(200, Chunks(), {"Content-Type": EVENTS})
    provider.routes["/mcp"] = lambda it: endless if it.verb == "GET" else provider.usual(it)
    assert provider.login() == "ok"


@pytest.mark.parametrize(
    ("status", "header"), [(302, "WWW-Authenticate"), (401, "x-amzn-remapped-www-authenticate")]
)
def test_an_access_proxys_challenge_is_read(provider: Provider, status: int, header: str) -> None:
    def guarded(request: Request) -> Response:
        challenge = {header: 'Access resource_metadata="/hidden"', "Location": "/sign-in"}
        is_allowed = "Authorization" in request.headers
        return provider.usual(request) if is_allowed else Response(status, headers=challenge)

    document = {"resource": provider.server.url, "scopes_supported": ["found"]}
    provider.routes = {"/mcp": guarded, "/hidden": lambda _: Response(200, document)}
    provider.routes |= {
        RESOURCE: lambda _: Response(404),
        f"{METADATA}/mcp": lambda _: Response(404),
    }
    assert provider.login() == "ok"
    assert "found" in provider.last("/authorize").query["scope"]


def test_headers_go_to_the_servers_origin_and_no_other(provider: Provider, tmp_path: Path) -> None:
    real = Provider(tmp_path, tokens=provider.tokens)
    with mock(real) as real.server:
        provider.resource = {"authorization_servers": [real.server.origin]}
        assert provider.login({"headers": {"X-Pass": "secret"}}) == "ok"
    assert all("X-Pass" in request.headers for request in provider.server.requests)
    assert not any("X-Pass" in request.headers for request in real.server.requests)


def test_registration_prefers_post_and_drops_a_refused_scope(provider: Provider) -> None:
    methods = ["client_secret_basic", "client_secret_post"]
    provider.metadata = {"token_endpoint_auth_methods_supported": methods}
    provider.routes["/register"] = lambda it: (
        Response(400, {"error": "invalid_client_metadata"})
        if "scope" in it.json
        else provider.usual(it)
    )
    assert provider.login() == "ok"
    assert provider.last("/token").form["client_id"] == "made"


def test_a_firewall_that_refuses_registration_gets_the_setting_named(provider: Provider) -> None:
    provider.routes["/register"] = lambda it: (
        Response(403) if b"127.0.0.1" in it.body else provider.usual(it)
    )
    assert "`oauth.redirect_host: localhost`" in provider.login()
    assert provider.login(redirect_host="localhost") == "ok"


def test_a_token_request_follows_a_redirect_only_within_its_origin(provider: Provider) -> None:
    provider.routes["/token/"] = lambda _: Response(200, provider.grant())
    provider.routes["/token"] = lambda _: Response(307, headers={"Location": "/token/"})
    assert provider.login() == "ok"
    with mock(lambda _: Response()) as foreign:
        provider.routes["/token"] = lambda _: Response(307, headers={"Location": foreign.url})
        assert "`oauth.token_url`" in provider.login()
    assert not foreign.requests


def test_a_jwt_without_expires_in_is_renewed_by_its_own_expiry(provider: Provider) -> None:
    claims = base64.urlsafe_b64encode(b'{"iat":5,"exp":5.001}').decode().rstrip("=")
    first = {"access_token": f"h.{claims}.s", "refresh_token": "next"}
    provider.routes["/token"] = lambda it: Response(
        200, first if "code" in it.form else provider.grant()
    )
    assert provider.login() == "ok"
    assert not any(claims in it.headers.get("Authorization", "") for it in provider.server.requests)


def test_claude_codes_callback_port_means_localhost(provider: Provider) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    assert provider.login(clientId="app", callbackPort=port) == "ok"
    assert provider.last("/authorize").query["redirect_uri"] == f"http://localhost:{port}/callback"
