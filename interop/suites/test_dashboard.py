"""Chromium drives the dashboard of a real gateway: deciding, auditing and trying tools."""

import csv
import datetime
import json
import os
import re
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Locator, Page, expect

from harness.cluster import eventually
from harness.dashboard import (
    PHONE,
    admin,
    assert_accessible,
    box,
    button,
    choose,
    chromium,
    mcpool,
    open_server,
    paste_token,
    press,
    row,
    sdk_server,
    signed_in,
    tab,
    visit,
)
from harness.gateway import ADMIN_TOKEN, Gateway, serve
from harness.processes import running
from harness.raw import Json, RawClient, failure, text

MARKUP = """<img src=x onerror="document.title='ran'">"""
HUGE = 123456789012345678901234567890

Refund = Callable[..., Future[Json]]


@pytest.fixture(scope="module")
def description(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("desk") / "description"
    path.write_text("Finds an order.")
    return path


@pytest.fixture(scope="module")
def gateway(tmp_path_factory: pytest.TempPathFactory, description: Path) -> Iterator[Gateway]:
    desk = sdk_server("desk.py", description) | {"pin": True}
    config = {
        "audit": {"arguments": True},
        "mcp_servers": {
            "desk": desk,
            "annex": desk,
            "studio": sdk_server("studio.py") | {"share": "all"},
            "questions": sdk_server("questions.py", "stdio"),
            "broken": {"command": "<b>absent</b>"},
        },
        "agents": {"second": {"servers": ["studio"]}},
        "policies": [
            {"name": "refunds", "tools": ["desk__refund"], "action": "ask", "reason": "Money."},
            {
                "name": "quiet",
                "tools": "annex__shout",
                "when": "args.words != ''",
                "action": "deny",
            },
        ],
    }
    with serve(tmp_path_factory.mktemp("dashboard"), config) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser: Browser, gateway: Gateway) -> Iterator[Page]:
    with signed_in(browser, gateway.url) as page:
        yield page
        assert page.title() != "ran"


def waiting(gateway: Gateway) -> list[Json]:
    return list(admin(gateway, "GET", "/v1/approvals?limit=1000")["approvals"])


def client_of(gateway: Gateway, user: str, agent: str = "default") -> RawClient:
    token = admin(gateway, "POST", "/v1/sessions", {"agent": agent, "user": user})["token"]
    return RawClient(token).initialize(gateway.url)


@pytest.fixture
def refund(gateway: Gateway) -> Iterator[Refund]:
    """Makes a call that needs approval, and returns once it waits. What is left is denied."""
    with ThreadPoolExecutor() as background:

        def start(**arguments: object) -> Future[Json]:
            before, client = len(waiting(gateway)), client_of(gateway, "ada")
            call = background.submit(client.call, gateway.url, "desk__refund", arguments)
            eventually(lambda: len(waiting(gateway)) > before)
            return call

        yield start
        for left in waiting(gateway):
            admin(gateway, "POST", f"/v1/approvals/{left['id']}", {"decision": "deny"})


def centre(control: Locator) -> tuple[float, float]:
    expect(control).to_be_enabled()
    place = control.bounding_box()
    assert place
    return place["x"] + place["width"] / 2, place["y"] + place["height"] / 2


def call(page: Page) -> None:
    press(button(page, "Call"))


def test_markup_from_a_server_stays_text(page: Page) -> None:
    expect(row(page, "broken")).to_contain_text("<b>absent</b>")
    open_server(page, "desk")
    press(button(page, "Log"))
    expect(page.get_by_label("What desk wrote")).to_contain_text(MARKUP)

    choose(page, "Tools", "desk__shout")
    expect(page.locator(".description")).to_contain_text(MARKUP)
    box(page, "words").fill(MARKUP)
    call(page)
    expect(box(page, "Result")).to_have_text(MARKUP)
    assert page.locator("main img, main script").count() == 0
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")


