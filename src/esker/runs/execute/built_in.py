"""The built-in tasks, `build` and `publish`."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from esker.config.tasks import BUILD
from esker.publishing.job import Built, Guard, Job
from esker.runs.attempt import PRODUCT_PATHS, AttemptSpec, TaskOutput, built_of
from esker.sources.local_files import large_named_files
from esker.support.events import SILENT, Events
from esker.support.stamps import stamp_early

if TYPE_CHECKING:
    from esker.publishing.push import Push

# The hub's log is dated by other clocks than the state database's.
_CLOCK_SKEW = timedelta(hours=1)


class BuiltInTasks:
    """Runs `build` and `publish` for one job. In a push, they and its preflight share one `Push`."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._has_built = False

    @cached_property
    def _push(self) -> "Push":
        from esker.publishing.push import Push

        return Push(self._job)

    def preflight(self, events: Events) -> TaskOutput:
        self._hash_sources_early()
        self._push.preflight(events)
        return TaskOutput()

    def _hash_sources_early(self) -> None:
        """Hashes while the build's libraries load, unless a task may yet write a source or `--source` replaces it."""
        job = self._job
        are_settled = not job.pipeline.tasks and not job.options.source_paths
        stamp_early(large_named_files(job.project, job.pipeline) if are_settled else [])

    def work_of(self, attempt: AttemptSpec, guard: Guard) -> Callable[[Events], TaskOutput]:
        return partial(self._build if attempt.name == BUILD else self._publish, attempt, guard)

    def _build(self, attempt: AttemptSpec, guard: Guard, events: Events) -> TaskOutput:
        if self._job.options.push:
            built = self._push.build(events, guard, delayed=attempt.number > 1 or bool(attempt.task.needs))
        else:
            self._hash_sources_early()
            from esker.publishing.build import build

            built = build(self._job, events, guard)
        self._has_built = True
        return TaskOutput(built.counts.read, built.counts.written, built.counts.written > 0, _product(self._job, built))

    def _publish(self, attempt: AttemptSpec, guard: Guard, events: Events) -> TaskOutput:
        job, push, product = self._job, self._push, attempt.build
        assert product
        built = built_of(product, job.project.root)
        published = push.already_published(attempt.run_started - _CLOCK_SKEW, events) if attempt.number > 1 else None
        if published is None:
            if product["definition"] != _fingerprint(job) or self._is_altered(built) or self._is_outdated():
                events.note(f"{job.pipeline.id} has changed since this run built it, so it is built again")
                built = push.build(events, guard, delayed=True)
            published, built = push.publish(built, events, guard)
        product = {**_product(job, built), "published": published.model_dump(mode="json")}
        return TaskOutput(built.record_count, built.record_count if published.new else 0, published.new, product)

    def _is_altered(self, built: Built) -> bool:
        """Files that were written a moment ago, with no task in between, are not hashed again until their upload."""
        from esker.publishing.outputs import is_intact

        return (not self._has_built or bool(self._job.pipeline.tasks)) and not is_intact(built)

    def _is_outdated(self) -> bool:
        """Whether the SQL, the Python or an input has changed since an earlier command built the output."""
        from esker.publishing.input_resolver import InputResolver
        from esker.publishing.outputs import output_of

        job = self._job
        return not self._has_built and bool(
            InputResolver(job, SILENT).change_since(job.pipeline, output_of(job).lineage())
        )


def _fingerprint(job: Job) -> str:
    """Shows whether the pipeline was edited between build and publish. A key at its default does not count."""
    return hashlib.sha256(job.pipeline.model_dump_json(exclude={"tasks"}, exclude_defaults=True).encode()).hexdigest()


def _product(job: Job, built: Built) -> dict[str, Any]:
    """What the state database keeps of a build."""
    # Paths are kept relative, since another checkout may continue the run.
    paths = {name: job.project.shown(getattr(built, name)) for name in PRODUCT_PATHS}
    return {"built": built.model_dump(mode="json") | paths, "definition": _fingerprint(job)}
