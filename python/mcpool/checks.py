"""Rules that are written in Python: what a check sees, and what it can decide."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple

from mcpool._json import Json


class Call(NamedTuple):
    """A call, as a check sees it."""

    agent: str
    user: str | None
    session: str | None
    kind: str
    """`tool`, `prompt` or `resource`."""
    server: str
    name: str
    """The server's own name or URI for what is called."""
    arguments: Json
    """The arguments as the server gets them. Changing them has no effect: return `Rewrite`."""
    labels: list[str]
    result: Json | None
    """For a check in `result_policies`: the MCP result or error."""

    @property
    def tool(self) -> str:
        """`<server>__<name>`, which the config's rules match too."""
        return f"{self.server}__{self.name}"


class Allow(NamedTuple):
    """The check has no objection. Other rules may still deny the call."""


class Deny(NamedTuple):
    reason: str = ""
    """What the caller is told."""


class Ask(NamedTuple):
    """Somebody must approve: the session's `on_approve`, or an operator."""

    reason: str = ""
    approver: Literal["caller", "operator"] = "caller"


class Rewrite(NamedTuple):
    """The arguments, or the result, become `value`. All rules then judge that."""

    value: Mapping[str, Any]


Decision = Allow | Deny | Ask | Rewrite
Check = Callable[[Call], Decision | Awaitable[Decision]]
"""A function, sync or async. If it raises or returns no decision, the call is denied."""
