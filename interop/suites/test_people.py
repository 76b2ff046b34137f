"""An organisation's people on two nodes: from the first sign-in to what an auditor reads back."""

import json
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import (
    AuthorizationCodeResult,
    OAuthClientInformationFull,
    OAuthClientMetadata,
    OAuthToken,
)

from harness import servers
from harness.cluster import Cluster, cluster, eventually
from harness.gateway import ADMIN_TOKEN
from harness.mocks import Mock, Response, mock
from harness.people import REDIRECT_URI, OAuthClient, Organisation, Person, api, organisation
from harness.postgres import postgres
from harness.processes import ROOT, listening, python_bin
from harness.raw import Json, RawClient, failure, http, text


@dataclass(frozen=True)
class Company:
    nodes: Cluster
    directory: Organisation
    tickets: str
    hooks: Mock
    folder: Path

    @property
    def url(self) -> str:
        return self.nodes.balancer.url

    @property
    def both(self) -> list[str]:
        return [node.url for node in self.nodes.nodes]

    def token(self, name: str, *groups: str, path: str = "/mcp") -> str:
        self.directory.set_claims(name, groups=groups)
        return str(OAuthClient(self.url).sign_in(Person(name), path)["access_token"])

    def admin(self, method: str, path: str, body: object = None) -> Json:
        response = api(ADMIN_TOKEN, method, self.url + path, body).raise_for_status()
        return dict(response.json()) if response.content else {}

    def waiting(self) -> list[Json]:
        return list(self.admin("GET", "/v1/approvals")["approvals"])


@pytest.fixture(scope="module")
def company(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Company]:
    folder = tmp_path_factory.mktemp("people")
    book = servers.launched([python_bin("mcp2"), ROOT / "servers" / "ledger.py", folder / "ledger"])
    with (
        postgres() as database,
        organisation(folder) as directory,
        listening(["node", ROOT / "servers" / "protected.ts"], folder / "tickets.log") as tickets,
        mock(lambda _: Response(200, {"action": "allow"})) as hooks,
    ):
        exchange = {"type": "token_exchange", "audience": "wiki"}
        config = {
            "auth": {
                "login": directory.login(),
                "roles": {
                    role: f"'{role}s' in principal.groups" for role in ["approver", "auditor"]
                },
                "agents": {"finance": "'finance' in principal.groups"},
            },
            "audit": {"sinks": [{"file": str(folder / "audit.jsonl")}]},
            "approval_webhook": {"url": f"{hooks.origin}/approvals"},
            "mcp_servers": {
                "book": book | {"share": "all"},
                "tickets": {"url": f"{tickets}/mcp", "auth": "oauth", "share": "user"},
                "wiki": {"url": f"{directory.origin}/mcp", "auth": exchange},
            },
            "agents": {"finance": {"servers": ["book"]}},
            "policies": [
                {
                    "name": "budget",
                    "tools": "book__write",
                    "when": "args.entry.startsWith('$')",
                    "quota": {"limit": 10, "per": "1d", "by": "user", "amount": "size(args.entry)"},
                },
                {
                    "name": "payments",
                    "tools": "book__write",
                    "when": "args.entry == 'pay'",
                    "action": "ask",
                    "approvers": "'finance' in principal.groups",
                },
                {"tools": "book__whose", "webhook": {"url": f"{hooks.origin}/rule"}},
            ],
        }
        with cluster(folder, database, config, names="ab") as nodes:
            yield Company(nodes, directory, tickets, hooks, folder)


class Storage:
    """Where the Python SDK keeps what it gets."""

    tokens: OAuthToken | None = None
    client: OAuthClientInformationFull | None = None

    async def get_tokens(self) -> OAuthToken | None:
        return self.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self.tokens = tokens

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self.client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self.client = client_info


async def sign_in_with_sdk(url: str, person: Person) -> tuple[str, list[str]]:
    """The access token and the tools that the Python SDK gets from the URL alone."""
    storage, answer = Storage(), {}

    async def open_browser(url: str) -> None:
        answer.update(person.answer_to(url))

    async def come_back() -> AuthorizationCodeResult:
        return AuthorizationCodeResult(**answer)

    metadata = OAuthClientMetadata.model_validate(
        {"client_name": "python-2", "redirect_uris": [REDIRECT_URI]}
    )
    auth = OAuthClientProvider(url, metadata, storage, open_browser, come_back)
    web = httpx2.AsyncClient(auth=auth, timeout=None, trust_env=False)
    async with Client(streamable_http_client(url, http_client=web)) as client:
        tools = (await client.list_tools()).tools
    assert storage.tokens
    return storage.tokens.access_token, [tool.name for tool in tools]


def tools_of(client: RawClient, url: str) -> list[str]:
    return [tool["name"] for tool in client.request(url, "tools/list", {})["result"]["tools"]]


