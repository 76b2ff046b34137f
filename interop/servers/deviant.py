"""A legacy stdio server with one fault, which its argument names. Its tool says `pong`."""

import json
import sys
from typing import Any

FAULT = sys.argv[1]


def send(**members: object) -> None:
    text = json.dumps({"jsonrpc": "2.0", **members}, ensure_ascii=False)
    # The length counts characters, as a careless server's does.
    framed = f"Content-Length: {len(text)}\r\nContent-Type: application/json\r\n\r\n{text}"
    print(framed if FAULT == "headers" else f"{text}\n", end="", flush=True)


def refusal(params: dict[str, Any]) -> dict[str, object] | None:
    """Why `initialize` is refused, if it is."""
    is_oldest = params["protocolVersion"] == "2024-11-05"
    match FAULT:
        case "lists-its-revision" if not is_oldest:
            return {"message": "No", "data": {"supported": ["2024-11-05"]}}
        case "one-revision" | "exits-on-refusal" if not is_oldest:
            return {"message": "Invalid params"}
        case "plain-capabilities" if any(params["capabilities"].values()):
            return {"message": "Unrecognized field"}
        case "no-capabilities" if params["capabilities"]:
            return {"message": "Unrecognized field"}
    return None


for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    if request["method"] == "initialize":
        if why := refusal(request["params"]):
            send(id=request["id"], error={"code": -32602, **why})
            if FAULT == "exits-on-refusal":
                break
            continue
        version = request["params"]["protocolVersion"]
        send(id=request["id"], result={"protocolVersion": version, "capabilities": {"tools": {}}})
        continue
    if FAULT == "stray-errors":
        send(error={"code": -32601, "message": "Method not found"})
    if FAULT == "logs-a-header":
        print("Content-Length: 4096\n")
    match request["method"]:
        case "tools/list":
            tool = {"name": "echo", "description": "é ☃", "inputSchema": {"type": "object"}}
            send(id=request["id"], result={"tools": [tool]})
        case "tools/call":
            send(id=request["id"], result={"content": [{"type": "text", "text": "pong"}]})
        case _:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
