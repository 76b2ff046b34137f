"""The callbacks of one operation: what each is given, and what Rust is told of its value."""

import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mcpool._json import Json, encode
from mcpool.checks import Allow, Ask, Call, Check, Deny, Rewrite
from mcpool.questions import (
    CANCEL,
    Approval,
    CallInfo,
    LogMessage,
    Progress,
    Question,
    SamplingRequest,
)

logger = logging.getLogger("mcpool")

_KINDS = {
    "on_elicit": "elicit",
    "on_approve": "approve",
    "on_sample": "sample",
    "on_progress": "progress",
    "on_log": "log",
    "roots": "roots",
    "elicit_urls": "urls",
    "sample_tools": "sample_tools",
}
_LEVELS = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]


class CallbackSet:
    """The pool's checks, and the callbacks of a session or a call, by the names of `Callbacks`."""

    __slots__ = ("checks", "kinds", "named", "result_checks")

    def __init__(
        self,
        checks: Sequence[Check] = (),
        result_checks: Sequence[Check] = (),
        named: Mapping[str, Any] | None = None,
    ) -> None:
        self.checks: Sequence[Check] = checks
        self.result_checks: Sequence[Check] = result_checks
        self.named: Mapping[str, Any] = named or {}
        level = self.named.get("log_level") or "info"
        if level not in _LEVELS:
            raise ValueError(f"log_level must be one of {', '.join(_LEVELS)}")
        kinds = (kind for name, kind in _KINDS.items() if self.named.get(name) not in (None, False))
        self.kinds = [f"log:{level}" if kind == "log" else kind for kind in kinds]

    def adding(self, named: Mapping[str, Any], allowed: Sequence[str] = ()) -> "CallbackSet":
        for name in named.keys() - {*_KINDS, "log_level", *allowed}:
            raise TypeError(f"unknown keyword {name!r}; the callbacks are {', '.join(_KINDS)}")
        return CallbackSet(self.checks, self.result_checks, {**self.named, **named})

    def run(self, kind: str, text: str) -> Any:
        """Calls the callback of this kind. The value may be an awaitable."""
        about = json.loads(text)
        if kind == "check":
            return self._check(about)
        if kind == "host":
            host: Callable[[str, Json], Any] | None = self.named.get("host")
            if host is None:
                raise LookupError(f"the tool {about['name']!r} is not available at the moment")
            return host(about["name"], json.loads(about["arguments"]))
        context = about.pop("call")
        call = CallInfo._make(context[name] for name in CallInfo._fields)
        call = call._replace(arguments=json.loads(context["arguments"]))
        if kind == "roots":
            roots = self.named["roots"]
            return roots(call) if callable(roots) else roots
        given: object
        if kind == "elicit":
            given = Question(about["message"], _ordered_schema(about), about.get("url"), call)
        elif kind == "approve":
            reason, has_run = context["reason"], context["has_run"]
            given = Approval(call.server, call.tool, call.arguments, reason, has_run, call)
        else:
            shape = {"sample": SamplingRequest, "progress": Progress, "log": LogMessage}[kind]
            given = shape(**about, call=call)
        return self.named[f"on_{kind}"](given)

    def _check(self, about: Json) -> Any:
        result = about.pop("result")
        check = (self.checks if result is None else self.result_checks)[about.pop("index")]
        about["arguments"] = json.loads(about["arguments"])
        return check(Call(**about, result=result and json.loads(result)))


def _ordered_schema(about: Json) -> Json:
    """A form's schema, with its fields in the server's order."""
    schema: Json = about.get("schema") or {}
    if about.get("order"):
        schema["properties"] = {name: schema["properties"][name] for name in about["order"]}
    return schema


def answer_text(kind: str, value: Any) -> str:
    """What Rust is told, as JSON, of the value that a callback of this kind returned."""
    if kind == "check":
        value = _decision(value)
    elif kind == "elicit":
        value = {} if value is True else CANCEL.value if value is CANCEL else value
        if isinstance(value, (str, int, float, list)) and value not in (False, CANCEL.value):
            raise TypeError("on_elicit must return a dict of the form's fields, a bool or None")
    elif kind == "approve":
        if not isinstance(value, bool):
            raise TypeError("on_approve must return True or False")
    elif kind == "sample" and isinstance(value, str):
        content = {"type": "text", "text": value}
        value = {"role": "assistant", "content": content, "model": "", "stopReason": "endTurn"}
    elif kind == "roots":
        folders = [value] if isinstance(value, (str, os.PathLike)) else value
        value = [os.path.abspath(folder) for folder in folders]
    elif kind == "host" and not isinstance(value, str):
        value = encode(value)
    return encode(value)


def _decision(value: object) -> tuple[str, str]:
    if isinstance(value, Allow):
        return "allow", ""
    if isinstance(value, Deny):
        return "deny", value.reason
    if isinstance(value, Ask):
        return value.approver, value.reason
    if isinstance(value, Rewrite):
        return "rewrite", encode(value.value)
    raise TypeError(f"a check must return Allow(), Deny(), Ask() or Rewrite(), not {value!r}")


def failure_text(kind: str, error: BaseException) -> str:
    """Logs a callback's exception, and returns what Rust is told of it."""
    logger.error("a callback (%s) raised an exception", kind, exc_info=error)
    # Only a host's tool shows its error: any other text could reach a server.
    text = f"{type(error).__name__}: {error}" if kind == "host" else "the callback failed"
    return text.encode(errors="replace").decode()


NO_CALLBACKS = CallbackSet()
