"""Writes the heartbeat of a push, and reads those of a project's pipelines."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.contract.heartbeat import Heartbeat
from esker.contract.manifest import Manifest
from esker.contract.outcome import BuildOutcome
from esker.hub.backends.table import open_hub
from esker.hub.heartbeat import read_heartbeat
from esker.publishing.destination import Destination, destination
from esker.publishing.job import Job
from esker.support.errors import EskerError
from esker.support.events import Events


def leave_heartbeat(
    job: Job, target: Destination, live: Manifest, began: datetime, events: Events, outcome: BuildOutcome | None = None
) -> None:
    """`live` is the release that the push made or found unchanged. The push has succeeded, so a failure only warns."""
    if not job.project.settings.heartbeat or job.options.dry_run:
        return
    try:
        before = read_heartbeat(target.hub, target.dataset, live.schema_version)
        times = (before.done_until if before else None, _done_until(job, began))
        heartbeat = Heartbeat(
            version=live.schema_version,
            checked_at=datetime.now(UTC),
            changed_at=live.published_at,
            done_until=max(filter(None, times), default=None),
            outcome=outcome,
        )
        target.hub.write_heartbeat(target.dataset, heartbeat)
    except EskerError as error:
        events.warn(f"the heartbeat of {target.dataset} was not written, so a tick may push it again: {error.message}")


def _done_until(job: Job, began: datetime) -> datetime | None:
    """A push by hand stands in for its cadence's instants before it, unless it was for an earlier date."""
    if job.instant:
        return job.instant
    if not job.pipeline.cadence:
        return None
    zone = ZoneInfo(job.pipeline.timezone) if job.pipeline.timezone else job.project.timezone
    return began if job.run_date >= began.astimezone(zone).date() else None


def heartbeats_of(project: Project, pipelines: Sequence[Pipeline], events: Events) -> dict[str, Heartbeat]:
    """By pipeline id, for those that have one. A hub that cannot be read has none."""
    datasets = [pipeline for pipeline in pipelines if pipeline.is_dataset and pipeline.publish]
    if not (project.settings.heartbeat and datasets):
        return {}
    try:
        hub = open_hub(project, may_be_new=True)
        targets = [(destination(project, each, hub=hub).dataset, each.version) for each in datasets]
        with ThreadPoolExecutor(8) as pool:
            found = list(pool.map(lambda target: read_heartbeat(hub, *target), targets))
    except EskerError as error:
        events.warn(f"the hub's heartbeats were not read: {error.message}")
        return {}
    return {pipeline.id: heartbeat for pipeline, heartbeat in zip(datasets, found, strict=True) if heartbeat}
