"""Real servers, as entries of an `mcpServers` file."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.processes import NODE_BIN, ROOT, Command, listening, python_bin

Entries = dict[str, dict[str, object]]


def launched(command: Command) -> dict[str, object]:
    return {"command": str(command[0]), "args": [str(argument) for argument in command[1:]]}


@contextmanager
def everything(folder: Path) -> Iterator[Entries]:
    """`server-everything` on each of its transports."""
    program = NODE_BIN / "mcp-server-everything"
    remote: Command = ["node", "--import", ROOT / "servers" / "loopback.ts", program]
    with (
        listening([*remote, "streamableHttp"], folder / "everything-http.log") as http,
        listening([*remote, "sse"], folder / "everything-sse.log") as sse,
    ):
        yield {
            "everything_stdio": launched([program, "stdio"]),
            "everything_http": {"url": f"{http}/mcp"},
            "everything_sse": {"url": f"{sse}/sse"},
        }


@contextmanager
def questions(folder: Path) -> Iterator[Entries]:
    """A modern Python server on both of its transports."""
    program = [python_bin("mcp2"), ROOT / "servers" / "questions.py"]
    with listening([*program, "http"], folder / "python-http.log") as http:
        yield {"python_stdio": launched([*program, "stdio"]), "python_http": {"url": f"{http}/mcp"}}


@contextmanager
def refusing() -> Iterator[str]:
    """A URL on loopback that refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def published(folder: Path) -> Entries:
    """Twelve published servers whose tools can be listed without an account or a network."""
    quiet = {"CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS": "1"}
    return {
        "everything": launched([NODE_BIN / "mcp-server-everything", "stdio"]),
        "filesystem": launched([NODE_BIN / "mcp-server-filesystem", folder]),
        "memory": launched([NODE_BIN / "mcp-server-memory"]),
        "thinking": launched([NODE_BIN / "mcp-server-sequential-thinking"]),
        "github": launched([NODE_BIN / "mcp-server-github"]),
        "playwright": launched([NODE_BIN / "playwright-mcp"]),
        "notion": launched([NODE_BIN / "notion-mcp-server"]),
        "devtools": launched([NODE_BIN / "chrome-devtools-mcp", "--no-usage-statistics"])
        | {"env": quiet},
        "git": launched([python_bin("mcp2", "mcp-server-git")]),
        "time": launched([python_bin("mcp2", "mcp-server-time")]),
        "fetch": launched([python_bin("mcp2", "mcp-server-fetch")]),
        "excel": launched([python_bin("mcp2", "excel-mcp-server"), "stdio"]),
    }
