"""Runs the servers of omnigent's `ServerMcpPool` and `RunnerMcpManager` on mcpool.

    import mcpool.omnigent
    mcpool.omnigent.install()

Only the connections change. omnigent still names and routes the tools, applies its policies, asks
the user and words the results.
"""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from mcpool.checks import Check
from mcpool.omnigent import _backend, _patches

__all__ = ["install"]


def install(
    settings: Mapping[str, Any] | None = None,
    *,
    policies: Iterable[Check] = (),
    result_policies: Iterable[Check] = (),
    home: bool | str | os.PathLike[str] = False,
) -> None:
    """Has both classes make their next connections with mcpool, also instances that exist already.

    `settings` are top-level keys of mcpool's config, such as `policies`. The other arguments are
    those of `mcpool.Pool`. This imports nothing of omnigent and starts no thread, so a `.pth` file
    can call it in each of omnigent's processes.
    """
    _backend.current = _backend.Backend(settings or {}, list(policies), list(result_policies), home)
    _patches.apply()
