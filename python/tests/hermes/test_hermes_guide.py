"""Runs the migration guide's own code blocks for hermes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from tools import approval, mcp_tool

ROOT = Path(__file__).parents[3]
GUIDE = (ROOT / "docs/guides/from-hermes-and-omnigent.md").read_text()
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def blocks():
    """Each code block, with its heading."""
    for heading, text in re.findall(r"^##+ (.*?)\n(.*?)(?=^##|\Z)", GUIDE, re.M | re.S):
        yield from ((heading, it) for it in re.findall(r"^```\w*\n(.*?)^```", text, re.M | re.S))


def step(heading):
    return dict(blocks())[heading]


def test_each_code_block_has_a_test():
    tests = "".join(it.read_text() for it in ROOT.glob("python/tests/*/test_*_guide.py"))
    headings = [heading for heading, _ in blocks()]
    assert len(set(headings)) == GUIDE.count("```") / 2
    assert [heading for heading in headings if f'step("{heading}")' not in tests] == []


@pytest.fixture
def run(hermes, home, tmp_path):
    """Runs a command as a user whose home has only hermes's config."""
    folders = [
        Path(sys.executable).parent,
        Path(os.environ["MCPOOL_BIN"]).parent,
        os.environ["PATH"],
    ]
    env = {
        "HOME": str(tmp_path),
        "MCPOOL_HOME": str(home),
        "PATH": os.pathsep.join(map(str, folders)),
        "PYTHONPATH": f"{ROOT / 'python'}:{ROOT / 'interop'}",
        "OSV_ENDPOINT": "off",
        "DO_NOT_TRACK": "1",
    }

    def run(command):
        command = ["sh", "-ec", command] if isinstance(command, str) else command
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(command, env=env, cwd=tmp_path, timeout=150, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    yield run
    hermes.reset()
    run("mcpool stop")


@pytest.mark.parametrize("way", ["command", "plugin"])
def test_a_conversation_survives_a_crash(hermes, shop, run, way):
    if subprocess.run(
        ["sh", "-c", '"$@"', "sh", *ISOLATED, "true"], capture_output=True
    ).returncode:
        pytest.skip("hermes runs only in a network namespace, which `unshare -rn` cannot make here")
    model = {"provider": "custom", "default": "mock", "base_url": "MODEL_URL/v1", "api_key": "mock"}
    config = {
        "model": model | {"context_length": 200000},
        "mcp_discovery_timeout": 60,
        "platform_toolsets": {"cli": ["shop"]},
        "mcp_servers": {"shop": shop.entry | {"tools": {"exclude": ["refund"]}}},
    }
    (hermes.home / "config.yaml").write_text(json.dumps(config))
    script = step("The hermes command")
    if way == "plugin":
        script = step("As a hermes plugin") + script.replace("python -m mcpool.hermes", "hermes")
    program = Path(__file__).with_name("conversation.py")
    offered, results = json.loads(run([*ISOLATED, sys.executable, program, script]))
    assert "mcp__shop__echo" in offered and "mcp__shop__refund" not in offered
    assert "structuredContent" in results[0] and "OutcomeUnknownError" in results[1]
    assert "out of stock" in results[2]
    assert shop.called() == ["echo", "crash", "fail"]


def test_installing_before_hermes_is_imported(hermes, shop, run):
    hermes.configure(shop=shop.entry)
    use = """
from tools.mcp_tool import _servers, discover_mcp_tools
print("mcp__shop__echo" in discover_mcp_tools(), type(_servers["shop"]).__name__)
"""
    code = step("In a program that embeds hermes") + use
    assert run([sys.executable, "-c", code]) == "True PooledServer\n"


def test_a_rule(hermes, shop, monkeypatch):
    answers = ["decline", "accept"]
    monkeypatch.setattr(approval, "request_elicitation_consent", lambda *_, **__: answers.pop(0))
    hermes.configure(shop=shop.entry)
    exec(step("With rules"), {})
    mcp_tool.discover_mcp_tools()
    assert "DeniedError" in hermes.call("shop__refund")["error"]
    assert hermes.call("shop__refund") == {"result": "refunded"}
    assert shop.called() == ["refund"]


def write_config(hermes, shop, more=""):
    entry = json.dumps(shop.entry | {"env": {"TOKEN": "${SHOP_TOKEN}"}})
    (hermes.home / ".env").write_text("SHOP_TOKEN=t1\n")
    text = f"mcp_discovery_timeout: 20\nmcp_servers:\n  my-shop: {entry}\n{more}"
    (hermes.home / "config.yaml").write_text(text)


def test_moving_the_config(hermes, shop, run):
    write_config(hermes, shop)
    run(step("From hermes"))
    assert run("mcpool call my-shop__refund").strip() == "refunded"
    assert {start["env"]["TOKEN"] for start in shop.events("start")} == {"t1"}


def names_in_hermes(hermes):
    hermes.reset()
    return set(mcp_tool.discover_mcp_tools())


def test_pointing_keeps_the_names(hermes, shop, run):
    write_config(hermes, shop)
    before = names_in_hermes(hermes)
    run(step("hermes as a client of mcpool"))
    assert "--server" in (hermes.home / "config.yaml").read_text()
    assert names_in_hermes(hermes) == before
    assert hermes.call("my_shop__refund") == {"result": "refunded"}


def test_a_file_of_its_own_gives_hermess_names(hermes, shop, run):
    write_config(hermes, shop)
    names = set(re.findall(r"^mcp__\w+", run(step("hermes's names for another client")), re.M))
    assert "mcp__my_shop__refund" in names and names < names_in_hermes(hermes)


def test_the_two_places_for_tool_prefix_that_the_guide_warns_of(hermes, shop, run, home):
    write_config(hermes, shop, "tool_prefix: mcp__\n")
    assert "\nmy-shop__refund" in run("mcpool tools --config ~/.hermes/config.yaml")
    (hermes.home.parent / "hermes-names.yaml").write_text("tool_prefix: mcp__\n")
    assert "\nmy-shop__refund" in run("mcpool tools -c ~/.hermes/config.yaml -c hermes-names.yaml")
    run("mcpool import --point --single ~/.hermes/config.yaml")
    imported = (home / "config.yaml").read_text()
    assert "tool_prefix" not in imported
    (home / "config.yaml").write_text(imported + "tool_prefix: mcp__\n")
    assert re.search(r"`(mcp__mcpool__\w+)`", GUIDE)[1] in names_in_hermes(hermes)
