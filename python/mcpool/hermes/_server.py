"""hermes's object for one server, with mcpool supervising the connection."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from types import SimpleNamespace

from mcpool._json import Json
from mcpool.agent import AsyncAgent
from mcpool.hermes._backend import Backend
from mcpool.hermes._entry import entry_for
from mcpool.hermes._host import mcp_tool
from mcpool.hermes._questions import Questions
from mcpool.hermes._session import Session
from mcpool.status import Event, ServerStatus, ToolsChanged

running: set["PooledServer"] = set()


class PooledServer(mcp_tool.MCPServerTask):  # type: ignore[misc]
    """`session` stays set while the server is down, so that hermes keeps its tools listed."""

    def __init__(self, name: str, backend: Backend) -> None:
        super().__init__(name)
        self._backend = backend
        self._agent: AsyncAgent | None = None
        # mcpool queues the calls that must take turns.
        self._rpc_lock = contextlib.nullcontext()

    def status(self) -> ServerStatus | None:
        agent = self._agent
        return next(iter(agent.status()), None) if agent else None

    def stop(self) -> None:
        """Stops the server. Any thread may call it, also after hermes's loop has ended."""
        agent, self._agent = self._agent, None
        running.discard(self)
        if agent:
            self._backend.close(agent)

    async def run(self, config: Json) -> None:
        """The task that `start` begins, and that `shutdown` ends."""
        duties = []
        try:
            agent = self._open(config)
            events = agent.events()
            await self._connect(agent, events)
            self._ready.set()
            duties = [
                asyncio.create_task(self._follow_tools(events)),
                asyncio.create_task(self._pass_on_reconnects(agent)),
            ]
            await self._shutdown_event.wait()
        except Exception as error:
            self._error = error
        finally:
            for duty in duties:
                duty.cancel()
            self.session: Session | None = None
            if self._agent:
                await asyncio.to_thread(self.stop)
            self._ready.set()

    def _open(self, config: Json) -> AsyncAgent:
        self._config = config
        self.tool_timeout = config.get("timeout", self.tool_timeout)  # type: ignore[has-type]
        questions = Questions(self.name, config)
        self._sampling = questions.sampler
        agent = self._backend.open(self.name, entry_for(self.name, config))
        callbacks = questions.callbacks()
        callbacks["on_log"] = self._make_logging_callback()
        self._agent = agent.with_callbacks(**callbacks)
        running.add(self)
        return self._agent

    async def _connect(self, agent: AsyncAgent, events: AsyncIterator[Event]) -> None:
        """Waits through the retries of a first connection, and lists the tools."""
        await agent.tools()
        while (status := agent.status()[0]).state in ("connecting", "reconnecting"):
            await anext(events)
        if status.state not in ("connected", "asleep"):
            raise ConnectionError(status.error or f"the server is {status.state}")
        self.session = Session(agent, self.name)
        self.initialize_result = SimpleNamespace(capabilities=await self.session.capabilities())
        self._tools = (await self.session.list_tools()).tools

    async def _follow_tools(self, events: AsyncIterator[Event]) -> None:
        async for event in events:
            # A server that was only probed is not in hermes's table, and registers nothing.
            is_registered = mcp_tool._servers.get(self.name) is self
            if isinstance(event, ToolsChanged) and is_registered:
                await self._refresh_tools_task()

    async def _pass_on_reconnects(self, agent: AsyncAgent) -> None:
        while await self._reconnect_event.wait() and not self._shutdown_event.is_set():
            self._reconnect_event.clear()
            agent.reconnect(self.name)
