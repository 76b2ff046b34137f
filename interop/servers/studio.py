"""A server on the official Python SDK, with every kind of argument and content."""

import base64
import enum
import json
import os
import sys

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.types import (
    AudioContent,
    CallToolResult,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)
from pydantic import BaseModel

SQUARE = b"""<svg xmlns="http://www.w3.org/2000/svg" width="48" height="48">
<rect width="48" height="48" fill="teal"/></svg>"""

server = MCPServer("studio", log_level="WARNING")


class Unit(enum.Enum):
    CELSIUS = "celsius"
    FAHRENHEIT = "fahrenheit"


class Addr(BaseModel):
    city: str
    floor: int = 0


@server.tool(structured_output=False)
def weather(
    unit: Unit, addr: Addr, zip: str | None, note: str = "none", days: list[int] | None = None
) -> str:
    """Gives the forecast for an address."""
    return json.dumps([unit.value, addr.model_dump(), zip, note, days])


@server.tool()
def gallery() -> CallToolResult:
    """Returns one block of each type."""
    data = base64.b64encode(SQUARE).decode()
    notes = TextResourceContents(uri="studio://notes", text="Buy paint")
    return CallToolResult(
        content=[
            TextContent(text="one\r\ntwo \u26a0\ufe0f \u202ethree"),
            ImageContent(data=data, mime_type="image/svg+xml"),
            AudioContent(data="UklGRg==", mime_type="audio/wav"),
            EmbeddedResource(resource=notes),
            ResourceLink(uri="studio://rooms/7", name="Room 7"),
        ],
        structured_content={"serial": 12345678901234567890},
    )


@server.tool()
async def nap(seconds: float) -> str:
    """Waits."""
    await anyio.sleep(seconds)
    return "Awake"


@server.tool()
def token() -> str:
    """Tells how long its token is."""
    return f"{len(os.environ.get('TOKEN', ''))} characters"


@server.tool()
def measure_the_distance_between_the_easel_and_the_north_window_in_metres() -> str:
    """Has a name that must be shortened."""
    return "3"


@server.resource("studio://notes", description="What to do next.")
def notes() -> str:
    return "Buy paint"


@server.resource("studio://rooms/{number}")
def room(number: str) -> str:
    return f"Room {number} is free"


@server.prompt()
def critique(work: str) -> str:
    """Asks for an opinion."""
    return f"What do you think of {work}?"


print("The studio is open", file=sys.stderr)
server.run()
