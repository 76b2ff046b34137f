"""The names that change in omnigent's two modules."""

from typing import Any

from mcpool.errors import McpoolError
from mcpool.omnigent import _backend
from mcpool.omnigent._imports import when_imported


def apply() -> None:
    when_imported("omnigent.runner.mcp_manager", _patch_manager)
    when_imported("omnigent.server.mcp_pool", _patch_pool)


def _replace(module: Any, name: str, value: object) -> None:
    """Fails where the name is gone, since the servers would then run without mcpool's rules."""
    if not hasattr(module, name):
        lack = f"this release lacks {module.__name__}.{name}"
        raise McpoolError(f"mcpool.omnigent is made for omnigent 0.19; {lack}")
    setattr(module, name, value)


def _patch_pool(module: Any) -> None:
    from mcpool.omnigent._connection import AllowListedConnection

    _replace(module, "McpServerConnection", AllowListedConnection)


def _patch_manager(module: Any) -> None:
    from mcpool.omnigent._connection import Connection

    if getattr(module, "McpServerConnection", None) is Connection:
        return
    _replace(module, "McpServerConnection", Connection)
    original = module.compute_server_hash

    def compute_server_hash(config: Any, cwd: Any = None) -> str:
        """Under rules, servers of different names share no connection, as a rule names a server."""
        digest: str = original(config, cwd)
        return f"{digest}:{config.name}" if _backend.current.has_rules else digest

    module.compute_server_hash = compute_server_hash