def test_a_double_click_approves_one_call(page: Page, gateway: Gateway, refund: Refund) -> None:
    first, second = refund(order=1), refund(order=2)
    visit(page, "Approvals")
    expect(page).to_have_title("(2) mcpool")
    cards = page.locator(".queue > li")
    point = centre(button(cards.first, "Approve desk__refund"))
    place = cards.last.bounding_box()
    cards.first.get_by_label("Reason").fill("Checked the receipt")
    page.mouse.dblclick(*point, delay=100)
    assert text(first.result()) == "Refunded order 1"
    expect(page.get_by_text("1 call waiting")).to_be_visible()
    page.mouse.click(*point)
    assert cards.last.bounding_box() == place
    assert_accessible(page)
    assert len(waiting(gateway)) == 1
    assert not second.done()

    # The approval and the call are one row, with the reason.
    visit(page, "Audit")
    box(page, "Tool").fill("REFUND")
    box(page, "Person").fill("ada")
    expect(row(page, "Checked the receipt")).to_have_count(1)
    expect(row(page, "Checked the receipt").locator(".badge")).to_have_text(["ask", "ok"])


def test_a_call_decided_elsewhere_gives_its_place_to_no_other(
    page: Page, gateway: Gateway, refund: Refund
) -> None:
    refund(order=3), refund(order=4)
    visit(page, "Approvals")
    point = centre(button(page, "Approve desk__refund").first)
    admin(gateway, "POST", f"/v1/approvals/{waiting(gateway)[0]['id']}", {"decision": "deny"})
    expect(page.get_by_text("No longer waiting")).to_be_visible()
    page.mouse.click(*point)

    # Clearing moves the other card, which for a moment takes no click.
    page.evaluate(
        """() => {
          const named = (text) => [...document.querySelectorAll("button")]
            .find((it) => it.textContent === text);
          named("Clear decided").click();
          named("Approve").click();
        }"""
    )
    expect(button(page, "Approve desk__refund")).to_be_enabled()
    assert [it["arguments"] for it in waiting(gateway)] == [{"order": 4}]


def test_a_linked_call_is_shown_alone_exactly_and_whole(
    page: Page, gateway: Gateway, refund: Refund
) -> None:
    refund(order=5)
    padding = {f"line{number}": number for number in range(40)}
    linked = refund(order=HUGE, note="safe\u202eevil", **padding, bcc="eve@example.com")
    page.set_viewport_size(PHONE)
    page.goto(f"{gateway.url}/#/approvals?id={waiting(gateway)[1]['id']}")
    arguments, deny = box(page, "Arguments"), button(page, "Deny desk__refund")
    for expected in [f'"order": {HUGE}', r"safe\u202eevil", "bcc"]:
        expect(arguments).to_contain_text(expected)
    assert arguments.evaluate("(it) => it.scrollHeight <= it.clientHeight")
    deny.scroll_into_view_if_needed()
    expect(button(page, "Approve desk__refund")).to_be_in_viewport(ratio=0.99)
    deny.click()
    assert failure(linked.result()) == "denied"


@pytest.mark.slow
def test_every_waiting_call_is_counted_and_a_day_reads_as_one(
    browser: Browser, tmp_path: Path
) -> None:
    rule = {"tools": "studio__nap", "action": "ask", "approval_timeout": 86400}
    config = {"mcp_servers": {"studio": sdk_server("studio.py")}, "policies": [rule]}
    with ThreadPoolExecutor(122) as background, serve(tmp_path, config) as gateway:
        for number in range(122):
            client = client_of(gateway, f"user{number}")
            background.submit(client.call, gateway.url, "studio__nap", {"seconds": 0})
        with signed_in(browser, gateway.url) as page:
            visit(page, "Approvals")
            expect(page.get_by_text("122 calls waiting")).to_be_visible()
            expect(page).to_have_title("(122) mcpool")
            expect(page.get_by_text("expires in 1 day")).to_have_count(122)
        for left in waiting(gateway):
            admin(gateway, "POST", f"/v1/approvals/{left['id']}", {"decision": "deny"})


def test_a_double_click_accepts_one_changed_tool(
    page: Page, gateway: Gateway, description: Path
) -> None:
    for name in ["desk", "annex"]:
        expect(row(page, name).locator(".badge")).to_have_text("connected")
    description.write_text(f"Finds an order. {MARKUP}")
    for name in ["desk", "annex"]:
        open_server(page, name)
        press(button(page, "Reconnect"))
    expect(page.get_by_role("link", name="Pins 2")).to_be_visible()
    visit(page, "Pins")
    expect(page.locator("del").first).to_contain_text('"Finds an order."')
    expect(page.locator("ins").first).to_contain_text("Finds an order. <img")
    assert_accessible(page)
    page.mouse.dblclick(*centre(button(page, "Accept lookup").first), delay=100)
    expect(page.get_by_text("1 change to review")).to_be_visible()
    assert len(admin(gateway, "GET", "/v1/pins")["changes"]) == 1
    press(button(page, "Accept lookup"))
    expect(page.get_by_text("0 changes to review")).to_be_visible()
    press(button(page, "Clear decided"))
    expect(page.get_by_text("No pinned tool has changed")).to_be_visible()


