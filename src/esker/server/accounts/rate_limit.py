"""A rate limit for each user, as a leaky bucket."""

import threading
import time
from collections.abc import Callable

BURST_SECONDS = 2


class RateLimit:
    """Allows `per_second` on average, in bursts of up to `BURST_SECONDS` worth. Each process counts for itself."""

    def __init__(self, per_second: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_second, self._clock = per_second, clock
        # When each user's bucket will be empty.
        self._clear_at: dict[str, float] = {}
        self._swept_at = clock()
        self._lock = threading.Lock()

    def admits(self, user: str) -> bool:
        with self._lock:
            now = self._clock()
            if now - self._swept_at > BURST_SECONDS:
                self._clear_at = {name: moment for name, moment in self._clear_at.items() if moment > now}
                self._swept_at = now
            clear_at = max(self._clear_at.get(user, now), now) + 1 / self.per_second
            if round(clear_at - now, 6) > BURST_SECONDS:
                return False
            self._clear_at[user] = clear_at
            return True
