"""Chromium runs a gateway from its dashboard: servers, secrets, agents, keys and sessions."""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect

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
    open_server,
    press,
    row,
    sdk_server,
    signed_in,
    visit,
)
from harness.gateway import ADMIN_TOKEN, Gateway
from harness.mocks import Request, Response, mock, usual
from harness.processes import PATIENCE, ROOT, listening, python_bin
from harness.raw import RawClient, text

STUDIO = sdk_server("studio.py")
COMMENT = "# Ask Ada before you change this."


def registry(request: Request) -> Response:
    """Lists one remote server, at an address of its own that answers 404."""
    listed = {
        "name": "com.example/notes",
        "description": "Keeps <b>notes</b>",
        "version": "1.2.0",
        "remotes": [{"type": "streamable-http", "url": f"{request.origin}/notes"}],
    }
    if request.path == "/v0.1/servers":
        return Response(200, {"servers": [{"server": listed}], "metadata": {}})
    return Response(200, {"server": listed}) if request.path.startswith("/v0.1/") else Response(404)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture
def gateway(tmp_path: Path) -> Iterator[Gateway]:
    """A gateway without servers, whose user's home is `tmp_path`."""
    own = Gateway("", tmp_path / "mcpool.yaml", tmp_path / "state")
    env = own.env | {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path / ".config")}
    with mock(registry) as served:
        settings = f"startup_wait: {PATIENCE}\nregistry: {{url: '{served.origin}'}}\n"
        own.config.write_text(f"{COMMENT}\n{settings}")
        command = own.command("serve", "--listen", "127.0.0.1:0")
        with listening(command, tmp_path / "mcpool.log", env) as url:
            yield Gateway(url, own.config, own.home)


@pytest.fixture
def page(browser: Browser, gateway: Gateway) -> Iterator[Page]:
    with signed_in(browser, gateway.url) as page:
        yield page


def add(gateway: Gateway, name: str, entry: object) -> None:
    admin(gateway, "POST", "/v1/config/agents/default/mcp-servers", {"name": name, "entry": entry})


def tools(gateway: Gateway) -> list[str]:
    listed = RawClient(ADMIN_TOKEN).request(gateway.url, "tools/list", {})
    return [tool["name"] for tool in listed["result"]["tools"]]


def expect_state(page: Page, state: str) -> None:
    expect(page.get_by_role("list", name="Copies").locator(".badge")).to_have_text(state)


def test_a_first_run_leads_to_the_import(page: Page, gateway: Gateway, tmp_path: Path) -> None:
    (tmp_path / ".cursor").mkdir()
    (tmp_path / ".cursor" / "mcp.json").write_text(json.dumps({"mcpServers": {"studio": STUDIO}}))
    expect(page.get_by_text("No servers yet")).to_be_visible()
    assert_accessible(page)
    press(page.get_by_role("link", name="Import from your editors"))
    expect(page.get_by_role("listitem").filter(has_text="studio")).to_contain_text("new")
    assert_accessible(page)
    press(button(page, "Import 1 server"))
    expect(row(page, "studio").locator(".badge")).to_have_text("connected")
    assert COMMENT in gateway.config.read_text()