def link_in(reply: Json) -> str:
    return str(re.findall(r"http://\S+", text(reply))[0])


def test_a_persons_whole_story(company: Company) -> None:
    url, (a, b), ann = company.url, company.both, Person("ann")
    company.directory.set_claims("ann", groups=["finance", "approvers"])

    # She signs in from the URL alone.
    token, tools = anyio.run(sign_in_with_sdk, f"{url}/mcp", ann)
    assert {"book__write", "tickets__connect", "wiki__whoami"} <= set(tools)
    client = RawClient(token)
    assert [text(client.call(node, "wiki__whoami")) for node in (a, b)] == ["ann", "ann"]

    # She connects her account. Her link is of no use to anybody else.
    assert failure(client.call(a, "tickets__whoami")) == "needs_login"
    link = link_in(client.call(b, "tickets__connect"))
    assert "for another person" in Person("mallory").visit(link).text
    assert "Connected" in ann.visit(link).text
    for node in (a, b):
        eventually(lambda: "tickets__whoami" in tools_of(client, node))  # noqa: B023
        assert text(client.call(node, "tickets__whoami")) == "ann"
        assert "tickets__connect" not in tools_of(client, node)
    accounts = api(token, "GET", f"{url}/v1/me/accounts").json()["accounts"]
    assert accounts == [{"agent": "default", "server": "tickets", "connected": True}]

    # Her quota holds across nodes and across sign-ins.
    again = RawClient(OAuthClient(url).sign_in(ann)["access_token"])
    assert failure(client.call(a, "book__write", {"entry": "$$$$$$"})) is None
    assert failure(again.call(b, "book__write", {"entry": "$$$$$"})) == "rate_limited"
    assert failure(again.call(b, "book__write", {"entry": "$$$$"})) is None
    assert api(token, "GET", f"{url}/v1/me/quotas").json()["quotas"][0]["used"] == 10

    # Another person in finance approves her call. She cannot, and nor can an approver elsewhere.
    herself = company.token("ann", "finance", "approvers", path="/v1")
    outsider = company.token("oscar", "approvers", path="/v1")
    bob = company.token("bob", "finance", "approvers", path="/v1")
    with ThreadPoolExecutor() as background:
        paying = background.submit(client.call, a, "book__write", {"entry": "pay"})
        (waiting,) = eventually(company.waiting)
        told = eventually(
            lambda: [it.json for it in company.hooks.requests if it.path == "/approvals"]
        )
        assert (
            told[0]["id"] == waiting["id"]
            and "ann" in told[0]["text"]
            and "arguments" not in told[0]
        )
        decision = {"decision": "approve", "reason": "Invoice 7.", "approver": "somebody else"}
        for refused in (token, herself, outsider, ADMIN_TOKEN):
            assert (
                api(refused, "POST", f"{b}/v1/approvals/{waiting['id']}", decision).status_code
                == 403
            )
        api(bob, "POST", f"{b}/v1/approvals/{waiting['id']}", decision).raise_for_status()
        assert text(paying.result()) == "pay"

        # One act on one node stops all that is hers on the other.
        key = company.admin("POST", "/v1/keys", {"agent": "default", "user": "ann"})["token"]
        session = company.admin("POST", "/v1/sessions", {"agent": "default", "user": "ann"})[
            "token"
        ]
        waits = background.submit(RawClient(key).call, b, "book__write", {"entry": "pay"})
        hangs = background.submit(RawClient(session).call, b, "book__hang", {"entry": "ann's"})
        eventually(lambda: company.waiting() and "ann's" in (company.folder / "ledger").read_text())
        with RawClient(token).initialize(b).listen(b) as stream:
            api(
                ADMIN_TOKEN, "PUT", f"{a}/v1/users/ann/suspension", {"reason": "Left."}
            ).raise_for_status()
            stream.read()
        assert [failure(it.result()) for it in (waits, hangs)] == ["outcome_unknown"] * 2
    eventually(lambda: not company.waiting())
    for node in (a, b):
        statuses = [api(it, "POST", f"{node}/mcp", {}).status_code for it in (token, key, session)]
        assert statuses == [401, 403, 403]
    eventually(lambda: http.get(f"{company.tickets}/grants").json().get("revoked"))
    assert "suspended" in ann.visit(OAuthClient(url).url()).text

    # An auditor reads it all back, and can change nothing.
    auditor = company.token("aud", "auditors", path="/v1")
    assert api(auditor, "DELETE", f"{url}/v1/users/ann/suspension").status_code == 403
    for node in (a, b):
        api(auditor, "GET", f"{node}/v1/audit").raise_for_status()
    records = api(auditor, "GET", f"{url}/v1/audit?user=Ann&limit=1000").json()["records"]
    assert {(it["event"], it.get("tool") or it["action"], it["outcome"]) for it in records} >= {
        ("auth", "signIn", "ok"),
        ("call", "tickets__whoami", "needs_login"),
        ("call", "tickets__whoami", "ok"),
        ("call", "book__write", "rate_limited"),
        ("approval", "book__write", "approved"),
        ("auth", "request", "forbidden"),
        ("auth", "signIn", "forbidden"),
    }
    (approval,) = [it for it in records if it["outcome"] == "approved"]
    assert (approval["approver"], approval["reason"]) == ("user:bob", "Invoice 7.")
    changes = api(auditor, "GET", f"{url}/v1/audit?event=admin&text=ann").json()["records"]
    assert [it["action"] for it in changes] == ["createKey", "createSession", "suspendUser"]
    since = ["--since", "yesterday", "--until", "today"]
    assert (
        json.loads(company.nodes.run("audit", "--user", "ann", *since, "--json"))["records"]
        == records
    )
    ids = {it["id"] for it in records}
    sink = company.folder / "audit.jsonl"
    eventually(lambda: ids <= {int(it) for it in re.findall(r'{"id":(\d+),', sink.read_text())})

    company.nodes.run("users", "resume", "ann")
    assert failure(RawClient(key).call(b, "book__write", {"entry": "back"})) is None
    assert api(token, "POST", f"{b}/mcp", {}).status_code == 401


