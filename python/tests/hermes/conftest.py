import os
import socket
import sys
import tempfile
from pathlib import Path

import pytest

# hermes reads its home while it is imported.
_import_home = tempfile.TemporaryDirectory()
os.environ["HERMES_HOME"] = _import_home.name
sys.path.append(str(Path(__file__).parents[3] / "interop"))


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """hermes looks some things up online when it can, such as a model's context length."""
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            raise socket.gaierror(f"the tests do not contact {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def hermes(tmp_path, monkeypatch):
    """hermes as it ships. What a test installs is taken out again."""
    from hermes_host import Hermes
    from tools import mcp_tool

    from mcpool.hermes import _patches

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / ".hermes"))
    monkeypatch.setattr(_patches, "_backend", None)
    for function in _patches._REPLACEMENTS:
        monkeypatch.setattr(mcp_tool, function.__name__, getattr(mcp_tool, function.__name__))
    host = Hermes(tmp_path / ".hermes")
    yield host
    host.reset()
