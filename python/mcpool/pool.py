"""The pool: its agents, its rules and its audit trail."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from mcpool import _awaiting, _blocking, _native, _process
from mcpool._callbacks import CallbackSet
from mcpool._json import Json, encode
from mcpool.agent import Agent, AsyncAgent, Callbacks
from mcpool.checks import Check
from mcpool.status import ServerStatus, statuses_from
from mcpool.values import Tool, tools_from

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

FilePath = str | os.PathLike[str]
Config = FilePath | Sequence[FilePath] | Mapping[str, Any] | None
AgentType = TypeVar("AgentType", Agent, AsyncAgent)


def _source(config: Config) -> str | list[str]:
    if isinstance(config, Mapping):
        return encode(config)
    files = [config] if isinstance(config, (str, os.PathLike)) else config or []
    return [os.path.abspath(os.path.expanduser(file)) for file in files]


def _names(checks: Sequence[Check]) -> list[str]:
    """A name for each check in the audit trail. No two are the same, as an approval is for one."""
    names = [getattr(check, "__name__", type(check).__name__) for check in checks]
    return [f"{name}-{at + 1}" if names.count(name) > 1 else name for at, name in enumerate(names)]


class _PoolBase(Generic[AgentType]):
    _agent_type: type[AgentType]

    def __init__(
        self,
        config: Config = None,
        *,
        policies: Iterable[Check] = (),
        result_policies: Iterable[Check] = (),
        home: bool | FilePath = True,
    ) -> None:
        """Reads the config. No server starts yet.

        `config` is a file, several files, or a dict with the same keys; by default the user's own.
        `policies` are checks on each call, and `result_policies` on each result. `home` is the
        folder for logins, the cache and the audit trail: by default that of the `mcpool` command.
        With False, they are kept in memory.
        """
        checks: list[Check] = list(policies)
        result_checks: list[Check] = list(result_policies)
        names = _names([*checks, *result_checks])
        self._callbacks, self._source = CallbackSet(checks, result_checks), _source(config)
        folder = home if isinstance(home, bool) else os.path.abspath(os.path.expanduser(home))
        _process.start_logging()
        self._native = _native.Pool(
            self._source, folder, names[: len(checks)], names[len(checks) :]
        )
        _process.register(self._native)
        _process.flush_log()

    def agent(self, name: str = "default", **callbacks: Unpack[Callbacks]) -> AgentType:
        """The agent of this name. The top level of the config is the agent `default`."""
        return self._handle(self._native.agent(name), name, callbacks)

    def put_agent(
        self, name: str, spec: Mapping[str, Any], **callbacks: Unpack[Callbacks]
    ) -> AgentType:
        """Adds an agent, or replaces its spec. Only the servers that changed restart.

        The spec may come from anyone, so it expands its own `secrets` and not this process's
        variables.
        """
        return self._handle(self._native.put_agent(name, encode(spec)), name, callbacks)

    def _handle(self, native: _native.Agent, name: str, callbacks: Callbacks) -> AgentType:
        scope = (name, None, None)
        return self._agent_type(native, self._callbacks.adding(callbacks), scope, self._native)

    def reload(self, config: Config = None) -> None:
        """Reads the config again, or another. Only the servers that changed restart."""
        source = self._source if config is None else _source(config)
        self._native.reload(source)
        self._source = source

    def status(self) -> list[ServerStatus]:
        """What every agent's servers are doing. Asking starts none."""
        return statuses_from(self._native.status())


class AsyncPool(_PoolBase[AsyncAgent]):
    """Connects to many MCP servers, keeps them healthy, and shares them among agents.

    It belongs to no task and no loop. Its servers stop on `close`, or when the program ends.
    """

    _agent_type = AsyncAgent

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await self.close(drain=kind is None)

    async def close(self, *, drain: bool = True) -> None:
        """Stops every server. With `drain`, calls in flight get `limits.drain` to finish."""
        if closing := self._native.close(drain):
            await _awaiting.wait(closing)
        _process.unregister(self._native)

    async def shutdown_agent(self, name: str) -> None:
        """Stops an agent's servers. One from `put_agent` is forgotten."""
        await _awaiting.wait(self._native.shutdown_agent(name))

    async def probe(self, entry: Mapping[str, Any], name: str = "probe") -> list[Tool]:
        """Starts a server that is in no config, lists its tools, and stops it."""
        return tools_from(await _awaiting.wait(self._native.probe(name, encode(entry))))

    async def finish_login(self, address: str) -> None:
        """Finishes the login whose browser came back to `address`, a route of your own."""
        await _awaiting.wait(self._native.finish_login(address))

    async def audit(self, **filters: str | int) -> list[Json]:
        """The newest audit records, oldest first. The filters are those of `GET /v1/audit`."""
        return list(json.loads(await _awaiting.wait(self._native.audit(encode(filters)))))

    async def approvals(self) -> list[Json]:
        """The calls that wait for an operator."""
        return list(json.loads(await _awaiting.wait(self._native.approvals())))

    async def approve(self, id: str, *, operator: str | None = None) -> bool:
        """Lets one call run. Returns whether it was waiting."""
        return bool(json.loads(await _awaiting.wait(self._native.decide(id, True, operator, None))))

    async def deny(
        self, id: str, reason: str | None = None, *, operator: str | None = None
    ) -> bool:
        """Refuses one call. Returns whether it was waiting."""
        operation = self._native.decide(id, False, operator, reason)
        return bool(json.loads(await _awaiting.wait(operation)))


class Pool(_PoolBase[Agent]):
    """The sync twin of `AsyncPool`."""

    _agent_type = Agent

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(drain=kind is None)

    def close(self, *, drain: bool = True) -> None:
        if closing := self._native.close(drain):
            _blocking.wait(closing)
        _process.unregister(self._native)

    def shutdown_agent(self, name: str) -> None:
        _blocking.wait(self._native.shutdown_agent(name))

    def probe(self, entry: Mapping[str, Any], name: str = "probe") -> list[Tool]:
        return tools_from(_blocking.wait(self._native.probe(name, encode(entry))))

    def finish_login(self, address: str) -> None:
        _blocking.wait(self._native.finish_login(address))

    def audit(self, **filters: str | int) -> list[Json]:
        return list(json.loads(_blocking.wait(self._native.audit(encode(filters)))))

    def approvals(self) -> list[Json]:
        return list(json.loads(_blocking.wait(self._native.approvals())))

    def approve(self, id: str, *, operator: str | None = None) -> bool:
        return bool(json.loads(_blocking.wait(self._native.decide(id, True, operator, None))))

    def deny(self, id: str, reason: str | None = None, *, operator: str | None = None) -> bool:
        return bool(json.loads(_blocking.wait(self._native.decide(id, False, operator, reason))))
