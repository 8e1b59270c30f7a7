"""`preview` and `capture`: real rows, looked at or kept as fixtures."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from esker.api._document import Document, Folder
from esker.authoring import capture as capturing
from esker.authoring.preview import first_cells, first_rows, trial
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.contract.model import Record
from esker.publishing.doubts import DoubtCollector
from esker.publishing.job import Doubt
from esker.runs.overrides import source_overrides
from esker.support.errors import UsageError
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.masking import mask


class Table(Record):
    name: str
    columns: tuple[str, ...]
    rows: tuple[dict[str, Any], ...]


class BadValue(Record):
    source: str
    line: int | None
    row: int | None
    field: str | None
    value: str | None
    rule: str


class PreviewDocument(Document):
    """One table of rows; or with `raw`, one table of cells for each source and no counts."""

    document: Literal["esker/preview/1"] = "esker/preview/1"
    id: str
    version: str
    tables: tuple[Table, ...]
    read: int | None = None
    filtered: int | None = None
    rejected: int | None = None
    bad: tuple[BadValue, ...] = ()
    doubts: tuple[Doubt, ...] = ()


class CaptureDocument(Document):
    """`files` are the new raw files; each has its expected file beside it."""

    document: Literal["esker/capture/1"] = "esker/capture/1"
    id: str
    files: tuple[str, ...]


def preview(
    id: str,
    *,
    limit: int = 10,
    raw: bool = False,
    source: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> PreviewDocument:
    """The first rows and the first bad ones, or with `raw` the source's columns and cells. Writes nothing."""
    if limit < 0:
        raise UsageError("--limit cannot be negative")
    found = find_project(project, variables)
    pipeline = Registry(found).get(id)
    collector = DoubtCollector(pipeline, events)
    events = collector.events
    with trial(found, pipeline, source_overrides(pipeline, source), events) as ready:
        if raw:
            cells = {name: first_cells(reading, limit, events) for name, reading in ready.readings.items()}
            tables = tuple(
                Table(name=name, columns=columns, rows=tuple(rows)) for name, (columns, rows) in cells.items()
            )
            return PreviewDocument(id=id, version=pipeline.version, tables=tables, doubts=collector.foretell())
        rows, tally = first_rows(ready, limit, events)
    bad = (
        fault | {"field": fault["field"] or None, "value": fault["value"] and mask(fault["value"])}
        for fault in tally.first
    )
    return PreviewDocument(
        id=id,
        version=pipeline.version,
        tables=(Table(name=id, columns=tuple(pipeline.shape.fields), rows=tuple(rows)),),
        read=tally.read,
        filtered=tally.filtered,
        rejected=tally.rejected,
        bad=tuple(map(BadValue.model_validate, bad)),
        doubts=collector.foretell(),
    )


def capture(
    id: str,
    *,
    rows: int = 3,
    source: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> CaptureDocument:
    """Add fixtures from real source records that differ from one another. No file is overwritten."""
    if rows < 1:
        raise UsageError("--rows must be at least 1")
    found = find_project(project, variables)
    pipeline = Registry(found).get(id)
    events = DoubtCollector(pipeline, events).events
    with trial(found, pipeline, source_overrides(pipeline, source), events) as ready:
        return CaptureDocument(
            id=id, files=tuple(map(found.shown, capturing.capture(ready, ready.readers(events), rows, events)))
        )
