"""Waits for operations on an asyncio loop, and runs their callbacks there.

Only a program that awaits something imports this module, since importing asyncio takes longer than
importing the rest of the package.
"""

import asyncio
import contextlib
import contextvars
import itertools
import threading
import weakref
from collections.abc import Awaitable
from typing import Any

from mcpool import _native
from mcpool._callbacks import CallbackSet, answer_text, failure_text


class _Waiter:
    """One operation that a task awaits."""

    __slots__ = ("callbacks", "context", "future", "questions", "reports")

    def __init__(self, future: "asyncio.Future[Any]", callbacks: CallbackSet) -> None:
        self.future, self.callbacks, self.context = future, callbacks, contextvars.copy_context()
        self.questions: dict[int, asyncio.Task[None]] = {}
        # The task of the newest async report, which waits for those before it.
        self.reports: asyncio.Task[None] | None = None


class _Dispatcher:
    """Reads the channel of one loop. It does not refer to the loop, which can so be collected."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.channel = _native.Channel()
        self.waiters: dict[int, _Waiter] = {}
        self.ids = itertools.count(1)
        self.is_flush_due = False
        try:
            contextvars.Context().run(loop.add_reader, self.channel.fileno(), self.dispatch)
        except NotImplementedError:
            threading.Thread(target=self._watch, args=[weakref.ref(loop)], daemon=True).start()

    def _watch(self, reference: "weakref.ref[asyncio.AbstractEventLoop]") -> None:
        """Stands in for `add_reader`, which the loop on Windows lacks."""
        while True:
            self.channel.wait(1000)
            loop, events = reference(), self.channel.take()
            if loop is None or loop.is_closed():
                return
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(self.deliver, events)
            del loop

    def flush(self) -> None:
        self.is_flush_due = False
        self.channel.flush()

    def dispatch(self) -> None:
        self.deliver(self.channel.take())

    def deliver(self, events: list[tuple[int, str, Any]]) -> None:
        for id, what, value in events:
            waiter = self.waiters.get(id)
            if waiter is None or waiter.future.done():
                continue
            if what == "done":
                waiter.future.set_result(value)
            elif what == "failed":
                waiter.future.set_exception(value)
            elif what == "callback":
                waiter.future.get_loop().call_soon(
                    self._run_callback, waiter, *value, context=waiter.context
                )
            else:
                waiter.future.get_loop().call_soon(self._withdraw, waiter, value)

    def _withdraw(self, waiter: _Waiter, question: int) -> None:
        if task := waiter.questions.pop(question, None):
            task.cancel()

    def _run_callback(self, waiter: _Waiter, kind: str, text: str, question: int | None) -> None:
        if waiter.future.cancelled() or (question is not None and waiter.future.done()):
            return
        try:
            value = waiter.callbacks.run(kind, text)
            if not isinstance(value, Awaitable):
                self._answer(kind, question, value)
            elif question is None:
                waiter.reports = asyncio.create_task(
                    self._finish(kind, None, value, waiter.reports)
                )
            else:
                waiter.questions[question] = asyncio.create_task(
                    self._finish(kind, question, value)
                )
        except Exception as error:
            self.channel.answer(question or 0, failure_text(kind, error), True)

    def _answer(self, kind: str, question: int | None, value: Any) -> None:
        if question is not None:
            self.channel.answer(question, answer_text(kind, value), False)

    async def _finish(
        self,
        kind: str,
        question: int | None,
        work: Awaitable[Any],
        earlier: "asyncio.Task[None] | None" = None,
    ) -> None:
        try:
            if earlier is not None:
                await earlier
            self._answer(kind, question, await work)
        except Exception as error:
            self.channel.answer(question or 0, failure_text(kind, error), True)
        finally:
            # This counts only if the callback was cancelled, and so has not answered.
            self.channel.answer(question or 0, "the callback was cancelled", True)
            if asyncio.iscoroutine(work):
                work.close()


_dispatchers: "weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Dispatcher]"
_dispatchers = weakref.WeakKeyDictionary()


async def wait(operation: _native.Operation, callbacks: CallbackSet) -> Any:
    """Returns the operation's value. Cancelling the task cancels the operation."""
    loop = asyncio.get_running_loop()
    dispatcher = _dispatchers.get(loop) or _dispatchers.setdefault(loop, _Dispatcher(loop))
    id, waiters = next(dispatcher.ids), dispatcher.waiters
    # Beside other operations, all that start in one turn of the loop are handed over together.
    is_deferred = bool(waiters)
    waiter = waiters[id] = _Waiter(loop.create_future(), callbacks)
    try:
        operation.start(dispatcher.channel, id, callbacks.kinds, is_deferred)
        if is_deferred and not dispatcher.is_flush_due:
            dispatcher.is_flush_due = True
            loop.call_soon(dispatcher.flush)
        value = await waiter.future
        if waiter.reports is not None:
            await waiter.reports
        return value
    except BaseException:
        operation.cancel()
        if waiter.reports is not None and waiter.future.cancelled():
            waiter.reports.cancel()
        raise
    finally:
        del waiters[id]
        for task in waiter.questions.values():
            task.cancel()
