"""`query`: one SELECT over the sources' cells, whose result is what `fields` reads."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.parts import CellSource
from esker.build.plan import Plan, null_values
from esker.build.sql.engine import OutOfMemory, complaint, connect, parquet_scan, quoted
from esker.build.sql.macros import PERIOD_MACROS
from esker.build.sql.provenance import PROVENANCE, names_provenance, with_provenance
from esker.build.sql.stars import ALIGN_STARS, misaligned_stars
from esker.build.sql.tree import SHARED, Select, columns_named, nodes
from esker.config.query_file import query_location
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.contract.lineage import Batch, lineage_id
from esker.fieldtypes.parsing.context import without
from esker.formats.file import Column, TotalRow
from esker.formats.names import fold
from esker.formats.parts import BadRow
from esker.sources.chunks import Chunk, Opened
from esker.support.batches import STEP_ROWS, gathered
from esker.support.errors import PermanentError, did_you_mean


class QueryFailed(PermanentError):
    pass


class QueryResult:
    """Reads the sources into `scratch` when it is made. Its batches are theirs, then the derived one."""

    def __init__(
        self, plan: Plan, query: Select, sources: Mapping[str, CellSource], scratch: Path, sparse: bool
    ) -> None:
        self._plan, self._query, self._scratch = plan, query, scratch
        self.opened: list[Opened] = []
        self._inputs: list[Batch] = []
        self._bad: list[BadRow] = []
        # By source: its total rows, and the SQL that reads it without them.
        self._totals: dict[str, tuple[list[TotalRow], str]] = {}
        # By source: its columns in lower case, in the order of a star.
        self._columns: dict[str, list[str]] = {}
        # The sources with a column that some chunk lacks because it holds only objects there.
        self._with_gaps: set[str] = set()
        self._traced = with_provenance(query)
        self._scans = {name: self._read(name, cells) for name, cells in sources.items()}
        # A fixture may leave keys out, which moves the others.
        starred = {name.lower(): [] if sparse else columns for name, columns in self._columns.items()}
        if fault := misaligned_stars(query.tree, starred):
            raise self._failed(fault, ALIGN_STARS)
        self._views = {name: self._view(name, sparse) for name in sources}
        ids = tuple(batch.lineage_id for batch in self._inputs)
        digest = hashlib.sha256("\n".join([plan.pipeline.query or query.sql, *ids]).encode()).hexdigest()
        address = f"query:{plan.pipeline.id}"
        self._derived = Batch(
            lineage_id=lineage_id(address, digest),
            source_url=address,
            fetched_at=datetime.now(UTC),
            sha256=digest,
            bytes=0,
            record_count=0,
            source_columns=(),
            inputs=ids,
        )
        semicolons = any(batch.delimiter == ";" for batch in self.opened)
        self.opened.append(Opened(self._derived.lineage_id, "the query's result", ";" if semicolons else None))

    def batches(self) -> list[Batch]:
        return [*self._inputs, self._derived]

    def total_rows(self) -> list[TotalRow]:
        """The total rows that the result depends on. A query that filters a total out gives the same without it."""
        whole = self._checksum(self._views) if self._totals else None
        changing = (
            rows for name, (rows, sql) in self._totals.items() if self._checksum(self._views | {name: sql}) != whole
        )
        return [total for rows in changing for total in rows]

    def _checksum(self, views: Mapping[str, str]) -> object:
        """A checksum of the query's rows, in any order. None if it fails, as one that needs the total may."""
        with suppress(duckdb.Error, OutOfMemory), self._result(views) as result:
            return result.set_alias("esker_result").aggregate("count(*), sum(hash(esker_result))").fetchall()
        return None

    @contextmanager
    def _result(self, views: Mapping[str, str]) -> Iterator[duckdb.DuckDBPyRelation]:
        # One thread, because sums of floats vary with the order in which they are added.
        with connect(self._plan.project, self._scratch, threads=1) as connection:
            connection.execute(PERIOD_MACROS)
            for name, sql in views.items():
                connection.execute(f"CREATE VIEW {quoted(name)} AS {sql}")
            values, relation = self._query.values or None, None
            if self._traced:
                with suppress(duckdb.BinderException):
                    relation = connection.sql(self._traced.sql, params=values)
            yield connection.sql(self._query.sql, params=values) if relation is None else relation

    def _read(self, name: str, cells: CellSource) -> list[str]:
        scans = self._spool(name, cells, self._noting_bad_rows(cells.chunks()), "all")
        # A column that the query names is in every chunk. The others are once the source has been read through.
        if name in self._with_gaps and any(node.get("class") == "STAR" for node in nodes(self._query.tree)):
            scans = self._spool(name, cells, cells.chunks(), "whole")
        if totals := cells.total_rows():
            rest = self._spool(name, cells, (_without(chunk, totals) for chunk in cells.chunks()), "rest")
            shifted = [replace(total, batch=total.batch + len(self.opened)) for total in totals]
            self._totals[name] = shifted, " UNION ALL BY NAME ".join(rest)
        self.opened += cells.opened
        self._inputs += cells.batches()
        return scans

    def _noting_bad_rows(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            self._bad += [replace(bad, batch=bad.batch + len(self.opened)) for bad in chunk.bad]
            yield chunk

    def _spool(self, name: str, cells: CellSource, chunks: Iterable[Chunk], suffix: str) -> list[str]:
        """Writes chunks of a source to disk, and returns the SQL that reads each."""
        pipeline = self._plan.pipeline
        nulls = pa.array(() if pipeline.source else null_values(pipeline, self._plan.scope, name), pa.string())
        # In any other query they would spoil DISTINCT *, UNION and natural joins.
        keeps_provenance = self._traced or names_provenance(self._query)
        scans, spellings, objects = list[str](), dict[str, str](), set[str]()
        for chunk in chunks:
            objects |= _objects_without_column(chunk.names)
            columns = {
                spellings.setdefault(column.lower(), column): _nulled(values, nulls)
                for column, values in zip(chunk.names, chunk.cells, strict=True)
                if column not in PROVENANCE
            }
            if len(columns) < len([column for column in chunk.names if column not in PROVENANCE]):
                message = f"{name} has columns whose names differ only in case, which SQL cannot tell apart"
                raise self._failed(message, "rename them with column_names")
            if keeps_provenance or not columns:
                ids = pa.array([batch.lineage_id for batch in list(cells.opened)], pa.string())
                columns |= {LINEAGE_COLUMN: ids.take(chunk.batches), ROW_COLUMN: chunk.rows}
            path = self._scratch / f"{len(self.opened)}-{name}-{len(scans)}-{suffix}.parquet"
            pq.write_table(pa.table(columns), path, compression="lz4")
            scans.append(f"FROM {parquet_scan(path)}")
        self._columns[name] = list(spellings)
        if objects.intersection(spellings):
            self._with_gaps.add(name)
        return scans

    def _view(self, name: str, sparse: bool) -> str:
        """A source with no records has no columns either, and a fixture may leave keys out. Those are null."""
        scans, columns = list(self._scans[name]), self._columns[name]
        if sparse or not columns:
            lacking = [other for other in self._columns if sparse or not self._columns[other]]
            anywhere = set().union(*self._columns.values())
            absent = {
                column.lower(): column
                for table, column in columns_named(self._query.tree)
                if column.lower() not in {*columns, *PROVENANCE}
                and (
                    table == name.lower()
                    or (table == SHARED and not columns)
                    or (not table and column.lower() not in anywhere and name == lacking[0])
                )
            }
            names = [*absent.values(), *(PROVENANCE if not scans else ())]
            if names:
                scans.append(f"SELECT {', '.join(f'NULL AS {quoted(column)}' for column in names)} WHERE false")
        return " UNION ALL BY NAME ".join(scans)

    def chunks(self) -> Iterator[Chunk]:
        count, bad = 0, tuple(self._bad)
        try:
            with self._result(self._views) as relation:
                result = relation.to_arrow_reader(STEP_ROWS)
                names = result.schema.names
                positions = [self._position(column, names) for column in self._plan.columns]
                for rows in gathered(result):
                    count += rows.num_rows
                    yield self._chunk(rows, positions, bad)
                    bad = ()
                if bad:
                    yield self._chunk(pa.RecordBatch.from_pylist([], result.schema), positions, bad)
        except OutOfMemory as error:
            raise self._failed(f"{error.message}: {error.details[0]}", error.remedy) from error
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if isinstance(error, duckdb.IOException) or getattr(error, "errno", None):
                raise
            raise self._failure(error) from error
        names = [name for name in names if not (self._traced and name in PROVENANCE)]
        self._derived = self._derived.model_copy(update={"record_count": count, "source_columns": tuple(names)})

    def schema(self) -> pa.Schema:
        """The result's columns. No row is computed."""
        try:
            with self._result(self._views) as relation:
                return relation.limit(0).to_arrow_reader(1).schema
        except duckdb.Error as error:
            raise self._failure(error) from error

    def empty_chunk(self) -> Chunk:
        """The columns that the fields read, with their types and no rows."""
        schema = self.schema()
        positions = [self._position(column, schema.names) for column in self._plan.columns]
        return self._chunk(pa.RecordBatch.from_pylist([], schema), positions, ())

    def _failure(self, error: Exception) -> QueryFailed:
        is_about_text = "VARCHAR" in str(error)
        remedy = "source cells are text: cast them, as in amount::decimal(18, 2)" if is_about_text else None
        return self._failed(complaint(error), remedy)

    def _failed(self, message: str, remedy: str | None) -> QueryFailed:
        plan = self._plan
        return QueryFailed(message, remedy=remedy, where=query_location(plan.project, plan.pipeline, message))

    def _position(self, column: Column, names: list[str]) -> int | None:
        for spelling in (str, fold):
            for wanted in column.names:
                found = [position for position, name in enumerate(names) if spelling(name) == spelling(wanted)]
                if len(found) > 1:
                    message = f"the query gives {len(found)} columns called {wanted!r}"
                    raise QueryFailed(message, remedy="name them apart with AS", where=column.where)
                if found:
                    return found[0]
        if column.allow_absent:
            return None
        remedy = did_you_mean(column.names[0], names) or f"its columns are {', '.join(names)}"
        raise QueryFailed(f"the query gives no column {column.names[0]!r}", remedy=remedy, where=column.where)

    def _chunk(self, rows: pa.RecordBatch, positions: list[int | None], bad: tuple[BadRow, ...]) -> Chunk:
        count, names, derived = rows.num_rows, rows.schema.names, len(self.opened) - 1
        batches, numbers = pa.nulls(count, pa.int32()), pa.nulls(count, pa.int64())
        if all(name in names for name in PROVENANCE):
            ids = pa.array([batch.lineage_id for batch in self.opened[:derived]], pa.string())
            batches = pc.index_in(rows.column(names.index(LINEAGE_COLUMN)).cast(pa.string()), ids)
            numbers = without(rows.column(names.index(ROW_COLUMN)).cast(pa.int64()), batches.is_null())
        return Chunk(
            names=tuple(column.names[0] for column in self._plan.columns),
            cells=tuple(pa.nulls(count) if position is None else rows.column(position) for position in positions),
            batches=batches.fill_null(derived),
            rows=numbers,
            lines=lambda: pa.nulls(count, pa.int64()),
            bad=bad,
        )


def _without(chunk: Chunk, totals: Sequence[TotalRow]) -> Chunk:
    last_rows = pa.array([total.row for total in totals], pa.int64())
    batches = pa.array([total.batch for total in totals], pa.int32())
    kept = pc.not_equal(chunk.rows, last_rows.take(pc.index_in(chunk.batches, batches))).fill_null(True)
    cells = tuple(column.filter(kept) for column in chunk.cells)
    return replace(chunk, cells=cells, batches=chunk.batches.filter(kept), rows=chunk.rows.filter(kept))


def _objects_without_column(names: Iterable[str]) -> set[str]:
    """Such as `a`, if there is a column `a.b` and no column `a`."""
    own = {name.lower() for name in names}
    return {name.rsplit(".", cuts)[0] for name in own for cuts in range(1, name.count(".") + 1)} - own


def _nulled(values: pa.Array, nulls: pa.Array) -> pa.Array:
    return without(values, pc.is_in(values, nulls)) if len(nulls) and pa.types.is_string(values.type) else values
