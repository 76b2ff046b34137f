"""The commands of daily upkeep, on real servers and a local MCP registry."""

import os
import shlex
from collections.abc import Iterator
from urllib.parse import unquote

import pytest

from harness import servers
from harness.desktop import CONFIG, Desktop, eventually, wait_for_end
from harness.mocks import Request, Response, mock
from harness.processes import listening
from harness.raw import Json

OFFICIAL = "io.modelcontextprotocol.registry/official"


def entry(desktop: Desktop, name: str) -> Json:
    return dict(next(it for it in desktop.report("list")["servers"] if it["name"] == name))


def test_servers_are_listed_switched_and_changed_without_starting(desktop: Desktop) -> None:
    desktop.mcpool(
        "add", "notes", "--no-check", "--", desktop.server["command"], *desktop.server["args"]
    )
    desktop.mcpool("disable", "notes")
    assert desktop.mcpool("list").splitlines()[1].split()[:2] == ["notes", "off"]
    desktop.mcpool("enable", "notes")
    desktop.mcpool("set", "notes", "timeout=2m", 'tools.exclude=["erase"]', "env.PORT=80")
    changed = entry(desktop, "notes")
    assert (changed["enabled"], changed["timeout"]) == (True, 120)
    assert not desktop.events("start")
    assert "erase" not in desktop.mcpool("tools")

    written = (desktop.home / CONFIG).read_text()
    assert "did you mean `timeout`" in desktop.mcpool("set", "notes", "timout=1", code=2)
    assert "it has notes" in desktop.mcpool("disable", "notes", "nots", code=2)
    assert (desktop.home / CONFIG).read_text() == written
    assert desktop.mcpool("config", "path").strip() == str(desktop.home / CONFIG)


def test_config_edit_checks_what_the_editor_saved(desktop: Desktop) -> None:
    command = [os.environ["MCPOOL_BIN"], "config", "edit"]
    desktop.run(command, {"EDITOR": "echo '  a: {command: sh}' >>"})
    assert entry(desktop, "a")["command"] == "sh"
    broken = desktop.run(command, {"EDITOR": "echo 'polices: []' >>"}, code=2)
    assert "policies" in broken.stderr


def test_add_tries_the_server(desktop: Desktop) -> None:
    line = [desktop.server["command"], *desktop.server["args"]]
    assert "has 3 tools" in desktop.mcpool("add", "notes", "--", *line)
    assert "does not work yet" in desktop.mcpool("add", "broken", "--", "no-such-program")


def test_a_stored_secret_fills_a_variable_and_is_in_no_file(desktop: Desktop) -> None:
    desktop.configure({"notes": desktop.server | {"env": {"KEY": "${NOTES_KEY}"}}})
    desktop.mcpool("secret", "set", "NOTES_KEY", stdin="first-value\r\n")
    assert desktop.report("secret", "list") == {"secrets": ["NOTES_KEY"]}
    files = [path for path in desktop.home.rglob("*") if path.is_file()]
    assert not [path for path in files if b"first-value" in path.read_bytes()]
    client = desktop.connect("--server", "notes")
    assert desktop.witness(client)["env"]["KEY"] == "first-value"

    desktop.mcpool("secret", "set", "NOTES_KEY", stdin="second-value")
    eventually(lambda: desktop.witness(client)["env"]["KEY"] == "second-value")
    desktop.mcpool("secret", "remove", "NOTES_KEY")
    assert "no secret" in desktop.mcpool("secret", "remove", "NOTES_KEY", code=2)
    assert "hunter2" not in desktop.mcpool("secret", "set", "KEY=hunter2", code=2)


