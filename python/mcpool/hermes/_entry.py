"""A server of hermes's config as an entry of mcpool's.

Filters are left out, because hermes applies them, and so are keys that hermes does not read.
"""

from typing import Any

from mcp.client.stdio import get_default_environment

from mcpool._json import Json
from mcpool.hermes._backend import NO_LIMIT
from mcpool.hermes._host import mcp_tool

# A short prefix, so that no utility tool's name is shortened.
PREFIX = "s"
_HERMES_ENFORCES = 1_000_000


def entry_for(name: str, config: Json) -> Json:
    is_parallel = mcp_tool._parse_boolish(config.get("supports_parallel_tool_calls"), False)
    sampling_limits = dict.fromkeys(
        ["max_rpm", "max_tokens_cap", "max_tool_rounds"], _HERMES_ENFORCES
    )
    return {
        **_literal(_remote(name, config) if "url" in config else _local(name, config)),
        "prefix": PREFIX,
        "connect_timeout": config.get("connect_timeout"),
        "keepalive_interval": max(5.0, float(config.get("keepalive_interval", 180))),
        "timeout": NO_LIMIT,
        "queue_timeout": NO_LIMIT,
        # Calls take turns, as in hermes, so that every question has one possible caller.
        "interactive": not is_parallel,
        "sampling": _questions(config, "sampling") | sampling_limits,
        "elicitation": _questions(config, "elicitation"),
    }


def is_enabled(config: Json, section: str) -> bool:
    return bool(config.get(section, {}).get("enabled", True))


def _questions(config: Json, section: str) -> Json:
    return {"enabled": is_enabled(config, section), "timeout": NO_LIMIT}


def _local(name: str, config: Json) -> Json:
    if not config.get("command"):
        raise ValueError(f"the server {name!r} needs a `command` or a `url`")
    allowed = mcp_tool._build_safe_env(config.get("env"))
    command, env = mcp_tool._resolve_stdio_command(config["command"], allowed)
    recycling = ["idle_timeout_seconds", "max_lifetime_seconds"]
    return {
        "command": command,
        "args": list(config.get("args") or []),
        "env": get_default_environment() | env,
        "inherit_env": ["!*"],
        **{key: mcp_tool._get_lifecycle_seconds(config, key) for key in recycling},
    }


def _remote(name: str, config: Json) -> Json:
    return {
        "url": config["url"],
        "transport": "sse" if config.get("transport") == "sse" else "http",
        "headers": config.get("headers"),
        "ssl_verify": config.get("ssl_verify"),
        "client_cert": mcp_tool._resolve_client_cert(name, config),
        "skip_preflight": bool(config.get("skip_preflight")),
    }


def _literal(value: Any) -> Any:
    """Escapes variables, since hermes has expanded those that it means to."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_literal(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value