def test_the_typescript_sdk_signs_in_and_refreshes(company: Company) -> None:
    command = ["node", str(ROOT / "clients" / "sign_in.ts"), f"{company.url}/mcp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sdk:
        assert sdk.stdout
        code = Person("tess").answer_to(sdk.stdout.readline().strip())["code"]
        assert "book__write" in json.loads(sdk.communicate(code)[0])


def test_racing_on_two_nodes_never_overspends(company: Company) -> None:
    client = RawClient(company.token("rae"))

    def spend(node: str) -> str | None:
        return failure(client.call(node, "book__write", {"entry": "$$$"}))

    with ThreadPoolExecutor(16) as pool:
        assert Counter(pool.map(spend, company.both * 16)) == {None: 3, "rate_limited": 29}
    (used,) = json.loads(company.nodes.run("quotas", "--user", "rae", "--json"))["quotas"]
    assert (used["rule"], used["used"], used["limit"]) == ("budget", 9, 10)
    assert used["resets_at"] > time.time() * 1000 + 23 * 3_600_000
    assert company.admin("DELETE", "/v1/quotas?user=rae") == {"reset": 1}
    assert spend(company.url) is None


def test_groups_choose_agents_and_reach_webhooks(company: Company) -> None:
    def status(token: str, agent: str) -> int:
        return api(token, "GET", f"{company.url}/v1/agents/{agent}/mcp").status_code

    admitted = 405
    everywhere, narrow = company.token("fay", "finance", path=""), company.token("fay", "finance")
    assert [status(everywhere, it) for it in ("default", "finance")] == [admitted, admitted]
    assert [status(narrow, it) for it in ("default", "finance")] == [admitted, 403]
    assert status(company.token("fay", "finance", path="/v1/agents/finance/mcp"), "default") == 403
    assert status(company.token("sam", path=""), "finance") == 403
    asking = OAuthClient(company.url).url("/v1/agents/finance/mcp")
    assert "may not use this agent" in Person("sam").visit(asking).text

    RawClient(narrow).call(company.url, "book__whose")
    (asked,) = [it.json for it in company.hooks.requests if it.path == "/rule"]
    assert asked["claims"]["groups"] == ["finance"]


def test_a_person_disconnects_their_own_account(company: Company) -> None:
    token, account = company.token("dee"), f"{company.url}/v1/me/agents/default/accounts/tickets"
    assert "Connected" in Person("dee").visit(api(token, "POST", account).json()["url"]).text
    client, node = RawClient(token), company.both[0]
    eventually(lambda: failure(client.call(node, "tickets__whoami")) is None)
    assert api(token, "DELETE", account).status_code == 204
    eventually(lambda: failure(client.call(node, "tickets__whoami")) == "needs_login")


def test_somebody_who_has_not_connected_is_no_server_that_is_down(company: Company) -> None:
    node = company.both[0]
    assert "tickets__connect" in tools_of(RawClient(company.token("newt")), node)
    metrics = api(ADMIN_TOKEN, "GET", f"{node}/metrics").text
    assert 'mcpool_upstreams_down{agent="default",server="tickets"} 0' in metrics
    assert re.search(r'awaiting_user{agent="default",server="tickets"} [1-9]', metrics)
    assert json.loads(company.nodes.run("doctor", "--json"))["ok"]
