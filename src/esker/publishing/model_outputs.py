"""When a model's local output cannot be trusted: its fetch is old, or it has merged rows that should not be there."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from esker.config.cadence import newest_instant
from esker.config.definition import definition_of
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.registry import Registry
from esker.config.templating import texts_in
from esker.contract.lineage import Lineage
from esker.contract.log import summary_of
from esker.contract.references import Dataset
from esker.hub.backends.table import open_hub
from esker.publishing.job import Job
from esker.sources.local_files import has_remote_source


def is_fetch_due(job: Job, model: Pipeline, lineage: Lineage) -> bool:
    """A fetch lasts until the model's cadence next fires. Without one: until midnight, or the reader's instant."""
    if not has_remote_source(job.project, model):
        return False
    zone = ZoneInfo(model.timezone) if model.timezone else job.project.timezone
    due = newest_instant(model.cadence or "daily", zone, datetime.now(UTC))
    return any(moment and lineage.ingested_at < moment for moment in (due, None if model.cadence else job.instant))


def why_start_afresh(job: Job, model: Pipeline, lineage: Lineage, *, publishes: bool) -> str | None:
    """Why an incremental model must not keep the rows that it has merged, if it must not."""
    record = lineage.build
    if record and record.definition != definition_of(job.project, model, rows_only=True).digest:
        return "its definition has changed"
    if not publishes:
        return None
    if lineage.source_overridden:
        return "it was built with --source"
    # `run` reads whatever is in the output folder, and what it merged or removed leaves no other trace.
    if record and record.inputs and not record.for_push:
        return "a run may have merged an experiment into it"
    registry = Registry(job.project)
    for upstream in lineage.upstreams:
        if upstream.owner and upstream.release:
            dataset = Dataset(upstream.owner, upstream.id)
            if upstream.release in summary_of(open_hub(job.project).state(dataset)).yanked:
                return f"it has rows from {dataset}@{upstream.version}+r{upstream.release}, which was yanked"
        elif registry.get(upstream.id).publish:
            return f"it has rows from an output of {upstream.id} that was not on the hub"
    return None


def has_local_history(project: Project, model: Pipeline) -> bool:
    """Whether it gathers rows that another machine could not get, since its sources do not go back to `start`."""
    if not model.incremental:
        return False
    code = definition_of(project, model, rows_only=True).files.values()
    texts = (text for _, text in texts_in(model.named_sources, ()))
    return not any(re.search(r"\bsince\b", text) for text in (*texts, *code))
