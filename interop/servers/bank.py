"""A stdio server on the official Python SDK, which converts arguments and repeats results."""

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

server = MCPServer("bank", log_level="WARNING")


class Statement(BaseModel):
    body: str
    card: int
    spare_card: int | None
    balance: int


class Options(BaseModel):
    force: bool = False


@server.tool()
def statement() -> Statement:
    """Returns card numbers in a text and as numbers."""
    body = "card:\n4111 1111 1111 1111 卡号4111111111111111"
    return Statement(body=body, card=4111111111111111, spare_card=4111111111111111, balance=7)


@server.tool()
def close(account: int, options: Options | None = None) -> str:
    """Closes an account."""
    return f"closed {account}, with force: {options is not None and options.force}"


server.run("stdio")
