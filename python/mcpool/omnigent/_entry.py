"""An `MCPServerConfig` as an entry of mcpool's config.

The allow-list is left out, because agents with different lists may share one connection.
"""

import os
from pathlib import Path
from typing import Any

from mcp.client.stdio import get_default_environment
from omnigent.runner.identity import strip_runner_auth_secrets

from mcpool._json import Json
from mcpool.omnigent._backend import NO_LIMIT

_RETRY_KEYS = ["max_retries", "backoff_base_s", "backoff_max_s", "jitter"]


def entry_for(config: Any, cwd: Path | None, headers: Json | None, can_ask: bool) -> Json:
    is_local = config.transport == "stdio"
    place = _local(config, cwd) if is_local else {"url": config.url, "headers": headers}
    return {
        **_literal(place),
        "timeout": config.timeout or (NO_LIMIT if is_local else 300),
        "connect_timeout": config.timeout,
        "queue_timeout": NO_LIMIT,
        "retry": config.retry and {key: getattr(config.retry, key) for key in _RETRY_KEYS},
        "breaker": {"strikes": 5, "open_for": 30},
        # Calls take turns, as in omnigent, so that every question has one possible caller.
        "interactive": can_ask,
        "elicitation": {"enabled": can_ask, "timeout": NO_LIMIT},
        "sampling": {"enabled": False},
    }


def _local(config: Any, cwd: Path | None) -> Json:
    # omnigent gives its own environment only to a server that has an `env`.
    inherited = strip_runner_auth_secrets(os.environ) if config.env else {}
    return {
        "command": config.command,
        "args": list(config.args),
        "cwd": cwd and os.path.abspath(cwd),
        "env": {**get_default_environment(), **inherited, **config.env},
        "inherit_env": ["!*"],
    }


def _literal(value: Any) -> Any:
    """Escapes variables, since omnigent has expanded those that it means to."""
    if isinstance(value, dict):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value
