"""The shell examples of the README and the manual, run by a shell as they are written."""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

import pytest

import references
from harness.gateway import ADMIN_TOKEN, serve
from harness.processes import PATIENCE, ROOT, listening, python_bin
from harness.reader import Reader

CHECKOUT = ROOT.parent


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.S)


@pytest.fixture
def env(tmp_path: Path) -> dict[str, str]:
    """A new user's environment, in which `uvx` runs packages that are already installed."""
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "mcpool").symlink_to(os.environ["MCPOOL_BIN"])
    (programs / "uvx").write_text(f'#!/bin/sh\nexec "{python_bin("mcp2").parent}/$1"\n')
    (programs / "uvx").chmod(0o755)
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    return {"PATH": path, "HOME": str(tmp_path), "OSV_ENDPOINT": "off"}


def shell(script: str, env: Mapping[str, str]) -> str:
    command = ["bash", "-e", "-c", script]
    return subprocess.check_output(command, cwd=env["HOME"], env=env, text=True, timeout=PATIENCE)


def test_the_demo_does_what_it_says(env: dict[str, str], tmp_path: Path) -> None:
    log, env = tmp_path / "demo.log", env | {"MCPOOL_HOME": str(tmp_path / "home")}
    with listening(["mcpool", "serve", "--demo", "--listen", "127.0.0.1:0"], log, env):
        assert "demo__add" in shell("mcpool tools", env)
        curl = re.search(r"^ +(curl .*?)\n\n", log.read_text(), re.S | re.M)
        call = re.search(r"`(mcpool call .*?)`", log.read_text())
        assert curl and call
        assert json.loads(shell(curl[1], env))["result"]["content"][0]["text"] == "5"
        assert shell(call[1], env) == "5\n"


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/getting-started.md",
        "docs/guides/approvals.md",
        "docs/guides/many-tools.md",
        "docs/guides/team-gateway.md",
        "docs/operations/troubleshooting.md",
    ],
)
def test_the_commands_print_what_the_page_shows(page: str, env: dict[str, str]) -> None:
    with Reader(env) as reader:
        reader.follow((CHECKOUT / page).read_text())
    assert reader.commands > 0


def test_a_wrong_output_is_noticed(env: dict[str, str]) -> None:
    with Reader(env) as reader, pytest.raises(AssertionError, match="prints"):
        reader.follow("```console\n$ echo one two\none … three\n```")


def test_the_references_are_up_to_date() -> None:
    for page, text in references.generate().items():
        assert page.read_text() == text, "run `scripts/interop --references`"


def test_the_readme_config_lists_and_calls(env: dict[str, str], tmp_path: Path) -> None:
    # The config's remote server lacks a token, so nothing leaves this machine.
    config = f"{blocks('README.md', 'yaml')[0]}startup_wait: {PATIENCE}\n"
    (tmp_path / "mcpool.yaml").write_text(config)
    git = "git -c user.name=test -c user.email=test@example.com"
    shell(f"git init -q; {git} commit -q --allow-empty -m 'Plant the first tree'", env)
    assert "git__git_log" in shell("mcpool tools --config mcpool.yaml", env)
    call = "mcpool call git__git_log repo_path=. --config mcpool.yaml"
    assert "Plant the first tree" in shell(call, env)


def test_servers_are_added_and_removed(env: dict[str, str]) -> None:
    scripts = blocks("docs/guides/managing-servers.md", "sh")
    shell("mcpool add git --no-check -- git-mcp", env)
    # The remote server lacks its token while `add` tries it, so nothing leaves this machine.
    shell(next(script for script in scripts if "mcpool add docs" in script), env)
    variables = {"EDITOR": "true", "DOCS_TOKEN": "token", "DSN": "dsn"}
    shell(next(script for script in scripts if "mcpool disable" in script), env | variables)
    assert set(json.loads(shell("mcpool config show --json", env))["mcp_servers"]) == {"docs", "db"}


def test_the_admin_api_opens_a_session(env: dict[str, str], tmp_path: Path) -> None:
    with serve(tmp_path, {}) as gateway:
        script = blocks("docs/reference/admin-api.md", "sh")[0]
        script = script.replace("localhost:7411", gateway.url)
        answers = shell(script, env | {"MCPOOL_ADMIN_TOKEN": ADMIN_TOKEN})
    agent, end = json.JSONDecoder().raw_decode(answers)
    session = json.loads(answers[end:])
    assert agent["secrets"] == {"TOKEN": "***"}
    assert session["token"] and session["mcp_url"].startswith(f"{gateway.url}/v1/sessions/")
