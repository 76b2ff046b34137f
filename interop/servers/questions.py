"""A modern server on the official Python SDK, whose tools ask each kind of question.

Usage: questions.py stdio | http
"""

import socket
import sys
from typing import Annotated, Any

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Elicit, ListRoots, MCPServer, Resolve, Sample
from mcp.types import CreateMessageResult, ListRootsResult, SamplingMessage, TextContent
from pydantic import BaseModel

server = MCPServer("questions", log_level="WARNING")


class Person(BaseModel):
    name: str


def ask_name() -> Elicit[Person]:
    return Elicit("What is your name?", Person)


def ask_model() -> Sample:
    message = SamplingMessage(role="user", content=TextContent(text="Who are you?"))
    return Sample([message], max_tokens=50)


def ask_roots() -> ListRoots:
    return ListRoots()


@server.tool()
def echo(message: str) -> str:
    """Returns the message."""
    return f"Echo: {message}"


@server.tool()
async def count(steps: int, context: Context[Any, Any]) -> str:
    """Reports progress at each step."""
    for step in range(steps):
        await context.report_progress(step + 1, steps)
        await anyio.sleep(0.05)
    return "Counted"


@server.tool()
def elicit(person: Annotated[Person, Resolve(ask_name)]) -> str:
    """Asks the user for a name."""
    return f"Hello, {person.name}"


@server.tool()
def sample(reply: Annotated[CreateMessageResult, Resolve(ask_model)]) -> str:
    """Asks the client's model."""
    return reply.model_dump_json()


@server.tool()
def roots(listed: Annotated[ListRootsResult, Resolve(ask_roots)]) -> str:
    """Asks for the client's roots."""
    return " ".join(str(root.uri) for root in listed.roots)


def serve_http() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run(
        [listener]
    )


if __name__ == "__main__":
    if sys.argv[1] == "http":
        serve_http()
    else:
        server.run()
