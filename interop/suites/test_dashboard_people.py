"""The dashboard of two nodes on Postgres, for people who sign in through their organisation."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from playwright.sync_api import Browser, Page, expect

from harness.cluster import Cluster, cluster, eventually
from harness.dashboard import (
    admin,
    assert_accessible,
    box,
    button,
    choose,
    chromium,
    confirm,
    follow_login_link,
    log_in_at_provider,
    press,
    row,
    sdk_server,
    signed_in,
    tab,
    visit,
)
from harness.people import OAuthClient, Organisation, Person, organisation
from harness.postgres import postgres
from harness.processes import ROOT, listening
from harness.raw import RawClient, text

pytestmark = pytest.mark.slow

OWN = ["My account", "My calls", "Connect"]
EXPLORE = ["Tools", "Resources", "Prompts", "Rules"]
MANAGE = ["Agents", "Keys", "Sessions", "People"]
PAGES = {
    "nobody": OWN,
    "approver": ["Approvals", *OWN],
    "viewer": ["Servers", "Calls", "Pins", *EXPLORE, *MANAGE, "Nodes", *OWN],
    "auditor": ["Servers", "Calls", "Pins", "Audit", *EXPLORE, *MANAGE, "Nodes", *OWN],
    "admin": [
        *["Servers", "Calls", "Approvals", "Pins", "Audit"],
        *[*EXPLORE, *MANAGE, "Secrets", "Nodes", *OWN],
    ],
}


@dataclass(frozen=True)
class Company:
    nodes: Cluster
    directory: Organisation
    browser: Browser

    @property
    def url(self) -> str:
        return self.nodes.balancer.url

    @contextmanager
    def dashboard_of(self, name: str, *groups: str, at: str = "") -> Iterator[Page]:
        self.directory.set_claims(name, groups=groups)
        with tab(self.browser, f"{self.url}/{at}") as page:
            press(button(page, "Sign in with your organisation"))
            log_in_at_provider(page, name)
            expect(page.locator(".who")).to_contain_text(name)
            yield page

    def client_of(self, name: str) -> RawClient:
        return RawClient(OAuthClient(self.url).sign_in(Person(name))["access_token"])


@pytest.fixture(scope="module")
def company(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Company]:
    folder = tmp_path_factory.mktemp("company")
    with (
        postgres() as database,
        organisation(folder) as directory,
        listening(["node", ROOT / "servers" / "protected.ts"], folder / "tickets.log") as tickets,
    ):
        roles = {role: f"'{role}' in principal.groups" for role in PAGES if role != "nobody"}
        quota = {"limit": 10, "per": "1d", "by": "user"}
        config = {
            "auth": {"login": directory.login(), "roles": roles},
            "mcp_servers": {
                "studio": sdk_server("studio.py"),
                "tickets": {"url": f"{tickets}/mcp", "auth": "oauth", "share": "user"},
            },
            "policies": [
                {"name": "budget", "tools": "studio__token", "quota": quota},
                {"name": "naps", "tools": "studio__nap", "action": "ask"},
            ],
        }
        with cluster(folder, database, config, names="ab") as nodes, chromium() as browser:
            yield Company(nodes, directory, browser)


def credential(page: Page) -> dict[str, str]:
    return dict(json.loads(page.evaluate("sessionStorage['mcpool-credential']")))


@pytest.mark.parametrize("role", ["nobody", "approver", "viewer", "auditor"])
def test_a_role_sees_its_own_pages_and_none_is_refused(company: Company, role: str) -> None:
    with company.dashboard_of(f"a-{role}", role) as page:
        refused: list[str] = []
        page.on("response", lambda it: refused.append(it.url) if it.status >= 400 else None)
        expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(PAGES[role])
        for name in PAGES[role]:
            visit(page, name)
            expect(page.get_by_text("Loading…").or_(page.get_by_text("Listing…"))).to_have_count(0)
            if name not in ["Rules", "My account"]:
                assert page.locator("main .primary:visible").count() == 0, "nothing to change"
        page.goto(f"{company.url}/#/secrets")
        expect(page.get_by_text("Your role does not open this page")).to_be_visible()
        assert not refused


def test_a_person_without_a_role_has_accounts_calls_and_a_quota(company: Company) -> None:
    company.client_of("other").call(company.url, "studio__gallery")
    client = company.client_of("ada")
    for node in company.nodes.nodes:
        client.call(node.url, "studio__token")
    with company.dashboard_of("ada") as page:
        expect(row(page, "budget")).to_contain_text("2 of 10")
        press(button(page, "Connect to tickets"))
        login = follow_login_link(page)
        # The link is hers alone, so the organisation first confirms who has opened it.
        press(button(login, "Continue"))
        press(button(login, "Connect"))
        log_in_at_provider(login, "ada-at-tickets")
        expect(row(page, "tickets").locator(".badge")).to_have_text("connected")
        assert text(client.call(company.url, "tickets__whoami")) == "ada-at-tickets"
        press(button(page, "Disconnect tickets"))
        confirm(page, "Disconnect")
        expect(row(page, "tickets")).to_contain_text("not connected")
        visit(page, "My calls")
        expect(row(page, "studio__token")).to_have_count(2)
        expect(row(page, "studio__gallery")).to_have_count(0)


def test_an_approver_follows_a_link_and_decides_for_another_node(company: Company) -> None:
    gateway, client = company.nodes.balancer, company.client_of("lin")
    node = company.nodes.nodes[1].url
    with ThreadPoolExecutor() as background:
        call = background.submit(client.initialize(node).call, node, "studio__nap", {"seconds": 0})
        (held,) = eventually(lambda: admin(gateway, "GET", "/v1/approvals")["approvals"])
        link = f"#/approvals?id={held['id']}"
        with company.dashboard_of("grace", "approver", at=link) as page:
            assert page.url == f"{company.url}/{link}"
            box(page, "Reason for studio__nap").fill("A short one")
            press(button(page, "Approve studio__nap"))
            assert text(call.result()) == "Awake"
    with company.dashboard_of("max", "auditor", at="#/audit?user=lin&tool=nap") as page:
        expect(row(page, "A short one")).to_contain_text("grace")
        expect(page.locator("tbody tr")).to_have_count(1)


def test_an_admin_sees_both_nodes_resets_a_quota_and_suspends(company: Company) -> None:
    client = company.client_of("eve")
    with company.dashboard_of("root", "admin") as page, company.dashboard_of("eve") as own:
        for status in admin(company.nodes.balancer, "GET", "/v1/status")["nodes"]:
            host = status["address"].removeprefix("http://")
            expect(row(page, f"on {host}").filter(has_text="studio")).to_be_visible()
        visit(page, "Nodes")
        expect(page.locator("tbody .badge")).to_have_text(["up", "up"])
        with page.expect_response(lambda it: "/v1/calls" in it.url):
            visit(page, "Calls")
        for node in company.nodes.nodes:
            client.call(node.url, "studio__token")
        expect(row(page, "eve")).to_have_count(2)
        choose(page, "Tools", "studio__gallery")
        press(button(page, "Call"))
        expect(box(page, "Resource")).to_have_text("Buy paint")

        visit(page, "People")
        press(button(page, "Reset budget for eve"))
        confirm(page, "Reset")
        expect(button(page, "Reset budget for eve")).to_be_hidden()
        press(button(page, "Suspend eve"))
        box(page, "Reason").fill("Lost her laptop")
        confirm(page, "Suspend")
        expect(row(page, "Lost her laptop")).to_contain_text("suspended")
        expect(own.get_by_role("heading", level=1)).to_have_text("Sign in to mcpool")
        press(button(page, "Resume eve"))
        confirm(page, "Resume")
        expect(button(page, "Suspend eve")).to_be_visible()


def test_a_sign_in_is_renewed_once_and_ends_with_signing_out(company: Company) -> None:
    with company.dashboard_of("kim", "viewer") as page:
        before = credential(page)
        renewals: list[str] = []
        page.on("request", lambda it: renewals.append(it.url) if "/token" in it.url else None)
        due = json.dumps(before | {"renewAt": 0})
        page.evaluate("(due) => { sessionStorage['mcpool-credential'] = due }", due)
        visit(page, "People")
        expect(row(page, "kim")).to_be_visible()
        after = credential(page)
        assert len(renewals) == 1
        assert after["refreshToken"] != before["refreshToken"]

        with page.expect_response(lambda it: it.url.endswith("/oauth/revoke")):
            press(button(page, "Sign out"))
        assert OAuthClient(company.url, "dashboard").refresh(after["refreshToken"]).is_client_error
        page.goto(f"{company.url}/?code=stray&state=stray")
        expect(page.get_by_text("did not begin in this tab")).to_be_visible()


def test_a_viewer_calls_the_tools_of_their_own_agent(company: Company) -> None:
    with company.dashboard_of("sam", "viewer") as page:
        choose(page, "Tools", "studio__gallery")
        press(button(page, "Call"))
        expect(box(page, "Resource")).to_have_text("Buy paint")


def test_a_persons_key_opens_their_own_pages(company: Company) -> None:
    key = admin(company.nodes.balancer, "POST", "/v1/keys", {"agent": "default", "user": "noor"})
    RawClient(key["token"]).call(company.url, "studio__token")
    with signed_in(company.browser, company.url, key["token"]) as page:
        expect(row(page, "budget")).to_contain_text("1 of 10")
        visit(page, "My calls")
        expect(row(page, "studio__token")).to_be_visible()


def test_a_key_with_a_role_signs_in_until_it_is_revoked(company: Company) -> None:
    gateway = company.nodes.balancer
    key = admin(gateway, "POST", "/v1/keys", {"role": "viewer"})
    with signed_in(company.browser, company.url, key["token"]) as page:
        expect(page.locator(".who")).to_contain_text("viewer")
        admin(gateway, "DELETE", f"/v1/keys/{key['id']}")
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in to mcpool")


def test_every_page_is_accessible(company: Company) -> None:
    admin(company.nodes.balancer, "POST", "/v1/sessions", {"agent": "default", "user": "ada"})
    with company.dashboard_of("root", "admin") as page:
        expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(PAGES["admin"])
        for name in PAGES["admin"]:
            visit(page, name)
            expect(page.locator("main .card:visible").first).to_be_visible()
            expect(page.get_by_text("Loading…").or_(page.get_by_text("Listing…"))).to_have_count(0)
            assert_accessible(page)
        for tab_name, shown in [("Log", "The studio is open"), ("Settings", "Try it")]:
            page.goto(f"{company.url}/#/server?name=studio&tab={tab_name}")
            expect(page.get_by_text(shown)).to_be_visible()
            assert_accessible(page)
