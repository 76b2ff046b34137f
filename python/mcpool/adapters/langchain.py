"""An agent's tools for LangChain and LangGraph. A `thread_id` is a session.

assistant = create_agent(model, middleware=[McpoolMiddleware(pool.agent())])
assistant.invoke({"messages": "Refund order 7."}, {"configurable": {"thread_id": "c1"}})
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from mcpool.adapters import _shared
from mcpool.agent import AsyncAgent, ToolsetOptions
from mcpool.toolset import AsyncToolset, Provider
from mcpool.values import Rendered

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
    from langchain_core.runnables import RunnableConfig, ensure_config
    from langchain_core.tools import BaseTool, ToolException
    from langgraph.config import get_config
    from pydantic import PrivateAttr
except ImportError as error:
    raise _shared.missing_framework("langchain") from error

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["McpoolMiddleware", "aload_tools", "load_tools"]

_Source = _shared.AgentSource[RunnableConfig]


class McpoolMiddleware(AgentMiddleware[Any, Any, Any]):
    """Gives `create_agent` the tools of an agent of a pool. It lists them before each turn."""

    def __init__(
        self,
        source: _Source,
        *,
        provider: Provider = _shared.DEFAULT_PROVIDER,
        **options: Unpack[ToolsetOptions],
    ) -> None:
        """`source` is the agent, or a function that returns it for the config of a run.

        Schemas are repaired for `provider`. `options` are the keywords of `toolset()`.
        """
        super().__init__()
        self._source, self._options = source, options
        self._provider: Provider = provider

    def _load(self, config: RunnableConfig) -> list[BaseTool]:
        return load_tools(self._source, config, provider=self._provider, **self._options)

    async def _aload(self, config: RunnableConfig) -> list[BaseTool]:
        return await aload_tools(self._source, config, provider=self._provider, **self._options)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]
    ) -> Any:
        return handler(request.override(tools=[*request.tools, *self._load(get_config())]))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        tools = await self._aload(get_config())
        return await handler(request.override(tools=[*request.tools, *tools]))

    # A call lists the tools again, because a run may be resumed in another process.
    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        if request.tool is None:
            request = _with_tool(request, self._load(request.runtime.config))
        return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        if request.tool is None:
            request = _with_tool(request, await self._aload(request.runtime.config))
        return await handler(request)


def load_tools(
    source: _Source,
    config: RunnableConfig | None = None,
    *,
    provider: Provider = _shared.DEFAULT_PROVIDER,
    **options: Unpack[ToolsetOptions],
) -> list[BaseTool]:
    """The tools that the agent has now, for `bind_tools` and `ToolNode`.

    `config` is only for listing them. Each call runs in the session of its own config.
    """
    toolset = _agent_for(source, ensure_config(config)).as_sync().toolset(provider, **options)
    return _tools(source, toolset.as_async())


async def aload_tools(
    source: _Source,
    config: RunnableConfig | None = None,
    *,
    provider: Provider = _shared.DEFAULT_PROVIDER,
    **options: Unpack[ToolsetOptions],
) -> list[BaseTool]:
    """The async twin of `load_tools`. The tools of both take `invoke` and `ainvoke`."""
    toolset = await _agent_for(source, ensure_config(config)).toolset(provider, **options)
    return _tools(source, toolset)


def _agent_for(source: _Source, config: RunnableConfig) -> AsyncAgent:
    """The agent in the session of the config's thread, unless it has a session already."""
    agent = _shared.agent_for(source, config)
    thread = config.get("configurable", {}).get("thread_id")
    return agent if thread is None or agent.session_id else agent.session(str(thread))


def _with_tool(request: ToolCallRequest, tools: list[BaseTool]) -> ToolCallRequest:
    """The request with the tool that it names. Any other name is left to the next handler."""
    tool = next((tool for tool in tools if tool.name == request.tool_call["name"]), None)
    return request if tool is None else request.override(tool=tool)


def _tools(source: _Source, toolset: AsyncToolset) -> list[BaseTool]:
    def toolset_for(config: RunnableConfig) -> AsyncToolset:
        return toolset.for_agent(_agent_for(source, config))

    tools: list[BaseTool] = []
    for name, description, schema, _ in _shared.declarations(toolset):
        tool = _Tool(name=name, description=description, args_schema=schema, handle_tool_error=True)
        tool._toolset_for = toolset_for
        tools.append(tool)
    return tools


class _Tool(BaseTool):
    _toolset_for: Callable[[RunnableConfig], AsyncToolset] = PrivateAttr()

    def _to_args_and_kwargs(
        self, tool_input: str | dict[str, Any], tool_call_id: str | None
    ) -> tuple[tuple[str, ...], dict[str, Any]]:
        """Passes the arguments as one text, with the id of the call.

        LangChain would pass them as keywords, and so overwrite an argument named `config`.
        """
        text = tool_input if isinstance(tool_input, str) else _shared.arguments_text(tool_input)
        return (text,), {"call_id": tool_call_id}

    def _run(self, arguments: str, call_id: str | None, config: RunnableConfig) -> Any:
        toolset = self._toolset_for(config).as_sync()
        return _content(toolset.call(self.name, arguments, call_id=call_id))

    async def _arun(self, arguments: str, call_id: str | None, config: RunnableConfig) -> Any:
        return _content(await self._toolset_for(config).call(self.name, arguments, call_id=call_id))


def _content(result: Rendered) -> str | list[dict[str, str]]:
    if result.is_error:
        # `handle_tool_error` makes this a message with the status `error`.
        raise ToolException(result.text)
    images = [{"type": "image", **image._asdict()} for image in result.images]
    return [{"type": "text", "text": result.text}, *images] if images else result.text
