"""A handle on an agent, for one user and session."""

from __future__ import annotations

import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from mcpool import _awaiting, _blocking, _native
from mcpool._callbacks import CallbackSet
from mcpool._json import encode
from mcpool.login import AsyncLogin, Login
from mcpool.questions import Approval, CallInfo, LogMessage, Progress, Question, SamplingRequest
from mcpool.status import Event, ServerStatus, event_from, statuses_from
from mcpool.toolset import AsyncToolset, Provider, Toolset
from mcpool.values import (
    Prompt,
    PromptResult,
    Resource,
    ResourceResult,
    Result,
    Tool,
    prompts_from,
    resources_from,
    tools_from,
)

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Folders = Sequence[str | os.PathLike[str]]


class Callbacks(TypedDict, total=False):
    """Each may be sync or async. It runs on the caller's loop or thread, in its context."""

    on_elicit: Callable[[Question], Any] | None
    elicit_urls: bool
    """Whether `on_elicit` also takes questions that have a `url`."""
    on_approve: Callable[[Approval], bool | Awaitable[bool]] | None
    on_sample: Callable[[SamplingRequest], Any] | None
    sample_tools: bool
    """Whether `on_sample` also takes requests that carry `tools`."""
    on_progress: Callable[[Progress], Any] | None
    on_log: Callable[[LogMessage], Any] | None
    log_level: str
    """The least severe level for `on_log`. The default is `info`."""
    roots: Folders | Callable[[CallInfo], Folders | Awaitable[Folders]] | None


class RequestOptions(Callbacks, total=False):
    server: str | None
    """Sends it to this server. The name or URI is then the server's own."""
    timeout: float | None
    """The seconds that the whole request may take, in place of the server's `timeout`."""
    meta: Mapping[str, Any] | None


class ToolsetOptions(TypedDict, total=False):
    servers: Sequence[str] | None
    """Only the tools of these servers."""
    search: bool | None
    """Whether the model gets `search_tools` and `call_tool`. By default `expose` decides."""
    utilities: bool
    """Whether servers get tools that list and read their resources and prompts. They do."""
    host_tools: Sequence[Any]
    """The host's own tools, as entries of a request's `tools`."""
    max_chars: int | None
    media_dir: str | os.PathLike[str] | None
    saved: str | None


class _AgentBase:
    name: str
    user: str | None
    session_id: str | None

    def __init__(
        self,
        native: _native.Agent,
        callbacks: CallbackSet,
        scope: tuple[str, str | None, str | None],
        pool: _native.Pool,
    ) -> None:
        self._native, self._callbacks, self._pool = native, callbacks, pool
        self.name, self.user, self.session_id = scope

    def session(self, id: str, *, user: str | None = None, **callbacks: Unpack[Callbacks]) -> Self:
        """The same agent for one conversation.

        A session is one client of the servers. It has its own labels and counters, and its own copy
        of each server with `share: session`, until `end_session`.
        """
        return self._with(user, id, callbacks)

    def for_user(self, user: str) -> Self:
        """The same agent for one user, who has their own copy of each server with `share: user`."""
        return self._with(user, None, {})

    def with_callbacks(self, **callbacks: Unpack[Callbacks]) -> Self:
        return self._with(None, None, callbacks)

    def _with(self, user: str | None, session: str | None, callbacks: Mapping[str, Any]) -> Self:
        scope = (self.name, user or self.user, session or self.session_id)
        native = self._native.scoped(user, session)
        return type(self)(native, self._callbacks.adding(callbacks), scope, self._pool)

    def end_session(self) -> None:
        """Stops this session's own servers, once their calls have ended."""
        self._native.end_session()

    def status(self) -> list[ServerStatus]:
        """What each server is doing. Asking starts none."""
        return statuses_from(self._native.status())

    def warm(self) -> None:
        """Starts the servers, without waiting for them."""
        self._native.warm()

    def reconnect(self, server: str) -> None:
        """Wakes a parked server, or rebuilds a live one."""
        self._native.reconnect(server)

    def add_server(self, name: str, entry: Mapping[str, Any]) -> None:
        """Adds or replaces a server. The entry expands none of this process's variables."""
        self._native.add_server(name, encode(entry))

    def remove_server(self, name: str) -> None:
        self._native.remove_server(name)

    def _request(
        self, kind: str, name: str, arguments: Mapping[str, Any] | None, options: Any
    ) -> tuple[_native.Operation, CallbackSet]:
        text = "{}" if arguments is None else encode(arguments)
        if not options:
            return self._native.request(kind, name, text, None, None, None), self._callbacks
        server, timeout, meta = (options.pop(key, None) for key in ("server", "timeout", "meta"))
        meta = None if meta is None else encode(meta)
        callbacks = self._callbacks.adding(options) if options else self._callbacks
        return self._native.request(kind, name, text, server, timeout, meta), callbacks

    def _toolset(self, provider: Provider, options: ToolsetOptions) -> _native.Operation:
        for name in options.keys() - ToolsetOptions.__annotations__.keys():
            raise TypeError(f"toolset() has no keyword {name!r}")
        defaults: dict[str, object] = {"provider": provider, "utilities": True, "host_tools": []}
        return self._native.toolset(encode({**defaults, **options}))

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} {self.name!r} user={self.user!r} session={self.session_id!r}>"
        )


