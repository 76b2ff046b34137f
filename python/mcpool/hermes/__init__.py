"""Runs hermes-agent's MCP servers on mcpool.

    import mcpool.hermes
    mcpool.hermes.install()

Only the connections change. hermes still names, filters and registers the tools, asks the user and
words the results, so its names and permissions cannot differ.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from mcpool.checks import Check

__all__ = ["install", "register"]


def install(
    settings: Mapping[str, Any] | None = None,
    *,
    policies: Iterable[Check] = (),
    result_policies: Iterable[Check] = (),
    home: bool | str | os.PathLike[str] = False,
) -> None:
    """Has `tools.mcp_tool` make its connections with mcpool, whether or not it has been imported.

    `settings` are top-level keys of mcpool's config, such as `policies`. The other arguments are
    those of `mcpool.Pool`. A server that is connected already moves at hermes's next reload.
    """
    from mcpool.hermes import _patches
    from mcpool.hermes._backend import Backend

    _patches.apply(Backend(settings or {}, list(policies), list(result_policies), home))


def register(context: object) -> None:
    """The entry of a hermes plugin. It keeps the settings of an earlier `install`."""
    from mcpool.hermes import _patches

    if not _patches.is_applied():
        install()
