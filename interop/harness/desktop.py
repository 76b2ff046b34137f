"""One person's machine: a home folder, a project, and programs that launch `mcpool stdio`."""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness.processes import PATIENCE, ROOT
from harness.raw import Json

CONFIG = ".config/mcpool/config.yaml"


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)


def wait_for_end(pid: int) -> None:
    eventually(lambda: not Path(f"/proc/{pid}").exists())


class StdioClient:
    """A legacy client of a process. With `roots`, it declares them and names them when asked."""

    def __init__(self, process: subprocess.Popen[str], roots: Sequence[Path] | None) -> None:
        self.roots = roots
        self.notifications: list[str] = []
        self._process = process
        self._replies = queue.Queue[Json | None]()
        threading.Thread(target=self._read, daemon=True).start()
        greeting = {
            "protocolVersion": "2025-11-25",
            "capabilities": {} if roots is None else {"roots": {"listChanged": True}},
            "clientInfo": {"name": "editor", "version": "1"},
        }
        self.greeting = self.request("initialize", greeting)["result"]
        self.send(method="notifications/initialized")

    def _read(self) -> None:
        for message in map(json.loads, self._process.stdout or []):
            if message.get("method") == "roots/list":
                roots = [{"uri": root.as_uri()} for root in self.roots or []]
                self.send(id=message["id"], result={"roots": roots})
            elif "method" in message:
                self.notifications.append(message["method"])
            else:
                self._replies.put(message)
        self._replies.put(None)

    def send(self, **message: object) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
        self._process.stdin.flush()

    def request(self, method: str, params: Json | None = None) -> Json:
        self.send(id=1, method=method, params=params or {})
        reply = self._replies.get(timeout=PATIENCE)
        assert reply is not None, "the process ended"
        return reply

    def tools(self) -> list[str]:
        return [tool["name"] for tool in self.request("tools/list")["result"]["tools"]]

    def call(self, tool: str, **arguments: object) -> Json:
        return self.request("tools/call", {"name": tool, "arguments": arguments})


@dataclass(frozen=True)
class Desktop:
    home: Path
    cleanup: ExitStack = field(default_factory=ExitStack)

    @property
    def project(self) -> Path:
        return self.folder("shop")

    @property
    def ledger(self) -> Path:
        return self.home / "ledger.jsonl"

    @property
    def server(self) -> Json:
        """The entry of a server that writes what it was given to the ledger."""
        args = [str(ROOT / "servers/witness.py"), str(self.ledger)]
        return {"command": os.path.realpath(sys.executable), "args": args}

    @property
    def env(self) -> dict[str, str]:
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "SSH_AUTH_SOCK": "/run/agent.sock",
            "AWS_PROFILE": "staging",
            "KUBECONFIG": "/etc/kube/staging",
            "DO_NOT_TRACK": "1",
            "OSV_ENDPOINT": "off",
        }

    def folder(self, name: str) -> Path:
        (self.home / name).mkdir(parents=True, exist_ok=True)
        return self.home / name

    def write(self, name: str, content: str | Json) -> None:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))

    def read(self, name: str) -> Json:
        return dict(json.loads((self.home / name).read_text()))

    def configure(self, servers: Json, **settings: object) -> None:
        """Writes mcpool's config, with waits that a loaded machine does not outlast."""
        patient = {"startup_wait": PATIENCE, "daemon": {"handshake_wait": PATIENCE}}
        self.write(CONFIG, {"osv": False, "mcp_servers": servers, **patient, **settings})

    def run(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: str = "",
        code: int = 0,
    ) -> subprocess.CompletedProcess[str]:
        """Runs a program, by default in the project, and checks its exit code."""
        cwd = cwd or self.project
        done = subprocess.run(
            command,
            cwd=cwd,
            env={**self.env, "PWD": str(cwd), **(env or {})},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def mcpool(self, *arguments: str, stdin: str = "", code: int = 0) -> str:
        """Runs mcpool in the project, and returns all that it printed."""
        done = self.run([os.environ["MCPOOL_BIN"], *arguments], stdin=stdin, code=code)
        return done.stdout + done.stderr

    def report(self, *arguments: str, code: int = 0) -> Json:
        done = self.run([os.environ["MCPOOL_BIN"], *arguments, "--json"], code=code)
        return dict(json.loads(done.stdout))

    def connect(
        self,
        *arguments: str,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        roots: Sequence[Path] | None = None,
        command: Sequence[str] = (),
    ) -> StdioClient:
        """Launches `mcpool stdio`, or else `command`, as an editor does."""
        process = subprocess.Popen(
            [*(command or [os.environ["MCPOOL_BIN"], "stdio"]), *arguments],
            cwd=cwd or self.project,
            env={**self.env, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return StdioClient(process, roots)

    def events(self, kind: str) -> list[Json]:
        """The ledger's records of `start`, of `initialize`, or of calls to one tool."""
        lines = self.ledger.read_text().splitlines() if self.ledger.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def witness(self, client: StdioClient, tool: str = "report") -> Json:
        """Calls the server, and returns its record of the call."""
        reply = client.call(tool)
        assert reply["result"]["content"][0]["text"] == "witnessed", reply
        return self.events("report")[-1]


@contextmanager
def new_desktop(home: Path) -> Iterator[Desktop]:
    """Yields a desktop, and then ends its clients and its daemon."""
    desktop = Desktop(home)
    with desktop.cleanup:
        desktop.cleanup.callback(desktop.mcpool, "stop")
        yield desktop
    for log in home.rglob("daemon.log"):
        # pytest shows this beside a failure.
        print(log.read_text()[-3000:])
