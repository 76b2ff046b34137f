"""Runs mcpool on a config and a home of its own."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.processes import PATIENCE, listening

ADMIN_TOKEN = "interop-admin-token-0123456789abcdef"


@dataclass(frozen=True)
class Gateway:
    url: str
    config: Path
    home: Path

    def command(self, *arguments: str) -> list[str]:
        """An mcpool command line on the same config. Run it with `env`."""
        return _command(self.config, *arguments)

    @property
    def env(self) -> dict[str, str]:
        return _env(self.home)


def _command(config: Path, *arguments: str) -> list[str]:
    return [os.environ["MCPOOL_BIN"], *arguments, "--config", str(config)]


def _env(home: Path) -> dict[str, str]:
    return {"MCPOOL_HOME": str(home), "MCPOOL_ADMIN_TOKEN": ADMIN_TOKEN, "OSV_ENDPOINT": "off"}


@contextmanager
def serve(
    folder: Path, config: Mapping[str, object], env: Mapping[str, str] | None = None
) -> Iterator[Gateway]:
    """Runs `mcpool serve` on a free port, with its files in `folder`."""
    path, home = folder / "mcpool.json", folder / "home"
    # On a loaded machine a list must wait for slow servers, not leave them out.
    defaults = {"startup_wait": PATIENCE, "daemon": {"idle_exit": 0}}
    path.write_text(json.dumps({**defaults, **config}, indent=2))
    command = _command(path, "serve", "--listen", "127.0.0.1:0")
    with listening(command, folder / "mcpool.log", {**_env(home), **(env or {})}) as url:
        yield Gateway(url, path, home)


@dataclass(frozen=True)
class Outcome:
    code: int
    output: str
    """Both stdout and stderr."""


def run(
    folder: Path,
    config: Mapping[str, object],
    *arguments: str,
    env: Mapping[str, str] | None = None,
) -> Outcome:
    """Runs one mcpool command to its end, with its files in `folder`."""
    path = folder / "mcpool.json"
    path.write_text(json.dumps({"startup_wait": PATIENCE, **config}))
    done = subprocess.run(
        _command(path, *arguments),
        env={"PATH": os.environ["PATH"], **_env(folder / "home"), **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    return Outcome(done.returncode, done.stdout + done.stderr)
