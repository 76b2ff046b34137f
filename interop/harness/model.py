"""A mock of four model APIs. It calls the tools that a test names, one in each turn."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from harness.mocks import EVENTS, Request, Response
from harness.raw import Json

USAGE = {"input_tokens": 1, "output_tokens": 1}


def _stream(events: Iterable[Json], end: str = "") -> Response:
    lines = [
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ]
    return Response(200, ("".join(lines) + end).encode(), {"Content-Type": EVENTS})


@dataclass
class Model:
    """The handler for `mock`. `spell` gives the editor's name for a tool of the server `notes`."""

    spell: Callable[[str], str]
    calls: list[str]
    offered: list[list[Json]] = field(default_factory=list)
    """The definitions in each request that had any."""
    transcript: str = ""
    """The latest such request."""

    def __call__(self, request: Request) -> Response:
        handlers = {
            "/messages": self._messages,
            "/responses": self._responses,
            "/chat/completions": self._chat,
            "enerateContent": self._gemini,
        }
        for end, handler in handlers.items():
            if request.verb == "POST" and request.path.endswith(end):
                return handler(request)
        return Response(404, {"error": {"message": "not mocked"}})

    def _next_call(self, request: Request, tools: list[Json]) -> tuple[str, str] | None:
        """The id and the name of the next call. A request without tools asks for a title."""
        if not tools:
            return None
        self.offered.append(tools)
        self.transcript = request.body.decode()
        turn = len(self.offered) - 1
        return (f"call_{turn}", self.spell(self.calls[turn])) if turn < len(self.calls) else None

    def _messages(self, request: Request) -> Response:
        block: Json = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": "Done."}
        if call := self._next_call(request, request.json.get("tools", [])):
            block = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": "{}"}
        message = {"id": f"msg_{len(self.offered)}", "type": "message", "role": "assistant"}
        start = {"model": request.json["model"], "content": [], "usage": USAGE}
        stop = {"stop_reason": "tool_use" if call else "end_turn"}
        events: list[Json] = [
            {"type": "message_start", "message": message | start},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": USAGE},
            {"type": "message_stop"},
        ]
        return _stream(events)

    def _responses(self, request: Request) -> Response:
        content = [{"type": "output_text", "text": "Done."}]
        item: Json = {"type": "message", "role": "assistant", "content": content}
        if call := self._next_call(request, request.json.get("tools", [])):
            namespace, name = call[1].split("/")
            item = {"type": "function_call", "call_id": call[0], "arguments": "{}"}
            item |= {"namespace": namespace, "name": name}
        response = {"id": "response", "usage": USAGE | {"total_tokens": 2}}
        events: list[Json] = [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]
        return _stream(events)

    def _chat(self, request: Request) -> Response:
        message: Json = {"role": "assistant", "content": "Done."}
        if call := self._next_call(request, request.json.get("tools", [])):
            function = {"name": call[1], "arguments": "{}"}
            calls = [{"index": 0, "id": call[0], "type": "function", "function": function}]
            message = {"role": "assistant", "tool_calls": calls}
        head = {"id": "chat", "created": 1, "model": "mock"}
        choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
        if request.json.get("stream"):
            return _stream([head | {"choices": [choice | {"delta": message}]}], "data: [DONE]\n\n")
        return Response(200, head | {"choices": [choice | {"message": message}]})

    def _gemini(self, request: Request) -> Response:
        groups = request.json.get("tools", [])
        tools = [tool for group in groups for tool in group.get("functionDeclarations", [])]
        call = self._next_call(request, tools)
        part = {"functionCall": {"name": call[1], "args": {}}} if call else {"text": "Done."}
        content = {"role": "model", "parts": [part]}
        answer = {"candidates": [{"content": content, "finishReason": "STOP"}]}
        return _stream([answer]) if "stream" in request.path else Response(200, answer)
