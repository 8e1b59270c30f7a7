"""The one commit point: create the next log entry, and find out what happened if that fails."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from esker.contract.log import Entry
from esker.contract.references import Dataset
from esker.hub.errors import FailedAfterCommit, OutcomeUnknown, Overtaken
from esker.hub.protocol import Hub
from esker.support.errors import PermanentError, explain
from esker.support.retry import TryAgain, retrying

_PAUSES = (0.1, 0.4, 1.0)
_NO_ANSWER = ("Timeout", "Connection", "Disconnected", "ReadError", "WriteError", "RemoteProtocolError")


@dataclass(frozen=True)
class Commit:
    """Creates log entry `number`. `is_ours` recognises that entry when it is read back."""

    hub: Hub
    dataset: Dataset
    number: int
    is_ours: Callable[[Entry], bool]
    # Whether a request that was given up on can still take effect, as it can over a network.
    remote: bool = True

    def run(self, create: Callable[[], Entry], follow_up: Callable[[Entry], object] = lambda entry: None) -> Entry:
        """Create the entry, then run `follow_up`. Any error says correctly whether the entry is in the log."""
        try:
            entry = self._create(create)
            try:
                follow_up(entry)
            except Exception as error:
                raise self._failed_after(error) from error
            return entry
        except KeyboardInterrupt as signal:
            self.raise_if_committed(signal)
            raise

    def raise_if_committed(self, interruption: BaseException) -> None:
        """After an interruption, raises if the entry is committed, or may be."""
        found = self._read_back(interruption)
        if found and self.is_ours(found):
            raise self._failed_after(interruption) from interruption
        if not found and self.remote:
            raise self._unknown(interruption) from interruption

    def _create(self, create: Callable[[], Entry]) -> Entry:
        failures: list[Exception] = []

        def attempt() -> Entry:
            try:
                return create()
            except Exception as error:
                if isinstance(error, PermanentError) and not isinstance(error, OutcomeUnknown) and not failures:
                    raise
                failures.append(error)
            if found := self._read_back(failures[-1]):
                if self.is_ours(found):
                    return found
                raise Overtaken(f"another change to {self.dataset} was committed first")
            raise TryAgain

        with suppress(TryAgain):
            return retrying(_PAUSES)(attempt)
        if unanswered := [error for error in failures if self.remote and _may_still_take_effect(error)]:
            raise self._unknown(unanswered[-1]) from unanswered[-1]
        raise failures[-1]

    def _read_back(self, cause: BaseException) -> Entry | None:
        with suppress(Exception, KeyboardInterrupt):
            return retrying(_PAUSES, on=Exception)(self.hub.entry, self.dataset, self.number)
        raise self._unknown(cause) from cause

    def _unknown(self, cause: BaseException) -> OutcomeUnknown:
        return OutcomeUnknown(
            f"the outcome is unknown: entry {self.number} of {self.dataset} may or may not have been committed",
            details=explain(cause).lines()[:1],
            remedy=f"once the hub answers, 'esker releases {self.dataset}' shows it; repeating the command is safe",
        )

    def _failed_after(self, cause: BaseException) -> FailedAfterCommit:
        return FailedAfterCommit(
            f"entry {self.number} of {self.dataset} was committed and readers see it, but the command did not finish",
            details=explain(cause).lines()[:1],
            remedy="repeat the command, or run 'esker hub.repair', to finish it",
        )


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An error and the chain of errors that caused it."""
    while error:
        yield error
        error = error.__cause__


def _may_still_take_effect(error: Exception) -> bool:
    # Each storage library has its own classes for "sent, and no answer came", but they name them alike.
    names = " ".join(kind.__name__ for cause in causes(error) for kind in type(cause).__mro__)
    return isinstance(error, OutcomeUnknown) or any(word in names for word in _NO_ANSWER)
