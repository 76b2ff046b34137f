"""Chromium drives the dashboard of a real gateway. `SCREENSHOTS=FOLDER` keeps each test's page."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from harness import servers
from harness.clients import Client
from harness.gateway import ADMIN_TOKEN, Gateway, serve
from harness.processes import PATIENCE, ROOT, listening, python_bin

MARKUP = """<img src=x onerror="document.title='ran'">"""
HUGE = 123456789012345678901234567890
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def description(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("desk") / "description"
    path.write_text("Finds an order.")
    return path


@pytest.fixture(scope="module")
def gateway(tmp_path_factory: pytest.TempPathFactory, description: Path) -> Iterator[Gateway]:
    desk = servers.launched([python_bin("mcp2"), ROOT / "servers" / "desk.py", description])
    config = {
        "mcp_servers": {"desk": {**desk, "pin": True}, "broken": {"command": "<b>absent</b>"}},
        "policies": [
            {"name": "refunds", "tools": ["desk__refund"], "action": "ask", "reason": "Money."}
        ],
    }
    with serve(tmp_path_factory.mktemp("dashboard"), config) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    found = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert found, "install Chromium, or name it in CHROMIUM"
    expect.set_options(timeout=PATIENCE * 1000 / 3)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=OFFLINE)


def mcpool(gateway: Gateway, *arguments: str) -> dict[str, Any]:
    command, env = gateway.command(*arguments, "--json"), os.environ | gateway.env
    return dict(json.loads(subprocess.check_output(command, env=env, timeout=PATIENCE)))


@pytest.fixture
def page(browser: Browser, gateway: Gateway, request: pytest.FixtureRequest) -> Iterator[Page]:
    """The dashboard, signed in. No injected markup may run, and no other host be contacted."""
    page = browser.new_page(viewport={"width": 1200, "height": 760})
    page.set_default_timeout(PATIENCE * 1000 / 3)
    faults: list[object] = []
    urls: list[str] = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: faults.append(line) if "Policy" in line.text else None)
    page.on("request", lambda sent: urls.append(sent.url))
    page.goto(mcpool(gateway, "dashboard")["url"])
    expect(page.get_by_role("heading", name="Servers")).to_be_visible()
    yield page
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{request.node.name}.png")
    assert not faults
    assert all(url.startswith(f"{gateway.url}/") and ADMIN_TOKEN not in url for url in urls)
    assert page.locator("main img, main script").count() == 0
    assert page.context.cookies() == []
    page.close()


def press(control: Locator) -> None:
    """Activates a control with the keyboard, since the whole page must work without a mouse."""
    expect(control).to_be_visible()
    control.press("Enter")


def visit(page: Page, name: str) -> None:
    press(page.get_by_role("link", name=name))


def choose_tool(page: Page, name: str) -> None:
    visit(page, "Tools")
    page.get_by_label("Search tools").fill(name)
    expect(page.locator(".picker li")).to_have_count(1)
    press(page.get_by_role("button", name=name))


def test_markup_from_a_server_stays_text(page: Page) -> None:
    expect(page.get_by_role("listitem", name="broken")).to_contain_text("<b>absent</b>")
    press(page.get_by_role("button", name="Log of desk"))
    expect(page.get_by_label("What desk wrote")).to_contain_text(MARKUP)

    choose_tool(page, "desk__shout")
    expect(page.locator(".description")).to_contain_text(MARKUP)
    page.get_by_label("words").fill(MARKUP)
    press(page.get_by_role("button", name="Call", exact=True))
    expect(page.get_by_label("Result")).to_have_text(MARKUP)
    assert page.title() == "mcpool"


def test_the_browser_refuses_to_make_markup_of_a_string(browser: Browser, gateway: Gateway) -> None:
    with browser.new_page() as page:
        page.goto(gateway.url)
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>'")


def test_a_waiting_call_is_shown_exactly_and_approved(page: Page, gateway: Gateway) -> None:
    calls = {"desk__refund": {"order": HUGE, "note": "safe\u202eevil"}}
    visit(page, "Approvals")
    with ThreadPoolExecutor() as background:
        report = background.submit(Client("python1", "legacy").run, gateway, calls)
        expect(page.get_by_label("Arguments")).to_contain_text(f'"order": {HUGE}')
        expect(page.get_by_label("Arguments")).to_contain_text(r"safe\u202eevil")
        expect(page).to_have_title("(1) mcpool")
        assert not report.done()
        press(page.get_by_role("button", name="Approve desk__refund"))
        assert report.result().text("desk__refund") == f"Refunded order {HUGE}"
    expect(page.get_by_text("No call is waiting.")).to_be_visible()

    visit(page, "Audit")
    page.get_by_label("Filter by tool").fill("refund")
    expect(page.get_by_role("row").filter(has_text="approved")).to_contain_text("desk__refund")


def test_a_tool_tried_on_the_page_passes_the_rules(
    page: Page, browser: Browser, gateway: Gateway
) -> None:
    choose_tool(page, "desk__refund")
    page.get_by_label("order").fill("seven")
    press(page.get_by_role("button", name="Call", exact=True))
    expect(page.get_by_text("order must be JSON")).to_be_visible()
    page.get_by_label("order").fill("7")
    press(page.get_by_role("button", name="Call", exact=True))

    with browser.new_page() as other:
        other.goto(mcpool(gateway, "dashboard")["url"])
        visit(other, "Approvals")
        press(other.get_by_role("button", name="Deny desk__refund"))
        expect(page.locator(".pane .badge.bad")).to_have_text("denied")


def test_calls_are_plotted(page: Page, gateway: Gateway) -> None:
    Client("typescript2", "modern").run(gateway, {"desk__shout": {"words": "hello"}})
    expect(page.get_by_role("img", name="Latency").locator(".line").first).to_be_attached()


def test_a_killed_server_is_seen_to_recover(page: Page, gateway: Gateway) -> None:
    def desk() -> dict[str, Any]:
        rows = mcpool(gateway, "status")["servers"]
        return dict(next(row for row in rows if row["name"] == "desk"))

    row = page.get_by_role("listitem", name="desk")
    expect(row.locator(".badge")).to_have_text("connected")
    before = desk()
    os.kill(before["pid"], signal.SIGKILL)
    expect(row).to_contain_text(f"{before['restarts'] + 1} restart")
    expect(row.locator(".badge")).to_have_text("connected")
    expect(row).to_contain_text(f"pid {desk()['pid']}")
    expect(row).to_contain_text("Earlier: its process")


def test_a_changed_tool_is_compared_and_accepted(page: Page, description: Path) -> None:
    expect(page.get_by_role("listitem", name="desk")).to_contain_text("3 tools")
    description.write_text(f"Finds an order. {MARKUP}")
    press(page.get_by_role("button", name="Reconnect desk"))
    visit(page, "Pins")
    expect(page.locator("del")).to_contain_text('"Finds an order."')
    expect(page.locator("ins")).to_contain_text("Finds an order. <img")
    press(page.get_by_role("button", name="Accept lookup"))
    expect(page.get_by_text("No pinned tool has changed.")).to_be_visible()
    choose_tool(page, "desk__lookup")


def test_only_the_admin_token_signs_in(page: Page) -> None:
    press(page.get_by_role("button", name="Sign out"))
    page.get_by_label("Admin token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator(".sign-in .problem")).to_be_visible()
    page.get_by_label("Admin token").fill(ADMIN_TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("listitem", name="desk")).to_be_visible()


def test_the_log_in_button_connects_a_server(browser: Browser, tmp_path: Path) -> None:
    with (
        listening(["node", ROOT / "servers" / "protected.ts"], tmp_path / "protected.log") as url,
        serve(tmp_path, {"mcp_servers": {"s": {"url": f"{url}/mcp", "auth": "oauth"}}}) as gateway,
        browser.new_context() as context,
    ):
        # The provider's pages ask for a font from another host.
        context.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda it: it.abort())
        page = context.new_page()
        page.goto(mcpool(gateway, "dashboard")["url"])
        press(page.get_by_role("button", name="Log in to s"))
        with context.expect_page() as opened:
            press(page.get_by_role("listitem", name="s").get_by_role("link"))
        login = opened.value
        press(login.get_by_role("button", name="Connect"))
        login.locator("[name=login]").fill("ada")
        login.locator("[name=password]").fill("any")
        press(login.get_by_role("button", name="Sign-in"))
        press(login.get_by_role("button", name="Continue"))

        expect(page.get_by_role("listitem", name="s").locator(".badge")).to_have_text("connected")
        expect(page.get_by_role("button", name="Log in to s")).to_be_hidden()
        assert mcpool(gateway, "call", "s__whoami")["content"][0]["text"] == "ada"
