"""A local file's hash together with its state, which shows within one command whether the hash still holds."""

import threading
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from esker.support.files import sha256_of

# The coarsest clock that file systems keep. A second write within one tick leaves a file's times as they were.
_TICK_NANOSECONDS = 2 * 10**9
_early: dict[Path, "BackgroundHashes"] = {}


class _FileState(NamedTuple):
    """Unlike mtime, a program cannot set ctime back."""

    device: int
    inode: int
    size: int
    mtime: int
    ctime: int

    @classmethod
    def of(cls, path: Path) -> "_FileState":
        status = path.stat()
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @property
    def is_fresh(self) -> bool:
        return time.time_ns() - self.ctime < _TICK_NANOSECONDS


@dataclass(frozen=True)
class Stamp:
    """A file's hash, and its state from before it was hashed. A `fresh` file must be hashed again."""

    path: Path
    state: _FileState
    fresh: bool
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        """The work of `stamp_early` serves once, and only if the file has not been written since it began."""
        early = _early.pop(path, None)
        return (early and early.stamp(path)) or cls.taken_now(path)

    @classmethod
    def taken_now(cls, path: Path) -> "Stamp":
        state = _FileState.of(path)
        return cls(path, state, state.is_fresh, sha256_of(path))

    def holds(self) -> bool:
        try:
            return _FileState.of(self.path) == self.state and (not self.fresh or sha256_of(self.path) == self.sha256)
        except FileNotFoundError:
            return False


class BackgroundHashes:
    """Hashes files on a second thread, in the order given. Hard links to one file are hashed once.

    A fresh file is left out, since its state would not show the next write.
    """

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._paths: dict[_FileState, Path] = {}
        for path in paths:
            with suppress(OSError):
                if not (state := _FileState.of(path)).is_fresh:
                    self._paths.setdefault(state, path)
        self._stamps = {state: Future[Stamp | None]() for state in self._paths}
        if self._paths:
            # A daemon, so that a command that fails does not wait for it.
            threading.Thread(target=self._hash_all, daemon=True).start()

    def _hash_all(self) -> None:
        for state, path in self._paths.items():
            stamp = None
            # Whoever needs the file then reads it, and meets the error.
            with suppress(Exception):
                stamp = Stamp.taken_now(path)
            self._stamps[state].set_result(stamp)

    def sha256(self, path: Path) -> str | None:
        return stamp.sha256 if (stamp := self.stamp(path)) else None

    def stamp(self, path: Path) -> Stamp | None:
        """Waits for a file's hash. None if it is not one of the files, or has been written since."""
        with suppress(OSError):
            pending = self._stamps.get(_FileState.of(path))
            if (stamp := pending and pending.result()) and stamp.state == _FileState.of(path):
                return stamp
        return None


def stamp_early(paths: Sequence[Path]) -> None:
    """Starts to hash the files that `Stamp.of` is about to be asked for, and forgets any earlier ones."""
    _early.clear()
    _early.update(dict.fromkeys(paths, BackgroundHashes(paths)))
