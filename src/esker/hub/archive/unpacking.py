"""Reads an archive's tables: restores a release and proves it, or finds one row in every release."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.parquet import GroupWriter, data_hash, lineage_columns_hash
from esker.build.sorting import external_sort, rows_at
from esker.build.sql.engine import POSITION
from esker.config.project import Project
from esker.contract.archive import FILES, ROWS, SPANS, ArchiveIndex, Footer
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.contract.manifest import DATA, UPLOADED
from esker.contract.schema_json import parse_schema, shape_of
from esker.fieldtypes.text import json_rows
from esker.fieldtypes.values import literal
from esker.hub.archive.spans import ROW_NUMBER, decode
from esker.hub.errors import DamagedHub, NotOnHub
from esker.hub.log import VERIFY
from esker.hub.releases import Release
from esker.support.batches import ParquetBatches, read_batches
from esker.support.files import sha256_of

_ORDER = "esker_order"


class ArchiveReader:
    """`file` gives the local path of one of the archive's files."""

    def __init__(self, project: Project, index: ArchiveIndex, file: Callable[[str], Path], scratch: Path) -> None:
        self._project, self._index, self._file, self._scratch = project, index, file, scratch
        self._last_group: tuple[int, pa.ChunkedArray] | None = None

    def read(self, release: Release, name: str) -> bytes:
        """One of a release's four small files."""
        if name not in release.manifest.artifacts:
            raise NotOnHub(f"the manifest of {release} lists no {name}")
        return self.small_file(release.manifest.artifacts[name].sha256)

    def small_file(self, sha256: str) -> bytes:
        content = None
        if place := self.small_files.get(sha256):
            group, row = place
            if not self._last_group or self._last_group[0] != group:
                with pq.ParquetFile(self._file(FILES)) as file:
                    self._last_group = group, file.read_row_group(group, ["content"]).column(0)
            content = self._last_group[1][row].as_py()
        if not isinstance(content, bytes) or hashlib.sha256(content).hexdigest() != sha256:
            raise DamagedHub(f"the archive lacks the file with sha256 {sha256}", remedy=VERIFY)
        return content

    @cached_property
    def small_files(self) -> dict[str, tuple[int, int]]:
        """The row group and row of each small file, by its hash."""
        with pq.ParquetFile(self._file(FILES)) as file:
            groups = [file.read_row_group(group, ["sha256"]).column(0) for group in range(file.num_row_groups)]
        return {
            sha256: (group, row) for group, hashes in enumerate(groups) for row, sha256 in enumerate(hashes.to_pylist())
        }

    def restore_data(self, release: Release, target: Path) -> None:
        """Writes data.parquet. Raises DamagedHub unless it has the release's bytes, or else its values."""
        footer = self._footer(release.number)
        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(footer.arrow_schema)))
        try:
            picked = rows_at(self._project, self._scratch, self._file(ROWS), self._picks(release.number))
            ordered = external_sort(self._project, self._scratch, picked, _ORDER)
            with GroupWriter(target, schema, footer.statistics, footer.schema_text, footer.deltas) as writer:
                for group in _regrouped(map(writer.typed, ordered), self._index.releases[release.number].groups):
                    writer.write_group(group)
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowIndexError, KeyError) as error:
            raise DamagedHub(f"{release} cannot be restored from its archive: {error}", remedy=VERIFY) from error
        if sha256_of(target) != release.manifest.artifacts[DATA].sha256 and not self.has_values(release, target):
            raise DamagedHub(f"hash mismatch: the archive does not give the rows of {release}", remedy=VERIFY)

    def has_values(self, release: Release, parquet: Path) -> bool:
        """Whether a file has the release's rows, order and provenance."""
        expected = release.manifest.data_hash, self._index.releases[release.number].lineage_columns_hash
        try:
            return (data_hash(parquet), lineage_columns_hash(parquet)) == expected
        except (pa.ArrowException, OSError):
            return False

    def prove(self, release: Release) -> bool:
        """Restores all five files, and raises DamagedHub if it cannot. Returns whether the data has its very bytes."""
        for name in UPLOADED:
            if name != DATA:
                self.read(release, name)
        self.restore_data(release, restored := self._scratch / DATA)
        return sha256_of(restored) == release.manifest.artifacts[DATA].sha256

    def rows_with(self, wanted: Mapping[str, str]) -> dict[int, list[dict[str, Any]]]:
        """For each release, the rows whose fields have these values, in JSON form."""
        found: dict[int, list[dict[str, Any]]] = {number: [] for number in self._index.releases}
        distinct = dict(self._distinct_rows_with(wanted))
        numbers = pa.array(distinct, pa.int64())
        for span in self._spans() if distinct else ():
            rows = decode(span, ROW_NUMBER)
            if len(places := pc.indices_nonzero(pc.is_in(rows, numbers))):
                lineage = pa.table({name: decode(span, name).take(places) for name in (LINEAGE_COLUMN, ROW_COLUMN)})
                pairs = zip(rows.take(places).to_pylist(), lineage.to_pylist(), strict=True)
                found[span["release"][0].as_py()] += [distinct[number] | origin for number, origin in pairs]
        return found

    def _distinct_rows_with(self, wanted: Mapping[str, str]) -> Iterator[tuple[int, dict[str, Any]]]:
        schema, text = pq.read_schema(self._file(ROWS)), self._footer(max(self._index.releases)).schema_text
        fields = shape_of(parse_schema(text.encode())).columns() if text else {}
        try:
            values = {name: pa.scalar(literal(fields[name], wanted[name]), schema.field(name).type) for name in wanted}
        except (KeyError, ValueError, TypeError):
            return
        start = 0
        for batch in read_batches(self._file(ROWS)):
            matches = pa.repeat(True, len(batch))
            for name, value in values.items():
                matches = pc.and_(matches, pc.equal(batch[name], value))
            places = pc.indices_nonzero(matches)
            yield from zip((start + n for n in places.to_pylist()), json_rows(batch.take(places)), strict=True)
            start += len(batch)

    def _footer(self, number: int) -> Footer:
        return Footer.model_validate_json(self.small_file(self._index.releases[number].footer))

    def _spans(self, release: int | None = None) -> Iterator[pa.RecordBatch]:
        """The spans of one release, or of all, in order."""
        with ParquetBatches(self._file(SPANS)) as file:
            for group in range(file.num_row_groups):
                numbers = file.read_row_group(group, ["release"]).column(0).to_pylist()
                if rows := [row for row, number in enumerate(numbers) if release in (None, number)]:
                    spans = file.read_row_group(group, use_threads=False).combine_chunks().to_batches()[0]
                    yield from (spans.slice(row, 1) for row in rows)

    def _picks(self, release: int) -> Iterator[pa.RecordBatch]:
        start = 0
        for span in self._spans(release):
            rows = decode(span, ROW_NUMBER)
            lineage = {name: decode(span, name) for name in (LINEAGE_COLUMN, ROW_COLUMN)}
            lineage[LINEAGE_COLUMN] = lineage[LINEAGE_COLUMN].dictionary_decode()
            yield pa.record_batch({POSITION: rows, _ORDER: pa.arange(start, start + len(rows)), **lineage})
            start += len(rows)


def _regrouped(tables: Iterable[pa.Table], sizes: Sequence[int]) -> Iterator[pa.Table]:
    """The same rows, in tables of these sizes."""
    remaining, pending = list(reversed(sizes)), None
    for table in tables:
        pending = pa.concat_tables([pending, table]) if pending else table
        while remaining and len(pending) >= remaining[-1]:
            yield pending.slice(0, remaining[-1])
            pending = pending.slice(remaining.pop())
