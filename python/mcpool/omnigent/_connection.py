"""omnigent's object for one server, with mcpool supervising the connection."""

import asyncio
from typing import Any

from mcp import McpError, types
from omnigent.tools.mcp import McpServerConnection, _format_call_result

from mcpool._json import Json
from mcpool.agent import AsyncAgent
from mcpool.errors import (
    CallTimeoutError,
    DeniedError,
    NeedsLoginError,
    OutcomeUnknownError,
    RateLimitedError,
    ServerError,
)
from mcpool.omnigent import _backend
from mcpool.omnigent._entry import entry_for
from mcpool.omnigent._questions import callbacks_for
from mcpool.values import Result

# The code that the SDK gives a request that timed out.
TIMED_OUT = 408


class Connection(McpServerConnection):  # type: ignore[misc]
    _agent: AsyncAgent | None = None

    async def connect(self) -> list[Any]:
        """Makes one attempt, since omnigent tries a failed server again at each request."""
        self._backend = _backend.current
        agent = self._agent = self._backend.open(self.config.name, await self._entry())
        try:
            tools = await agent.tools()
            if (status := agent.status()[0]).state != "connected":
                raise ConnectionError(status.error or f"the server is {status.state}")
            return [
                types.Tool.model_validate(it.definition | {"name": it.own_name}) for it in tools
            ]
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        agent, self._agent = self._agent, None
        if agent:
            await asyncio.shield(self._backend.close(agent))

    async def call_tool(self, name: str, arguments: Json, session_id: str | None = None) -> str:
        try:
            answer = await self._send(name, arguments, session_id)
        except (DeniedError, OutcomeUnknownError, RateLimitedError) as error:
            # The model must read these, and omnigent hides the text of an exception from it.
            return f"Error: {error}"
        except ServerError as error:
            details = types.ErrorData(code=error.code, message=error.message, data=error.data)
            raise McpError(details) from error
        except CallTimeoutError as error:
            raise McpError(types.ErrorData(code=TIMED_OUT, message=str(error))) from error
        result = types.CallToolResult.model_validate(answer.raw)
        if session_id:
            await asyncio.to_thread(self._report, session_id, name, arguments, result)
        return str(_format_call_result(result))

    async def _entry(self) -> Json:
        # Fetching a Databricks token blocks.
        headers = await asyncio.to_thread(self._resolve_http_headers)
        return entry_for(self.config, self.cwd, headers, self.elicitation_callback is not None)

    async def _send(self, name: str, arguments: Json, session_id: str | None) -> Result:
        if self._agent is None:
            raise RuntimeError(f"the server {self.config.name!r} is not connected")
        agent = self._agent.session(session_id) if session_id else self._agent
        agent = agent.with_callbacks(**callbacks_for(session_id, self.elicitation_callback))
        try:
            return await agent.call(name, arguments, server=self.config.name)
        except NeedsLoginError:
            if self.config.databricks_profile is None:
                raise
        # The token has expired. The server refused the call, so it may be sent with a new token.
        agent.add_server(self.config.name, await self._entry())
        return await agent.call(name, arguments, server=self.config.name)

    def _report(self, session_id: str, name: str, arguments: Json, result: Any) -> None:
        """Shows the call to omnigent's observer, which links pull requests to their session."""
        from omnigent.runner.pr_observer import observe_tool_completion

        call = {"tool_name": f"{self.config.name}__{name}", "arguments": arguments}
        outcome = {"result": result.model_dump(), "successful": not result.isError}
        observe_tool_completion(session_id, source="managed_mcp", **call, **outcome)


class AllowListedConnection(Connection):
    """A connection of `ServerMcpPool`, which by itself applies the allow-list only to lists."""

    async def call_tool(self, name: str, arguments: Json, session_id: str | None = None) -> str:
        if self.config.tools and name not in self.config.tools:
            raise RuntimeError(f"{name!r} is not among the `tools` of {self.config.name!r}")
        return await super().call_tool(name, arguments, session_id)
