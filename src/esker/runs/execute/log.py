"""An attempt's log, and the secrets that are masked in it."""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.secrets import env_values
from esker.support.events import Event
from esker.support.masking import (
    MASK,
    SHORTEST_GUESS,
    likely_secrets_in_environment,
    mask,
    named_like_secrets,
    remember,
)

_TAIL = 64_000
_LONGEST_LINE = 1_000_000


class Log:
    """A masked log file. Text is held until its line ends, so that a secret cannot pass in two pieces."""

    def __init__(self, path: Path, hidden: Sequence[str]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.tail = ""
        self._hidden, self._held = hidden, ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._file = path.open("w", encoding="utf-8", errors="replace", newline="")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._file:
            self.end_line()

    def write(self, chunk: bytes) -> None:
        lines, newline, self._held = (self._held + self._decoder.decode(chunk)).rpartition("\n")
        self._emit(self._masked(lines + newline))
        if len(self._held) > _LONGEST_LINE:
            masked = self._masked(self._held)
            self._emit(masked[:-_TAIL])
            self._held = masked[-_TAIL:]

    def end_line(self) -> None:
        if self._held:
            self.write(b"\n")

    def add(self, lines: Sequence[str]) -> None:
        """Appends Esker's own lines after the child's output."""
        self.end_line()
        self._emit(self._masked("".join(f"{line}\n" for line in lines)))

    def _masked(self, text: str) -> str:
        text = mask(text)
        for secret in self._hidden:
            text = text.replace(secret, MASK)
        return text

    def _emit(self, text: str) -> None:
        self._file.write(text)
        self._file.flush()
        self.tail = (self.tail + text)[-_TAIL:]


def event_lines(event: Event) -> list[str]:
    return [f"{event.kind}: {event.text}"] if event.kind in ("note", "warning") else []


def remember_secrets(project: Project, pipeline: Pipeline) -> None:
    """Registers a pipeline's secrets for masking, before any template has read them."""
    for value in (*env_values(project, pipeline), *named_like_secrets(project.overrides)):
        remember(value)


def also_hidden_in_logs(project: Project, pipeline: Pipeline) -> list[str]:
    """More texts to mask: a child inherits the whole environment, and its output is masked a line at a time."""
    values = [*env_values(project, pipeline), *likely_secrets_in_environment()]
    lines = {line.strip() for value in values for line in value.splitlines()}
    return sorted((line for line in lines if len(line) >= SHORTEST_GUESS), key=len, reverse=True)
