"""The real `npx` and `uvx` install and run real servers inside the sandbox."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import servers
from harness.clients import Client, Report
from harness.gateway import serve
from harness.processes import NODE_BIN, PATIENCE, python_bin
from harness.registry import registry

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")

PLACES = ["listed", "outside"]


@pytest.fixture(scope="module")
def site(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Two repositories with a file each. The servers are told that they may use both."""
    site = tmp_path_factory.mktemp("site")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for place in PLACES:
        (site / place).mkdir()
        (site / place / "note.txt").write_text(f"the {place} note")
        commit = ["commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", f"the {place} commit"]
        for command in (["init", "-q"], commit):
            subprocess.run([*git, *command], cwd=site / place, check=True)
    return site


@pytest.fixture(
    scope="module",
    params=[False, pytest.param(True, marks=pytest.mark.slow)],
    ids=["no-network", "network"],
)
def report(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory, site: Path
) -> Iterator[Report]:
    sandbox = {"read": [str(site / "listed")], "network": request.param}
    calls: dict[str, dict[str, object]] = {
        "npx__read_text_file": {"path": str(site / "listed" / "note.txt")},
        "npx__read_file": {"path": str(site / "outside" / "note.txt")},
        "npx__write_file": {"path": str(site / "listed" / "new.txt"), "content": "new"},
        "uvx__git_log": {"repo_path": str(site / "listed")},
        "uvx__git_show": {"repo_path": str(site / "outside"), "revision": "HEAD"},
        "free_files__read_file": {"path": str(site / "outside" / "note.txt")},
        "free_git__git_show": {"repo_path": str(site / "outside"), "revision": "HEAD"},
    }
    with registry() as env:
        confined = {"env": env, "sandbox": sandbox, "connect_timeout": PATIENCE}
        npx = servers.launched(["npx", "-y", "@modelcontextprotocol/server-filesystem", site])
        uvx = servers.launched([python_bin("mcp2", "uvx"), "mcp-server-git"])
        entries = {
            "npx": {**npx, **confined},
            "uvx": {**uvx, **confined},
            "free_files": servers.launched([NODE_BIN / "mcp-server-filesystem", site]),
            "free_git": servers.launched([python_bin("mcp2", "mcp-server-git")]),
        }
        with serve(tmp_path_factory.mktemp("sandbox"), {"mcpServers": entries}) as gateway:
            yield Client("typescript2", "modern").run(gateway, calls)


def is_refused(report: Report, tool: str) -> bool:
    outcome = report.outcomes[tool]
    assert "the outside" not in str(outcome)
    return "error" in outcome or outcome["result"]["isError"]


def test_what_is_listed_can_be_read(report: Report) -> None:
    assert report.text("npx__read_text_file") == "the listed note"
    assert "the listed commit" in report.text("uvx__git_log")


def test_a_file_outside_cannot_be_read(report: Report) -> None:
    assert is_refused(report, "npx__read_file")
    assert "EACCES" in str(report.outcomes["npx__read_file"])
    assert is_refused(report, "uvx__git_show")
    assert "uvx__git_show" in report.tools


def test_the_same_servers_read_it_without_a_sandbox(report: Report) -> None:
    assert report.text("free_files__read_file") == "the outside note"
    assert "the outside commit" in report.text("free_git__git_show")


def test_what_is_listed_for_reading_cannot_be_written(report: Report, site: Path) -> None:
    assert is_refused(report, "npx__write_file")
    assert not (site / "listed" / "new.txt").exists()