def test_the_audit_trail_is_filtered_and_exported(page: Page, gateway: Gateway) -> None:
    formula = "=1+1"
    client_of(gateway, formula).call(gateway.url, "annex__shout", {"words": "hi"})
    client_of(gateway, "grace", "second").call(gateway.url, "studio__nap", {"seconds": 0})
    today = datetime.date.today()
    visit(page, "Audit")
    box(page, "Kind").select_option("Calls")
    for label, value, found in [
        ("Search", "DENY", formula),
        ("Agent", "Second", "grace"),
        ("Person", "grace", "grace"),
        ("Server", "annex", formula),
        ("Rule", "quiet", formula),
        ("Outcome", "denied", formula),
    ]:
        box(page, label).fill(value)
        expect(row(page, "grace" if found == formula else formula)).to_have_count(0)
        expect(row(page, found)).to_have_count(1)
        box(page, label).fill("")
    box(page, "To").fill(str(today - datetime.timedelta(days=2)))
    expect(page.get_by_text("No record matches")).to_be_visible()
    box(page, "To").fill(str(today))
    box(page, "From").fill(str(today - datetime.timedelta(days=1)))
    box(page, "Decision").select_option("deny")

    page.reload()
    expect(box(page, "Decision")).to_have_value("deny")
    expect(page.locator("tbody tr")).to_have_count(1)
    with page.expect_download() as saved:
        press(button(page, "Export CSV"))
    (record,) = csv.DictReader(saved.value.path().read_text("utf-8-sig").splitlines())
    assert (record["user"], record["arguments"]) == (f"'{formula}", '{"words":"hi"}')
    with page.expect_download() as saved:
        press(button(page, "Export JSON"))
    assert json.loads(saved.value.path().read_text())["user"] == formula
    press(button(page, "annex__shout"))
    expect(box(page, "Arguments")).to_contain_text('"words": "hi"')
    assert_accessible(page)


def test_older_records_begin_at_the_top_and_end_with_the_last(page: Page, gateway: Gateway) -> None:
    client = client_of(gateway, "busy")
    for _ in range(100):
        client.call(gateway.url, "studio__token")
    page.goto(f"{gateway.url}/#/audit?user=busy")
    expect(page.locator("tbody tr")).to_have_count(100)
    expect(button(page, "Older")).to_be_hidden()
    for _ in range(40):
        client.call(gateway.url, "studio__token")
    page.reload()
    button(page, "Older").click()
    expect(page.locator("tbody tr")).to_have_count(40)
    assert page.evaluate("scrollY") == 0
    press(button(page, "Newer"))
    expect(page.locator("tbody tr")).to_have_count(100)


def test_each_type_of_content_is_shown(page: Page) -> None:
    choose(page, "Tools", "studio__gallery")
    call(page)
    expect(box(page, "Result")).to_have_js_property(
        "textContent", "one\ntwo \u26a0\ufe0f \\u202ethree"
    )
    expect(page.locator(".output img")).to_have_js_property("naturalWidth", 48)
    expect(page.locator(".output audio")).to_be_visible()
    expect(box(page, "Resource")).to_have_text("Buy paint")
    expect(page.locator(".output")).to_contain_text("link studio://rooms/7")
    expect(box(page, "Structured content")).to_contain_text("12345678901234567890")
    assert_accessible(page)


def test_the_form_follows_the_schemas_of_the_python_sdk(page: Page) -> None:
    def expect_sent(*values: object) -> None:
        call(page)
        expect(box(page, "Result")).to_have_text(json.dumps(values))

    choose(page, "Tools", "studio__weather")
    box(page, "unit").select_option("celsius")
    box(page, "addr.city").fill("Oslo")
    box(page, "zip").fill("90210")
    expect_sent("celsius", {"city": "Oslo", "floor": 0}, "90210", "none", None)

    box(page, "addr.floor").fill("1.5")
    call(page)
    expect(page.get_by_text("addr.floor must be a whole number")).to_be_visible()
    box(page, "addr.floor").fill("2")
    box(page, "addr.city").fill("")
    box(page, "Type of zip").select_option("null")
    box(page, "Type of note").select_option("empty text")
    press(button(page, "Add an item to days"))
    box(page, "days[0]").fill("7")
    expect_sent("celsius", {"city": "", "floor": 2}, None, "", [7])
    assert_accessible(page)

    press(button(page, "Schema"))
    expect(box(page, "Input schema")).to_contain_text('"$ref": "#/$defs/Unit"')
    press(button(page, "JSON"))
    raw = box(page, "Arguments as JSON")
    raw.fill(raw.input_value().replace("celsius", "fahrenheit"))
    expect_sent("fahrenheit", {"city": "", "floor": 2}, None, "", [7])


