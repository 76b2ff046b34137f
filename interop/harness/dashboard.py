"""Drives the dashboard in Chromium, and checks what must hold on every page."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Locator, Page, ViewportSize, expect, sync_playwright

from harness import servers
from harness.gateway import ADMIN_TOKEN, Gateway
from harness.people import api
from harness.processes import PATIENCE, ROOT, python_bin
from harness.raw import Json

DESKTOP: ViewportSize = {"width": 1280, "height": 800}
PHONE: ViewportSize = {"width": 360, "height": 740}
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
AXE = ROOT / "node_modules" / "axe-core" / "axe.min.js"

# The controls that reach past the right edge of the window.
CUT_OFF = """() => [...document.querySelectorAll("button, a, input, select, textarea, td, pre")]
  .filter((it) => it.getBoundingClientRect().right > innerWidth)
  .map((it) => it.outerHTML.slice(0, 120))"""


def sdk_server(file: str, *arguments: object) -> dict[str, object]:
    """The entry of one of the Python servers in `servers`."""
    return servers.launched([python_bin("mcp2"), ROOT / "servers" / file, *map(str, arguments)])


@contextmanager
def chromium() -> Iterator[Browser]:
    found = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert found, "install Chromium, or name it in CHROMIUM"
    expect.set_options(timeout=PATIENCE * 1000 / 3)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=OFFLINE)


def mcpool(gateway: Gateway, *arguments: str) -> Json:
    command, env = gateway.command(*arguments, "--json"), os.environ | gateway.env
    return dict(json.loads(subprocess.check_output(command, env=env, timeout=PATIENCE)))


def admin(gateway: Gateway, method: str, path: str, body: object = None) -> Json:
    response = api(ADMIN_TOKEN, method, gateway.url + path, body).raise_for_status()
    return dict(response.json()) if response.content else {}


@contextmanager
def tab(browser: Browser, url: str) -> Iterator[Page]:
    """A new browser's tab at `url`. It may not throw, break its policy or put a token in a URL."""
    faults: list[object] = []
    with browser.new_context(viewport=DESKTOP, locale="en-GB") as context:
        context.set_default_timeout(PATIENCE * 1000 / 3)
        # The test provider's pages ask for a font from another host.
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: faults.append(line) if "Policy" in line.text else None)
        page.on("request", lambda it: faults.append(it) if ADMIN_TOKEN in it.url else None)
        page.goto(url)
        yield page
        assert not faults


@contextmanager
def signed_in(browser: Browser, url: str, token: str = ADMIN_TOKEN) -> Iterator[Page]:
    """The dashboard, with a pasted token. It may set no cookie, and contact no other host."""
    with tab(browser, url) as page:
        urls: list[str] = []
        page.on("request", lambda sent: urls.append(sent.url))
        paste_token(page, token)
        expect(page.get_by_role("navigation")).to_be_visible()
        yield page
        assert all(it.removeprefix("blob:").startswith((f"{url}/", "data:")) for it in urls)
        assert page.context.cookies(url) == [] or len(page.context.pages) > 1


def paste_token(page: Page, token: str) -> None:
    page.get_by_label("Admin token").fill(token)
    page.keyboard.press("Enter")


def press(control: Locator) -> None:
    """Activates a control with the keyboard, since the whole page must work without a mouse."""
    expect(control).to_be_visible()
    expect(control).to_be_enabled()
    control.press("Enter")


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def box(within: Page | Locator, label: str) -> Locator:
    """The visible control or block that has this label."""
    return within.get_by_label(label, exact=True).filter(visible=True)


def row(page: Page, text: str) -> Locator:
    return page.locator("tbody tr").filter(has_text=text)


def confirm(page: Page, verb: str) -> None:
    press(button(page.get_by_role("dialog"), verb))


def visit(page: Page, name: str) -> None:
    press(page.get_by_role("navigation").get_by_role("link", name=re.compile(f"^{name}")))
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def open_server(page: Page, name: str) -> None:
    visit(page, "Servers")
    press(page.get_by_role("table").get_by_role("link", name=name, exact=True).first)
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def choose(page: Page, kind: str, name: str) -> None:
    """Opens a tool, a resource or a prompt. `kind` is the name of its page."""
    visit(page, kind)
    press(page.locator(".picker").get_by_role("button", name=name))


def log_in_at_provider(page: Page, name: str) -> None:
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill("any")
    press(button(page, "Sign-in"))
    press(button(page, "Continue"))


def follow_login_link(page: Page) -> Page:
    """Opens the link that a Log in or Connect button shows, and gives the new tab."""
    with page.context.expect_page() as opened:
        press(page.get_by_role("link", name="Open the login page"))
    return opened.value


def assert_accessible(page: Page) -> None:
    """axe finds nothing in light at desktop width or in dark on a phone, and nothing is cut off."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    for size in [PHONE, DESKTOP]:
        page.emulate_media(color_scheme="dark" if size == PHONE else "light")
        page.set_viewport_size(size)
        violations = page.evaluate("axe.run({preload: false}).then((it) => it.violations)")
        found = [(it["id"], [node["html"] for node in it["nodes"]][:3]) for it in violations]
        assert not found, f"{page.url}: {found}"
        assert not page.evaluate(CUT_OFF), f"{page.url}: {page.evaluate(CUT_OFF)}"
