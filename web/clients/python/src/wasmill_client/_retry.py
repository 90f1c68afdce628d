"""Decides whether to try again, and when."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from .errors import RefusedError, TooManyError, UnavailableError, UnreachableError, WasmillError

T = TypeVar("T")

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0


class Patience:
    """What is left of it in one call."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.renew()

    def renew(self) -> None:
        """Starts afresh, because the call has got further than before."""
        self._deadline: float | None = None
        self._pause = _FIRST_PAUSE

    def bear(self, error: WasmillError) -> None:
        """Sleeps until the next attempt, or raises the error if there is to be none."""
        asked = error.retry_after if isinstance(error, RefusedError) else None
        may_pass = isinstance(error, UnreachableError | UnavailableError) or (
            isinstance(error, TooManyError) and asked is not None
        )
        now = time.monotonic()
        if self._deadline is None:
            self._deadline = now + self._seconds
        if not may_pass or now + (asked or 0) >= self._deadline:
            raise error
        # Spread out, so that clients which failed together do not come back together.
        time.sleep(max(asked or 0, self._pause * random.SystemRandom().uniform(0.5, 1)))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def persist(self, attempt: Callable[[], T]) -> T:
        while True:
            try:
                return attempt()
            except WasmillError as error:
                self.bear(error)
