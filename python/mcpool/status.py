"""What each server is doing, and changes in that."""

import json
from typing import NamedTuple

from mcpool._json import Json


class ServerStatus(NamedTuple):
    agent: str
    name: str
    state: str
    """`asleep`, `connecting`, `connected`, `reconnecting`, `parked`, `disabled` or `invalid`."""
    error: str | None
    """Why it is down."""
    needs_login: bool
    tools: int
    pid: int | None
    restarts: int
    details: Json
    """Every field that `mcpool status --json` has."""


def status_from(row: Json) -> ServerStatus:
    return ServerStatus._make([*(row.get(name) for name in ServerStatus._fields[:-1]), row])


def statuses_from(text: str) -> list[ServerStatus]:
    return [status_from(row) for row in json.loads(text)]


class ServerChanged(NamedTuple):
    """A server is new, has changed its state, or has restarted."""

    status: ServerStatus


class ServerRemoved(NamedTuple):
    name: str


class ToolsChanged(NamedTuple):
    """The names of the tools that are new, gone, or differently defined."""

    added: list[str]
    removed: list[str]
    changed: list[str]

    def __bool__(self) -> bool:
        return any(self)


Event = ServerChanged | ServerRemoved | ToolsChanged


def event_from(text: str) -> Event | None:
    match json.loads(text):
        case ["server", row]:
            return ServerChanged(status_from(row))
        case ["removed", name]:
            return ServerRemoved(name)
        case ["tools", lists]:
            return ToolsChanged(*lists)
    return None
