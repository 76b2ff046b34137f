"""What `scripts/package` built installs and works where there is no Rust.

`scripts/release-check` runs this, with the folder in MCPOOL_PACKAGES.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from harness.desktop import Desktop
from harness.processes import ROOT, listening
from harness.raw import RawClient, text

PACKAGES = Path(os.environ.get("MCPOOL_PACKAGES", ""))
TARGET = "x86_64-unknown-linux"

pytestmark = pytest.mark.skipif(
    "MCPOOL_PACKAGES" not in os.environ, reason="no packages were built"
)


@pytest.fixture
def env(desktop: Desktop) -> dict[str, str]:
    """An environment that has Node and uv, and no Rust."""
    tools = desktop.folder("tools")
    for name in ["node", "npx", "uv", "uvx"]:
        (tools / name).symlink_to(shutil.which(name) or name)
    path = f"{tools}:/usr/bin:/bin"
    assert shutil.which("cargo", path=path) is None
    return {
        "PATH": path,
        "npm_config_offline": "true",
        "UV_OFFLINE": "1",
        "UV_PYTHON": sys.executable,
    }


def one(pattern: str) -> Path:
    (found,) = PACKAGES.glob(pattern)
    return found


def install(desktop: Desktop, env: dict[str, str], way: str) -> list[str]:
    """Returns the command that runs mcpool."""
    wheel = str(one("*manylinux*x86_64.whl"))
    if way == "pip":
        desktop.run([sys.executable, "-m", "venv", "venv"], env)
        desktop.run(["venv/bin/pip", "install", "--no-index", wheel], env)
        return [str(desktop.project / "venv/bin/mcpool")]
    if way == "uvx":
        return ["uvx", "--from", wheel, "mcpool"]
    if way == "npx":
        packages = [one("mcpool-[0-9]*.tgz"), one("mcpool-linux-x64-[0-9]*.tgz")]
        return ["npx", "--yes", *(f"--package={it}" for it in packages), "mcpool"]
    with tarfile.open(one(f"*{TARGET}-gnu.tar.gz")) as archive:
        archive.extractall(desktop.home, filter="data")
    return [str(next(desktop.home.glob("mcpool-*/mcpool")))]


@pytest.mark.parametrize("way", ["pip", "uvx", "npx", "archive"])
def test_it_serves_the_demo_and_takes_over_an_editor(
    desktop: Desktop, env: dict[str, str], way: str
) -> None:
    command = install(desktop, env, way)
    bare = ["env", "-i", *(f"{name}={it}" for name, it in (desktop.env | env).items())]
    serve = [
        *bare,
        "MCPOOL_ADMIN_TOKEN=" + "t" * 40,
        *command,
        "serve",
        "--demo",
        "--listen=127.0.0.1:0",
    ]
    with listening(serve, desktop.home / "log") as url:
        assert text(RawClient("t" * 40).call(url, "demo__echo", {"text": "hello"})) == "hello"

    desktop.write(".cursor/mcp.json", {"mcpServers": {"notes": desktop.server}})
    desktop.run([*command, "import", "--point"], env)
    for cache in [".cache", ".npm"]:
        shutil.rmtree(desktop.home / cache, ignore_errors=True)
    entry = desktop.read(".cursor/mcp.json")["mcpServers"]["notes"]
    assert Path(entry["command"]).read_bytes().startswith(b"\x7fELF")
    desktop.witness(desktop.connect(command=[entry["command"], *entry["args"]], env=env))


def test_an_upgrade_reaches_the_editors_copy(desktop: Desktop, env: dict[str, str]) -> None:
    command = install(desktop, env, "uvx")
    desktop.write(".cursor/mcp.json", {"mcpServers": {"notes": desktop.server}})
    desktop.run([*command, "import", "--point"], env)
    copy = Path(desktop.read(".cursor/mcp.json")["mcpServers"]["notes"]["command"])
    copy.write_text("an older release")
    copy.with_name("version").write_text("0.0.9")
    desktop.run([*command, "list"], env)
    assert "mcpool" in desktop.run([str(copy), "--version"]).stdout


def test_the_archives_are_whole_and_need_no_recent_glibc(desktop: Desktop) -> None:
    desktop.run(["sha256sum", "--check", "SHA256SUMS"], cwd=PACKAGES)
    (binary,) = install(desktop, {}, "archive")
    names = {it.name for it in Path(binary).parent.rglob("*")}
    assert {"LICENSE-MIT", "LICENSE-DEPENDENCIES", "mcpool.1", "_mcpool"} <= names
    versions = re.findall(r"GLIBC_2\.(\d+)", desktop.run(["objdump", "-T", binary]).stdout)
    assert max(map(int, versions)) <= 28


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_pip_gives_the_readmes_python_example(desktop: Desktop, source: str) -> None:
    checkout = ROOT.parent
    if source != "wheel" and "MCPOOL_PROFILE" not in os.environ:
        pytest.skip("MCPOOL_PROFILE names no profile for a build from source")
    named = {
        "wheel": str(one("*manylinux*x86_64.whl")),
        "sdist": str(one("mcpool-*[0-9].tar.gz")),
        "git": f"git+{checkout.as_uri()}",
    }
    desktop.run([sys.executable, "-m", "venv", "venv"])
    subprocess.run([desktop.project / "venv/bin/pip", "install", "-q", named[source]], check=True)
    (example,) = re.findall(r"```python\n(.*?)```", (checkout / "README.md").read_text(), re.DOTALL)
    path = {"PATH": f"{desktop.project}/venv/bin:/usr/bin:/bin"}
    assert desktop.run(["venv/bin/python", "-c", example], path).stdout == "hello\n"
