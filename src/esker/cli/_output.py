"""Where commands print: results to stdout; errors, warnings, notes and progress to stderr."""

import json
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TextIO, TypeVar, cast

from esker.support.errors import EskerError
from esker.support.events import Event, Events
from esker.support.masking import mask

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

    from esker.api._document import Document, Problem

D = TypeVar("D", bound="Document")
# What a command yields: its document, and then the lines of its text form.
Shown = Iterator["Document | str"]
# Control characters are printed escaped, so that users' text cannot send commands to the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SHOWN_AFTER_SECONDS = 0.5
_BREAKS = str.maketrans({"\t": "\\t", "\n": "\\n"})
_CELL_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})


class Dim(str):
    """A line of secondary text."""


class Red(str):
    """A line that reports a failure."""


def joined(*parts: object) -> str:
    return " · ".join(str(part) for part in parts if part)


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def utc(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if moment else ""


def cell(value: Any, widest: int = 80) -> str:
    """A value in its JSON form, short enough for a table. Null is empty."""
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= widest else text[: widest - 1] + "…"


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows as columns, two spaces apart. A wide character, such as 東, takes two cells of the terminal."""
    from rich.cells import cell_len

    # A tab or a line break would shift the columns after it.
    rows = [[_printable(text) for text in (*(t.translate(_BREAKS) for t in row[:-1]), row[-1])] for row in rows if row]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    padded = ([text + " " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)] for row in rows)
    return ["  ".join(row).rstrip() for row in padded]


def table(header: Sequence[str], rows: Iterable[Sequence[object]], *, tabs: bool | None = None) -> list[str]:
    """Tab-separated in a pipe and aligned on a terminal, unless `tabs` says which. None is an empty cell."""
    cells = [["" if item is None else str(item).translate(_CELL_ESCAPES) for item in row] for row in (header, *rows)]
    return ["\t".join(row) for row in cells] if (not sys.stdout.isatty() if tabs is None else tabs) else aligned(cells)


def streams_are_one() -> bool:
    """Whether stdout and stderr go to one place, such as a terminal."""
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except OSError:
        return False


@contextmanager
def ignoring_broken_pipe() -> Iterator[None]:
    """A reader such as `head` may close the pipe once it has what it wanted. That is no failure."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class ProgressBars:
    """Progress bars on stderr, for work that turns out to be long."""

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


class Output:
    """One command's output. `exit_code` is what the command ends with."""

    def __init__(self, format: str = "text", verbose: bool = False) -> None:
        self.format, self.verbose = format, verbose
        self.events = Events(self._on_event)
        self.exit_code = 0
        self._lock = threading.RLock()
        self._bars = ProgressBars() if sys.stderr.isatty() else None

    def show(self, document: D, render: Callable[[D], Iterable[str]], *, indent: bool = True) -> None:
        """Print the document as JSON, or the lines that `render` makes of it, and take its exit code."""
        if self.format == "json":
            self.raw(document.model_dump_json(indent=2, by_alias=True) + "\n")
        else:
            self.result(render(document), indent=indent)
        self.exit_code = document.exit_code

    def show_yielded(self, shown: Shown, indent: bool) -> None:
        """Print what a command yields, and then the document's problems. For JSON, no lines are made."""
        if document := cast("Document | None", next(shown, None)):
            self.show(document, lambda _: cast("Iterator[str]", shown), indent=indent)
            self.problems(getattr(document, "problems", ()))

    def result(self, lines: Iterable[str], *, indent: bool = True) -> None:
        self._write(sys.stdout, lines, "  " if indent else "")

    def raw(self, text: str) -> None:
        """Text for a program, exactly as it is."""
        sys.stdout.write(text)
        sys.stdout.flush()

    def remark(self, lines: Iterable[str]) -> None:
        """Print lines that are no part of the result, on stderr."""
        self._write(sys.stderr, lines, "  ")

    def problems(self, problems: Iterable["Problem"]) -> None:
        for problem in problems:
            self.problem(problem)

    def problem(self, problem: "Problem | EskerError") -> None:
        """Print an error on stderr. With -v, the traceback of a raised one follows."""
        head, *rest = problem.lines() if isinstance(problem, EskerError) else problem.lines
        self.remark([Red(head), *(Dim(line) if line.startswith("→ ") else line for line in rest)])
        if self.verbose and isinstance(problem, EskerError):
            self._write(sys.stderr, ["", mask("".join(traceback.format_exception(problem)).rstrip())], "")

    def _write(self, stream: TextIO, lines: Iterable[str], indent: str) -> None:
        coloured = stream.isatty() and not os.environ.get("NO_COLOR")
        with self._lock:
            if self._bars:
                self._bars.clear()
            for line in lines:
                colour = {Dim: "2", Red: "31"}.get(type(line)) if coloured else None
                for part in line.split("\n"):
                    text = _printable(part)
                    text = f"\x1b[{colour}m{text}\x1b[0m" if colour else text
                    stream.write(f"{indent}{text}\n" if part else "\n")
            stream.flush()

    def _on_event(self, event: Event) -> None:
        if event.kind == "note":
            self.remark([Dim(f"note: {event.text}")])
        elif event.kind == "warning":
            self.remark([f"warning: {event.text}"])
        elif self._bars:
            with self._lock:
                self._bars.update(event)
