"""Drives hermes's MCP client in this process."""

import json
import sys
from pathlib import Path

from tools import mcp_tool
from tools.registry import registry

import mcpool.hermes


def odd_entry(shop):
    program = Path(__file__).with_name("odd_server.py")
    return {"command": sys.executable, "args": [str(program), str(shop.ledger)]}


class Hermes:
    def __init__(self, home):
        self.home = home
        home.mkdir()

    def configure(self, **servers):
        (self.home / "config.yaml").write_text(json.dumps({"mcp_servers": servers}))

    def start(self, *arguments, **options):
        """Installs mcpool, and connects the configured servers."""
        mcpool.hermes.install(*arguments, **options)
        return mcp_tool.discover_mcp_tools()

    def call(self, tool, **arguments):
        return json.loads(registry.dispatch(f"mcp__{tool}", arguments))

    def reset(self):
        mcp_tool.shutdown_mcp_servers()
        mcp_tool._server_error_counts.clear()
        mcp_tool._server_connect_errors.clear()

    def both(self, observe):
        """What `observe` returns with hermes's own client, and then with mcpool."""
        seen = []
        for is_pooled in (False, True):
            self.start() if is_pooled else mcp_tool.discover_mcp_tools()
            kinds = {type(server).__name__ for server in mcp_tool._servers.values()}
            assert kinds == {"PooledServer" if is_pooled else "MCPServerTask"}
            seen.append(observe())
            self.reset()
        return seen

    def same(self, observe):
        original, pooled = self.both(observe)
        assert pooled == original
        return pooled
