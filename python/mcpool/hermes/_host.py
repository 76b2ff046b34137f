"""hermes's module, checked for the private parts on which the drop-in relies."""

from mcpool.errors import McpoolError

try:
    from tools import mcp_tool
except ImportError as error:
    raise McpoolError("mcpool.hermes needs `pip install 'hermes-agent[mcp]'`") from error

__all__ = ["mcp_tool"]

_NEEDED = [
    "ElicitationHandler", "MCPServerTask", "SamplingHandler", "_build_safe_env",
    "_bump_server_error", "_connect_server", "_get_lifecycle_seconds",
    "_handle_session_expired_and_retry", "_parse_boolish", "_resolve_client_cert",
    "_resolve_stdio_command", "_sanitize_error", "_servers", "_stop_mcp_loop", "get_mcp_status",
]  # fmt: skip

if _missing := [name for name in _NEEDED if not hasattr(mcp_tool, name)]:
    raise McpoolError(
        f"mcpool.hermes is made for hermes-agent 0.19; this release lacks {', '.join(_missing)}"
    )
if not mcp_tool._MCP_AVAILABLE:
    raise McpoolError("mcpool.hermes needs hermes's MCP extra: `pip install 'hermes-agent[mcp]'`")