def test_a_server_is_tried_added_edited_switched_and_removed(page: Page, gateway: Gateway) -> None:
    def token_length() -> str:
        return text(RawClient(ADMIN_TOKEN).call(gateway.url, "studio__token"))

    press(page.get_by_role("link", name="Add a server"))
    box(page, "Name").fill("studio")
    box(page, "Command").fill("absent-program")
    press(button(page, "Try it"))
    expect(page.get_by_text("It does not work")).to_be_visible()
    box(page, "Command").fill(str(python_bin("mcp2")))
    box(page, "Arguments").fill(str(ROOT / "servers" / "studio.py"))
    box(page, "Environment").fill("TOKEN=${STUDIO_TOKEN}\nPASSWORD=literal-secret")
    box(page, "Secret STUDIO_TOKEN").fill("twelve-chars")
    press(button(page, "Try it"))
    expect(page.get_by_text("It works")).to_be_visible()
    assert "studio" not in gateway.config.read_text()
    assert_accessible(page)
    press(button(page, "Save"))
    expect_state(page, "connected")
    assert token_length() == "12 characters"

    expect(page.get_by_text(re.compile(r"5 of 5 tools on.* about [\d,]+ tokens"))).to_be_visible()
    press(page.get_by_role("switch", name="nap"))
    expect(page.get_by_role("switch", name="nap")).not_to_be_checked()
    assert "studio__nap" not in tools(gateway)
    assert_accessible(page)

    press(button(page, "Settings"))
    expect(box(page, "Environment")).to_have_value(re.compile(r"PASSWORD=\*\*\*"))
    box(page, "Environment").fill(box(page, "Environment").input_value() + "\nMORE=1")
    press(button(page, "Save"))
    expect(page.get_by_text("Saved studio.")).to_be_visible()
    written = gateway.config.read_text()
    assert all(kept in written for kept in [COMMENT, "literal-secret", "MORE", "nap"])
    assert "twelve-chars" not in written

    visit(page, "Secrets")
    press(button(page, "Replace STUDIO_TOKEN"))
    box(page, "Value").fill("nine-char")
    confirm(page, "Store")
    expect(page.get_by_text("Stored STUDIO_TOKEN.")).to_be_visible()
    assert token_length() == "9 characters"

    open_server(page, "studio")
    press(page.get_by_role("switch", name="nap"))
    expect(page.get_by_role("switch", name="nap")).to_be_checked()
    press(button(page, "Switch off"))
    expect_state(page, "disabled")
    assert tools(gateway) == []
    press(button(page, "Switch on"))
    expect_state(page, "connected")
    press(button(page, "Remove studio"))
    confirm(page, "Remove")
    expect(page.get_by_text("No servers yet")).to_be_visible()
    assert COMMENT in gateway.config.read_text()


@pytest.mark.slow
def test_an_edit_does_not_undo_somebody_elses(page: Page, gateway: Gateway) -> None:
    add(gateway, "studio", STUDIO | {"lazy": True})
    page.goto(f"{gateway.url}/#/server?name=studio&tab=Settings")
    box(page, "Environment").fill("MINE=1")
    route = "/v1/config/agents/default/mcp-servers/studio"
    admin(gateway, "PUT", route, {"entry": STUDIO | {"timeout": 77}})
    press(button(page, "Save"))
    expect(page.locator("form .problem")).to_be_visible()
    assert admin(gateway, "GET", route)["entry"]["timeout"] == 77


@pytest.mark.slow
def test_servers_are_added_from_pasted_json_and_the_registry(page: Page, gateway: Gateway) -> None:
    press(page.get_by_role("link", name="Add a server"))
    press(button(page, "Paste JSON"))
    box(page, "JSON").fill(json.dumps({"servers": {"pasted": {"type": "stdio", **STUDIO}}}))
    press(button(page, "Read it"))
    expect(box(page, "Name")).to_have_value("pasted")
    press(button(page, "Save"))
    expect_state(page, "connected")

    page.goto(f"{gateway.url}/#/add-server?tab=Registry")
    box(page, "Search the registry").fill("notes")
    press(button(page, "Search"))
    expect(page.get_by_text("Keeps <b>notes</b>")).to_be_visible()
    press(button(page, "Choose com.example/notes"))
    expect(box(page, "URL")).to_have_value(re.compile("/notes$"))
    page.get_by_role("checkbox").check()
    press(button(page, "Save"))
    expect(page.get_by_role("heading", level=1)).to_have_text("notes")
    assert "/notes" in gateway.config.read_text()


@pytest.mark.slow
def test_a_server_is_logged_in_to(page: Page, gateway: Gateway, tmp_path: Path) -> None:
    with listening(["node", ROOT / "servers" / "protected.ts"], tmp_path / "protected.log") as url:
        add(gateway, "tickets", {"url": f"{url}/mcp", "auth": "oauth"})
        open_server(page, "tickets")
        press(button(page, "Log in to tickets"))
        login = follow_login_link(page)
        press(button(login, "Connect"))
        log_in_at_provider(login, "ada")
        expect_state(page, "connected")
        expect(button(page, "Log in to tickets")).to_be_hidden()
        choose(page, "Tools", "tickets__whoami")
        press(button(page, "Call"))
        expect(box(page, "Result")).to_have_text("ada")


@pytest.mark.slow
def test_a_servers_own_secret_is_set_and_forgotten(page: Page, gateway: Gateway) -> None:
    def guarded(request: Request) -> Response:
        is_known = request.headers["Authorization"] == "Bearer open-sesame"
        return usual(request) if is_known else Response(401)

    with mock(guarded) as cave:
        add(gateway, "cave", {"url": cave.url, "auth": "secret"})
        open_server(page, "cave")
        press(button(page, "Set its secret"))
        box(page, "Secret").fill("open-sesame")
        confirm(page, "Store")
        expect_state(page, "connected")
        press(button(page, "Log out of cave"))
        confirm(page, "Log out")
        expect(page.get_by_text("Logged out of cave.")).to_be_visible()
        assert RawClient(ADMIN_TOKEN).call(gateway.url, "cave__echo")["result"]["isError"]


