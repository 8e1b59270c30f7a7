"""The records that the authoring commands return. This module imports nothing heavy, so that `list` stays quick."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from esker.config.tasks import Outcome
from esker.contract.fixtures import Case
from esker.support.masking import mask_all
from esker.support.models import Record


class Listed(Record):
    id: str
    title: str | None
    version: str | None
    refresh_type: Literal["FULL", "INCREMENTAL"] | None
    cadence: str | None
    sla_hours: float | None
    owner: str | None
    last_run: datetime | None
    paused: bool | None
    next_run: datetime | None


class TaskEdge(Record):
    """`upstream_pipeline` is None within one pipeline."""

    task: str
    upstream_pipeline: str | None
    upstream_task: str
    outcome: Outcome


class PipelineEdge(Record):
    """The outcome `source` stands for output that is read, which orders the pipelines and is no gate."""

    upstream: str
    outcome: Outcome | Literal["source"]


class PipelineGraph(Record):
    """`early` are the tasks that may start before their wave."""

    pipeline: str
    waves: list[list[str]]
    early: list[str]
    task_dependencies: list[TaskEdge]
    pipeline_dependencies: list[PipelineEdge]


class Link(Record):
    """A column elsewhere. `distance` is 1 for a direct link, and more through other pipelines of the project."""

    kind: Literal["url", "pipeline", "dataset", "database", "python"]
    name: str
    column: str
    distance: int = 1


class FieldLineage(Record):
    pipeline: str
    field: str
    comes_from: tuple[Link, ...]
    feeds: tuple[Link, ...]


class Found(Record):
    file: str
    line: int
    severity: Literal["error", "warning"]
    message: str


class Tested(Record):
    id: str
    version: str
    passed: int
    updated: int
    failed: int
    seconds: float
    cases: tuple[Case, ...]


class Table(Record):
    name: str
    columns: tuple[str, ...]
    # They are for display, and a source may repeat a secret in them.
    rows: tuple[dict[str, Annotated[Any, AfterValidator(mask_all)]], ...]


class RowRange(Record):
    """Rows of a file, by line, and what `new` took them for. `text` is the first of them."""

    role: str
    first: int
    last: int
    text: str


class BadValue(Record):
    source: str
    line: int | None
    row: int | None
    field: str | None
    value: str | None
    rule: str


class Probe(Record):
    name: str
    ok: bool
    detail: str
