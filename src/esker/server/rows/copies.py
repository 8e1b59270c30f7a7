"""Keeps the verified data and lineage of the releases that visitors are reading on the server's disk, for a while."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from esker.contract.manifest import DATA, LINEAGE
from esker.hub.backends.storage import StorageHub
from esker.hub.releases import Release
from esker.server.errors import TooFast
from esker.server.uploads.inspector import Inspector
from esker.support.errors import EskerError, LimitExceeded

_IDLE_SECONDS = 300
_MOST_COPIES = 32
_LIMIT = "catalog_copy_bytes"


class StillFetching(EskerError):
    """The release's files are on their way, and a later request will find them."""


@dataclass
class _KeptCopy:
    """`bytes` is what it takes on disk, which is nothing if the hub's own files are read in place."""

    bytes: int
    stamp: object
    folder: Future[Path] = field(default_factory=Future)
    readers: int = 0
    used_at: float = field(default_factory=time.monotonic)


class ReleaseCopies:
    """Each copy has a thread, which fetches it, waits until it is no longer wanted, and deletes it."""

    def __init__(self, hub: StorageHub, inspector: Inspector, most_bytes: int) -> None:
        self._hub, self._inspector, self._most_bytes = hub, inspector, most_bytes
        self._copies: dict[str, _KeptCopy] = {}
        self._changed = threading.Condition()

    @contextmanager
    def folder(self, release: Release, seconds: float | None = None) -> Iterator[Path]:
        """A folder with the two files. If they take more than `seconds` to fetch, that goes on in the background."""
        with self._changed:
            copy, stamp = self._copies.get(str(release)), self._stamp(release)
            if not copy or copy.stamp != stamp:
                copy = self._start(release, stamp)
            copy.readers += 1
        try:
            if not wait([copy.folder], seconds).done:
                raise StillFetching("the server is still fetching this release", remedy="reload in a moment")
            yield copy.folder.result()
        finally:
            with self._changed:
                copy.readers, copy.used_at = copy.readers - 1, time.monotonic()
                self._changed.notify_all()

    def drop(self, reference: str) -> None:
        """Deletes a release's copy, once those who are reading it have finished."""
        with self._changed:
            self._copies.pop(reference, None)
            self._changed.notify_all()

    def _stamp(self, release: Release) -> object:
        """What changes if files that are read in place are replaced or archived. None if there are none."""
        if not (root := self._hub.folder):
            return None
        try:
            found = [(root / release.path(name)).stat() for name in (DATA, LINEAGE)]
        except OSError:
            return None
        return [(each.st_size, each.st_mtime_ns) for each in found]

    def _start(self, release: Release, stamp: object) -> _KeptCopy:
        self.drop(str(release))
        size = 0 if stamp else sum(artifact.bytes for artifact in release.manifest.artifacts.values())
        if size > self._most_bytes:
            message = f"this release is over the {self._most_bytes:,} bytes that the server fetches for rows and CSV"
            raise LimitExceeded(message, _LIMIT)
        while len(self._copies) >= _MOST_COPIES or size + self._bytes() > self._most_bytes:
            if not (idle := [name for name, copy in self._copies.items() if copy.folder.done() and not copy.readers]):
                raise TooFast("the server has no room for another release just now; try again in a moment", _LIMIT)
            self.drop(min(idle, key=lambda name: self._copies[name].used_at))
        copy = self._copies[str(release)] = _KeptCopy(size, stamp)
        threading.Thread(target=self._keep, args=(release, copy), daemon=True).start()
        return copy

    def _bytes(self) -> int:
        return sum(copy.bytes for copy in self._copies.values())

    def _keep(self, release: Release, copy: _KeptCopy) -> None:
        def is_listed() -> bool:
            return self._copies.get(str(release)) is copy

        try:
            with self._inspector.release_folder(release) as folder, self._changed:
                copy.folder.set_result(folder)
                copy.used_at = time.monotonic()
                while copy.readers or (is_listed() and time.monotonic() < copy.used_at + _IDLE_SECONDS):
                    self._changed.wait(_IDLE_SECONDS / 10)
                if is_listed():
                    self.drop(str(release))
        except Exception as error:
            with self._changed:
                if is_listed():
                    self.drop(str(release))
            if not copy.folder.done():
                copy.folder.set_exception(error)
