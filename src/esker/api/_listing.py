"""`list`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from esker.api._document import Document, Folder, Problem
from esker.config.cadence import next_instant
from esker.config.pipeline import Pipeline
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.contract.model import Record
from esker.runs.times import zone_of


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


class ListDocument(Document):
    """The active pipelines by id, and the files that could not be read."""

    document: Literal["esker/list/1"] = "esker/list/1"
    pipelines: tuple[Listed, ...]
    problems: tuple[Problem, ...]

    @property
    def exit_code(self) -> int:
        return 1 if self.problems else 0


def list_pipelines(*, brief: bool = False, project: Folder = None) -> ListDocument:
    """`brief` leaves `owner`, `paused` and `next_run` out, and so opens the state database only for task-only runs."""
    found = find_project(project)
    registry = Registry(found)
    active = [pipeline for pipeline in registry.pipelines if pipeline.active]
    paused: set[str] = set()
    succeeded: dict[str, datetime] = {}
    now, output = datetime.now(UTC), found.output_folder()

    def listed(pipeline: Pipeline) -> Listed:
        cadence = None if brief or pipeline.id in paused else pipeline.cadence
        return Listed(
            id=pipeline.id,
            title=pipeline.title,
            version=pipeline.version or None,
            refresh_type=("INCREMENTAL" if pipeline.incremental else "FULL") if pipeline.is_dataset else None,
            cadence=pipeline.cadence,
            sla_hours=None if pipeline.sla is None else pipeline.sla.total_seconds() / 3600,
            owner=None if brief else pipeline.owner or found.owner,
            last_run=_modified(output / f"{pipeline.id}.parquet")
            if pipeline.is_dataset
            else succeeded.get(pipeline.id),
            paused=None if brief else pipeline.id in paused,
            next_run=next_instant(cadence, zone_of(pipeline, found), now) if cadence else None,
        )

    problems = tuple(Problem.of(broken.error, 1) for broken in registry.broken)
    return ListDocument(pipelines=tuple(map(listed, active)), problems=problems)


def _modified(path: Path) -> datetime | None:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.is_file() else None