def test_a_real_servers_tools_resources_and_prompts_can_be_looked_at(desktop: Desktop) -> None:
    desktop.configure({"all": servers.published(desktop.home)["everything"]})
    described = desktop.mcpool("tools", "all__get-sum")
    assert "required" in described and "number" in described
    example = shlex.split(described.partition("Example:")[2])
    assert "2" in desktop.mcpool(*example[1:])

    uri = desktop.mcpool("resources").splitlines()[1].split()[0]
    assert desktop.report("read", uri)["contents"][0]["text"][:40] in desktop.mcpool("read", uri)
    assert "city [state]" in desktop.mcpool("prompts")
    assert "Lyon" in desktop.mcpool("prompt", "all__args-prompt", "city=Lyon")
    assert "`mcpool prompts`" in desktop.mcpool("prompt", "all__none", code=2)


def test_status_shows_each_copy_and_stop_and_restart_act_on_it(desktop: Desktop) -> None:
    desktop.configure({"notes": desktop.server})
    shop, blog = (
        desktop.connect("--server", "notes", cwd=desktop.folder(it)) for it in ["shop", "blog"]
    )
    pids = [desktop.witness(client)["pid"] for client in [shop, blog]]
    copies = {it.get("pid"): it for it in desktop.report("status")["servers"]}
    for pid, project in zip(pids, ["shop", "blog"], strict=True):
        assert copies[pid]["project"] == str(desktop.home / project)
        assert copies[pid]["clients"] == ["editor"] and copies[pid]["memory_bytes"] > 1 << 20

    for command in [("stop", "notes"), ("restart", "notes"), ("restart",)]:
        before = desktop.witness(shop)["pid"]
        desktop.mcpool(*command)
        wait_for_end(before)
    assert desktop.witness(shop)["cwd"] == str(desktop.project)


def test_bash_completes_the_names_of_servers_and_tools(desktop: Desktop) -> None:
    desktop.configure({"notes": desktop.server})
    desktop.mcpool("tools")

    def completions(*words: str) -> list[str]:
        script = """source <("$0" completions bash); COMP_WORDS=(mcpool "$@"); COMP_CWORD=$#
            _mcpool_with_names "$0" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
            echo "${COMPREPLY[*]}" """
        return desktop.run(["bash", "-c", script, os.environ["MCPOOL_BIN"], *words]).stdout.split()

    assert completions("disable", "n") == completions("stdio", "--server", "") == ["notes"]
    assert completions("call", "notes__r") == ["notes__report"]
    assert len(desktop.events("start")) == 1


def listed(name: str, status: str = "active", **members: object) -> Json:
    server = {"name": name, "version": "1.2.0", "description": "Keeps notes.", **members}
    return {"server": server, "_meta": {OFFICIAL: {"status": status}}}


PACKAGE = {
    "registryType": "npm",
    "identifier": "@example/notes",
    "version": "1.2.0",
    "transport": {"type": "stdio"},
    "packageArguments": [{"type": "named", "name": "--home", "value": "${AWS_PROFILE}"}],
    "environmentVariables": [{"name": "NOTES_KEY", "isRequired": True}, {"name": "OPTIONAL"}],
}
REMOTE = {
    "type": "streamable-http",
    "url": "http://127.0.0.1:1/{tenant}/mcp",
    "variables": {"tenant": {"isRequired": True}},
}
ROWS = [
    listed("com.example/notes", packages=[PACKAGE]),
    listed("com.example/notes-cloud", remotes=[REMOTE], description="Hosted.\x1b[2J"),
    listed("com.example/notes-spam", "deleted", packages=[PACKAGE]),
    listed("com.example/flag", packages=[PACKAGE | {"identifier": "--call=evil"}]),
]


def registry(request: Request) -> Response:
    """Gives one server to a page."""
    if request.path == "/v0.1/servers":
        found = [row for row in ROWS if request.query["search"] in row["server"]["name"]]
        at = int(request.query.get("cursor", 0))
        metadata = {"nextCursor": str(at + 1)} if at + 1 < len(found) else {}
        return Response(200, {"servers": found[at : at + 1], "metadata": metadata})
    name = unquote(request.path.split("/")[3])
    return next((Response(200, it) for it in ROWS if it["server"]["name"] == name), Response(404))


