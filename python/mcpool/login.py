"""A login to a server that is under way."""

from mcpool import _awaiting, _blocking, _native


class _LoginBase:
    step: str
    """What the person must do: `visit`, `enter_code`, `give_secret`, or nothing if `done`."""
    url: str | None
    """The page to open. mcpool itself opens no browser."""
    code: str | None
    """What to enter there."""

    def __init__(self, native: _native.Login) -> None:
        self._native = native
        self.step, self.url, self.code = native.step()


class AsyncLogin(_LoginBase):
    """Until it succeeds, the previous login stays in force."""

    async def wait(self) -> None:
        """Waits until the person has finished on the page."""
        await _awaiting.wait(self._native.finish(None))

    async def finish(self, given: str) -> None:
        """Finishes with the secret, or with the address that the browser was sent to."""
        await _awaiting.wait(self._native.finish(given))


class Login(_LoginBase):
    """The sync twin of `AsyncLogin`."""

    def wait(self) -> None:
        _blocking.wait(self._native.finish(None))

    def finish(self, given: str) -> None:
        _blocking.wait(self._native.finish(given))
