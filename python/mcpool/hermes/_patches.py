"""The functions of `tools.mcp_tool` that change.

They are replaced inside the module, so its other functions use them, wherever those were imported.
"""

import logging
from typing import Any

from mcpool._json import Json
from mcpool.hermes._backend import Backend
from mcpool.hermes._host import mcp_tool
from mcpool.hermes._server import PooledServer, running

logger = logging.getLogger("mcpool")

_backend: Backend | None = None
_originals: dict[str, Any] = {}


def is_applied() -> bool:
    return _backend is not None


def apply(backend: Backend) -> None:
    global _backend
    _backend = backend
    for function in _REPLACEMENTS:
        _originals.setdefault(function.__name__, getattr(mcp_tool, function.__name__))
        setattr(mcp_tool, function.__name__, function)
    if connected := ", ".join(list(mcp_tool._servers)):
        logger.warning("these servers stay as they are until hermes reloads them: %s", connected)


def _is_pooled(name: str) -> bool:
    return isinstance(mcp_tool._servers.get(name), PooledServer)


async def _connect_server(name: str, config: Json) -> Any:
    """Leaves an OAuth server to hermes, whose login commands and dashboard own its tokens."""
    assert _backend is not None
    if str(config.get("auth") or "").strip().lower() != "oauth" or "url" not in config:
        server = PooledServer(name, _backend)
        await server.start(config)
        return server
    if _backend.has_rules:
        raise PermissionError(
            "mcpool's rules cannot bind a server with `auth: oauth`, which hermes itself connects; "
            "run it through `mcpool stdio --server`, or install mcpool without rules"
        )
    return await _originals["_connect_server"](name, config)


def _bump_server_error(server_name: str) -> None:
    """Leaves the breaker to mcpool, because hermes's also counts a tool's own errors."""
    if not _is_pooled(server_name):
        _originals["_bump_server_error"](server_name)


def _handle_session_expired_and_retry(server_name: str, *arguments: Any) -> Any:
    """Sends nothing again. hermes goes by an error's text, and could so run a call twice."""
    if _is_pooled(server_name):
        return None
    return _originals["_handle_session_expired_and_retry"](server_name, *arguments)


def _stop_mcp_loop(*, only_if_idle: bool = False) -> bool:
    """Also stops the servers that were still connecting, of which hermes has no record."""
    servers = list(running)
    has_stopped = bool(_originals["_stop_mcp_loop"](only_if_idle=only_if_idle))
    for server in servers if has_stopped else []:
        server.stop()
    return has_stopped


def get_mcp_status() -> list[Json]:
    """hermes's status, in which a server that keeps its tools while it is down has failed."""
    rows: list[Json] = _originals["get_mcp_status"]()
    for row in rows:
        server = mcp_tool._servers.get(row["name"])
        status = server.status() if isinstance(server, PooledServer) else None
        if status and status.state in ("reconnecting", "parked", "invalid"):
            error = mcp_tool._sanitize_error(status.error or status.state)
            row.update(connected=False, status="failed", error=error)
    return rows


_REPLACEMENTS: list[Any] = [
    _connect_server,
    _bump_server_error,
    _handle_session_expired_and_retry,
    _stop_mcp_loop,
    get_mcp_status,
]
