"""The pool behind omnigent's connections."""

import itertools
import os
from collections.abc import Mapping
from typing import Any

from mcpool._json import Json
from mcpool.agent import AsyncAgent
from mcpool.checks import Check
from mcpool.pool import AsyncPool

# The seconds that stand for no limit, where omnigent has none or enforces its own.
NO_LIMIT = 7 * 86400
# omnigent decides when a connection ends.
_SETTINGS = {"startup_wait": NO_LIMIT, "pool": {"max_agents": 100_000}}


class Backend:
    """Gives each connection an agent, since omnigent does the sharing."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        checks: list[Check],
        result_checks: list[Check],
        home: bool | str | os.PathLike[str],
    ) -> None:
        # The malware check is off by default, because omnigent makes no such request.
        self._config = {"osv": False, **settings, **_SETTINGS}
        self._options: Json = {"policies": checks, "result_policies": result_checks, "home": home}
        self._pools: dict[int, AsyncPool] = {}
        self._numbers = itertools.count(1)
        self.has_rules = bool(settings.get("policies") or checks or result_checks)

    def _pool(self) -> AsyncPool:
        """This process's pool. It is made at first use, because omnigent forks its runners."""
        pid = os.getpid()
        if pid not in self._pools:
            self._pools[pid] = AsyncPool(self._config, **self._options)
        return self._pools[pid]

    def open(self, server: str, entry: Json) -> AsyncAgent:
        name = f"omnigent-{next(self._numbers)}"
        return self._pool().put_agent(name, {"mcp_servers": {server: entry}})

    async def close(self, agent: AsyncAgent) -> None:
        await self._pool().shutdown_agent(agent.name)


current: Backend
"""That of the latest `install`."""
