"""Puts a server's questions, and the approvals that rules ask for, to hermes's own handlers."""

from types import SimpleNamespace
from typing import Any

from mcp import types

from mcpool._json import Json, encode
from mcpool.agent import Callbacks
from mcpool.errors import McpoolError
from mcpool.hermes._entry import is_enabled
from mcpool.hermes._host import mcp_tool
from mcpool.questions import CANCEL, Approval, Question, SamplingRequest


class Questions:
    def __init__(self, server: str, config: Json) -> None:
        self._consent = mcp_tool.ElicitationHandler(server, config.get("elicitation", {}))
        self.sampler = None
        if is_enabled(config, "sampling"):
            self.sampler = mcp_tool.SamplingHandler(server, config.get("sampling", {}))

    def callbacks(self) -> Callbacks:
        return {
            "on_elicit": self._elicit,
            "on_approve": self._approve,
            "on_sample": self._sample if self.sampler else None,
            "sample_tools": self.sampler is not None,
        }

    async def _ask(self, message: str, schema: Json) -> Any:
        params = SimpleNamespace(mode="form", message=message, requested_schema=schema)
        return await self._consent(None, params)

    async def _elicit(self, question: Question) -> Any:
        answer = await self._ask(question.message, question.schema)
        return {"accept": answer.content or {}, "cancel": CANCEL}.get(answer.action)

    async def _approve(self, approval: Approval) -> bool:
        action = "Show the result of" if approval.has_run else "Run"
        call = f"{approval.server}__{approval.tool} {encode(approval.arguments)}"
        answer = await self._ask(f"{action} {call}? {approval.reason}".strip(), {})
        return bool(answer.action == "accept")

    async def _sample(self, request: SamplingRequest) -> Any:
        assert self.sampler is not None
        params = types.CreateMessageRequestParams.model_validate(request.params)
        answer = await self.sampler(None, params)
        if isinstance(answer, types.ErrorData):
            raise McpoolError(answer.message)
        return answer.model_dump(mode="json", by_alias=True, exclude_none=True)