def test_lists_of_types_and_circular_schemas_make_a_form(page: Page) -> None:
    schema = {
        "type": "object",
        "properties": {
            "zip": {"type": ["string", "null"]},
            "tree": {"$ref": "#"},
            "loop": {"$ref": "#/properties/loop"},
            "odd": {"$ref": "#/%", "anyOf": 3, "type": []},
        },
    }
    page.evaluate(
        """async (schema) => {
          const { schemaFields } = await import("./dashboard/form.js");
          window.editor = schemaFields(schema);
          document.querySelector("main").append(editor.element);
        }""",
        schema,
    )
    box(page, "tree.zip").fill("90210")
    box(page, "loop").fill("[1.50]")
    assert page.evaluate("editor.read()") == '{"tree":{"zip":"90210"},"loop":[1.50]}'


@pytest.mark.parametrize(
    ("tool", "label", "answer"),
    [
        ("elicit", "name", "Ada"),
        ("sample", "The model's answer", "Me"),
        ("roots", "Roots", "file:///a"),
    ],
)
def test_a_tools_question_is_answered(page: Page, tool: str, label: str, answer: str) -> None:
    choose(page, "Tools", f"questions__{tool}")
    call(page)
    box(page, label).fill(answer)
    press(button(page, "Answer"))
    expect(box(page, "Result")).to_contain_text(answer)


def test_a_result_is_kept_while_its_caller_approves_it(page: Page) -> None:
    choose(page, "Tools", "desk__refund")
    box(page, "order").fill("7")
    call(page)
    visit(page, "Approvals")
    press(button(page, "Approve desk__refund"))
    expect(page.get_by_text("desk__refund has ended")).to_be_visible()
    visit(page, "Tools")
    expect(box(page, "Result")).to_have_text("Refunded order 7")


def test_a_cancelled_call_stops_waiting(page: Page, gateway: Gateway) -> None:
    choose(page, "Tools", "desk__refund")
    box(page, "order").fill("8")
    call(page)
    expect(page).to_have_title("(1) mcpool")
    press(button(page, "Cancel the call"))
    expect(page.get_by_text("You cancelled")).to_be_visible()
    eventually(lambda: not waiting(gateway))


def test_resources_are_read_and_prompts_are_got(page: Page) -> None:
    choose(page, "Resources", "notes")
    press(button(page, "Read"))
    expect(box(page, "Resource")).to_have_text("Buy paint")
    choose(page, "Resources", "rooms")
    box(page, "URI").fill(box(page, "URI").input_value().replace("{number}", "7"))
    press(button(page, "Read"))
    expect(box(page, "Resource")).to_have_text("Room 7 is free")
    choose(page, "Prompts", "studio__critique")
    box(page, "work").fill("my sketch")
    press(button(page, "Get"))
    expect(box(page, "Result")).to_have_text("What do you think of my sketch?")


def test_a_hung_or_dead_gateway_is_not_shown_as_well(browser: Browser, tmp_path: Path) -> None:
    own = Gateway("", tmp_path / "mcpool.json", tmp_path / "home")
    studio = sdk_server("studio.py")
    own.config.write_text(json.dumps({"audit": False, "mcp_servers": {"studio": studio}}))
    command = own.command("serve", "--listen", "127.0.0.1:0")
    with (
        running(command, tmp_path / "log", own.env) as (process, url),
        signed_in(browser, url) as page,
    ):
        banner = page.get_by_text("The gateway has not answered")
        visit(page, "Audit")
        expect(page.get_by_text("Audit is off")).to_be_visible()
        visit(page, "Servers")
        expect(page.locator(".tiles")).to_contain_text("1 connected")
        process.send_signal(signal.SIGSTOP)
        try:
            page.set_viewport_size({"width": 360, "height": 400})
            page.mouse.wheel(0, 2000)
            expect(banner).to_be_in_viewport()
            expect(page.locator(".tiles")).not_to_contain_text("1 connected")
            expect(row(page, "studio").locator(".badge")).to_have_text("unknown")
        finally:
            process.send_signal(signal.SIGCONT)
        expect(banner).to_be_hidden()

        page.goto(f"{url}/#/tools?name=studio__nap")
        box(page, "seconds").fill("60")
        call(page)
        started = Gateway(url, own.config, own.home)
        eventually(lambda: admin(started, "GET", "/v1/status")["servers"][0]["calls_in_flight"])
        process.kill()
        expect(page.get_by_text("The call may have run")).to_be_visible()
        expect(banner).to_be_visible()


