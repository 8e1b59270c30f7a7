"""Applies a pipeline's `accept` and `strict` to the doubts that its work raises.

To add a doubt, put its name in `events.DoubtName` and in the table of docs/doubts.md, and call `Events.doubt`.
"""

import threading
from collections import defaultdict
from collections.abc import Sequence

from esker.config.pipeline import Pipeline
from esker.publishing.job import Doubt
from esker.support.errors import PermanentError
from esker.support.events import Event, Events


class Doubted(PermanentError):
    """A strict pipeline raised a doubt that it does not accept."""

    def __init__(self, pipeline: Pipeline, doubts: Sequence[Doubt]) -> None:
        self.doubts = doubts
        names = ", ".join(doubt.name for doubt in doubts)
        super().__init__(
            f"{pipeline.id} is strict, and has doubts: {names}",
            remedy=f"do as the warning says or, if this is meant, add to the pipeline: accept: [{names}]",
            where=pipeline.at("strict"),
        )


class DoubtCollector:
    """Collects the doubts sent to its `events`. It drops accepted ones, and passes on only the first of each name."""

    def __init__(self, pipeline: Pipeline, events: Events, earlier: Sequence[Doubt] = ()) -> None:
        self.events = Events(self._receive)
        self._pipeline, self._outer = pipeline, events
        self._first = {doubt.name: doubt for doubt in earlier}
        self._texts: dict[str, set[str]] = defaultdict(set)
        self._lock = threading.Lock()

    def finish(self) -> tuple[Doubt, ...]:
        """The doubts by name, after a note of how many warnings were held back."""
        for name, texts in sorted(self._texts.items()):
            if len(texts) > 1:
                self._outer.note(f"{name} was raised in {len(texts):,} places; only the first is shown")
        return tuple(self._first[name] for name in sorted(self._first))

    def enforce(self) -> tuple[Doubt, ...]:
        """Like `finish`, but raises `Doubted` if the pipeline is strict and there are any."""
        doubts = self.finish()
        if doubts and self._pipeline.strict:
            raise Doubted(self._pipeline, doubts)
        return doubts

    def warn_if_strict(self) -> tuple[Doubt, ...]:
        """Like `enforce`, for a command that only looks: it warns of the failure that a build would meet."""
        try:
            return self.enforce()
        except Doubted as error:
            self._outer.warn(f"a build would fail: {error}")
            return tuple(error.doubts)

    def _receive(self, event: Event) -> None:
        if name := event.doubt:
            if name in self._pipeline.accept:
                return
            message, _, remedy = event.text.rpartition(f" [{name}]\n")
            with self._lock:
                self._texts[name].add(event.text)
                if name in self._first:
                    return
                self._first[name] = Doubt(name=name, message=message, remedy=remedy)
        self._outer.callback(event)
