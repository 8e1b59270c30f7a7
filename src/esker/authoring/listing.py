"""The active pipelines, with their cadences and last runs, for `list`."""

from datetime import UTC, datetime
from pathlib import Path

from esker.authoring.results import Listed
from esker.config.cadence import next_instant
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.registry import Registry
from esker.runs.paths import sqlite_file
from esker.runs.times import zone_of


def active_pipelines(registry: Registry, brief: bool) -> list[Listed]:
    project = registry.project
    active = [pipeline for pipeline in registry.pipelines if pipeline.active]
    paused, succeeded = _paused_and_last_success(
        project, [pipeline.id for pipeline in active if not pipeline.is_dataset], brief
    )
    now, output = datetime.now(UTC), project.output_folder()

    def listed(pipeline: Pipeline) -> Listed:
        cadence = None if brief or pipeline.id in paused else pipeline.cadence
        return Listed(
            id=pipeline.id,
            title=pipeline.title,
            version=pipeline.version or None,
            refresh_type=("INCREMENTAL" if pipeline.incremental else "FULL") if pipeline.is_dataset else None,
            cadence=pipeline.cadence,
            sla_hours=None if pipeline.sla is None else pipeline.sla.total_seconds() / 3600,
            owner=None if brief else pipeline.owner or project.owner,
            last_run=_modified_at(output / f"{pipeline.id}.parquet")
            if pipeline.is_dataset
            else succeeded.get(pipeline.id),
            paused=None if brief else pipeline.id in paused,
            next_run=next_instant(cadence, zone_of(pipeline, project), now) if cadence else None,
        )

    return [listed(pipeline) for pipeline in active]


def _paused_and_last_success(
    project: Project, task_only: list[str], brief: bool
) -> tuple[set[str], dict[str, datetime | None]]:
    """The paused pipelines, and the last success of those without a dataset."""
    if (brief and not task_only) or ((file := sqlite_file(project)) and not file.exists()):
        return set(), {}
    from esker.runs.state import reads
    from esker.runs.state.database import snapshot

    with snapshot(project) as session:
        return reads.paused_pipelines(session), {id: reads.last_success(session, id) for id in task_only}


def _modified_at(path: Path) -> datetime | None:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.is_file() else None
