"""Compares a release's rows with an earlier release's, within the server's limits, and keeps the answers on disk."""

import hashlib
import tempfile
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from esker.config.limits import Limits
from esker.contract.log import summary_of
from esker.contract.manifest import DATA, SCHEMA
from esker.contract.references import Dataset
from esker.contract.schema_json import parse_schema, shape_of
from esker.hub.archive.archives import read_file
from esker.hub.releases import Release
from esker.server.background import BackgroundJobs
from esker.server.rows.diff_worker import DiffJob
from esker.server.rows.records import Comparison
from esker.server.storage import ServerStorage
from esker.server.uploads.inspector import Inspector, is_small
from esker.server.uploads.processes import WorkerOutOfMemory, WorkerPool, WorkerTimedOut
from esker.support.events import Events
from esker.support.files import replace_text

_WORKERS = WorkerPool("esker.server.rows.diff_worker")
_MOST_WAITING = 32


class Comparisons:
    """One large pair is compared at a time, and small ones never wait for it."""

    def __init__(self, storage: ServerStorage, inspector: Inspector, limits: Limits, events: Events) -> None:
        self._storage, self._inspector, self._events = storage, inspector, events
        self._limits = (limits.comparison_time.total_seconds(), limits.upload_memory_bytes)
        self._large_turn, self._small_turn = threading.Semaphore(1), threading.Semaphore(2)
        self._jobs = BackgroundJobs(events, _MOST_WAITING)

    def get(self, old: Release, new: Release, seconds: float | None) -> Comparison:
        """A missing one is computed, which goes on in the background after `seconds`. Neither release may be purged."""
        path = self._path(old, new)
        if known := self._known(path):
            return known
        self._jobs.run(path, partial(self._compute, old, new), seconds, f"{new} is not compared with r{old.number}")
        return self._known(path) or Comparison(missing="failed" if self._jobs.has_failed(path) else "pending")

    def forget_purged(self, dataset: Dataset, purged: set[int]) -> None:
        """A comparison holds rows of both its releases."""
        for number in purged:
            for path in self._folder(dataset).glob(f"*r{number}-*.json"):
                path.unlink(missing_ok=True)

    def _known(self, path: Path) -> Comparison | None:
        with suppress(OSError, ValidationError):
            if (kept := Comparison.model_validate_json(path.read_bytes())).rows or kept.limits == self._limits:
                return kept
        return None

    def _compute(self, old: Release, new: Release) -> None:
        path, small = self._path(old, new), is_small(old.manifest) and is_small(new.manifest)
        with self._small_turn if small else self._large_turn:
            if not self._known(path):
                replace_text(path, self._compared(old, new, keep=small).model_dump_json())
        # A purge may have come meanwhile.
        self.forget_purged(new.dataset, summary_of(self._storage.hub.state(new.dataset)).purged)

    def _compared(self, old: Release, new: Release, *, keep: bool) -> Comparison:
        seconds, memory = self._limits
        with (
            self._inspector.release_folder(old) as before,
            self._inspector.release_folder(new) as after,
            tempfile.TemporaryDirectory(dir=self._storage.scratch()) as spill,
        ):
            job = DiffJob(
                old=(before / DATA).absolute(),
                new=(after / DATA).absolute(),
                keys=(self._key(old), self._key(new)),
                scratch=Path(spill).absolute(),
                memory_bytes=memory,
            )
            try:
                return Comparison.model_validate_json(_WORKERS.answer(job, keep=keep, seconds=seconds))
            except (WorkerTimedOut, WorkerOutOfMemory) as error:
                key = "comparison_time" if isinstance(error, WorkerTimedOut) else "upload_memory_bytes"
                self._events.warn(f"{new} is not compared with r{old.number}: {error.message}; raise limits.{key}")
                return Comparison(missing="too large", limits=self._limits)

    def _key(self, release: Release) -> tuple[str, ...]:
        return tuple(shape_of(parse_schema(read_file(self._storage.hub, release, SCHEMA))).key)

    def _folder(self, dataset: Dataset) -> Path:
        return self._storage.private_folder / "comparisons" / str(dataset)

    def _path(self, old: Release, new: Release) -> Path:
        """The hash tells apart two stores that have a dataset of the same name."""
        digest = hashlib.sha256(old.entry.stored + new.entry.stored).hexdigest()[:32]
        return self._folder(new.dataset) / f"r{old.number}-r{new.number}-{digest}.json"
