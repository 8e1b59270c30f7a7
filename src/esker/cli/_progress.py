"""Progress bars on stderr, for work that turns out to be long."""

import time
from typing import TYPE_CHECKING

from esker.support.events import Event

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_SHOWN_AFTER_SECONDS = 0.5


class ProgressBars:
    def __init__(self) -> None:
        self._started: dict[str, float] = {}
        self._tasks: dict[str, TaskID] = {}
        self._display: Progress | None = None

    def update(self, event: Event) -> None:
        if event.kind == "finished":
            self._started.pop(event.text, None)
            if event.text in self._tasks:
                self.clear()
        elif time.monotonic() - self._started.setdefault(event.text, time.monotonic()) >= _SHOWN_AFTER_SECONDS:
            from humanize import naturalsize

            display = self._display or self._start()
            amount = naturalsize(event.done) if event.unit == "bytes" else f"{event.done:,} {event.unit}"
            if event.text not in self._tasks:
                self._tasks[event.text] = display.add_task(event.text, total=event.total, amount=amount)
            display.update(self._tasks[event.text], completed=event.done, amount=amount)

    def clear(self) -> None:
        """Take the bars off the screen. Unfinished ones come back with their next update."""
        if self._display:
            self._display.stop()
        self._display, self._tasks = None, {}

    def _start(self) -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        self._display = Progress(
            TextColumn("  {task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[amount]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._display.start()
        return self._display
