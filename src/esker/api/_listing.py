"""`list`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from esker.api._document import Document, Folder, Problem
from esker.config.cadence import next_instant
from esker.config.pipeline import Pipeline
from esker.config.project import Project, find_project
from esker.config.registry import Registry
from esker.contract.model import Record
from esker.runs.paths import sqlite_file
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
    paused, succeeded = _recorded(found, [pipeline.id for pipeline in active if not pipeline.is_dataset], brief)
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


def _recorded(project: Project, task_only: list[str], brief: bool) -> tuple[set[str], dict[str, datetime | None]]:
    """The paused pipelines, and the last success of those without a dataset."""
    if (brief and not task_only) or ((file := sqlite_file(project)) and not file.exists()):
        return set(), {}
    from esker.runs.state import reads
    from esker.runs.state.database import snapshot

    with snapshot(project) as session:
        return reads.paused_pipelines(session), {id: reads.last_success(session, id) for id in task_only}


def _modified(path: Path) -> datetime | None:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.is_file() else None
