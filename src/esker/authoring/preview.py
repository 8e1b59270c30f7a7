"""Trial builds in a temporary folder, and the first rows or source cells that `preview` shows."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import pyarrow as pa

from esker.authoring.results import BadValue, Table
from esker.build.dataset import assemble, read_here
from esker.build.parts import ROWS
from esker.build.plan import Plan
from esker.build.rejects import BadRows, RowCounts
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.registry import Registry
from esker.fieldtypes.text import json_rows
from esker.fieldtypes.values import json_value
from esker.publishing.build import build, plan_of
from esker.publishing.inputs import Upstreams
from esker.publishing.job import Job
from esker.publishing.options import RunOptions
from esker.publishing.scratch import traceless_folder
from esker.runs.selection import select_one
from esker.runs.upstreams import upstreams_of
from esker.sources.chunks import Reading
from esker.sources.reader import SourceReader, open_source
from esker.support.batches import read_batches
from esker.support.errors import EskerError, UsageError
from esker.support.events import Events
from esker.support.masking import mask


@dataclass(frozen=True)
class Trial:
    """A pipeline, ready to be read in a folder that will be removed."""

    plan: Plan
    readings: dict[str, Reading]
    scratch: Path

    def readers(self, events: Events) -> dict[str, SourceReader]:
        return {name: open_source(reading, events) for name, reading in self.readings.items()}


@contextmanager
def trial(
    project: Project, pipeline: Pipeline, sources: dict[str, str], events: Events, with_upstream: bool | None = None
) -> Iterator[Trial]:
    """An incremental pipeline is read from its `start`, so that there is something to see.

    `with_upstream` is None under a command that lacks the flag, so that no remedy names it.
    """
    if not pipeline.is_dataset:
        raise UsageError(f"{pipeline.id} has tasks only, so it has no rows")
    with traceless_folder() as scratch:
        id = None if with_upstream is None else pipeline.id
        options = RunOptions(id=id, source_paths=sources, dry_run=True, output=scratch / "output")
        job = Job(project, pipeline, options, str(uuid.uuid4()), project.scope().run_date)
        if with_upstream:
            job = _after_its_inputs(job, events)
        plan = plan_of(job, None)
        yield Trial(plan, Upstreams(job, events, build).readings(plan, scratch), scratch)


def _after_its_inputs(job: Job, events: Events) -> Job:
    """Builds the datasets above the job's pipeline in its folder, and returns the job that reads them."""
    above = select_one(Registry(job.project), job.pipeline.id, with_upstream=True)
    for error in above.invalid.values():
        raise error
    by_id = {pipeline.id: pipeline for pipeline in above.pipelines}
    for id in TopologicalSorter({id: upstreams_of(pipeline) for id, pipeline in by_id.items()}).static_order():
        if id != job.pipeline.id and by_id[id].is_dataset:
            build(replace(job, pipeline=by_id[id], options=replace(job.options, source_paths={})), events)
            job = replace(job, options=replace(job.options, built=job.options.built | {id}))
    return job


def first_rows(trial: Trial, limit: int, events: Events) -> tuple[Table, RowCounts]:
    """The whole source is read, because a value's reading can depend on any other in its file."""
    (part,) = read_here(trial.plan, trial.readers(events), trial.scratch, events)
    path = part.folder / ROWS
    try:
        path = assemble(trial.plan, [part], trial.scratch, events.note).path
    except BadRows as error:
        events.warn("\n".join([f"a build would fail: {error.message}", error.remedy or ""]))
    except EskerError as error:
        events.warn(f"a build would fail: {error}")
    return first_table(trial.plan.pipeline, path, limit), part.tally


def first_table(pipeline: Pipeline, path: Path, limit: int) -> Table:
    rows: list[dict[str, Any]] = []
    for batch in read_batches(path, list(pipeline.shape.fields), max(limit, 1)):
        rows += json_rows(batch.slice(0, limit - len(rows)))
        if len(rows) >= limit:
            break
    return Table(name=pipeline.id, columns=tuple(pipeline.shape.fields), rows=tuple(rows))


def bad_value(fault: Mapping[str, Any]) -> BadValue:
    value = fault["value"] and mask(fault["value"])
    return BadValue.model_validate({**fault, "field": fault["field"] or None, "value": value})


def first_cells(source_name: str, reading: Reading, limit: int, events: Events) -> Table:
    """Every column of a source after reshaping, and its first rows of cells."""
    hints = reading.hints or tuple(name for column in reading.columns or () for name in column.names)
    names, rows = dict[str, None](), list[dict[str, Any]]()
    for chunk in open_source(replace(reading, columns=None, hints=hints), events).chunks():
        names |= dict.fromkeys(chunk.names)
        rows += pa.table(list(chunk.cells), list(chunk.names)).slice(0, limit - len(rows)).to_pylist()
        if len(rows) >= limit:
            break
    cells = tuple({name: _cell(row.get(name)) for name in names} for row in rows)
    return Table(name=source_name, columns=tuple(names), rows=cells)


def _cell(value: Any) -> Any:
    value = json_value(value)
    return value if value is None or isinstance(value, str | int) else str(value)
