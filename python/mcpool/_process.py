"""What the process's pools have in common: the log, the exit and forks."""

import atexit
import json
import logging
import os
import threading
import time
import weakref

from mcpool import _native

# The longest that the exit waits for servers to stop. The watchdog ends what is left.
EXIT_WAIT = 3.0
LEVELS = {"ERROR": logging.ERROR, "WARN": logging.WARNING, "INFO": logging.INFO}

_pools: "weakref.WeakSet[_native.Pool]" = weakref.WeakSet()
_log: _native.Channel | None = None
_is_forked = False


def start_logging() -> None:
    """Has a thread pass mcpool's log to `logging`, at the level that its logger has now."""
    global _log
    if _is_forked:
        return
    if _log is None:
        _log = _native.Channel()
        threading.Thread(target=_pass_on_log, args=[_log], name="mcpool-log", daemon=True).start()
    _native.forward_logs(_log, logging.getLogger("mcpool").isEnabledFor(logging.DEBUG))


def _pass_on_log(channel: _native.Channel) -> None:
    while True:
        channel.wait(3_600_000)
        flush_log()


def flush_log() -> None:
    for _, _, (_, text, _) in _log.take() if _log else []:
        level, target, server, message = json.loads(text)
        logger = logging.getLogger("mcpool.server" if target == "mcpool::server" else "mcpool")
        message = f"{server}: {message}" if server else message
        logger.log(LEVELS.get(level, logging.DEBUG), "%s", message, extra={"server": server})


def register(pool: _native.Pool) -> None:
    _pools.add(pool)


def unregister(pool: _native.Pool) -> None:
    _pools.discard(pool)
    flush_log()


@atexit.register
def _close_pools() -> None:
    channel, closing, deadline = _native.Channel(), 0, time.monotonic() + EXIT_WAIT
    for pool in list(_pools):
        if operation := pool.close(False):
            operation.start(channel, 0, [], False)
            closing += 1
    while closing and time.monotonic() < deadline:
        channel.wait(50)
        closing -= len(channel.take())
    flush_log()


def _after_fork() -> None:
    global _log, _is_forked
    for pool in _pools:
        pool.release_in_forked_child()
    _pools.clear()
    _log, _is_forked = None, _is_forked or _log is not None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
