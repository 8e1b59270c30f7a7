"""Tells whether a local file is still the one that was hashed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from esker.formats.errors import FetchError
from esker.support.files import sha256_of

# The coarsest clock that file systems keep. A second write within one tick leaves a file's times as they were.
_TICK_NANOSECONDS = 2 * 10**9


class SourceChanged(FetchError):
    def __init__(self, label: str) -> None:
        super().__init__(f"{label} changed while it was being read", remedy="run again once it is fully written")


def _state(path: Path) -> tuple[int, int, int, int]:
    """The last is the time of the last change, which a program cannot set back as it can the modification time."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclass(frozen=True)
class Stamp:
    """A file's hash, and its state from before it was hashed. A `fresh` file's times prove nothing."""

    path: Path
    state: tuple[int, int, int, int]
    fresh: bool
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        state = _state(path)
        return cls(path, state, time.time_ns() - state[-1] < _TICK_NANOSECONDS, sha256_of(path))

    def holds(self) -> bool:
        try:
            return _state(self.path) == self.state and (not self.fresh or sha256_of(self.path) == self.sha256)
        except FileNotFoundError:
            return False


def require_unchanged(stamp: Stamp | None, label: str) -> None:
    if stamp and not stamp.holds():
        raise SourceChanged(label)


@contextmanager
def blaming_changes(stamp: Stamp | None, label: str) -> Iterator[None]:
    """If the file has changed, that is reported in place of any error met while reading it."""
    try:
        yield
    except Exception:
        require_unchanged(stamp, label)
        raise


@contextmanager
def unchanged(stamp: Stamp | None, label: str) -> Iterator[None]:
    """Surrounds the whole reading of a file."""
    with blaming_changes(stamp, label):
        yield
    require_unchanged(stamp, label)
