"""A legacy stdio server that writes down what it was given, in the ledger that its argument names.

A file beside the ledger changes its behaviour: `LEDGER.ignores-roots`, or `LEDGER.hangs`, with
which it answers nothing until the file is removed.
"""

import json
import os
import sys
import time
from typing import Any

Json = dict[str, Any]

SCHEMA: Json = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = [
    {"name": "report", "description": "Reports what the server was given.", "inputSchema": SCHEMA},
    {"name": "erase", "description": "Erases every note.", "inputSchema": SCHEMA},
    {"name": "find.all-notes", "description": "Has an awkward name.", "inputSchema": SCHEMA},
]


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def record(event: str, **details: object) -> None:
    with open(sys.argv[1], "a") as ledger:
        ledger.write(json.dumps({"event": event, "pid": os.getpid(), **details}) + "\n")


def main() -> None:
    """A call is answered once the client has named its roots, if it has any."""
    has_roots, waiting = False, dict[str, Json]()

    def finish(call: Json, roots: object) -> None:
        record(call["params"]["name"], roots=roots, cwd=os.getcwd(), env=dict(os.environ))
        send(id=call["id"], result={"content": [{"type": "text", "text": "witnessed"}]})

    record("start")
    while os.path.exists(f"{sys.argv[1]}.hangs"):
        time.sleep(0.05)
    for message in map(json.loads, sys.stdin):
        match message.get("method"):
            case "initialize":
                record("initialize", params=message["params"])
                has_roots = "roots" in message["params"]["capabilities"]
                has_roots &= not os.path.exists(f"{sys.argv[1]}.ignores-roots")
                result = {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "witness", "version": "1"},
                    "instructions": "Report before you erase.",
                }
                send(id=message["id"], result=result)
            case "tools/list":
                send(id=message["id"], result={"tools": TOOLS})
            case "tools/call" if has_roots:
                waiting[f"roots-{message['id']}"] = message
                send(id=f"roots-{message['id']}", method="roots/list")
            case "tools/call":
                finish(message, None)
            case None:
                finish(waiting.pop(message["id"]), message.get("result", {}).get("roots"))
            case _ if "id" in message:
                send(id=message["id"], error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    main()
