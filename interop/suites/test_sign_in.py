"""The authorization server's guards, on one gateway with SQLite and a real OpenID provider."""

import time
from collections.abc import Iterator
from pathlib import Path

import httpx
import pytest

from harness.cluster import eventually
from harness.gateway import ADMIN_TOKEN, run, serve
from harness.mocks import Request, Response, mock
from harness.people import (
    REDIRECT_URI,
    OAuthClient,
    Organisation,
    Person,
    api,
    form_of,
    organisation,
    query_of,
)
from harness.raw import Json, http


@pytest.fixture(scope="module")
def directory(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Organisation]:
    with organisation(tmp_path_factory.mktemp("organisation")) as directory:
        yield directory


@pytest.fixture(scope="module")
def url(tmp_path_factory: pytest.TempPathFactory, directory: Organisation) -> Iterator[str]:
    login = directory.login(when="!('leavers' in principal.groups)", client_secret="${SECRET}")
    config = {"auth": {"login": login, "roles": {"viewer": "'staff' in principal.groups"}}}
    secret = {"SECRET": directory.login()["client_secret"]}
    with serve(tmp_path_factory.mktemp("gateway"), config, secret) as gateway:
        yield gateway.url


def error_of(response: httpx.Response) -> str:
    assert response.status_code == 400, response.text
    return str(response.json()["error"])


def works(url: str, tokens: Json) -> bool:
    return api(tokens["access_token"], "GET", f"{url}/v1/me").status_code == 200


def test_consent_names_the_client_as_text_and_works_in_one_browser(url: str) -> None:
    person = Person("ann")
    page = person.browser.get(OAuthClient(url).url())
    assert "&lt;i&gt;raw" in page.text and "localhost:1" in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    form = form_of(page)
    assert form
    assert (
        Person("eve").browser.post(form[0], data=form[1] | {"decision": "allow"}).status_code == 400
    )
    denied = person.browser.post(form[0], data=form[1] | {"decision": "deny"}).headers["location"]
    assert query_of(denied) == {"error": "access_denied", "state": "a state&=", "iss": url}


@pytest.mark.parametrize(
    "change",
    [
        {"redirect_uri": f"{REDIRECT_URI}/more"},
        {"redirect_uri": "https://elsewhere.example/callback"},
        {"code_challenge": ""},
        {"code_challenge_method": "plain"},
        {"response_type": "token"},
        {"resource": "https://elsewhere.example/mcp"},
        {"client_id": "unknown"},
        {"client_id": "dashboard"},
    ],
    ids=str,
)
def test_a_faulty_request_is_shown_and_never_redirected(url: str, change: dict[str, str]) -> None:
    page = http.get(OAuthClient(url).url("/mcp", **change))
    assert page.status_code == 400 and "<form" not in page.text


@pytest.mark.parametrize(
    "uri", ["http://elsewhere.example/", "javascript:alert(1)", "cursor://a/b"]
)
def test_an_unsafe_redirect_uri_is_not_registered(url: str, uri: str) -> None:
    refused = http.post(f"{url}/oauth/register", json={"redirect_uris": [uri]})
    assert error_of(refused) == "invalid_redirect_uri"
    assert ("redirect_schemes" in refused.text) == uri.startswith("cursor")


def test_the_providers_answer_works_only_in_the_browser_that_asked(url: str) -> None:
    person = Person("ann")
    answer = person.visit(OAuthClient(url).url(), stop_at="/oauth/signed-in").headers["location"]
    assert Person("eve").browser.get(answer).status_code == 400
    assert person.browser.get(answer.replace("iss=http", "iss=https")).status_code == 403


def test_a_code_needs_its_client_verifier_and_uri_and_works_once(url: str) -> None:
    client = OAuthClient(url)
    code = Person("ann").answer_to(client.url())["code"]
    wrong = [
        {"code_verifier": "x" * 43},
        {"code_verifier": "x"},
        {"client_id": OAuthClient(url).id},
    ]
    for change in [*wrong, {"redirect_uri": "http://localhost:2/callback"}]:
        assert error_of(client.redeem(code, **change)) == "invalid_grant"
    assert error_of(client.redeem(code, resource=f"{url}/v1")) == "invalid_target"
    tokens = client.redeem(code).json()
    assert works(url, tokens)
    assert error_of(client.redeem(code)) == "invalid_grant"
    assert not works(url, tokens)


def test_a_code_is_no_refresh_token(url: str) -> None:
    client = OAuthClient(url)
    assert (
        error_of(client.refresh(Person("ann").answer_to(client.url())["code"])) == "invalid_grant"
    )


