"""Binds a pipeline's `from`, `expr` and query to the declared fields of the pipelines that it reads, for `validate`.

Each upstream stands in as a Parquet file of one null row, so its columns are found exactly as in a build.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from esker.build.dataset import reading_of
from esker.build.plan import Plan, type_findings
from esker.build.query import QueryFailed, QueryResult
from esker.config.pipeline import LONE_SOURCE, Pipeline
from esker.config.registry import Registry
from esker.contract.lineage import Batch, Upstream
from esker.fieldtypes.base import type_of
from esker.formats.file import TotalRow
from esker.sources.chunks import Chunk, LocalDataset, Opened
from esker.sources.reader import open_source
from esker.support.errors import EskerError, Finding
from esker.support.events import SILENT
from esker.support.files import sha256_of


@dataclass
class _ColumnsOnly:
    """A source with no rows. Its one chunk has its columns; without one they are unknown."""

    chunk: Chunk | None
    opened: list[Opened] = field(default_factory=list)

    def chunks(self) -> Iterator[Chunk]:
        yield from [self.chunk] if self.chunk is not None else []

    def batches(self) -> list[Batch]:
        return []

    def total_rows(self) -> list[TotalRow]:
        return []


def binding_findings(registry: Registry, plan: Plan, scratch: Path) -> list[Finding]:
    """Columns that an upstream lacks, and expressions that cannot work with their inputs' types."""
    pipeline, folder = plan.pipeline, Path(tempfile.mkdtemp(dir=scratch))
    try:
        chunks = {name: _empty_chunk(registry, plan, name, folder) for name in pipeline.named_sources}
        chunk = _query_chunk(plan, chunks, folder) if plan.query else chunks[LONE_SOURCE]
    except EskerError as error:
        message = "; ".join(filter(None, [error.message, *error.details, error.remedy]))
        return [Finding(error.where or pipeline.at("fields"), message), *type_findings(plan, scratch)]
    return type_findings(plan, scratch, None if chunk is None else chunk.cells)


def _upstream(registry: Registry, plan: Plan, name: str) -> Pipeline | None:
    source = plan.pipeline.named_sources[name]
    if not source.pipeline or source.transform:
        return None
    try:
        upstream = registry.get(plan.scope.render(source.pipeline))
    except EskerError:
        return None  # reported with that pipeline, or with the graph
    return upstream if upstream.is_dataset else None


def _empty_chunk(registry: Registry, plan: Plan, name: str, folder: Path) -> Chunk | None:
    if not (upstream := _upstream(registry, plan, name)):
        return None
    path = folder / f"{name}.parquet"
    columns = {column: pa.nulls(1, type_of(one).arrow_type()) for column, one in upstream.shape.columns().items()}
    pq.write_table(pa.table(columns), path)
    stand_in = Upstream(id=upstream.id, content_hash=f"sha256:{sha256_of(path)}")
    reading = replace(reading_of(plan, name, folder), dataset=LocalDataset(path, f"pipeline:{upstream.id}", stand_in))
    chunks = list(open_source(reading, SILENT).chunks())
    return _without_rows(chunks[0]) if chunks and not reading.source.explode else None


def _without_rows(chunk: Chunk) -> Chunk:
    cells = tuple(column[:0] for column in chunk.cells)
    return replace(chunk, cells=cells, batches=chunk.batches[:0], rows=chunk.rows[:0], bad=())


def _query_chunk(plan: Plan, chunks: dict[str, Chunk | None], folder: Path) -> Chunk | None:
    """Raises if the query does not bind. Beside a source of unknown columns, only a missing column is certain."""
    assert plan.query
    known = [chunk is not None for chunk in chunks.values()]
    if not any(known):
        return None
    result = QueryResult(plan, plan.query, {name: _ColumnsOnly(chunk) for name, chunk in chunks.items()}, folder, False)
    try:
        chunk = result.empty_chunk()
    except QueryFailed as error:
        is_binding = isinstance(error.__cause__, duckdb.BinderException | duckdb.CatalogException | None)
        if (all(known) and is_binding) or "does not have a column named" in error.message:
            raise
        return None
    return chunk if all(known) else None
