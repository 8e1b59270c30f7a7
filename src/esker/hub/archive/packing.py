"""Builds an archive's files on the local disk, one release at a time and in bounded memory."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from esker.build.parquet import ARROW_SCHEMA_KEY, DELTA_ENCODING, SCHEMA_KEY, lineage_columns_hash, values_hash
from esker.build.sorting import rows_at
from esker.build.sql.engine import POSITION, Connection, connect, parquet_scan, quoted, sort_key
from esker.config.project import Project
from esker.contract.archive import FILES, INDEX, ROWS, SPANS, ArchivedRelease, ArchiveIndex, Footer
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.contract.manifest import DATA
from esker.hub.archive.archives import Archive
from esker.hub.archive.spans import ROW_NUMBER, SPAN_SCHEMA, encode
from esker.hub.errors import DamagedHub
from esker.support.batches import BATCH_ROWS, gathered, read_batches

_FILE_SCHEMA = pa.schema([("sha256", pa.string()), ("content", pa.binary())])
_NUMBER, _IS_NEW = "esker_row_number", "esker_is_new"
# The spans and small files of one release nearly repeat those of the one before. Long pages let zstd find that.
_REPETITIVE = {"use_dictionary": False, "data_page_size": 16 * 2**20, "write_statistics": False}
_DISTINCT = {"dictionary_pagesize_limit": 64 * 1024}
_FINAL_LEVEL = 12


class StaysWhole(Exception):
    """A release cannot be archived. The message says why."""


class Packer:
    """Gathers releases as parts in `scratch`, and at the end joins the parts into an archive."""

    def __init__(self, project: Project, scratch: Path, connection: Connection) -> None:
        self._project, self._scratch, self._connection = project, scratch, connection
        self._parts: dict[str, list[Path]] = {ROWS: [], SPANS: [], FILES: []}
        self._names = (scratch / f"{number}.parquet" for number in count())
        self._releases: dict[int, ArchivedRelease] = {}
        self._small_files: set[str] = set()
        self._schema: pa.Schema | None = None
        self._rows = 0
        # The releases that take no less room than their five files, and brought no row that a later one shares.
        self.not_smaller: set[int] = set()
        self._continued: Archive | None = None
        connection.execute("CREATE TEMP TABLE known (digest BLOB, number BIGINT, brought_by BIGINT)")

    def continue_from(self, archive: Archive) -> None:
        """Begins with all that an earlier archive holds."""
        self._continued, self._releases, self._rows = archive, dict(archive.index.releases), archive.index.rows
        self._parts = {name: [archive.file(name)] for name in self._parts}
        self._small_files = set(archive.contents.small_files)
        self._schema = _row_schema(archive.file(ROWS))
        self._connection.execute(
            f"INSERT INTO known SELECT *, NULL FROM {parquet_scan(self._digests(archive.file(ROWS)))}"
        )

    def add(self, number: int, files: Mapping[str, Path]) -> None:
        """Adds a release from its five files."""
        data, footer = files[DATA], _footer_of(files[DATA])
        schema = _row_schema(data)
        if self._releases and schema != self._schema:
            raise StaysWhole("its columns are not those of the version's archive")
        self._schema = schema
        footer_text = footer.model_dump_json().encode()
        contents = [footer_text, *(path.read_bytes() for name, path in files.items() if name != DATA)]
        small = {sha256: text for text in contents if (sha256 := _sha256(text)) not in self._small_files}
        parts = {name: next(self._names) for name in self._parts}
        _write(parts[FILES], _FILE_SCHEMA, [pa.record_batch([list(small), list(small.values())], schema=_FILE_SCHEMA)])
        self._split(number, data, parts[ROWS], parts[SPANS])
        if sum(map(_stored_bytes, parts.values())) >= sum(path.stat().st_size for path in files.values()):
            self.not_smaller.add(number)
        self._connection.execute("INSERT INTO known SELECT digest, number, ? FROM fresh", [number])
        self._rows += pq.read_metadata(parts[ROWS]).num_rows
        self._small_files |= small.keys()
        for name, part in parts.items():
            self._parts[name].append(part)
        metadata = pq.read_metadata(data)
        self._releases[number] = ArchivedRelease(
            groups=tuple(filter(None, (metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)))),
            footer=_sha256(footer_text),
            lineage_columns_hash=lineage_columns_hash(data),
        )

    def finish(self, folder: Path) -> None:
        """Writes the archive's four files."""
        index = ArchiveIndex(rows=self._rows, releases=self._releases)
        (folder / INDEX).write_text(index.model_dump_json() + "\n")
        for name, schema in ((ROWS, self._schema), (SPANS, SPAN_SCHEMA), (FILES, _FILE_SCHEMA)):
            batches = chain.from_iterable(map(read_batches if name == ROWS else _row_groups, self._parts[name]))
            options = _DISTINCT if name == ROWS else _REPETITIVE
            _write(folder / name, schema, batches, compression_level=_FINAL_LEVEL, **options)
            if self._continued:
                _require_start(folder / name, self._continued.file(name))

    def _split(self, number: int, data: Path, rows_part: Path, spans_part: Path) -> None:
        """Writes the rows that the archive lacks, and the release's spans. The table `fresh` numbers those rows."""
        assert self._schema
        digests = parquet_scan(self._digests(data))
        self._connection.execute(f"""
            CREATE OR REPLACE TEMP TABLE fresh AS
            SELECT digest, first, {self._rows} + row_number() OVER (ORDER BY first) - 1 AS number
            FROM (SELECT digest, min({POSITION}) AS first FROM {digests} GROUP BY ALL)
            ANTI JOIN known USING (digest)
        """)
        if self.not_smaller:
            shared = f"SELECT DISTINCT brought_by FROM known SEMI JOIN {digests} USING (digest)"
            self.not_smaller -= {release for (release,) in self._connection.execute(shared).fetchall()}
        numbered = self._connection.sql(f"""
            SELECT {POSITION}, number AS {_NUMBER}, first = {POSITION} AS {_IS_NEW}
            FROM {digests}
            JOIN (SELECT digest, number, -1 AS first FROM known UNION ALL BY NAME FROM fresh) USING (digest)
        """)
        with (
            pq.ParquetWriter(rows_part, self._schema, compression="zstd", **_DISTINCT) as new_rows,
            pq.ParquetWriter(spans_part, SPAN_SCHEMA, compression="zstd", **_REPETITIVE) as spans,
        ):
            for rows in rows_at(self._project, self._scratch, data, numbered.to_arrow_reader(BATCH_ROWS)):
                if new := rows.filter(rows[_IS_NEW]):
                    new_rows.write_table(new.select(self._schema.names).cast(self._schema))
                order = rows.select([_NUMBER, LINEAGE_COLUMN, ROW_COLUMN]).rename_columns({_NUMBER: ROW_NUMBER})
                spans.write_batch(encode(number, order))

    def _digests(self, parquet: Path) -> Path:
        """A file of each row's digest and position. If two rows had one digest, the proof would catch it."""
        assert self._schema
        values = [quoted(field.name) for field in self._schema]
        # A sort key takes -0.0 for 0.0.
        values += [f"{quoted(field.name)}::VARCHAR" for field in self._schema if "double" in str(field.type)]
        sql = f"SELECT unhex(md5({sort_key(values)})) AS digest, {POSITION} FROM chunk"
        target, start = self._scratch / "digests.parquet", 0
        schema = pa.schema([("digest", pa.binary()), (POSITION, pa.int64())])
        with pq.ParquetWriter(target, schema, use_dictionary=False) as writer:
            for batch in read_batches(parquet, self._schema.names):
                chunk = pa.table(batch).append_column(POSITION, pa.arange(start, start + len(batch)))
                self._connection.register("chunk", chunk)
                writer.write_table(self._connection.sql(sql).to_arrow_table().cast(schema))
                start += len(batch)
        return target


