"""Puts an end to waits that a library would let go on for ever."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
_LOOK_SECONDS = 0.25
# An object store's library loads, finds its credentials and retries inside one call.
STORE_START_SECONDS = 15
# A listing, or a block of a file, shows no progress until it is whole. It is given this many timeouts.
LISTING_TIMEOUTS = 10
WAIT_LONGER = "to wait longer, raise ESKER_HTTP_TIMEOUT, or lower limits: {min_bytes_per_second: ...} in esker.yaml"


@dataclass(frozen=True)
class Timeouts:
    """How long the other side may be silent, and how slowly it may transfer. A rate of 0 allows any."""

    seconds: float
    bytes_per_second: int

    def for_size(self, size: int) -> float:
        """The seconds allowed for a request that transfers this many bytes."""
        if not size:
            return self.seconds
        return self.seconds + size / self.bytes_per_second if self.bytes_per_second else math.inf

    def for_block(self, size: int) -> float:
        """As `for_size`, for one block of a download. A stall shows only at its end, so the wait is capped."""
        return min(self.for_size(size), self.seconds * LISTING_TIMEOUTS) if self.bytes_per_second else math.inf


class Overdue(TimeoutError):
    """A watchdog stopped waiting."""


class Watchdog:
    """Runs work on a thread of its own, and abandons it when its time is up or the caller is interrupted."""

    def __init__(self, seconds: float) -> None:
        self._abandoned = False
        self.allow(seconds)

    def allow(self, seconds: float) -> None:
        """The work calls this as it gets on, for so many seconds from now. It ends work that was abandoned."""
        if self._abandoned:
            raise Overdue("nothing waits for this work any more")
        self._since, self._seconds = time.monotonic(), seconds

    def run(self, work: Callable[[], T], check: Callable[[], None] = lambda: None, every: float = math.inf) -> T:
        """`check` is called after `every` seconds without progress, and may raise to end the wait sooner."""
        outcome: Future[T] = Future()

        def perform() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        # A daemon, or abandoned work would keep the process alive.
        threading.Thread(target=perform, name="esker-waiting", daemon=True).start()
        checked = self._since
        try:
            while not wait([outcome], _LOOK_SECONDS).done:
                if time.monotonic() - self._since > self._seconds:
                    raise Overdue(f"no whole answer came in {self._seconds:,.0f}s")
                if time.monotonic() - max(checked, self._since) > every:
                    check()
                    checked = time.monotonic()
        finally:
            self._abandoned = True
        return outcome.result()