def test_an_agent_gets_a_key_and_a_session_and_is_deleted(page: Page, gateway: Gateway) -> None:
    add(gateway, "studio", STUDIO | {"share": "user"})
    visit(page, "Agents")
    press(button(page, "Make an agent"))
    box(page, "Name").fill("shop")
    box(page, "Spec").fill('{"servers": ["studio"]}')
    confirm(page, "Save")
    expect(row(page, "shop")).to_contain_text("the store")

    visit(page, "Keys")
    press(button(page, "Make a key"))
    box(page, "Name").fill("laptop")
    box(page, "Agent").select_option("shop")
    box(page, "Person").fill("ada")
    confirm(page, "Make it")
    key = box(page, "Token").inner_text()
    box(page, "Editor").select_option("Cursor")
    entry = json.loads(box(page, "Snippet").inner_text())["mcpServers"]["mcpool"]
    assert entry["headers"] == {"Authorization": f"Bearer {key}"}
    url = entry["url"].removesuffix("/mcp")
    assert text(RawClient(key).call(url, "studio__token")) == "0 characters"
    assert_accessible(page)
    confirm(page, "Close")

    visit(page, "Sessions")
    press(button(page, "Open a session"))
    box(page, "Agent").select_option("shop")
    box(page, "Person").fill("grace")
    confirm(page, "Open it")
    session = RawClient(box(page, "Token").inner_text())
    assert text(session.call(gateway.url, "studio__token")) == "0 characters"
    confirm(page, "Close")

    # Each person has a copy of the server, and the page says whose it is.
    visit(page, "Servers")
    for person in ["ada", "grace"]:
        expect(row(page, f"for {person}")).to_contain_text("connected")

    visit(page, "Sessions")
    press(row(page, "grace").get_by_role("button", name="End"))
    confirm(page, "End")
    expect(page.get_by_text("No sessions")).to_be_visible()
    visit(page, "Keys")
    press(button(page, "Revoke laptop"))
    confirm(page, "Revoke")
    expect(row(page, "laptop")).to_contain_text("revoked")
    assert RawClient(key).post(url, {"id": 1, "method": "ping"}).status_code == 401
    visit(page, "Agents")
    press(button(page, "Delete shop"))
    confirm(page, "Delete")
    expect(row(page, "shop")).to_have_count(0)


@pytest.mark.slow
def test_a_stored_agents_server_is_managed_like_any_other(page: Page, gateway: Gateway) -> None:
    admin(gateway, "PUT", "/v1/agents/shop", {})
    page.goto(f"{gateway.url}/#/add-server?agent=shop")
    box(page, "Name").fill("studio")
    press(button(page, "JSON"))
    box(page, "Entry as JSON").fill(json.dumps(STUDIO))
    press(button(page, "Save"))
    press(page.get_by_role("switch", name="nap"))
    expect(page.get_by_role("switch", name="nap")).not_to_be_checked()
    press(button(page, "Settings"))
    box(page, "Environment").fill("TOKEN=abc")
    press(button(page, "Save"))
    expect(page.get_by_text("Saved studio.")).to_be_visible()
    reply = RawClient(ADMIN_TOKEN).call(f"{gateway.url}/v1/agents/shop", "studio__token")
    assert text(reply) == "3 characters"
    assert "studio" not in gateway.config.read_text()


def test_each_editor_has_a_snippet_in_its_own_format(page: Page, gateway: Gateway) -> None:
    visit(page, "Connect")
    expect(box(page, "Snippet")).to_contain_text(f"{gateway.url}/v1/agents/default/mcp")
    box(page, "How it connects").select_option("stdio")
    launch = {"command": "mcpool", "args": ["stdio"]}
    for editor, parse, key in [
        ("Codex", tomllib.loads, "mcp_servers"),
        ("Claude Desktop", json.loads, "mcpServers"),
        ("VS Code", json.loads, "servers"),
    ]:
        box(page, "Editor").select_option(editor)
        assert launch.items() <= parse(box(page, "Snippet").inner_text())[key]["mcpool"].items()
