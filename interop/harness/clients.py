"""Runs the programs in `clients/`, one for each official SDK.

Each takes a plan as its argument. It connects in the plan's `era`, over its `transport` (to `url`,
or to `command` with `env`), lists the tools and makes the `calls` in order. It gives `answer` to
every question. Then it prints a report: the negotiated `version`, the names of the `tools`, and
`outcomes`, each with a `result` or an `error`, and the count of `progress` reports.
The TypeScript clients and `python2` send the plan's `headers` over Streamable HTTP.
"""

import functools
import json
import subprocess
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from harness.gateway import Gateway
from harness.processes import CACHE, PATIENCE, ROOT, Command, python_bin

Sdk = Literal["typescript1", "typescript2", "python1", "python2", "rmcp"]
Era = Literal["legacy", "modern"]
Transport = Literal["http", "sse", "stdio"]

VERSIONS: dict[Era, str] = {"legacy": "2025-11-25", "modern": "2026-07-28"}


@dataclass(frozen=True)
class Report:
    version: str
    tools: list[str]
    answer: str
    """What this client, and no other, answered to every question."""
    outcomes: dict[str, dict[str, Any]]
    """The outcome of each call, by the name of its tool."""

    def text(self, tool: str) -> str:
        """The text of a call that must have worked."""
        outcome = self.outcomes[tool]
        assert "result" in outcome and not outcome["result"].get("isError"), outcome
        return "\n".join(block.get("text", "") for block in outcome["result"]["content"])


@dataclass(frozen=True)
class Client:
    sdk: Sdk
    era: Era
    transport: Transport = "http"

    def __str__(self) -> str:
        return f"{self.sdk}-{self.era}-{self.transport}"

    def run(
        self,
        gateway: Gateway,
        calls: Mapping[str, Mapping[str, object]],
        endpoint: tuple[str, str] | None = None,
    ) -> Report:
        """Lists the tools, then calls each tool in `calls`. `endpoint` is a URL and its token."""
        url = gateway.url + ("/sse" if self.transport == "sse" else "/mcp")
        answer = uuid.uuid4().hex
        plan = {
            "era": self.era,
            "transport": self.transport,
            "url": endpoint[0] if endpoint else url,
            "headers": {"Authorization": f"Bearer {endpoint[1]}"} if endpoint else {},
            "command": gateway.command("stdio"),
            "env": gateway.env,
            "answer": answer,
            "calls": [{"name": name, "arguments": arguments} for name, arguments in calls.items()],
        }
        command = [*_program(self.sdk), json.dumps(plan)]
        done = subprocess.run(command, stdout=subprocess.PIPE, timeout=PATIENCE)
        assert done.returncode == 0, f"{self} failed; see its stderr"
        report = json.loads(done.stdout)
        outcomes = dict(zip(calls, report["outcomes"], strict=True))
        return Report(report["version"], report["tools"], answer, outcomes)


@functools.cache
def _program(sdk: Sdk) -> Command:
    folder = ROOT / "clients"
    match sdk:
        case "typescript1":
            return ["node", folder / "sdk1.ts"]
        case "typescript2":
            return ["node", folder / "sdk2.ts"]
        case "python1":
            return [python_bin("mcp1"), folder / "mcp1.py"]
        case "python2":
            return [python_bin("mcp2"), folder / "mcp2.py"]
        case "rmcp":
            build: Command = ["cargo", "build", "--locked", "--target-dir", CACHE / "rmcp"]
            subprocess.run(build, cwd=folder / "rmcp", check=True)
            return [CACHE / "rmcp" / "debug" / "rmcp-client"]
