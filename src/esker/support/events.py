"""Notes, warnings and progress, sent to a callback so that only the command line prints."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from esker.support.masking import mask

DoubtName = Literal[
    "dropped_data",
    "misaligned_row",
    "empty_fixtures",
    "guessed_encoding",
    "missed_changes",
    "new_column",
    "older_row",
    "partial_reply",
    "rounded_floats",
    "secret_in_data",
    "stale_input",
    "total_changed",
    "total_row",
    "uncalculated_formulas",
    "unpublished_input",
]


@dataclass(frozen=True)
class Event:
    """A note, a warning, or a step of the long work that `text` names; `finished` ends that work.

    A warning with `doubt` set says that the rows may be wrong, under that stable name. `pipeline` is the one that
    was being run, if any. An `urgent` note explains a wait, and so is of no use later.
    """

    kind: Literal["note", "warning", "progress", "finished"]
    text: str
    done: int = 0
    total: int | None = None
    unit: str = ""
    doubt: DoubtName | None = None
    pipeline: str | None = None
    urgent: bool = False


class EskerWarning(UserWarning):
    """How a warning reaches a Python caller that gave no callback."""


def _warn_in_python(event: Event) -> None:
    if event.kind == "warning":
        warnings.warn(event.text, EskerWarning, stacklevel=2)


@dataclass(frozen=True)
class Events:
    """Wraps the callback, which may be called from any thread."""

    callback: Callable[[Event], None] = _warn_in_python

    def about(self, pipeline: str) -> "Events":
        """The same callback, with every event marked as this pipeline's."""
        return Events(lambda event: self.callback(replace(event, pipeline=pipeline)))

    def note(self, text: str, *, urgent: bool = False) -> None:
        self.callback(Event("note", mask(text), urgent=urgent))

    def warn(self, text: str) -> None:
        self.callback(Event("warning", mask(text)))

    def doubt(self, name: DoubtName, what: str, remedy: str) -> None:
        """Warns that the rows may be wrong. The pipeline's `accept` silences it, and `strict` makes it a failure."""
        self.callback(Event("warning", mask(f"{what} [{name}]\n{remedy}"), doubt=name))

    @contextmanager
    def progress(self, text: str, total: int | None = None, unit: str = "bytes") -> Iterator[Callable[[int], None]]:
        """Yields a function to call with each further amount done."""
        text, done = mask(text), 0

        def advance(amount: int) -> None:
            nonlocal done
            done += amount
            self.callback(Event("progress", text, done, total, unit))

        try:
            yield advance
        finally:
            self.callback(Event("finished", text, done, total, unit))


DEFAULT_EVENTS = Events()
SILENT = Events(lambda event: None)
