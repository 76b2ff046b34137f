"""The official clients, in both eras, use real servers from one ordinary `mcpServers` file."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import servers
from harness.clients import VERSIONS, Client, Report
from harness.gateway import Gateway, serve
from harness.processes import NODE_BIN, python_bin

CLIENTS = [
    Client("typescript2", "legacy"),
    Client("typescript2", "modern"),
    Client("python2", "legacy"),
    Client("python2", "modern"),
]
EVERYTHING = ["everything_stdio", "everything_http", "everything_sse"]
NOTE = 'Grüße, 世界 🦀\n\t"quoted" \\ \u2028 end'


@pytest.fixture(scope="module")
def repository(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("repository")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], cwd=path, check=True)
    commit = ["commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "Plant the first tree"]
    subprocess.run([*git, *commit], cwd=path, check=True)
    return path


@pytest.fixture(scope="module")
def gateway(tmp_path_factory: pytest.TempPathFactory, repository: Path) -> Iterator[Gateway]:
    folder = tmp_path_factory.mktemp("servers")
    with servers.everything(folder) as entries:
        entries["files"] = servers.launched([NODE_BIN / "mcp-server-filesystem", repository])
        entries["git"] = servers.launched([python_bin("mcp2", "mcp-server-git"), "-r", repository])
        with serve(folder, {"mcpServers": entries}) as gateway:
            yield gateway


@pytest.fixture(scope="module", params=CLIENTS, ids=str)
def client(request: pytest.FixtureRequest) -> Client:
    assert isinstance(request.param, Client)
    return request.param


@pytest.fixture(scope="module")
def report(client: Client, gateway: Gateway, repository: Path) -> Report:
    note = str(repository / f"{client}.txt")
    calls: dict[str, dict[str, object]] = {
        "files__write_file": {"path": note, "content": NOTE},
        "files__read_text_file": {"path": note},
        "files__list_directory": {"path": str(repository.parent)},
        "git__git_log": {"repo_path": str(repository)},
        "git__git_status": {"repo_path": str(repository)},
    }
    for server in EVERYTHING:
        calls[f"{server}__echo"] = {"message": NOTE}
        calls[f"{server}__get-tiny-image"] = {}
        calls[f"{server}__get-structured-content"] = {"location": "Chicago"}
    return client.run(gateway, calls)


def test_the_client_gets_its_own_era(client: Client, report: Report) -> None:
    assert report.version == VERSIONS[client.era]


def test_every_server_is_listed(report: Report) -> None:
    assert set(report.outcomes) <= set(report.tools)
    assert len(set(report.tools)) == len(report.tools)


@pytest.mark.parametrize("server", EVERYTHING)
def test_text_images_and_structured_content_pass(report: Report, server: str) -> None:
    assert report.text(f"{server}__echo") == f"Echo: {NOTE}"
    blocks = report.outcomes[f"{server}__get-tiny-image"]["result"]["content"]
    assert [block["mimeType"] for block in blocks if block["type"] == "image"] == ["image/png"]
    weather = report.outcomes[f"{server}__get-structured-content"]["result"]["structuredContent"]
    assert set(weather) == {"temperature", "conditions", "humidity"}


def test_a_file_is_written_and_read(client: Client, report: Report, repository: Path) -> None:
    assert (repository / f"{client}.txt").read_text() == NOTE
    assert report.text("files__read_text_file") == NOTE


def test_a_refusal_by_the_server_reaches_the_client(report: Report) -> None:
    result = report.outcomes["files__list_directory"]["result"]
    assert result["isError"]
    assert "outside allowed directories" in result["content"][0]["text"]


def test_git_sees_the_repository(client: Client, report: Report) -> None:
    assert "Plant the first tree" in report.text("git__git_log")
    assert f"{client}.txt" in report.text("git__git_status")
