"""An agent's tools for Pydantic AI.

assistant = Agent(model, toolsets=[McpoolToolset(pool.agent())])
result = await assistant.run("Refund order 7.")
"""

from __future__ import annotations

import base64
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mcpool.adapters import _shared
from mcpool.agent import ToolsetOptions
from mcpool.toolset import AsyncToolset, Provider

try:
    from pydantic_ai import BinaryContent, RunContext, ToolDefinition
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.tools import AgentDepsT
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
    from pydantic_core import SchemaValidator, core_schema
except ImportError as error:
    raise _shared.missing_framework("pydantic-ai-slim") from error

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["McpoolToolset"]

# This validator only parses. mcpool checks the arguments against the server's own schema.
_ANY_ARGUMENTS = SchemaValidator(core_schema.any_schema())


@dataclass(kw_only=True)
class _ListedTool(ToolsetTool[AgentDepsT]):
    """A tool with the toolset that listed it, so that concurrent runs share no state."""

    listed_by: AsyncToolset


class McpoolToolset(AbstractToolset[AgentDepsT]):
    """The tools of an agent of a pool. They are listed before each request to the model."""

    def __init__(
        self,
        source: _shared.AgentSource[RunContext[AgentDepsT]],
        *,
        id: str | None = None,
        provider: Provider = _shared.DEFAULT_PROVIDER,
        **options: Unpack[ToolsetOptions],
    ) -> None:
        """`source` is the agent, or a function that returns it for the context of a run.

        Schemas are repaired for `provider`. `options` are the keywords of `toolset()`.
        """
        self._source, self._id, self._options = source, id, options
        self._provider: Provider = provider

    @property
    def id(self) -> str | None:
        return self._id

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        agent = _shared.agent_for(self._source, ctx)
        toolset = await agent.toolset(self._provider, **self._options)
        return {
            it.name: _ListedTool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=it.name,
                    description=it.description,
                    parameters_json_schema=it.schema,
                    strict=it.is_strict,
                ),
                max_retries=ctx.max_retries,
                args_validator=_ANY_ARGUMENTS,
                listed_by=toolset,
            )
            for it in _shared.declarations(toolset)
        }

    async def call_tool(
        self,
        name: str,
        tool_args: dict[str, Any],
        ctx: RunContext[AgentDepsT],
        tool: ToolsetTool[AgentDepsT],
    ) -> Any:
        assert isinstance(tool, _ListedTool)
        arguments = _shared.arguments_text(tool_args)
        result = await tool.listed_by.call(name, arguments, call_id=ctx.tool_call_id)
        if result.is_error:
            # `ModelRetry` would end the run after a few failures, and would tell the model to
            # repeat a call that may have run.
            raise ToolFailed(result.text)
        images = [
            BinaryContent(base64.b64decode(image.base64), media_type=image.mime_type)
            for image in result.images
        ]
        return [result.text, *images] if images else result.text
