"""The built-in tasks, `build` and `publish`, and the gates that come before a push."""

import hashlib
from datetime import timedelta
from pathlib import Path
from typing import Any

from esker.config.tasks import BUILD
from esker.publishing.job import Built, Guard, Job, Published
from esker.runs.attempt import AttemptSpec, TaskOutput
from esker.support.events import Events

# The hub's log is dated by other clocks than the state database's.
_CLOCK_SKEW = timedelta(hours=1)
_FILES = ("parquet", "lineage")


def check_push(job: Job, events: Events) -> TaskOutput:
    from esker.publishing.preflight import preflight

    preflight(job, events)
    return TaskOutput()


def run_built_in(assignment: AttemptSpec, events: Events, guard: Guard) -> TaskOutput:
    if assignment.name != BUILD:
        return _publish(assignment, events, guard)
    from esker.publishing.build import build

    built = build(assignment.job, events, guard)
    return TaskOutput(
        built.counts.read, built.counts.written, built.counts.written > 0, _product(assignment.job, built)
    )


def _publish(assignment: AttemptSpec, events: Events, guard: Guard) -> TaskOutput:
    from esker.publishing.build import build
    from esker.publishing.outputs import is_intact
    from esker.publishing.publish import already_published, publish

    job, product = assignment.job, assignment.build
    assert product
    built = built_of(product, job.project.root)
    published = already_published(job, assignment.run_started - _CLOCK_SKEW, events) if assignment.attempt > 1 else None
    if published is None:
        if product["definition"] != _fingerprint(job) or not is_intact(built):
            events.note(f"{job.pipeline.id} has changed since this run built it, so it is built again")
            built = build(job, events, guard)
        published, built = publish(job, built, events, guard)
    product = {**_product(job, built), "published": published.model_dump(mode="json")}
    return TaskOutput(built.record_count, built.record_count if published.new else 0, published.new, product)


def _fingerprint(job: Job) -> str:
    """Tells whether a build's files still answer to the definition whose schema would be published with them."""
    return hashlib.sha256(job.pipeline.model_dump_json(exclude={"tasks"}).encode()).hexdigest()


def _product(job: Job, built: Built) -> dict[str, Any]:
    # Paths are kept relative, since another checkout may continue the run.
    paths = {name: job.project.shown(getattr(built, name)) for name in _FILES}
    return {"built": built.model_dump(mode="json") | paths, "definition": _fingerprint(job)}


def built_of(product: dict[str, Any], root: Path) -> Built:
    return Built.model_validate(product["built"] | {name: root / product["built"][name] for name in _FILES})


def published_of(product: dict[str, Any]) -> Published | None:
    return Published.model_validate(product["published"]) if "published" in product else None
