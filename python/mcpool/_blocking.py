"""Waits for an operation on the calling thread, and runs its callbacks there."""

import contextvars
from collections.abc import Awaitable
from typing import Any

from mcpool import _native
from mcpool._callbacks import NO_CALLBACKS, CallbackSet, answer_text, failure_text

# The longest that a signal such as Ctrl-C waits for its handler.
SLICE_MS = 50


def wait(operation: _native.Operation, callbacks: CallbackSet = NO_CALLBACKS) -> Any:
    """Returns the operation's value. Any exception, such as KeyboardInterrupt, cancels it."""
    channel = _native.Channel()
    try:
        operation.start(channel, 0, callbacks.kinds, False)
        while True:
            channel.wait(SLICE_MS)
            events = channel.take()
            for _, what, value in events:
                if what == "done":
                    return value
                if what == "failed":
                    raise value
                # A question is not put to the user if it has been withdrawn already.
                if what == "callback" and (0, "withdrawn", value[2]) not in events:
                    _run_callback(channel, callbacks, *value)
    except BaseException:
        operation.cancel()
        raise


def _run_callback(
    channel: _native.Channel, callbacks: CallbackSet, kind: str, text: str, question: int | None
) -> None:
    try:
        value = callbacks.run(kind, text)
        if isinstance(value, Awaitable):
            value = _run_to_end(value)
        if question is not None:
            channel.answer(question, answer_text(kind, value), False)
    except Exception as error:
        channel.answer(question or 0, failure_text(kind, error), True)


def _run_to_end(work: Awaitable[Any]) -> Any:
    """Runs an async callback on a loop of its own."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    async def finish() -> Any:
        return await work

    if asyncio._get_running_loop() is None:
        return asyncio.run(finish())
    # This thread's loop, as in a notebook, is blocked by the wait.
    with ThreadPoolExecutor(1) as threads:
        return threads.submit(contextvars.copy_context().run, asyncio.run, finish()).result()
