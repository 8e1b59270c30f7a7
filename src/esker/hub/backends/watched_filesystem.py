"""An fsspec filesystem whose every call ends. Some of the libraries behind fsspec have no timeouts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

from esker.hub.store import CHUNK_BYTES
from esker.support.waiting import LISTING_TIMEOUTS, STORE_START_SECONDS, Timeouts, Watchdog


def _watched(seconds: float, method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    return Watchdog(STORE_START_SECONDS + seconds).run(partial(method, *arguments, **options))


class WatchedFilesystem:
    """Stands in for the filesystem. A call that takes too long raises `Overdue`, which is an OSError."""

    def __init__(self, fs: Any, timeouts: Timeouts) -> None:
        self._fs, self._timeouts = fs, timeouts

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._fs, name)
        # Nothing tells in advance how much these two will bring.
        seconds = self._timeouts.seconds * (LISTING_TIMEOUTS if name in ("ls", "cat_file") else 1)
        return partial(_watched, seconds, found) if callable(found) else found

    def pipe_file(self, path: str, content: bytes, **options: Any) -> None:
        _watched(self._timeouts.for_size(len(content)), self._fs.pipe_file, path, content, **options)

    def put_file(self, file: str, path: str, **options: Any) -> None:
        _watched(self._timeouts.for_size(Path(file).stat().st_size), self._fs.put_file, file, path, **options)

    def cp_file(self, source: str, path: str) -> None:
        _watched(self._timeouts.for_size(self.size(source) or 0), self._fs.cp_file, source, path)

    def open(self, path: str, mode: str, **options: Any) -> "_WatchedFile":
        file = _watched(self._timeouts.seconds, self._fs.open, path, mode, **options)
        return _WatchedFile(file, self._timeouts.for_block(min(getattr(file, "size", 0) or CHUNK_BYTES, CHUNK_BYTES)))


class _WatchedFile:
    def __init__(self, file: Any, seconds: float) -> None:
        self._file, self._seconds = file, seconds

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._file, name)
        return partial(_watched, self._seconds, found) if name in ("read", "write", "close") else found

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
