"""A new crate outside the checkout runs the README's example, without a database or a server."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import servers
from harness.processes import PATIENCE, ROOT, python_bin

CHECKOUT = ROOT.parent
MANIFEST = """\
[package]
name = "newcomer"
version = "0.1.0"
edition = "2024"

[dependencies]
mcpool = {{ path = {path} }}
serde_json = "1"
tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}

[profile.dev]
debug = false
"""


def run(folder: Path, *command: str) -> str:
    # Sharing the checkout's target folder spares compiling most dependencies again.
    target = CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target")
    env = {**os.environ, "CARGO_TARGET_DIR": str(target)}
    return subprocess.check_output(command, cwd=folder, env=env, text=True)


@pytest.fixture
def crate(tmp_path: Path) -> Path:
    example = re.search(r"```rust[^\n]*\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.S)
    assert example
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "main.rs").write_text(example[1])
    path = json.dumps(str(CHECKOUT / "crates" / "mcpool"))
    (tmp_path / "Cargo.toml").write_text(MANIFEST.format(path=path))
    shutil.copy(CHECKOUT / "Cargo.lock", tmp_path)
    return tmp_path


def test_the_library_brings_no_database_and_no_server(crate: Path) -> None:
    tree = run(crate, "cargo", "tree", "--prefix", "none", "--format", "{p} {f}")
    used = {line.split()[0] for line in tree.splitlines()}
    assert "mcpool" in used and not {"sqlx", "sqlx-core", "axum", "libsqlite3-sys"} & used
    assert "preserve_order" not in tree and "arbitrary_precision" not in tree


@pytest.mark.slow
def test_the_readme_example_runs(crate: Path) -> None:
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(crate, *git, "init", "-q")
    run(crate, *git, "commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "Plant the first tree")
    entry = servers.launched([python_bin("mcp2", "mcp-server-git")])
    config = {"startup_wait": PATIENCE, "mcp_servers": {"git": entry}}
    (crate / "mcpool.yaml").write_text(json.dumps(config))

    definitions, messages = map(json.loads, run(crate, "cargo", "run", "-q").splitlines())
    assert "git__git_log" in [tool["name"] for tool in definitions]
    assert "Plant the first tree" in messages[0]["content"][0]["content"][0]["text"]
