"""Work that a page asks for and may not wait for, such as a profile or a comparison."""

import threading
import time
from collections.abc import Callable, Hashable

from esker.support.errors import explain
from esker.support.events import Events

_RETRY_SECONDS = 300


class BackgroundJobs:
    """One thread for each name, however many ask. A job that failed is not tried again for a while."""

    def __init__(self, events: Events, most_waiting: int | None = None) -> None:
        self._events, self._most_waiting = events, most_waiting
        self._lock = threading.Lock()
        self._threads: dict[Hashable, threading.Thread] = {}
        self._failed_at: dict[Hashable, float] = {}

    def run(self, name: Hashable, job: Callable[[], None], seconds: float | None, failure: str) -> None:
        """Waits for at most `seconds`. `failure` begins the warning if the job raises."""
        with self._lock:
            is_full = seconds is not None and self._most_waiting and len(self._threads) >= self._most_waiting
            if not (thread := self._threads.get(name)):
                if is_full or self.has_failed(name):
                    return
                thread = self._threads[name] = threading.Thread(target=self._do, args=(name, job, failure), daemon=True)
                thread.start()
        thread.join(seconds)

    def has_failed(self, name: Hashable) -> bool:
        return name in self._failed_at and time.monotonic() - self._failed_at[name] < _RETRY_SECONDS

    def _do(self, name: Hashable, job: Callable[[], None], failure: str) -> None:
        try:
            job()
        except Exception as error:
            self._failed_at[name] = time.monotonic()
            self._events.warn(f"{failure}: {explain(error).message}")
        finally:
            with self._lock:
                del self._threads[name]
