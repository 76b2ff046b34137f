"""The pool behind hermes's connections."""

import itertools
import os
from collections.abc import Mapping
from typing import Any

from mcpool._json import Json
from mcpool.agent import AsyncAgent
from mcpool.checks import Check
from mcpool.pool import Pool

# The seconds that stand for no limit, where hermes enforces its own.
NO_LIMIT = 7 * 86400
# hermes decides when a connection ends and how long it may take to make.
_SETTINGS = {"startup_wait": NO_LIMIT, "pool": {"max_agents": 100_000}}


class Backend:
    """Gives each connection an agent, since a probe may run beside a server of the same name."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        checks: list[Check],
        result_checks: list[Check],
        home: bool | str | os.PathLike[str],
    ) -> None:
        config = {**settings, **_SETTINGS}
        self._pool = Pool(config, policies=checks, result_policies=result_checks, home=home)
        self._numbers = itertools.count(1)
        self.has_rules = bool(settings.get("policies") or checks or result_checks)

    def open(self, server: str, entry: Json) -> AsyncAgent:
        name = f"hermes-{next(self._numbers)}"
        return self._pool.put_agent(name, {"mcp_servers": {server: entry}}).as_async()

    def close(self, agent: AsyncAgent) -> None:
        self._pool.shutdown_agent(agent.name)
