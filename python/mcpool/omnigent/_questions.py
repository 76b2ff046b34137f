"""Puts a server's questions, and the approvals that rules ask for, to omnigent's user."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types

from mcpool._json import Json, encode
from mcpool.agent import Callbacks
from mcpool.questions import CANCEL, Approval, Question


def callbacks_for(
    session_id: str | None, elicit: Callable[..., Awaitable[Any]] | None
) -> Callbacks:
    """Without a session or a way to ask, every answer is no."""

    async def ask(message: str, schema: Json) -> Any:
        if session_id is None or elicit is None:
            return types.ElicitResult(action="decline")
        params = {"message": message, "requestedSchema": schema}
        return await elicit(session_id, types.ElicitRequestFormParams.model_validate(params))

    async def on_elicit(question: Question) -> Any:
        answer = await ask(question.message, question.schema)
        return {"accept": answer.content or {}, "cancel": CANCEL}.get(answer.action)

    async def on_approve(approval: Approval) -> bool:
        action = "Show the result of" if approval.has_run else "Run"
        call = f"{approval.server}__{approval.tool} {encode(approval.arguments)}"
        message = f"{action} {call}? {approval.reason}".strip()
        answer = await ask(message, {"type": "object", "properties": {}})
        return bool(answer.action == "accept")

    return {"on_elicit": on_elicit if elicit else None, "on_approve": on_approve}
