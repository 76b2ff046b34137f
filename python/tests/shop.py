"""The entry of `shop_server.py`, and what it has recorded."""

import asyncio
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 60


@dataclass
class Shop:
    ledger: Path

    @property
    def entry(self):
        program = Path(__file__).with_name("shop_server.py")
        return {"command": sys.executable, "args": [str(program), str(self.ledger)]}

    def config(self, entry=None, **settings):
        servers = {"shop": self.entry | (entry or {})}
        return {"startup_wait": PATIENCE, "mcp_servers": servers, **settings}

    def events(self, kind):
        """The records of `start`, `call` or `cancelled`."""
        lines = self.ledger.read_text().splitlines() if self.ledger.exists() else []
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def called(self):
        return [event["tool"] for event in self.events("call")]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)
    return value


async def soon(condition):
    return await asyncio.to_thread(eventually, condition)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
