"""The retry policy for every request that Esker repeats."""

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tenacity import RetryCallState, Retrying


class TryAgain(Exception):
    """An attempt failed, and another may succeed. `wait` is the pause in seconds that the other side asked for."""

    def __init__(self, reason: str = "", wait: float | None = None) -> None:
        self.reason, self.wait = reason, wait


def retrying(
    pauses: Sequence[float],
    on: type[Exception] | tuple[type[Exception], ...] = TryAgain,
    before_pause: Callable[[float], None] = lambda seconds: None,
) -> "Retrying":
    """Makes one attempt, and one more after each of `pauses`, while the error is one of `on`.

    A longer wait that a TryAgain asks for replaces the pause. The last attempt's error is raised as it is.
    """
    import tenacity

    scheduled = tenacity.wait_chain(*map(tenacity.wait_fixed, pauses))

    def wait(state: "RetryCallState") -> float:
        error = state.outcome.exception() if state.outcome else None
        return max(scheduled(state), (error.wait or 0) if isinstance(error, TryAgain) else 0)

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(on),
        stop=tenacity.stop_after_attempt(len(pauses) + 1),
        wait=wait,
        before_sleep=lambda state: before_pause(state.upcoming_sleep),
        sleep=time.sleep,
        reraise=True,
    )
