"""What callbacks are given: a server's questions and reports, and requests for approval."""

import enum
from typing import Any, Final, NamedTuple

from mcpool._json import Json


class CallInfo(NamedTuple):
    """The call that a question or a report belongs to.

    A legacy stdio server does not say which call it asks for. If several calls of one session are
    running there, this is the newest.
    """

    agent: str
    server: str
    tool: str
    """The server's own name for the tool."""
    arguments: Json
    call_id: str | None
    """The id that the model gave the call."""


class Question(NamedTuple):
    """A server asks the user to fill in a form or, with `url`, to visit a page.

    `on_elicit` returns the form's fields as a dict, or True if there are none. None or False
    declines, and `CANCEL` says that the user did not choose.
    """

    message: str
    schema: Json
    """A JSON Schema of an object with flat fields."""
    url: str | None
    call: CallInfo


class Cancel(enum.Enum):
    CANCEL = "cancel"


CANCEL: Final = Cancel.CANCEL


class Approval(NamedTuple):
    """A call that runs only if `on_approve` returns True."""

    server: str
    tool: str
    arguments: Json
    reason: str
    has_run: bool
    """Whether the call has run, and it is its result that is held."""
    call: CallInfo


class SamplingRequest(NamedTuple):
    """A server asks for a model's answer. `on_sample` returns a text, or MCP's whole result."""

    params: Json
    """The `params` of `sampling/createMessage`."""
    call: CallInfo


class Progress(NamedTuple):
    progress: float
    total: float | None
    message: str | None
    call: CallInfo


class LogMessage(NamedTuple):
    level: str
    logger: str | None
    data: Any
    call: CallInfo
