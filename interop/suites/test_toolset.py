"""The tools of published servers suit every model API, and search mode finds them.

`scripts/interop toolset -- -s` prints the search figures of docs/internals/benchmarks.md.
"""

import json
import os
import subprocess
from collections.abc import Iterator

import anyio
import pytest
from mcp import Client
from mcp.types import TextContent

from harness import servers
from harness.gateway import Gateway, serve
from harness.processes import PATIENCE, ROOT
from harness.providers import RULES, Json

# Together the servers have more tools than Chat Completions takes.
HALVES = {
    "first": ["everything", "filesystem", "memory", "thinking", "github", "playwright", "git"],
    "second": ["notion", "devtools", "excel", "time", "fetch"],
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Gateway]:
    folder = tmp_path_factory.mktemp("toolset")
    # Lazy servers are started once; every later command lists them from the cache.
    shared = {"lazy": True, "share": "all", "connect_timeout": PATIENCE}
    entries = {name: entry | shared for name, entry in servers.published(folder).items()}
    agents: Json = {name: {"servers": half, "expose": "all"} for name, half in HALVES.items()}
    agents["whole"] = {"servers": list(entries), "expose": "all"}
    with serve(folder, {"mcp_servers": entries, "expose": "search", "agents": agents}) as gateway:
        yield gateway


def tools(gateway: Gateway, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = gateway.command("tools", *arguments)
    env = {**os.environ, **gateway.env}
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)


def listed(gateway: Gateway, *arguments: str) -> list[Json]:
    run = tools(gateway, *arguments)
    assert run.returncode == 0, run.stderr
    return list(json.loads(run.stdout))


@pytest.fixture(scope="module")
def names(gateway: Gateway) -> set[str]:
    names = {tool["name"] for tool in listed(gateway, "--json", "--agent", "whole")}
    assert {name.split("__")[0] for name in names} == {*HALVES["first"], *HALVES["second"]}
    return names


@pytest.mark.parametrize("provider", RULES)
def test_every_tool_passes_the_providers_rules(
    gateway: Gateway, names: set[str], provider: str
) -> None:
    agents = [*HALVES, "default"]
    defined = [
        tool for agent in agents for tool in listed(gateway, "--format", provider, "--agent", agent)
    ]
    functions = [tool.get("function", tool) for tool in defined]
    assert names | {"search_tools", "call_tool"} <= {function["name"] for function in functions}
    for tool in defined:
        RULES[provider](tool)
    if provider.endswith("-strict"):
        strict = sum(bool(each.get("strict")) for each in functions if each["name"] in names)
        print(f"\n{provider}: {strict} of {len(names)} tools are strict")
        assert strict > len(names) * 0.8


def test_too_many_tools_point_to_search_mode(gateway: Gateway, names: set[str]) -> None:
    run = tools(gateway, "--format", "openai", "--agent", "whole")
    assert run.returncode != 0 and not run.stdout
    assert "128" in run.stderr and "expose: search" in run.stderr


def test_search_mode_lists_a_fraction(gateway: Gateway, names: set[str]) -> None:
    sizes = []
    for agent in ("whole", "default"):
        defined = listed(gateway, "--format", "anthropic", "--agent", agent)
        sizes.append(len(json.dumps(defined, separators=(",", ":"), ensure_ascii=False).encode()))
        print(f"\n{agent}: {len(defined)} tools, {sizes[-1]} bytes")
    assert sizes[1] < sizes[0] / 100


@pytest.mark.parametrize(("queries", "least"), [("tuned", 0.9), ("held-out", 0.8)])
def test_search_finds_the_tool(
    gateway: Gateway, names: set[str], queries: str, least: float
) -> None:
    lines = (ROOT / "queries" / f"{queries}.tsv").read_text().splitlines()
    labelled = [line.split("\t") for line in lines if not line.startswith("#")]
    missed: list[str] = []

    async def search() -> None:
        async with Client(f"{gateway.url}/mcp") as client:
            for query, wanted in labelled:
                assert set(wanted.split()) <= names
                block = (await client.call_tool("search_tools", {"query": query})).content[0]
                assert isinstance(block, TextContent)
                found = [tool["name"] for tool in json.loads(block.text)["tools"]]
                assert len(found) <= 5
                if not set(wanted.split()) & set(found):
                    missed.append(query)

    anyio.run(search)
    hits = len(labelled) - len(missed)
    print(f"\n{queries}: recall at 5 is {hits} of {len(labelled)}; missed {missed}")
    assert hits >= least * len(labelled)


def test_the_official_client_calls_what_search_found(gateway: Gateway, names: set[str]) -> None:
    async def call() -> None:
        async with Client(f"{gateway.url}/mcp") as client:
            offered = [tool.name for tool in (await client.list_tools()).tools]
            assert offered == ["search_tools", "call_tool", "call_read_only_tool"]
            request = {"name": "everything__get-sum", "arguments": {"a": 20, "b": 22}}
            block = (await client.call_tool("call_tool", request)).content[0]
            assert isinstance(block, TextContent) and "42" in block.text

    anyio.run(call)
