"""Editors that each launch `mcpool stdio` share one process of each real server."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness import servers
from harness.processes import PATIENCE

CALLS: dict[str, dict[str, object]] = {
    "everything__echo": {"message": "hi"},
    "filesystem__list_allowed_directories": {},
    "time__get_current_time": {"timezone": "UTC"},
}


def ask(editor: subprocess.Popen[str], method: str, params: object) -> dict[str, Any]:
    assert editor.stdin and editor.stdout
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    print(json.dumps(request), file=editor.stdin, flush=True)
    reply = next(message for message in map(json.loads, editor.stdout) if "id" in message)
    assert "result" in reply and not reply["result"].get("isError"), reply
    return dict(reply["result"])


def use_every_server(editor: subprocess.Popen[str]) -> None:
    client = {"name": "editor", "version": "1"}
    greeting = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
    ask(editor, "initialize", greeting)
    print('{"jsonrpc":"2.0","method":"notifications/initialized"}', file=editor.stdin, flush=True)
    assert set(CALLS) <= {tool["name"] for tool in ask(editor, "tools/list", {})["tools"]}
    for name, arguments in CALLS.items():
        ask(editor, "tools/call", {"name": name, "arguments": arguments})


def processes_with(variable: str) -> list[int]:
    """Finds the processes through the kernel, so as not to rely on what mcpool reports."""
    found = []
    for environment in Path("/proc").glob("[0-9]*/environ"):
        try:
            if variable.encode() in environment.read_bytes().split(b"\0"):
                found.append(int(environment.parent.name))
        except OSError:
            continue
    return found


def test_five_editors_on_three_servers_run_three_processes(tmp_path: Path) -> None:
    published, home = servers.published(tmp_path), tmp_path / "home"
    entries = {
        name: published[name] | {"env": {"STARTED_FOR": str(tmp_path)}}
        for name in ["everything", "filesystem", "time"]
    }
    config = {"startup_wait": PATIENCE, "daemon": {"idle_exit": 0}, "mcp_servers": entries}
    home.mkdir()
    (home / "config.yaml").write_text(json.dumps(config))

    def launch(number: int) -> subprocess.Popen[str]:
        env = {
            "MCPOOL_HOME": str(home),
            "OSV_ENDPOINT": "off",
            "HOME": str(tmp_path),
            "PATH": f"{tmp_path}/editor{number}{os.pathsep}{os.environ['PATH']}",
            "TERM": f"editor{number}",
            f"XDG_EDITOR_{number}": "1",
        }
        command, pipe = [os.environ["MCPOOL_BIN"], "stdio"], subprocess.PIPE
        return subprocess.Popen(command, cwd=tmp_path, env=env, stdin=pipe, stdout=pipe, text=True)

    with ThreadPoolExecutor(5) as threads, ExitStack() as stack:
        editors = [stack.enter_context(launch(number)) for number in range(5)]
        for editor in editors:
            stack.callback(editor.terminate)
        list(threads.map(use_every_server, editors, timeout=PATIENCE))
        assert len(processes_with(f"STARTED_FOR={tmp_path}")) == 3
