import os
import sys
import tempfile
from pathlib import Path

import pytest

# omnigent reads these while it is imported.
_import_home = tempfile.TemporaryDirectory()
os.environ |= {"OMNIGENT_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "HOME": _import_home.name}
sys.path.append(str(Path(__file__).parents[3] / "interop"))


@pytest.fixture(autouse=True)
def as_shipped(monkeypatch, tmp_path):
    """What a test installs is taken out again."""
    from omnigent.runner import mcp_manager
    from omnigent.server import mcp_pool
    from omnigent.tools.mcp import clear_discovery_cache

    clear_discovery_cache()
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(mcp_manager, "compute_server_hash", mcp_manager.compute_server_hash)
    for module in (mcp_manager, mcp_pool):
        monkeypatch.setattr(module, "McpServerConnection", module.McpServerConnection)
