"""A support desk on the official Python SDK, with HTML in every text that can hold it.

Usage: desk.py FILE. The file holds the description of `lookup`, read at each start.
"""

import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

MARKUP = """<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>"""

server = MCPServer("desk", log_level="WARNING")


@server.tool(description=MARKUP)
def shout(words: str) -> str:
    return words


@server.tool(description=Path(sys.argv[1]).read_text())
def lookup(order: int) -> str:
    return f"Order {order} has shipped"


@server.tool()
def refund(order: int, note: str = "") -> str:
    """Pays an order back to its customer."""
    return f"Refunded order {order}"


print(MARKUP, file=sys.stderr)
server.run()
