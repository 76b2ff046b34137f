"""MCP Apps, and resources whose URIs could be several servers'."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.gateway import ADMIN_TOKEN, run, serve
from harness.mocks import ECHO, Handler, Request, Response, error, mock, result, saying, usual
from harness.raw import Json, RawClient, failure, text

PAGE = "ui://widget/main.html"
LINKS = {"ui": {"resourceUri": PAGE}, "openai/outputTemplate": PAGE}


def app(name: str, *templates: str) -> Handler:
    """A server whose page is not listed. Its tools and its resources answer with its name."""
    for_pages = {"_meta": {"ui": {"visibility": ["app"]}}}
    tools = [ECHO | {"name": "show", "_meta": LINKS}]
    tools += [ECHO | for_pages | {"name": own} for own in ["refresh", f"poll_{name}"]]

    def handle(request: Request) -> Response:
        members: Json
        match request.method:
            case "initialize":
                extensions: Json = {"io.modelcontextprotocol/ui": {}, "test.example/other": {}}
                members = {"protocolVersion": "2025-11-25"}
                members["capabilities"] = {"tools": {}, "resources": {}, "extensions": extensions}
            case "tools/call":
                members = saying(name) | {"_meta": LINKS}
            case "resources/templates/list":
                members = {"resourceTemplates": [{"uriTemplate": it} for it in templates]}
            case "resources/read" if "missing" in request.json["params"]["uri"]:
                return Response(200, error(request.json, "Not found", -32002))
            case "resources/read":
                members = {"contents": [{"uri": request.json["params"]["uri"], "text": name}]}
            case _:
                return usual(request, tools)
        return Response(200, result(request.json, members))

    return handle


@contextmanager
def two_apps(folder: Path, first: Json | None = None, **settings: object) -> Iterator[str]:
    with mock(app("a", "file:///{name}")) as a, mock(app("b", "file:///docs/{id}")) as b:
        servers = {"a": {"url": a.url} | (first or {}), "b": {"url": b.url}}
        with serve(folder, {"mcp_servers": servers, **settings}) as gateway:
            yield gateway.url


def read(client: RawClient, url: str, uri: str) -> str:
    return str(client.request(url, "resources/read", {"uri": uri})["result"]["contents"][0]["text"])


def test_each_tool_shows_its_own_servers_page(tmp_path: Path) -> None:
    with two_apps(tmp_path) as url:
        client = RawClient(ADMIN_TOKEN).initialize(url)
        tools = {it["name"]: it for it in client.request(url, "tools/list", {})["result"]["tools"]}
        for server in "ba":
            name = f"{server}__show"
            for meta in [tools[name]["_meta"], client.call(url, name)["result"]["_meta"]]:
                assert meta["openai/outputTemplate"] == meta["ui"]["resourceUri"]
                assert meta["ui"]["resourceUri"].startswith("ui://")
                assert read(client, url, meta["ui"]["resourceUri"]) == server


def test_a_page_calls_its_servers_tools_by_their_own_names_under_the_rules(tmp_path: Path) -> None:
    client = RawClient(ADMIN_TOKEN)
    with two_apps(tmp_path, policies=[{"tools": "a__poll_a", "action": "deny"}]) as url:
        assert text(client.call(url, "poll_b")) == "b"
        assert failure(client.call(url, "poll_a")) == "denied"
        assert "Several MCP Apps" in client.call(url, "refresh")["error"]["message"]


def test_an_excluded_tool_is_neither_called_nor_taken_for_another_servers(tmp_path: Path) -> None:
    with two_apps(tmp_path, {"tools": {"exclude": ["poll_a", "refresh"]}}) as url:
        for name in ["poll_a", "refresh"]:
            assert "error" in RawClient(ADMIN_TOKEN).call(url, name)


def test_tools_for_pages_never_reach_a_model(tmp_path: Path) -> None:
    client = RawClient(ADMIN_TOKEN)
    with two_apps(tmp_path, expose="search") as url:
        found = text(client.call(url, "search_tools", {"query": "show refresh poll"}))
        assert "a__show" in found and "refresh" not in found
        for name in ["a__refresh", "poll_b"]:
            assert client.call(url, "call_tool", {"name": name})["result"]["isError"]
        assert text(client.call(url, "poll_b")) == "b"
    with mock(app("a")) as server:
        config = {"mcp_servers": {"a": {"url": server.url}}}
        definitions = run(tmp_path, config, "tools", "--format", "anthropic").output
    assert "a__show" in definitions and "refresh" not in definitions


def test_a_template_takes_only_the_uris_that_it_can_expand_to(tmp_path: Path) -> None:
    with two_apps(tmp_path) as url:
        client = RawClient(ADMIN_TOKEN).initialize(url)
        owners = [read(client, url, f"file:///{path}") for path in ["7", "docs/7", "docs/old/7"]]
    assert owners == ["a", "b", "b"]


def test_only_extensions_that_work_are_advertised(tmp_path: Path) -> None:
    with two_apps(tmp_path) as url:
        client = RawClient(ADMIN_TOKEN)
        client.request(url, "tools/list", {})
        capabilities = client.request(url, "server/discover", {})["result"]["capabilities"]
    assert list(capabilities["extensions"]) == ["io.modelcontextprotocol/ui"]
