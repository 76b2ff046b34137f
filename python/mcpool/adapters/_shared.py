"""What the adapters have in common."""

import json
from collections.abc import Callable
from typing import Any, Final, NamedTuple, TypeVar

from mcpool._json import Json
from mcpool.agent import Agent, AsyncAgent
from mcpool.toolset import AsyncToolset, Toolset

Context = TypeVar("Context")
AgentSource = Agent | AsyncAgent | Callable[[Context], Agent | AsyncAgent]
"""An agent, or a function that chooses the agent, its user and its session for a run."""

# This provider has no limit on the number of tools, and its schemas need few repairs.
DEFAULT_PROVIDER: Final = "openai-responses"


def missing_framework(package: str) -> ImportError:
    return ImportError(f"this adapter needs a recent {package}: pip install --upgrade {package}")


def agent_for(source: AgentSource[Context], context: Context) -> AsyncAgent:
    agent = source(context) if callable(source) else source
    if isinstance(agent, Agent):
        return agent.as_async()
    if not isinstance(agent, AsyncAgent):
        raise TypeError(f"expected an agent, as from pool.agent(), not {type(agent).__name__}")
    return agent


class Declaration(NamedTuple):
    """A tool's definition, apart from any provider's format."""

    name: str
    description: str
    schema: Json
    is_strict: bool


def declarations(toolset: AsyncToolset | Toolset) -> list[Declaration]:
    return [_declaration(it.get("function", it)) for it in toolset.declarations]


def _declaration(tool: Json) -> Declaration:
    schema = tool.get("parameters") or tool.get("input_schema") or tool.get("parametersJsonSchema")
    schema = schema or {"type": "object", "properties": {}}
    return Declaration(tool["name"], tool["description"], schema, tool.get("strict", False))


def arguments_text(arguments: Any) -> str:
    """The text of arguments that a framework has parsed.

    A NaN stays in the text, so that the toolset refuses it with a result that the model can read.
    """
    return json.dumps(arguments, separators=(",", ":"))
