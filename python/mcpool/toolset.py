"""An agent's tools for one conversation, in the format of one model API."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from mcpool import _awaiting, _blocking, _native
from mcpool._callbacks import CallbackSet
from mcpool._json import Json, encode
from mcpool.status import ToolsChanged
from mcpool.values import Rendered, rendered_from

if TYPE_CHECKING:
    from typing_extensions import Self

    from mcpool.agent import Agent, AsyncAgent

Provider = Literal[
    "openai",
    "openai-strict",
    "openai-responses",
    "openai-responses-strict",
    "anthropic",
    "gemini",
    "gemini-openapi",
    "moonshot",
    "llama-cpp",
    "xai",
    "fireworks",
]
HostTools = Callable[[str, Json], Any]
"""Runs one of the host's own tools, by name. It returns text or JSON, and may be async."""
Arguments = Mapping[str, Any] | str | None


class _ToolsetBase:
    def __init__(self, native: _native.Toolset, callbacks: CallbackSet) -> None:
        self._native, self._callbacks = native, callbacks

    @property
    def definitions(self) -> list[Any]:
        """The `tools` of a request, the host's own first."""
        return list(json.loads(self._native.read("definitions")))

    @property
    def declarations(self) -> list[Json]:
        """One definition for each of the agent's tools, in the order of `names`."""
        return list(json.loads(self._native.read("declarations")))

    @property
    def names(self) -> list[str]:
        """The names under which the model sees the agent's tools."""
        return list(json.loads(self._native.read("names")))

    @property
    def withheld(self) -> dict[str, str]:
        """The tools that the provider would refuse, each with the reason."""
        return dict(json.loads(self._native.read("withheld")))

    def save(self) -> str:
        """A text from which `toolset(saved=…)` gives the same definitions in the same order."""
        return self._native.read("saved")

    def for_agent(self, agent: Agent | AsyncAgent) -> Self:
        """The same tools, run for another user or session of the agent, with its callbacks."""
        return type(self)(self._native.for_agent(agent._native), agent._callbacks)

    def _run(self, reply: Any, host: HostTools | None) -> tuple[_native.Operation, CallbackSet]:
        return self._native.run(encode(reply)), self._callbacks.adding({"host": host}, ["host"])

    def _call(self, name: str, arguments: Arguments, call_id: str | None) -> _native.Operation:
        text = arguments if isinstance(arguments, str) else encode(arguments)
        return self._native.call(name, text, call_id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.names}>"


class AsyncToolset(_ToolsetBase):
    """Its definitions change only on `refresh`, so that the provider's prompt cache holds."""

    async def run(self, reply: Any, *, host: HostTools | None = None) -> list[Any]:
        """Runs the calls in a model's reply, and returns the messages to append after it.

        `reply` is the response, its message or its list of calls, as a dict or as the SDK's object.
        A failure becomes a result that tells the model what to do.
        """
        return list(json.loads(await _awaiting.wait(*self._run(reply, host))))

    async def call(
        self, name: str, arguments: Arguments = None, *, call_id: str | None = None
    ) -> Rendered:
        """Runs one call as the model made it. `arguments` may be its JSON text."""
        operation = self._call(name, arguments, call_id)
        return rendered_from(await _awaiting.wait(operation, self._callbacks))

    async def refresh(self, *, definitions: bool = False) -> ToolsChanged:
        """Drops tools that are gone and appends new ones. `definitions` updates the rest too."""
        return ToolsChanged(*json.loads(await _awaiting.wait(self._native.refresh(definitions))))

    def as_sync(self) -> Toolset:
        return Toolset(self._native, self._callbacks)


class Toolset(_ToolsetBase):
    """The sync twin of `AsyncToolset`."""

    def run(self, reply: Any, *, host: HostTools | None = None) -> list[Any]:
        return list(json.loads(_blocking.wait(*self._run(reply, host))))

    def call(
        self, name: str, arguments: Arguments = None, *, call_id: str | None = None
    ) -> Rendered:
        return rendered_from(_blocking.wait(self._call(name, arguments, call_id), self._callbacks))

    def refresh(self, *, definitions: bool = False) -> ToolsChanged:
        return ToolsChanged(*json.loads(_blocking.wait(self._native.refresh(definitions))))

    def as_async(self) -> AsyncToolset:
        return AsyncToolset(self._native, self._callbacks)
