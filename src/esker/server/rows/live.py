"""Answers a live server's visitors with pages of rows and with CSV, within the server's limits."""

import json
import tempfile
import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

from esker.config.limits import Limits
from esker.contract.manifest import DATA
from esker.contract.schema_json import Schema, shape_of
from esker.hub.releases import Release
from esker.server.errors import TooFast
from esker.server.rows.copies import ReleaseCopies
from esker.server.rows.csv_file import csv_chunks
from esker.server.rows.query import RowQuery
from esker.server.rows.records import LIVE_ROWS, RowPage, page_size
from esker.server.rows.worker import RowJob
from esker.server.storage import ServerStorage
from esker.server.uploads.inspector import Inspector
from esker.server.uploads.processes import WorkerOutOfMemory, WorkerPool, WorkerTimedOut
from esker.support.errors import LimitExceeded

_WORKERS = WorkerPool("esker.server.rows.worker")
_QUEUE_SECONDS = 2
_ELSEWHERE = "filter first, or download the file"


class LiveRows:
    def __init__(self, storage: ServerStorage, inspector: Inspector, limits: Limits) -> None:
        self._storage, self._limits = storage, limits
        self.copies = ReleaseCopies(storage.hub, inspector, limits.catalog_copy_bytes)
        self._queries = threading.Semaphore(limits.row_queries)
        self._downloads = threading.Semaphore(limits.csv_downloads)

    def page(self, release: Release, schema: Schema, query: RowQuery) -> RowPage:
        """The query runs in a process of its own, which is ended if it passes its time or memory."""
        query.check(fields := shape_of(schema).fields)
        seconds, memory = self._limits.row_query_time.total_seconds(), self._limits.row_query_memory_bytes
        with (
            _turn(self._queries, "queries", "row_queries"),
            self.copies.folder(release, seconds) as folder,
            tempfile.TemporaryDirectory(dir=self._storage.scratch()) as spill,
        ):
            job = RowJob(
                folder=folder.absolute(),
                schema_text=json.dumps(schema),
                record_count=release.manifest.record_count,
                query=query,
                size=page_size(len(fields), LIVE_ROWS),
                scratch=Path(spill).absolute(),
                memory_bytes=memory,
            )
            try:
                return RowPage.model_validate_json(_WORKERS.answer(job, keep=True, seconds=seconds))
            except WorkerTimedOut:
                message = f"finding these rows takes more than the server's {seconds:g} s; {_ELSEWHERE}"
                raise LimitExceeded(message, "row_query_time") from None
            except WorkerOutOfMemory:
                message = f"finding these rows takes more memory than the server allows; {_ELSEWHERE}"
                raise LimitExceeded(message, "row_query_memory_bytes") from None

    def csv(self, release: Release, schema: Schema) -> Generator[bytes, None, None]:
        """The release is fetched and verified before the first chunk."""
        with _turn(self._downloads, "CSV downloads", "csv_downloads"), self.copies.folder(release) as folder:
            yield from csv_chunks(folder / DATA, shape_of(schema), self._storage.scratch())


@contextmanager
def _turn(places: threading.Semaphore, what: str, key: str) -> Iterator[None]:
    if not places.acquire(timeout=_QUEUE_SECONDS):
        raise TooFast(f"the server is busy with other {what}; try again in a moment", key)
    try:
        yield
    finally:
        places.release()