@pytest.fixture
def with_registry(desktop: Desktop) -> Iterator[None]:
    with mock(registry) as served:
        desktop.write(CONFIG, f"osv: false\nregistry: {{url: '{served.origin}'}}\n")
        yield


@pytest.mark.usefixtures("with_registry")
def test_search_reads_every_page_and_leaves_out_what_was_deleted(desktop: Desktop) -> None:
    found = desktop.report("search", "notes")["servers"]
    assert [it["name"] for it in found] == ["com.example/notes", "com.example/notes-cloud"]
    table = desktop.mcpool("search", "Notes", "hosted")
    assert "notes-cloud" in table and "Keeps" not in table and "\x1b" not in table


@pytest.mark.usefixtures("with_registry")
def test_a_listed_server_is_shown_and_runs_only_if_agreed(desktop: Desktop) -> None:
    npx = desktop.folder("bin") / "npx"
    line = shlex.join([desktop.server["command"], *desktop.server["args"]])
    npx.write_text(f'#!/bin/sh\necho "$@" >arguments\nexec {line}\n')
    npx.chmod(0o755)
    add = [os.environ["MCPOOL_BIN"], "add", "--from-registry", "com.example/notes"]
    env = {"PATH": str(npx.parent), "NOTES_KEY": "key"}

    shown = desktop.run(add, env).stderr
    assert "npx -y @example/notes@1.2.0" in shown and "secret set NOTES_KEY" in shown
    assert not desktop.events("start")
    assert "has 3 tools" in desktop.run([*add, "--yes", "--replace"], env).stderr
    arguments = (desktop.project / "arguments").read_text().split()
    assert arguments == ["-y", "@example/notes@1.2.0", "--home", "${AWS_PROFILE}"]


@pytest.mark.usefixtures("with_registry")
def test_a_listed_endpoint_is_added_and_unusable_listings_are_refused(desktop: Desktop) -> None:
    desktop.mcpool("add", "cloud", "--from-registry", "com.example/notes-cloud")
    assert entry(desktop, "cloud")["url"] == "http://127.0.0.1:1/${CLOUD_TENANT}/mcp"
    for name, cause, code in [
        ("notes-spam", "taken off", 1),
        ("flag", "by hand", 1),
        ("none", "no server", 2),
    ]:
        assert cause in desktop.mcpool("add", "--from-registry", f"com.example/{name}", code=code)


def test_the_service_is_a_sound_unit_that_serves(desktop: Desktop) -> None:
    systemctl = desktop.folder("bin") / "systemctl"
    systemctl.write_text('#!/bin/sh\necho "$@" >>"$HOME/asked"\n')
    systemctl.chmod(0o755)
    desktop.write("100% mine.yaml", {"mcp_servers": {"notes": desktop.server}})
    service, env = [os.environ["MCPOOL_BIN"], "service"], {"PATH": str(systemctl.parent)}
    desktop.run([*service, "install", "--listen=127.0.0.1:0", "-c", "../100% mine.yaml"], env)

    unit = desktop.home / ".config/systemd/user/mcpool.service"
    runtime = {"XDG_RUNTIME_DIR": str(desktop.folder("run"))}
    assert (
        "mcpool.service"
        not in desktop.run(["systemd-analyze", "--user", "verify", str(unit)], runtime).stderr
    )
    line = unit.read_text().partition("ExecStart=:")[2].splitlines()[0].replace("%%", "%")
    with listening(shlex.split(line), desktop.home / "log", desktop.env):
        assert desktop.report("status")["servers"][0]["name"] == "notes"

    desktop.run([*service, "uninstall"], env)
    asked = (desktop.home / "asked").read_text().splitlines()
    assert asked[1:] == ["--user enable --now mcpool", "--user disable --now mcpool"]
    assert "systemctl" in desktop.run([*service, "install"], {"PATH": "/nowhere"}, code=1).stderr
    assert not unit.exists()
