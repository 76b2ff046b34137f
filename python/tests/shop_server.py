"""A legacy stdio server without dependencies. It writes what happens to the ledger in argv[1]."""

import itertools
import json
import os
import queue
import sys
import threading
import time

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
writing, question_ids, answers = threading.Lock(), itertools.count(), {}


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def record(event, **details):
    with open(sys.argv[1], "a") as ledger:
        ledger.write(json.dumps({"event": event, "pid": os.getpid(), **details}) + "\n")


def ask(method, params):
    id = f"q{next(question_ids)}"
    answers[id] = queue.Queue()
    send(id=id, method=method, params=params)
    answer = answers[id].get()
    return answer.get("result", answer.get("error"))


def text(value, **more):
    value = value if isinstance(value, str) else json.dumps(value)
    return {"content": [{"type": "text", "text": value}], **more}


def echo(arguments, meta):
    """Returns its arguments."""
    return text(arguments, structuredContent=arguments, _meta={"sent": meta})


def refund(arguments, meta):
    """Refunds an order."""
    return text("refunded")


def fail(arguments, meta):
    """Reports a failure."""
    return text("out of stock", isError=True)


def crash(arguments, meta):
    """Ends the server."""
    os._exit(1)


def hang(arguments, meta):
    """Answers after `seconds`."""
    time.sleep(arguments.get("seconds", 3600))
    return text("woke")


def count(arguments, meta):
    """Reports progress, and logs."""
    for step in range(1, 4):
        progress = {"progressToken": meta["progressToken"], "progress": step, "total": 3}
        send(method="notifications/progress", params=progress)
    for level in ["debug", "error"]:
        send(method="notifications/message", params={"level": level, "data": f"an {level} line"})
    return text("counted")


def ask_name(arguments, meta):
    """Asks the user for a name."""
    fields = {"name": {"type": "string"}, "age": {"type": "integer"}}
    schema = {"type": "object", "properties": fields, "required": ["name"]}
    return text(ask("elicitation/create", {"message": "Your name?", "requestedSchema": schema}))


def ask_model(arguments, meta):
    """Asks the client's model."""
    messages = [{"role": "user", "content": {"type": "text", "text": "Hello"}}]
    return text(ask("sampling/createMessage", {"messages": messages, "maxTokens": 9}))


def ask_roots(arguments, meta):
    """Asks for the client's roots."""
    return text(ask("roots/list", {}))


def photo(arguments, meta):
    """Returns an image."""
    return {"content": [{"type": "image", "mimeType": "image/png", "data": PIXEL}]}


TOOLS = {
    it.__name__: it
    for it in [echo, refund, fail, crash, hang, count, ask_name, ask_model, ask_roots, photo]
}
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
ANSWERS = {
    "ping": {},
    "logging/setLevel": {},
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}, "resources": {}, "prompts": {}, "logging": {}},
        "serverInfo": {"name": "shop", "version": "1"},
    },
    "tools/list": {
        "tools": [
            {"name": name, "description": tool.__doc__, "inputSchema": SCHEMA}
            for name, tool in TOOLS.items()
        ]
    },
    "resources/list": {"resources": [{"uri": "shop://hours", "name": "hours"}]},
    "resources/templates/list": {
        "resourceTemplates": [{"uriTemplate": "shop://item/{id}", "name": "item"}]
    },
    "prompts/list": {"prompts": [{"name": "greet", "arguments": [{"name": "who"}]}]},
}


def call(id, params):
    arguments = params.get("arguments", {})
    record("call", tool=params["name"], arguments=arguments)
    if "error" in arguments:
        send(id=id, error=arguments["error"])
    else:
        send(id=id, result=TOOLS[params["name"]](arguments, params.get("_meta", {})))


def main():
    record("start", env=dict(os.environ))
    for message in map(json.loads, sys.stdin):
        method, id, params = message.get("method"), message.get("id"), message.get("params", {})
        if method is None:
            answers[id].put(message)
        elif method == "tools/call":
            threading.Thread(target=call, args=[id, params], daemon=True).start()
        elif method == "notifications/cancelled":
            record("cancelled")
        elif method == "resources/read":
            send(
                id=id, result={"contents": [{"uri": params["uri"], "text": f"at {params['uri']}"}]}
            )
        elif method == "prompts/get":
            content = {"type": "text", "text": f"Hello, {params['arguments']['who']}"}
            send(id=id, result={"messages": [{"role": "user", "content": content}]})
        elif method in ANSWERS:
            send(id=id, result=ANSWERS[method])
        elif id is not None:
            send(id=id, error={"code": -32601, "message": "Method not found"})
    # Like many real servers, one that is told to keeps running when its input ends.
    time.sleep(3600 if "--stays" in sys.argv else 0)


if __name__ == "__main__":
    main()
