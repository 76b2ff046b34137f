"""Five real agents see the same before `import --point`, after it, and after `--undo`."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.desktop import CONFIG, Desktop, eventually
from harness.editors import EDITORS, PROMPT, Editor
from harness.mocks import mock
from harness.model import Model
from harness.raw import Json

# These name one process or one conversation, so they differ between any two runs.
PER_RUN = ("_PID", "_SESSION_ID", "_THREAD_ID", "CLAUDE_CODE_MESSAGING_", "CLAUDE_CODE_CHILD_")
# OpenCode sets this in its first run alone.
FIRST_RUN = "npm_config_user_agent"


@pytest.fixture(autouse=True)
def only_loopback() -> None:
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, f"run this with `scripts/interop editors`, not on {socket.if_nameindex()}"


@dataclass(frozen=True)
class Observed:
    offered: list[Json]
    allowed_calls: int
    denied_calls: int
    has_instructions: bool
    roots: object
    cwd: str
    env: dict[str, str]


def converse(desktop: Desktop, editor: Editor, env: dict[str, str], model: Model) -> None:
    model.offered.clear()
    desktop.run([*editor.command, PROMPT], env)


def observe(desktop: Desktop, editor: Editor, env: dict[str, str], model: Model) -> Observed:
    desktop.ledger.unlink(missing_ok=True)
    converse(desktop, editor, env, model)
    reports = desktop.events("report")
    assert reports and "witnessed" in model.transcript, model.transcript[-3000:]
    given = reports[0]["env"]
    given.pop(FIRST_RUN, None)
    # mcpool adds the folder of the server's program to `PATH`. hermes adds that of what it runs.
    added = {str(Path(it).parent) for it in [desktop.server["command"], os.environ["MCPOOL_BIN"]]}
    given["PATH"] = ":".join(it for it in given["PATH"].split(":") if it not in added)
    return Observed(
        offered=[
            tool
            for tool in model.offered[0]
            if "notes" in tool.get("function", tool).get("name", "")
        ],
        allowed_calls=len(reports),
        denied_calls=len(desktop.events("erase")),
        has_instructions="Report before you erase." in model.transcript,
        roots=reports[0]["roots"],
        cwd=reports[0]["cwd"],
        env={name: it for name, it in given.items() if not any(part in name for part in PER_RUN)},
    )


@pytest.mark.parametrize("editor", EDITORS.values(), ids=str)
def test_pointing_and_undoing_change_nothing_that_the_editor_sees(
    desktop: Desktop, editor: Editor
) -> None:
    model = Model(editor.tool_name.format, ["report", "erase"])
    with mock(model) as api:
        env = editor.configure(desktop, api.origin)
        before = observe(desktop, editor, env, model)
        assert before.offered and before.denied_calls == 0 and before.env["NOTES"] == "mine"

        desktop.mcpool("import", "--point")
        # The first run starts the server to list it. The second lists from the cache.
        for _ in range(2):
            assert vars(observe(desktop, editor, env, model)) == vars(before)
            assert "Stopped the daemon" in desktop.mcpool("stop")
        assert "error" not in desktop.mcpool("doctor").lower()

        desktop.mcpool("import", "--undo")
        assert vars(observe(desktop, editor, env, model)) == vars(before)
        assert "No daemon" in desktop.mcpool("stop")


def pids_of_one_call_each(desktop: Desktop, names: list[str], *settings: str) -> list[int]:
    model = Model(str, ["report"])
    with mock(model) as api:
        envs = {name: EDITORS[name].configure(desktop, api.origin) for name in names}
        desktop.mcpool("import", "--point")
        if settings:
            desktop.mcpool("set", "notes", *settings)
        with (desktop.home / CONFIG).open("a") as config:
            config.write("daemon: {linger: 600}\n")
        # One person has one shell, so each editor also has the others' variables.
        env = {name: value for own in envs.values() for name, value in own.items()}
        for name in names:
            model.spell = EDITORS[name].tool_name.format
            converse(desktop, EDITORS[name], env, model)
    pids = [report["pid"] for report in desktop.events("report")]
    assert len(pids) == len(names)
    return pids


def test_editors_that_give_a_server_the_same_share_its_process(desktop: Desktop) -> None:
    assert len(set(pids_of_one_call_each(desktop, ["claude", "opencode", "claude"]))) == 1


def test_all_five_share_a_server_that_needs_neither_variables_nor_roots(desktop: Desktop) -> None:
    desktop.write("ledger.jsonl.ignores-roots", "")
    assert len(set(pids_of_one_call_each(desktop, list(EDITORS), "inherit_env=false"))) == 1


@pytest.mark.parametrize("editor", [EDITORS["claude"], EDITORS["codex"]], ids=str)
def test_an_unattended_editor_waits_for_an_operator(desktop: Desktop, editor: Editor) -> None:
    model = Model(editor.tool_name.format, ["report"])
    with mock(model) as api, ThreadPoolExecutor(1) as threads:
        env = editor.configure(desktop, api.origin)
        desktop.mcpool("import", "--point")
        with (desktop.home / CONFIG).open("a") as config:
            config.write(
                "policies: [{name: review, tools: ['*'], action: ask, approver: operator}]\n"
            )
        run = threads.submit(converse, desktop, editor, env, model)
        eventually(
            lambda: (
                run.done() or (desktop.events("start") and desktop.report("approvals")["approvals"])
            )
        )
        assert not run.done() and not desktop.events("report"), model.transcript[-2000:]
        (waiting,) = desktop.report("approvals")["approvals"]
        desktop.mcpool("approvals", "approve", waiting["id"])
        run.result()
    assert len(desktop.events("report")) == 1 and "witnessed" in model.transcript
