"""The methods of the SDK's `ClientSession` that hermes calls, served by an agent."""

from collections.abc import Awaitable
from typing import Any, TypeVar

from mcp import McpError, types
from tools.approval import get_current_session_key

from mcpool._json import Json
from mcpool.agent import AsyncAgent
from mcpool.errors import ServerError
from mcpool.hermes._entry import PREFIX

Value = TypeVar("Value")


class Session:
    """Each list is whole, so hermes never asks for a second page."""

    def __init__(self, agent: AsyncAgent, server: str) -> None:
        self._agent, self._server = agent, server

    def _caller(self) -> AsyncAgent:
        """The agent for the conversation to which hermes would send an approval."""
        return self._agent.session(get_current_session_key() or "default")

    async def capabilities(self) -> Any:
        """What the server offers, told by the utility tools that a toolset gives it."""
        toolset = await self._agent.toolset("anthropic", search=False)
        natives = {tool.name for tool in await self._agent.tools()}
        utilities = {tool["name"] for tool in toolset.definitions} - natives
        signs = {
            "resources": {f"{PREFIX}__list_resources", f"{PREFIX}__read_resource"},
            "prompts": {f"{PREFIX}__list_prompts", f"{PREFIX}__get_prompt"},
        }
        offered: Json = {kind: {} for kind, names in signs.items() if names & utilities}
        return types.ServerCapabilities.model_validate({"tools": {}, **offered})

    async def list_tools(self) -> Any:
        tools = [it.definition | {"name": it.own_name} for it in await self._agent.tools()]
        return types.ListToolsResult.model_validate({"tools": tools})

    async def call_tool(self, name: str, arguments: Json | None = None) -> Any:
        result = await _as_sdk(self._caller().call(name, arguments, server=self._server))
        return types.CallToolResult.model_validate(result.raw)

    async def list_resources(self) -> Any:
        resources = [it.definition for it in await self._agent.resources()]
        return types.ListResourcesResult.model_validate({"resources": resources})

    async def read_resource(self, uri: str) -> Any:
        result = await _as_sdk(self._caller().read_resource(uri, server=self._server))
        return types.ReadResourceResult.model_validate(result.raw)

    async def list_prompts(self) -> Any:
        prompts = [it.definition | {"name": it.own_name} for it in await self._agent.prompts()]
        return types.ListPromptsResult.model_validate({"prompts": prompts})

    async def get_prompt(self, name: str, arguments: Json | None = None) -> Any:
        result = await _as_sdk(self._caller().get_prompt(name, arguments, server=self._server))
        return types.GetPromptResult.model_validate(result.raw)


async def _as_sdk(request: Awaitable[Value]) -> Value:
    """Raises a server's error as the SDK does, since hermes shows the class's name to the model."""
    try:
        return await request
    except ServerError as error:
        details = types.ErrorData(code=error.code, message=error.message, data=error.data)
        raise McpError(details) from error