class AsyncAgent(_AgentBase):
    """A named set of servers. They start when they are first listed or called."""

    async def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        **options: Unpack[RequestOptions],
    ) -> Result:
        """Calls a tool, such as `git__git_log`. Cancelling the task cancels the call."""
        return Result(await _awaiting.wait(*self._request("tool", name, arguments, options)))

    async def tools(self) -> list[Tool]:
        """The tools of all servers, in a stable order. A server that is down keeps its tools."""
        return tools_from(await _awaiting.wait(self._native.list("tools")))

    async def toolset(self, provider: Provider, **options: Unpack[ToolsetOptions]) -> AsyncToolset:
        """The tools for one conversation with a model."""
        return AsyncToolset(await _awaiting.wait(self._toolset(provider, options)), self._callbacks)

    async def resources(self) -> list[Resource]:
        return resources_from(await _awaiting.wait(self._native.list("resources")))

    async def resource_templates(self) -> list[Resource]:
        return resources_from(await _awaiting.wait(self._native.list("templates")))

    async def read_resource(self, uri: str, **options: Unpack[RequestOptions]) -> ResourceResult:
        text = await _awaiting.wait(*self._request("resource", uri, None, options))
        return ResourceResult(json.loads(text))

    async def prompts(self) -> list[Prompt]:
        return prompts_from(await _awaiting.wait(self._native.list("prompts")))

    async def get_prompt(
        self,
        name: str,
        arguments: Mapping[str, str] | None = None,
        **options: Unpack[RequestOptions],
    ) -> PromptResult:
        text = await _awaiting.wait(*self._request("prompt", name, arguments, options))
        return PromptResult(json.loads(text))

    def events(self) -> AsyncIterator[Event]:
        """The changes from now on, until the agent is gone. A slow reader gets their sum."""
        return _AsyncEvents(self._native.events())

    async def login(
        self, server: str, *, device: bool = False, redirect_uri: str | None = None
    ) -> AsyncLogin:
        """Starts a login. With `redirect_uri`, your own route passes it to `pool.finish_login`."""
        return AsyncLogin(await _awaiting.wait(self._native.login(server, device, redirect_uri)))

    async def wait_for_search(self) -> None:
        """Waits until searches rank by meaning. Until then, words alone answer them."""
        await _awaiting.wait(self._native.wait_for_search())

    async def logout(self, server: str) -> bool:
        """Forgets the login to a server. Returns whether there was one."""
        return bool(json.loads(await _awaiting.wait(self._native.logout(server))))

    def as_sync(self) -> Agent:
        scope = (self.name, self.user, self.session_id)
        return Agent(self._native, self._callbacks, scope, self._pool)


class _AsyncEvents:
    """Not a generator, so that it can be read again after a wait for it was cancelled."""

    def __init__(self, native: _native.Events) -> None:
        self._native = native

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if (event := event_from(await _awaiting.wait(self._native.next()))) is None:
            raise StopAsyncIteration
        return event


class Agent(_AgentBase):
    """The sync twin of `AsyncAgent`. Any thread may use it, and Ctrl-C cancels a call."""

    def call(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        **options: Unpack[RequestOptions],
    ) -> Result:
        return Result(_blocking.wait(*self._request("tool", name, arguments, options)))

    def tools(self) -> list[Tool]:
        return tools_from(_blocking.wait(self._native.list("tools")))

    def toolset(self, provider: Provider, **options: Unpack[ToolsetOptions]) -> Toolset:
        return Toolset(_blocking.wait(self._toolset(provider, options)), self._callbacks)

    def resources(self) -> list[Resource]:
        return resources_from(_blocking.wait(self._native.list("resources")))

    def resource_templates(self) -> list[Resource]:
        return resources_from(_blocking.wait(self._native.list("templates")))

    def read_resource(self, uri: str, **options: Unpack[RequestOptions]) -> ResourceResult:
        text = _blocking.wait(*self._request("resource", uri, None, options))
        return ResourceResult(json.loads(text))

    def prompts(self) -> list[Prompt]:
        return prompts_from(_blocking.wait(self._native.list("prompts")))

    def get_prompt(
        self,
        name: str,
        arguments: Mapping[str, str] | None = None,
        **options: Unpack[RequestOptions],
    ) -> PromptResult:
        text = _blocking.wait(*self._request("prompt", name, arguments, options))
        return PromptResult(json.loads(text))

    def events(self) -> Iterator[Event]:
        native = self._native.events()
        return iter(lambda: event_from(_blocking.wait(native.next())), None)

    def login(self, server: str, *, device: bool = False, redirect_uri: str | None = None) -> Login:
        return Login(_blocking.wait(self._native.login(server, device, redirect_uri)))

    def wait_for_search(self) -> None:
        _blocking.wait(self._native.wait_for_search())

    def logout(self, server: str) -> bool:
        return bool(json.loads(_blocking.wait(self._native.logout(server))))

    def as_async(self) -> AsyncAgent:
        scope = (self.name, self.user, self.session_id)
        return AsyncAgent(self._native, self._callbacks, scope, self._pool)
