"""The entry to `_loops`, which is imported when it is first needed."""

from collections.abc import Awaitable, Callable
from typing import Any

from mcpool import _native
from mcpool._callbacks import NO_CALLBACKS, CallbackSet

_wait: Callable[[_native.Operation, CallbackSet], Awaitable[Any]] | None = None


def wait(operation: _native.Operation, callbacks: CallbackSet = NO_CALLBACKS) -> Awaitable[Any]:
    global _wait
    if _wait is None:
        from mcpool._loops import wait as _wait
    assert _wait is not None
    return _wait(operation, callbacks)