@contextmanager
def packer(project: Project, scratch: Path) -> Iterator[Packer]:
    with connect(project, scratch) as connection:
        yield Packer(project, scratch, connection)


def _footer_of(data: Path) -> Footer:
    try:
        metadata = pq.read_metadata(data)
    except (pa.ArrowException, OSError):
        raise StaysWhole(f"its {DATA} cannot be read as Parquet") from None
    texts, schema = metadata.metadata or {}, metadata.schema.to_arrow_schema()
    lineage = {field.name: field.type for field in schema if field.name in (LINEAGE_COLUMN, ROW_COLUMN)}
    if ARROW_SCHEMA_KEY.encode() not in texts or lineage != {LINEAGE_COLUMN: pa.string(), ROW_COLUMN: pa.int64()}:
        raise StaysWhole(f"its {DATA} was not written by Esker")
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    return Footer(
        arrow_schema=texts[ARROW_SCHEMA_KEY.encode()],
        schema_text=texts.get(SCHEMA_KEY.encode()),
        statistics=tuple(sorted({chunk.path_in_schema for chunk in chunks if chunk.is_stats_set})),
        deltas=tuple(sorted({chunk.path_in_schema for chunk in chunks if DELTA_ENCODING in chunk.encodings})),
    )


def _row_schema(parquet: Path) -> pa.Schema:
    """The columns that make a row distinct: all but its lineage."""
    fields = pq.read_schema(parquet)
    return pa.schema((field.name, field.type) for field in fields if field.name not in (LINEAGE_COLUMN, ROW_COLUMN))


def _row_groups(part: Path) -> Iterator[pa.RecordBatch]:
    """Reads a file of spans or of small files, whose row groups were bounded in bytes when they were written."""
    with pq.ParquetFile(part) as file:
        for group in range(file.num_row_groups):
            yield from file.read_row_group(group).to_batches()


def _write(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], **options: object) -> None:
    with pq.ParquetWriter(path, schema, compression="zstd", **options) as writer:
        for batch in gathered(batch.cast(schema) for batch in batches if len(batch)):
            writer.write_batch(batch)


def _require_start(new: Path, old: Path) -> None:
    """Raises unless a new table begins with the old one, so that the releases which it carries on are unchanged."""

    def start(rows: int) -> Iterator[pa.RecordBatch]:
        for batch in read_batches(new):
            yield batch.slice(0, rows)
            if (rows := rows - len(batch)) <= 0:
                return

    if values_hash((), start(pq.read_metadata(old).num_rows)) != values_hash((), read_batches(old)):
        raise DamagedHub(f"the new archive's {new.name} does not hold all of the old one's, so nothing was changed")


def _stored_bytes(part: Path) -> int:
    """The size of a part without its footer, which the archive will not repeat."""
    size: int = part.stat().st_size - pq.read_metadata(part).serialized_size
    return size


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