def test_only_a_credential_for_the_api_signs_in(browser: Browser, gateway: Gateway) -> None:
    session = admin(gateway, "POST", "/v1/sessions", {"agent": "default"})["token"]
    key = admin(gateway, "POST", "/v1/keys", {"agent": "default"})["token"]
    with tab(browser, mcpool(gateway, "dashboard")["url"]) as page:
        press(button(page, "Sign out"))
        for wrong in ["wrong", f"\u201c{ADMIN_TOKEN}\u201d", session, key]:
            paste_token(page, wrong)
            expect(page.locator(".sign-in .problem")).to_be_visible()
            expect(page.get_by_role("navigation")).to_be_hidden()
            assert page.evaluate("sessionStorage.length") == 0
        assert_accessible(page)
        paste_token(page, ADMIN_TOKEN)
        expect(row(page, "desk")).to_be_visible()
        page.goto(f"{gateway.url}/#pins")
        expect(page.get_by_role("heading", level=1)).to_have_text("Pins")


def test_a_shared_servers_log_is_shown_under_each_agent(page: Page, gateway: Gateway) -> None:
    for agent in ["default", "second"]:
        page.goto(f"{gateway.url}/#/server?agent={agent}&name=studio&tab=Log")
        expect(page.get_by_text(f"A server of the agent {agent}")).to_be_visible()
        expect(page.get_by_label("What studio wrote")).to_contain_text("The studio is open")


def test_a_shortened_tool_is_found_by_its_own_name(page: Page) -> None:
    visit(page, "Tools")
    search = box(page, "Search tools")
    search.fill("measure_the_distance_between_the_easel_and_the_north_window_in_metres")
    expect(page.locator(".picker li")).to_have_count(1)
    search.fill("nothing like it")
    expect(page.get_by_text("No tool matches")).to_be_visible()


def test_calls_are_listed_and_plotted_as_they_happen(page: Page, gateway: Gateway) -> None:
    with page.expect_response(re.compile("/v1/calls")):
        visit(page, "Calls")
    client = client_of(gateway, "lin")
    client.call(gateway.url, "studio__nap", {"seconds": 0.3})
    client.call(gateway.url, "desk__lookup", {"order": "no number"})
    box(page, "Search calls").fill("lin")
    expect(row(page, "studio__nap")).to_contain_text(re.compile(r"lin.*allow.*ok.*\d m?s"))
    expect(row(page, "desk__lookup")).to_contain_text("error")
    visit(page, "Servers")
    expect(page.get_by_role("img", name="Latency").locator(".line").first).to_be_attached()


def test_a_call_is_tried_against_the_rules(page: Page) -> None:
    visit(page, "Rules")
    expect(page.get_by_role("listitem").filter(has_text="refunds")).to_contain_text("Money.")
    box(page, "Name").fill("annex__shout")
    for words, verdict in [("", "allow"), ("hi", "denyby the rule quiet")]:
        box(page, "Arguments").fill(json.dumps({"words": words}))
        press(button(page, "Test"))
        expect(box(page, "Verdict")).to_contain_text(verdict)
    assert_accessible(page)


def test_a_killed_server_is_seen_to_recover(page: Page, gateway: Gateway) -> None:
    def desk() -> Json:
        rows = admin(gateway, "GET", "/v1/status")["servers"]
        return dict(next(it for it in rows if it["name"] == "desk"))

    open_server(page, "desk")
    copy = box(page, "Copies")
    expect(copy.locator(".badge")).to_have_text("connected")
    before = desk()
    os.kill(before["pid"], signal.SIGKILL)
    expect(copy).to_contain_text(f"{before['restarts'] + 1} restart")
    expect(copy.locator(".badge")).to_have_text("connected")
    expect(copy).to_contain_text(f"pid {desk()['pid']}")
    expect(copy).to_contain_text("Earlier: its process")
