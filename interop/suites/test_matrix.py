"""Every official client against servers of both eras, on every transport, questions included."""

from collections.abc import Iterator
from dataclasses import dataclass

import pytest

from harness import servers
from harness.clients import VERSIONS, Client, Report
from harness.gateway import Gateway, serve

CORE_CLIENTS = [
    Client("typescript1", "legacy", "http"),
    Client("typescript1", "legacy", "sse"),
    Client("typescript1", "legacy", "stdio"),
    Client("typescript2", "legacy", "http"),
    Client("typescript2", "modern", "http"),
    Client("python1", "legacy", "http"),
    Client("python1", "legacy", "sse"),
    Client("python2", "legacy", "http"),
    Client("python2", "modern", "http"),
    Client("python2", "modern", "stdio"),
]
OTHER_CLIENTS = [
    Client("typescript2", "legacy", "stdio"),
    Client("typescript2", "modern", "stdio"),
    Client("python1", "legacy", "stdio"),
    Client("python2", "legacy", "stdio"),
    Client("rmcp", "legacy", "http"),
    Client("rmcp", "legacy", "stdio"),
    Client("rmcp", "modern", "http"),
    Client("rmcp", "modern", "stdio"),
]


@dataclass(frozen=True)
class Server:
    """A server, and its own names for the tools that the tests call."""

    name: str
    elicit: str
    sample: str
    count: str

    def __str__(self) -> str:
        return self.name

    def tool(self, name: str) -> str:
        return f"{self.name}__{name}"


LEGACY = [
    Server(
        f"everything_{transport}",
        elicit="trigger-elicitation-request",
        sample="trigger-sampling-request",
        count="trigger-long-running-operation",
    )
    for transport in ["stdio", "http", "sse"]
]
MODERN = [
    Server(f"python_{transport}", elicit="elicit", sample="sample", count="count")
    for transport in ["stdio", "http"]
]
each_server = pytest.mark.parametrize("server", LEGACY + MODERN, ids=str)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gateway]:
    folder = tmp_path_factory.mktemp("matrix")
    with servers.everything(folder) as legacy, servers.questions(folder) as modern:
        # The Python server speaks both eras. `protocol` fixes the era that each pairing tests.
        pinned = {name: {**entry, "protocol": "modern"} for name, entry in modern.items()}
        with serve(folder, {"mcpServers": legacy | pinned}) as gateway:
            yield gateway


@pytest.fixture(
    scope="module",
    params=[*CORE_CLIENTS, *(pytest.param(c, marks=pytest.mark.slow) for c in OTHER_CLIENTS)],
    ids=str,
)
def client(request: pytest.FixtureRequest) -> Client:
    assert isinstance(request.param, Client)
    return request.param


@pytest.fixture(scope="module")
def report(client: Client, gateway: Gateway) -> Report:
    calls: dict[str, dict[str, object]] = {}
    for server in LEGACY + MODERN:
        calls[server.tool("echo")] = {"message": str(client)}
        calls[server.tool(server.elicit)] = {}
    for server in LEGACY:
        calls[server.tool(server.sample)] = {"prompt": "Who are you?"}
        calls[server.tool(server.count)] = {"steps": 3, "duration": 0.3}
    for server in MODERN:
        calls[server.tool(server.sample)] = {}
        calls[server.tool(server.count)] = {"steps": 3}
        calls[server.tool("roots")] = {}
    return client.run(gateway, calls)


def test_the_client_gets_its_own_era(client: Client, report: Report) -> None:
    assert report.version == VERSIONS[client.era]


@each_server
def test_a_listed_tool_is_called(client: Client, report: Report, server: Server) -> None:
    assert server.tool("echo") in report.tools
    assert report.text(server.tool("echo")) == f"Echo: {client}"


@each_server
def test_progress_arrives(report: Report, server: Server) -> None:
    assert report.text(server.tool(server.count))
    # Some SDKs drop the reports that they read together with the result.
    assert 1 <= report.outcomes[server.tool(server.count)]["progress"] <= 3


@each_server
def test_the_user_is_asked(report: Report, server: Server) -> None:
    assert report.answer in report.text(server.tool(server.elicit))


@each_server
def test_the_model_is_asked(report: Report, server: Server) -> None:
    assert report.answer in report.text(server.tool(server.sample))


@pytest.mark.parametrize("server", MODERN, ids=str)
def test_a_modern_server_gets_the_callers_roots(report: Report, server: Server) -> None:
    assert report.text(server.tool("roots")) == f"file:///{report.answer}"
