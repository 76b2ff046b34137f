"""Where the installed programs are, and how to run one that listens."""

import os
import re
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache"
NODE_BIN = ROOT / "node_modules" / ".bin"

# The longest wait for anything, in seconds. It is long enough for a heavily loaded machine.
PATIENCE = 180

Command = Sequence[str | Path]


def python_bin(environment: str, program: str = "python") -> Path:
    """A program of the environment that `requirements/<environment>.txt` describes."""
    return CACHE / environment / "bin" / program


@contextmanager
def listening(command: Command, log: Path, env: Mapping[str, str] | None = None) -> Iterator[str]:
    """Runs a command that prints `listening on URL`, and yields that URL."""
    with running(command, log, env) as (_, url):
        yield url


@contextmanager
def running(
    command: Command, log: Path, env: Mapping[str, str] | None = None
) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    """Like `listening`, but yields the process as well as its URL."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, **(env or {})},
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(r"listening on (https?://\S+)\s", log.read_text())):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command} did not start:\n{log.read_text()}")
            time.sleep(0.02)
        yield process, found[1]
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        # pytest shows this beside a failure.
        print(f"{log}:\n{log.read_text()[-2000:]}")
