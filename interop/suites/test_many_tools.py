"""Code mode with published servers, and search by meaning with a real model."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import servers
from harness.gateway import ADMIN_TOKEN, run, serve
from harness.processes import ROOT
from harness.raw import RawClient, text


def block(page: str, language: str) -> str:
    guide = (ROOT.parent / "docs/guides" / page).read_text()
    return str(re.findall(rf"```{language}\n(.*?)```", guide, re.S)[0])


def test_the_script_of_the_guide_keeps_the_log_from_the_model(tmp_path: Path) -> None:
    """With `-s`, this prints the bytes that a model reads and writes in each mode."""
    git = ["git", "-C", str(tmp_path), "-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for number in range(200):
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", f"Step {number}"], check=True)
    published = servers.published(tmp_path)
    here = {"cwd": str(tmp_path)}
    entries = {"git": {**published["git"], **here}, "files": {**published["filesystem"], **here}}
    agents = {
        mode: {"servers": list(entries), "expose": mode} for mode in ("all", "search", "code")
    }
    seen: dict[str, int] = {}
    with serve(tmp_path, {"mcp_servers": entries, "agents": agents}) as gateway:

        def take(mode: str, tool: str, arguments: dict[str, object]) -> str:
            url = f"{gateway.url}/v1/agents/{mode}"
            client = RawClient(ADMIN_TOKEN).initialize(url)
            if mode not in seen:
                seen[mode] = len(json.dumps(client.request(url, "tools/list", {})["result"]))
            said = text(client.call(url, tool, arguments))
            seen[mode] += len(json.dumps(arguments)) + len(said)
            return said

        for mode in agents:
            for query in ("show the commit log", "write a file") if mode != "all" else ():
                take(mode, "search_tools", {"query": query})
            if mode == "code":
                counted = take(mode, "run_code", {"code": block("code-mode.md", "js")})
                assert json.loads(counted) == {"commits": 200}
            else:
                log = take(mode, "git__git_log", {"repo_path": ".", "max_count": 200})
                take(mode, "files__write_file", {"path": "history.txt", "content": log})
            assert (tmp_path / "history.txt").read_text() == log
            (tmp_path / "history.txt").unlink()
    print(seen)
    assert seen["code"] * 4 < min(seen["all"], seen["search"])


@pytest.mark.slow
def test_the_model_of_the_guide_finds_what_words_do_not(tmp_path: Path) -> None:
    """The model is downloaded from the hub once, unless MCPOOL_TEST_MODEL names its folder."""
    named = re.findall(r"model: ([\w./-]+)", block("search-by-meaning.md", "yaml"))[0]
    kept = ROOT / ".cache/search"
    kept.mkdir(exist_ok=True)
    (tmp_path / "home").mkdir(mode=0o700)
    (tmp_path / "home/search").symlink_to(kept)
    published = servers.published(tmp_path)
    entries = {name: published[name] for name in ("git", "time", "filesystem", "memory")}
    words = {"mcp_servers": entries, "expose": "search"}
    meaning = words | {"search": {"model": os.environ.get("MCPOOL_TEST_MODEL", named)}}
    query = re.findall(r"'(query=.*)'", block("search-by-meaning.md", "sh"))[0]

    def best(config: dict[str, object]) -> str:
        arguments = ("call", "search_tools", query, "limit=1")
        env = os.environ | {"MCPOOL_HOME": str(tmp_path / "home")}
        return run(tmp_path, config, *arguments, env=env).output

    assert "time__" not in best(dict(words))
    assert "time__get_current_time" in best(dict(meaning))
