"""What the Python clients share. `harness/clients.py` defines the plan and the report."""

import json
import sys
from typing import Any, Protocol

from mcp import StdioServerParameters
from mcp.types import CreateMessageResult, ElicitResult, ListRootsResult, Tool
from pydantic import BaseModel

PLAN: dict[str, Any] = json.loads(sys.argv[1])


class OnProgress(Protocol):
    async def __call__(self, progress: float, total: float | None, message: str | None) -> None: ...


class CallTool(Protocol):
    async def __call__(
        self, name: str, arguments: dict[str, Any], *, progress_callback: OnProgress
    ) -> BaseModel: ...


def launch() -> StdioServerParameters:
    command, *args = PLAN["command"]
    return StdioServerParameters(command=command, args=args, env=PLAN["env"])


async def elicited(context: object, params: object) -> ElicitResult:
    return ElicitResult(action="accept", content={"name": PLAN["answer"]})


async def sampled(context: object, params: object) -> CreateMessageResult:
    content = {"type": "text", "text": PLAN["answer"]}
    return CreateMessageResult.model_validate(
        {"role": "assistant", "model": "none", "content": content}
    )


async def roots(context: object) -> ListRootsResult:
    return ListRootsResult.model_validate({"roots": [{"uri": f"file:///{PLAN['answer']}"}]})


async def outcome_of(call_tool: CallTool, call: dict[str, Any]) -> dict[str, Any]:
    outcome: dict[str, Any] = {"progress": 0}

    async def count(progress: float, total: float | None, message: str | None) -> None:
        outcome["progress"] += 1

    try:
        result = await call_tool(call["name"], call["arguments"], progress_callback=count)
        outcome["result"] = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    except Exception as error:
        outcome["error"] = repr(error)
    return outcome


async def report(version: object, tools: list[Tool], call_tool: CallTool) -> None:
    outcomes = [await outcome_of(call_tool, call) for call in PLAN["calls"]]
    names = [tool.name for tool in tools]
    print(json.dumps({"version": version, "tools": names, "outcomes": outcomes}))
