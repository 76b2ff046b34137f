"""An agent's tools for the OpenAI Agents SDK.

assistant = McpoolAgent(name="Assistant", source=pool.agent())
result = await Runner.run(assistant, "Refund order 7.")
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from mcpool.adapters import _shared
from mcpool.agent import Agent, AsyncAgent, ToolsetOptions
from mcpool.toolset import AsyncToolset, Provider
from mcpool.values import Rendered

try:
    import agents
    from agents import FunctionTool, RunContextWrapper, Tool, ToolOutputImage, ToolOutputText
    from agents.tool_context import ToolContext
except ImportError as error:
    raise _shared.missing_framework("openai-agents") from error

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["McpoolAgent", "function_tools"]

Context = TypeVar("Context")


@dataclass
class McpoolAgent(agents.Agent[Context]):
    """The SDK's `Agent`, which also has the tools of `source`. It lists them before each turn.

    This is an agent and not one of its `mcp_servers`, because the SDK tells a server neither the
    run's context nor the id of a call.
    """

    source: _shared.AgentSource[RunContextWrapper[Context]] = field(kw_only=True)
    """An agent of a pool, or a function that returns it for the context of a run."""
    provider: Provider = field(default=_shared.DEFAULT_PROVIDER, kw_only=True)
    """The model API for which schemas are repaired."""
    toolset_options: ToolsetOptions = field(default_factory=ToolsetOptions, kw_only=True)
    """The keywords of `toolset()`."""

    async def get_mcp_tools(self, run_context: RunContextWrapper[Context]) -> list[Tool]:
        agent = _shared.agent_for(self.source, run_context)
        tools = await function_tools(agent, provider=self.provider, **self.toolset_options)
        return [*await super().get_mcp_tools(run_context), *tools]


async def function_tools(
    agent: Agent | AsyncAgent,
    *,
    provider: Provider = _shared.DEFAULT_PROVIDER,
    **options: Unpack[ToolsetOptions],
) -> list[Tool]:
    """The tools that the agent has now, for the `tools` of any agent of the SDK."""
    toolset = await _shared.agent_for(agent, None).toolset(provider, **options)
    return [_function_tool(toolset, it) for it in _shared.declarations(toolset)]


def _function_tool(toolset: AsyncToolset, declaration: _shared.Declaration) -> FunctionTool:
    name, description, schema, is_strict = declaration

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        return _output(await toolset.call(name, arguments, call_id=context.tool_call_id))

    tool = FunctionTool(name, description, schema, invoke, strict_json_schema=False)
    # The constructor would rewrite a strict schema, and the toolset undoes only its own repairs.
    tool.strict_json_schema = is_strict
    return tool


def _output(result: Rendered) -> str | list[ToolOutputText | ToolOutputImage]:
    # OpenAI's APIs have no flag for a failed call, so the text says it.
    text = f"Error: {result.text}" if result.is_error else result.text
    if not result.images:
        return text
    urls = (f"data:{image.mime_type};base64,{image.base64}" for image in result.images)
    return [ToolOutputText(text=text), *(ToolOutputImage(image_url=url) for url in urls)]
