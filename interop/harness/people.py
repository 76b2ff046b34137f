"""An organisation's identity provider, and people who sign in through it."""

import base64
import hashlib
import html
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import httpx

from harness.processes import PATIENCE, ROOT, listening
from harness.raw import Json, http

# Nothing listens there. A person stops at the redirect to it.
REDIRECT_URI = "http://localhost:1/callback"


@dataclass(frozen=True)
class Organisation:
    origin: str

    def login(self, **more: object) -> Json:
        """The `auth.login` of a gateway."""
        issuer = http.get(f"{self.origin}/issuer").text
        client = {"client_id": "gateway", "client_secret": "a secret+with:odd%signs"}
        return {"issuer": issuer, **client, **more}

    def set_claims(self, name: str, **claims: object) -> None:
        http.post(f"{self.origin}/people/{name}", json=claims).raise_for_status()

    def remove(self, name: str) -> None:
        http.post(f"{self.origin}/people/{name}", content=b"null").raise_for_status()


@contextmanager
def organisation(folder: Path) -> Iterator[Organisation]:
    with listening(["node", ROOT / "servers" / "identity.ts"], folder / "identity.log") as origin:
        yield Organisation(origin)


def query_of(url: str) -> dict[str, str]:
    return dict(parse_qsl(urlsplit(url).query))


def form_of(page: httpx.Response) -> tuple[str, dict[str, str]] | None:
    """Where a page's form goes, and its hidden fields."""
    if not (form := re.search(r"<form([^>]*)>", page.text)):
        return None
    action = re.search(r'action="([^"]*)"', form[1])
    hidden = re.findall(r'<input type="hidden" name="([^"]*)" value="([^"]*)"', page.text)
    return urljoin(str(page.url), html.unescape(action[1]) if action else ""), dict(hidden)


class Person:
    """Somebody with a browser, who agrees to every form."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.browser = httpx.Client(trust_env=False, timeout=PATIENCE)

    def visit(self, url: str, stop_at: str = REDIRECT_URI) -> httpx.Response:
        """Gives the last page, or the redirect to a URL that has `stop_at`."""
        page = self.browser.get(url)
        for _ in range(30):
            if page.is_redirect:
                if stop_at in urlsplit(page.headers["location"])._replace(query="").geturl():
                    return page
                page = self.browser.get(urljoin(str(page.url), page.headers["location"]))
            elif form := form_of(page):
                answers = {"login": self.name, "password": "any", "decision": "allow"}
                page = self.browser.post(form[0], data=form[1] | answers)
            else:
                return page
        raise AssertionError(f"the pages do not end: {page.text}")

    def answer_to(self, url: str) -> dict[str, str]:
        """The parameters with which the browser is sent back to the client."""
        page = self.visit(url)
        assert page.is_redirect, page.text
        return query_of(page.headers["location"])


class OAuthClient:
    """An OAuth client whose every parameter a test can change."""

    def __init__(self, gateway: str, client_id: str | None = None) -> None:
        self.gateway, self.verifier = gateway, secrets.token_urlsafe(48)
        metadata = {"client_name": "<i>raw</i>", "redirect_uris": [REDIRECT_URI]}
        registration = http.post(f"{gateway}/oauth/register", json=metadata).raise_for_status()
        self.id: str = client_id or registration.json()["client_id"]

    def url(self, path: str = "/mcp", **changes: str) -> str:
        digest = hashlib.sha256(self.verifier.encode()).digest()
        params = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": REDIRECT_URI,
            "state": "a state&=",
            "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
            "code_challenge_method": "S256",
            "resource": self.gateway + path,
        }
        return f"{self.gateway}/oauth/authorize?{urlencode(params | changes)}"

    def redeem(self, code: str, **changes: str) -> httpx.Response:
        form = {"code": code, "code_verifier": self.verifier, "redirect_uri": REDIRECT_URI}
        return self._grant("authorization_code", form | changes)

    def refresh(self, token: str, **changes: str) -> httpx.Response:
        return self._grant("refresh_token", {"refresh_token": token, **changes})

    def sign_in(self, person: Person, path: str = "/mcp") -> Json:
        code = person.answer_to(self.url(path))["code"]
        return dict(self.redeem(code).raise_for_status().json())

    def _grant(self, kind: str, form: dict[str, str]) -> httpx.Response:
        form = {"grant_type": kind, "client_id": self.id} | form
        return http.post(f"{self.gateway}/oauth/token", data=form)


def api(token: str, method: str, url: str, body: object = None) -> httpx.Response:
    return http.request(method, url, json=body, headers={"Authorization": f"Bearer {token}"})
