"""A server behind `mcpool stdio` gets what its editor gave it, and nothing from another."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness.desktop import CONFIG, Desktop, eventually, wait_for_end
from harness.processes import NODE_BIN
from harness.raw import Json, failure, text

NOTES = ("--server", "notes")
OWN_NAMES = ["erase", "find.all-notes", "report"]


def uris(record: Json) -> list[str]:
    return [root["uri"] for root in record["roots"]]


@pytest.mark.parametrize("flags", [(), ("--no-daemon",)])
def test_one_server_is_served_as_it_is_under_the_rules(desktop: Desktop, flags: tuple[str]) -> None:
    rule = {"name": "keep", "tools": ["notes__erase"], "when": "has(args.text)", "action": "deny"}
    desktop.configure({"notes": desktop.server, "other": {"command": "false"}}, policies=[rule])
    client = desktop.connect(*NOTES, *flags)
    assert client.greeting["serverInfo"] == {"name": "witness", "version": "1"}
    assert client.greeting["instructions"] == "Report before you erase."
    assert list(client.greeting["capabilities"]) == ["tools"]
    assert client.tools() == ["report", "erase", "find.all-notes"]
    assert text(client.call("find.all-notes")) == "witnessed"
    assert failure(client.call("erase", text="all")) == "denied"
    assert not desktop.events("erase")


def test_a_real_server_has_the_same_lists_as_without_mcpool(desktop: Desktop) -> None:
    program = str(NODE_BIN / "mcp-server-everything")
    desktop.configure({"everything": {"command": program}})
    direct = desktop.connect(command=[program])
    pointed = desktop.connect("--server", "everything")
    assert pointed.greeting["instructions"] == direct.greeting["instructions"]
    for method in ["prompts/list", "resources/list", "resources/templates/list"]:
        assert pointed.request(method) == direct.request(method)
    (first, *_) = direct.request("resources/list")["result"]["resources"]
    read = {"uri": first["uri"]}
    assert pointed.request("resources/read", read) == direct.request("resources/read", read)
    assert set(direct.tools()) <= set(pointed.tools())


def test_every_way_to_a_server_shares_its_process(desktop: Desktop) -> None:
    narrow = {
        "servers": ["notes"],
        "policies": [{"name": "no", "tools": ["*erase"], "action": "deny"}],
    }
    desktop.configure({"notes": desktop.server}, agents={"narrow": narrow})
    desktop.witness(desktop.connect(*NOTES))
    desktop.witness(desktop.connect(), "notes__report")
    desktop.witness(desktop.connect("--agent", "narrow"), "notes__report")
    desktop.mcpool("call", "notes__report")
    assert len(desktop.events("report")) == 4 and len(desktop.events("start")) == 1


def test_an_unknown_server_is_named(desktop: Desktop) -> None:
    desktop.configure({"notes": desktop.server})
    assert "nots" in desktop.mcpool("stdio", "--server", "nots", code=2)


def test_clients_share_a_process_only_if_their_roots_agree(desktop: Desktop) -> None:
    desktop.configure({"notes": desktop.server})
    shop, docs = desktop.project, desktop.folder("docs")
    first, same, wider = (
        desktop.connect(*NOTES, roots=it) for it in [[shop], [shop], [shop, docs]]
    )
    rootless = desktop.connect(*NOTES)
    records = [desktop.witness(client) for client in [first, same, wider, rootless, first]]
    assert [it["roots"] and uris(it) for it in records] == [
        [shop.as_uri()],
        [shop.as_uri()],
        [shop.as_uri(), docs.as_uri()],
        None,
        [shop.as_uri()],
    ]
    assert records[0]["pid"] == records[1]["pid"] == records[4]["pid"]
    assert len({it["pid"] for it in records}) == 3

    same.roots = [docs]
    same.send(method="notifications/roots/list_changed")
    assert uris(desktop.witness(same)) == [docs.as_uri()]
    assert uris(desktop.witness(first)) == [shop.as_uri()]


def test_the_filesystem_server_without_arguments_serves_the_project(desktop: Desktop) -> None:
    desktop.configure({"files": {"command": str(NODE_BIN / "mcp-server-filesystem")}})
    for name in ["shop", "blog"]:
        project = desktop.folder(name)
        client = desktop.connect("--server", "files", cwd=project, roots=[project])
        allowed = text(client.call("list_allowed_directories")).splitlines()[1:]
        assert allowed == [str(project)]


def test_one_clients_account_never_serves_anothers_calls(desktop: Desktop) -> None:
    desktop.configure({"notes": desktop.server | {"inherit_env": True}})
    envs = [{"TERM": "one"}, {"TERM": "two"}, {"AWS_PROFILE": "production"}, {"SOME_TOKEN": "t"}]
    records = [desktop.witness(desktop.connect(*NOTES, env=env)) for env in envs]
    assert records[0]["pid"] == records[1]["pid"] and len({it["pid"] for it in records}) == 3
    assert [it["env"]["AWS_PROFILE"] for it in records[1:]] == ["staging", "production", "staging"]
    assert [it["env"].get("SOME_TOKEN") for it in records] == [None, None, None, "t"]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (False, set()),
        (["AWS_*"], {"AWS_PROFILE"}),
        (["*", "!aws_*"], {"KUBECONFIG"}),
        (True, {"AWS_PROFILE", "KUBECONFIG"}),
    ],
)
def test_inherit_env_selects_variables(
    desktop: Desktop, setting: object, expected: set[str]
) -> None:
    desktop.configure({"notes": desktop.server | {"inherit_env": setting}})
    harmless = {"NODE_EXTRA_CA_CERTS": "/etc/ca.pem", "DISPLAY": ":0"}
    client = desktop.connect(*NOTES, env={"MCPOOL_ADMIN_TOKEN": "a" * 40, **harmless})
    env = desktop.witness(client)["env"]
    assert {"AWS_PROFILE", "KUBECONFIG", "MCPOOL_ADMIN_TOKEN"} & set(env) == expected
    assert harmless.items() <= env.items()


@pytest.mark.parametrize(
    "folder",
    [
        ".nvm/versions/node/v22.1.0/bin",
        ".local/share/fnm/node-versions/v22.1.0/installation/bin",
        ".volta/bin",
        ".asdf/shims",
        ".local/share/mise/shims",
    ],
)
def test_a_version_managers_launcher_is_found(desktop: Desktop, folder: str) -> None:
    launcher = desktop.folder(folder) / "npx"
    launcher.write_text(f'#!/bin/sh\nexec {desktop.server["command"]} "$@"\n')
    launcher.chmod(0o755)
    desktop.configure({"notes": desktop.server | {"command": "npx"}})
    client = desktop.connect(*NOTES, env={"PATH": str(desktop.folder("empty"))})
    assert str(launcher.parent) in desktop.witness(client)["env"]["PATH"]


def test_each_projects_server_stays_with_its_project(desktop: Desktop) -> None:
    desktop.write(".claude.json", {"numStartups": 1})
    teams = {}
    for name in ["shop", "blog"]:
        teams[name] = {"mcpServers": {"db": desktop.server | {"env": {"DATABASE": name}}}}
        desktop.write(f"{name}/.mcp.json", teams[name])
        desktop.mcpool("import", "--point", str(desktop.home / name / ".mcp.json"))
    for name in ["shop", "blog"]:
        project = desktop.folder(name)
        assert desktop.read(f"{name}/.mcp.json") == teams[name]
        entry = desktop.read(".claude.json")["projects"][str(project)]["mcpServers"]["db"]
        pointed = desktop.connect(*entry["args"][1:], cwd=project)
        assert desktop.witness(pointed)["env"]["DATABASE"] == name
        merged = desktop.connect(cwd=desktop.folder(f"{name}/src"))
        assert desktop.witness(merged, "db__report")["env"]["DATABASE"] == name
        assert len(merged.tools()) == len(OWN_NAMES)
    assert desktop.connect(cwd=desktop.folder("elsewhere")).tools() == []


def test_a_new_directory_lists_from_the_cache_and_starts_nothing(desktop: Desktop) -> None:
    desktop.configure({"notes": desktop.server})
    assert sorted(desktop.connect(*NOTES).tools()) == OWN_NAMES
    worktree = desktop.folder("worktree")
    client = desktop.connect(*NOTES, cwd=worktree)
    assert client.greeting["instructions"] and sorted(client.tools()) == OWN_NAMES
    assert len(desktop.events("start")) == 1
    assert desktop.witness(client)["cwd"] == str(worktree)


def test_a_hung_server_delays_no_handshake_and_is_announced_when_it_answers(
    desktop: Desktop,
) -> None:
    desktop.write("ledger.jsonl.hangs", "")
    desktop.configure(
        {"notes": desktop.server | {"connect_timeout": 3600}}, startup_wait=0.2, daemon={}
    )
    client = desktop.connect()
    assert client.tools() == []
    (desktop.home / "ledger.jsonl.hangs").unlink()
    eventually(lambda: "notifications/tools/list_changed" in client.notifications)
    assert "notes__report" in client.tools()


def test_a_server_that_hung_before_is_not_waited_for(desktop: Desktop) -> None:
    desktop.write("ledger.jsonl.hangs", "")
    notes = {"notes": desktop.server | {"connect_timeout": 3600}}
    desktop.configure(notes, startup_wait=0.2, daemon={})
    assert desktop.connect().tools() == []
    desktop.cleanup.close()
    desktop.cleanup.callback(desktop.mcpool, "stop")
    desktop.configure(notes, startup_wait=3600, daemon={})
    assert desktop.connect().tools() == []


def test_an_idle_server_sleeps_and_wakes_when_called(desktop: Desktop) -> None:
    desktop.configure({"notes": desktop.server}, daemon={"idle_sleep": 0.3})
    client = desktop.connect(*NOTES)
    first = desktop.witness(client)["pid"]
    wait_for_end(first)
    assert sorted(client.tools()) == OWN_NAMES
    assert desktop.witness(client)["pid"] != first


def test_a_login_secret_reaches_a_server_with_a_bare_command(desktop: Desktop) -> None:
    python = Path(desktop.server["command"])
    auth = {"type": "secret", "variable": "NOTES_KEY"}
    desktop.configure({"notes": desktop.server | {"command": python.name, "auth": auth}})
    desktop.mcpool("login", "notes", stdin="stored-key\n")
    client = desktop.connect(*NOTES, env={"PATH": str(python.parent)})
    assert desktop.witness(client)["env"]["NOTES_KEY"] == "stored-key"


def test_an_editor_keeps_mcpool_when_an_upgrade_removes_the_old_binary(desktop: Desktop) -> None:
    desktop.configure({"notes": desktop.server})
    old, link = desktop.folder("cellar/1") / "mcpool", desktop.folder("bin") / "mcpool"
    shutil.copy(os.environ["MCPOOL_BIN"], old)
    link.symlink_to(old)
    desktop.write(
        ".cursor/mcp.json", {"mcpServers": {"more": desktop.server | {"env": {"A": "b"}}}}
    )
    desktop.run([str(link), "import", "--point"])
    assert desktop.read(".cursor/mcp.json")["mcpServers"]["more"]["command"] == str(link)

    client = desktop.connect(*NOTES, command=[str(link), "stdio"])
    first = desktop.witness(client)["pid"]
    link.unlink()
    link.symlink_to(old.rename(desktop.folder("cellar/2") / "mcpool"))
    desktop.mcpool("stop")
    assert desktop.witness(client)["pid"] != first


def editor_findings(desktop: Desktop, code: int) -> list[str]:
    editors = desktop.report("doctor", code=code)["editors"]
    return [finding["kind"] for editor in editors for finding in editor["findings"]]


def test_the_doctor_runs_the_editors_entries(desktop: Desktop) -> None:
    desktop.write(".cursor/mcp.json", {"mcpServers": {"notes": desktop.server}})
    desktop.mcpool("import", "--point")
    assert [it["tools"] for it in desktop.report("doctor")["editors"]] == [len(OWN_NAMES)]

    pointed = desktop.read(".cursor/mcp.json")
    moved = json.dumps(pointed).replace(os.environ["MCPOOL_BIN"], "/gone/mcpool")
    desktop.write(".cursor/mcp.json", moved)
    assert editor_findings(desktop, 1) == ["editor_program"]
    desktop.mcpool("import", "--point")
    assert desktop.read(".cursor/mcp.json") == pointed

    desktop.mcpool("disable", "notes")
    assert "Its server is disabled." in desktop.mcpool("doctor")
    desktop.configure({"notes": {"command": "false"}})
    assert "Its server is down." in desktop.mcpool("doctor", code=1)
    desktop.mcpool("remove", "notes")
    assert editor_findings(desktop, 1) == ["editor"]
    assert "Its server is not in the config." in desktop.mcpool("doctor", code=1)


def test_the_single_form_lists_what_it_voids_and_can_be_converted(desktop: Desktop) -> None:
    path = ".config/opencode/opencode.json"
    entry = {"type": "local", "command": [desktop.server["command"], *desktop.server["args"]]}
    original = {"mcp": {"notes": entry}, "permission": {"notes_erase": "ask"}}
    desktop.write(path, original)
    assert "notes_erase" in desktop.mcpool("import", "--point", "--single")
    assert list(desktop.read(path)["mcp"]) == ["mcpool"]
    assert editor_findings(desktop, 0) == ["single_entry"]

    desktop.mcpool("import", "--point")
    (converted,) = desktop.read(path)["mcp"].items()
    assert converted[0] == "notes" and converted[1]["command"][1:] == ["stdio", *NOTES]
    assert editor_findings(desktop, 0) == []
    for _ in range(2):
        desktop.mcpool("import", "--undo")
    assert desktop.read(path) == original


def test_undo_keeps_a_server_that_no_program_has_any_more(desktop: Desktop) -> None:
    desktop.write(".claude.json", {"mcpServers": {"notes": desktop.server}})
    desktop.mcpool("import", "--point", "--single")
    desktop.write(
        ".claude.json", {"mcpServers": {"mcpool": {"command": "mcpool", "args": ["stdio"]}}}
    )
    assert "notes" in desktop.mcpool("import", "--undo")
    assert "witness.py" in (desktop.home / CONFIG).read_text()


@pytest.mark.parametrize(
    ("settings", "is_teams"),
    [
        ({"disabledMcpjsonServers": ["notes"]}, True),
        ({"deniedMcpServers": [{"serverCommand": ["notes-mcp", "--all"]}]}, False),
        ({"allowedMcpServers": [{"serverCommand": ["notes-mcp", "--all"]}]}, False),
    ],
)
def test_an_entry_stays_if_claudes_rules_would_no_longer_match(
    desktop: Desktop, settings: Json, is_teams: bool
) -> None:
    servers = {"mcpServers": {"notes": {"command": "notes-mcp", "args": ["--all"]}}}
    state = {"numStartups": 1} if is_teams else servers
    desktop.write(".claude.json", state)
    desktop.write("shop/.mcp.json", servers)
    desktop.write(".claude/settings.json", settings)
    assert "not pointed" in desktop.mcpool(
        "import", "--point", *([".mcp.json"] if is_teams else [])
    )
    assert desktop.read(".claude.json") == state


def test_a_teams_change_replaces_the_imported_server(desktop: Desktop) -> None:
    desktop.write(".claude.json", {"numStartups": 1})
    for version in ["old", "new"]:
        desktop.write(
            "shop/.mcp.json", {"mcpServers": {"db": desktop.server | {"env": {"V": version}}}}
        )
        if version == "new":
            assert editor_findings(desktop, 0) == ["editor_outdated"]
        desktop.mcpool("import", "--point", ".mcp.json")
    assert [it["name"] for it in desktop.report("list")["servers"]] == ["db"]
    assert desktop.witness(desktop.connect("--server", "db"))["env"]["V"] == "new"
    assert editor_findings(desktop, 0) == []
    desktop.write("shop/.mcp.json", {"mcpServers": {}})
    assert editor_findings(desktop, 0) == ["editor_outdated"]


def test_a_pointed_server_starts_without_a_variable_as_it_did(desktop: Desktop) -> None:
    notes = desktop.server | {"env": {"EXTRA": "${NOT_SET}"}}
    desktop.write(".claude.json", {"mcpServers": {"notes": notes}})
    assert "NOT_SET" in desktop.mcpool("import", "--point")
    assert "EXTRA" not in desktop.witness(desktop.connect(*NOTES))["env"]
    desktop.mcpool("secret", "set", "NOT_SET", stdin="stored")
    assert desktop.witness(desktop.connect(*NOTES, env={"NOT_SET": "own"}))["env"]["EXTRA"] == "own"
