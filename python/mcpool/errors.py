"""One exception class for each kind of failure.

A tool that reports a failure of its own raises nothing: its result has `is_error`.
"""

import json
from typing import Any, ClassVar

_CLASSES: dict[str, type["McpoolError"]] = {}


class McpoolError(Exception):
    """The base of every error of mcpool."""

    kind: ClassVar[str] = "internal"

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind
            _CLASSES[kind] = cls


class CallError(McpoolError):
    """mcpool itself failed a call. The message is a sentence that a model can act on."""

    server: str | None = None
    """The server that failed, where one did."""
    retry_after: float | None = None
    """The seconds after which to try again, where that is known."""


class DeniedError(CallError, kind="denied"):
    """A rule, a check or a person refused the call."""


class UnavailableError(CallError, kind="unavailable"):
    """The server could not serve the call, which did not run or is safe to repeat."""


class CallTimeoutError(CallError, TimeoutError, kind="timeout"):
    """The call took too long, and was cancelled. It may have run."""


class OutcomeUnknownError(CallError, kind="outcome_unknown"):
    """The call may have run, so it was not sent again."""


class NeedsLoginError(CallError, kind="needs_login"):
    """The server wants other credentials."""


class RateLimitedError(CallError, kind="rate_limited"):
    """There were too many calls."""


class TooLargeError(CallError, kind="too_large"):
    """The request or its result passed a limit."""


class ServerError(McpoolError, kind="server"):
    """The server answered with a JSON-RPC error."""

    code: int
    message: str
    data: Any


class NotFoundError(McpoolError, LookupError):
    """A name means nothing."""


class UnknownAgentError(NotFoundError, kind="unknown_agent"):
    """No agent has this name."""


class UnknownServerError(NotFoundError, kind="unknown_server"):
    """The agent has no server of this name."""


class UnknownToolError(NotFoundError, kind="unknown_tool"):
    """No such tool is listed."""


class UnknownPromptError(NotFoundError, kind="unknown_prompt"):
    """No such prompt is listed."""


class UnknownResourceError(NotFoundError, kind="unknown_resource"):
    """No server could have this resource."""


class InvalidRequestError(McpoolError, ValueError, kind="invalid_request"):
    """The request is not one that a server could be sent."""


class TooManyToolsError(McpoolError, kind="too_many_tools"):
    """A toolset has more tools than its provider takes."""


class ConfigError(McpoolError, ValueError, kind="config"):
    """A config or an agent's spec cannot be used."""


class LoginError(McpoolError, kind="login"):
    """A login failed."""


class StoreError(McpoolError, kind="store"):
    """The home or its store cannot be used."""


class PoolClosedError(McpoolError, RuntimeError, kind="closed"):
    """The pool has been closed."""


class ForkedError(McpoolError, RuntimeError, kind="forked"):
    """This process was forked from one that had made a pool, so it can use none."""


def _from_native(kind: str, message: str, attributes: str) -> McpoolError:
    error = _CLASSES.get(kind, McpoolError)(message)
    try:
        vars(error).update(json.loads(attributes))
    except ValueError:
        # A server's `data` has an integer with more digits than Python reads.
        vars(error).update(json.loads(attributes, parse_int=float))
    return error