def test_a_refresh_token_that_is_used_twice_ends_the_sign_in(url: str) -> None:
    client = OAuthClient(url)
    first = client.sign_in(Person("ann"))
    second = client.refresh(first["refresh_token"]).json()
    assert works(url, second) and second["refresh_token"] != first["refresh_token"]
    # Two calls that find the token expired both refresh it.
    repeated = client.refresh(first["refresh_token"]).json()
    assert works(url, repeated) and repeated["refresh_token"] == second["refresh_token"]
    third = client.refresh(second["refresh_token"]).json()
    assert error_of(client.refresh(first["refresh_token"])) == "invalid_grant"
    assert error_of(client.refresh(third["refresh_token"])) == "invalid_grant"
    assert not works(url, third)


def test_requests_for_pages_shut_no_address_out(url: str) -> None:
    office = {"X-Forwarded-For": "192.0.2.7"}
    for number in range(40):
        assert http.get(f"{url}/oauth/authorize?x={number}", headers=office).status_code == 400
    headers = office | {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    assert http.get(f"{url}/v1/status", headers=headers).status_code == 200


def test_a_refresh_asks_the_provider_again(url: str, directory: Organisation) -> None:
    def roles(tokens: Json) -> list[str]:
        return list(api(tokens["access_token"], "GET", f"{url}/v1/me").json()["roles"])

    client = OAuthClient(url)
    directory.set_claims("mo", groups=["staff"])
    assert roles(client.sign_in(Person("mo"))) == []
    tokens, other = client.sign_in(Person("mo"), "/v1"), client.sign_in(Person("mo"))
    assert roles(tokens) == ["viewer"]
    directory.set_claims("mo")
    tokens = client.refresh(tokens["refresh_token"]).json()
    assert roles(tokens) == []

    directory.set_claims("mo", groups=["leavers"])
    assert error_of(client.refresh(tokens["refresh_token"])) == "invalid_grant"
    assert not works(url, tokens)
    assert "not open to your account" in Person("mo").visit(client.url()).text
    directory.remove("mo")
    assert error_of(client.refresh(other["refresh_token"])) == "invalid_grant"


def test_a_token_can_be_revoked(url: str) -> None:
    tokens = OAuthClient(url).sign_in(Person("ann"))
    assert works(url, tokens)
    http.post(f"{url}/oauth/revoke", data={"token": tokens["refresh_token"]}).raise_for_status()
    assert not works(url, tokens)


def test_a_metadata_document_is_fetched_from_a_private_address_only_if_allowed(
    url: str, directory: Organisation, tmp_path: Path
) -> None:
    def document(request: Request) -> Response:
        own = f"{request.origin}/client.json"
        return Response(
            200, {"client_id": own, "client_name": "Editor", "redirect_uris": [REDIRECT_URI]}
        )

    login = directory.login(allow_private_addresses=True, token_lifetime=1)
    with mock(document) as site, serve(tmp_path, {"auth": {"login": login}}) as lenient:
        client_id = f"{site.origin}/client.json"
        refused = http.get(OAuthClient(url, client_id.replace("http:", "https:")).url())
        assert "not at a public address" in refused.text
        assert http.get(OAuthClient(url, client_id).url()).status_code == 400
        assert not site.requests

        assert "another" in http.get(OAuthClient(lenient.url, f"{site.origin}/other").url()).text
        client = OAuthClient(lenient.url, client_id)
        assert "published by <b>127.0.0.1" in http.get(client.url()).text
        tokens = client.sign_in(Person("ann"))
        eventually(lambda: not works(lenient.url, tokens))
        assert client.refresh(tokens["refresh_token"]).status_code == 200


def test_wrong_credentials_are_limited_by_address_and_recorded_in_bounds(tmp_path: Path) -> None:
    with serve(tmp_path, {"auth": True}) as gateway:

        def status(token: str, address: str) -> int:
            headers = {"Authorization": f"Bearer {token}", "X-Forwarded-For": address}
            return http.get(f"{gateway.url}/v1/status", headers=headers).status_code

        def records() -> list[Json]:
            path = f"{gateway.url}/v1/audit?event=auth&limit=1000"
            return list(api(ADMIN_TOKEN, "GET", path).json()["records"])

        began = time.monotonic()
        assert {status("stale", "192.0.2.1") for _ in range(50)} == {401}
        statuses = [status(f"guess-{number}", "192.0.2.2") for number in range(250)]
        assert set(statuses[:30]) == {401} and 429 in statuses
        if time.monotonic() - began < 30:
            assert status(ADMIN_TOKEN, "192.0.2.2") == 429
        assert status(ADMIN_TOKEN, "192.0.2.1") == 200
        eventually(lambda: sum(record.get("count", 1) for record in records()) >= 300)
        assert len(records()) < 100 and records()[0]["address"] == "192.0.2.1"


def test_a_secret_without_a_value_stops_the_start(directory: Organisation, tmp_path: Path) -> None:
    config = {"auth": {"login": directory.login(client_secret="${NO_SUCH_SECRET}")}}
    outcome = run(tmp_path, config, "serve", "--listen", "127.0.0.1:0")
    assert outcome.code == 2 and "NO_SUCH_SECRET is not set" in outcome.output
