"""Builds datasets as at a commit and as in the working tree, in a temporary folder and from the same inputs."""

import uuid
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from esker.build.plan import Plan
from esker.config.definition import definition_of
from esker.config.pipeline import Pipeline
from esker.config.registry import Registry
from esker.contract.lineage import Upstream
from esker.hub.client.cache import CachedRelease
from esker.hub.client.lockfile import read_lock
from esker.publishing.build import build
from esker.publishing.input_resolver import InputResolver, ResolvedInput
from esker.publishing.inputs import Upstreams
from esker.publishing.job import Built, Job
from esker.publishing.options import RunOptions
from esker.publishing.outputs import NoOutput
from esker.runs.execute.log import remember_secrets
from esker.runs.input_order import InputOrder
from esker.sources.chunks import Reading
from esker.sources.shared_fetches import SharedFetches
from esker.support.errors import EskerError, PermanentError, explain
from esker.support.events import SILENT, Event, Events


class InputNotBuilt(PermanentError):
    def __init__(self, id: str, cause: EskerError | None) -> None:
        self.id = id
        super().__init__(f"its input {id} cannot be built", details=cause.lines() if cause else ())


@dataclass
class TrialBuild:
    """One side's build of a dataset, or its error, with its warnings and each source's requests."""

    built: Built | None = None
    error: EskerError | None = None
    warnings: list[str] = field(default_factory=list)
    fetches: dict[str, SharedFetches] = field(default_factory=dict)


@dataclass
class ReviewBuilds:
    """Builds each dataset once for each side, its inputs first. A side is named by its registry.

    The pipelines outside `affected` are the same on both sides, so both read one copy of their data.
    """

    now: Registry
    affected: Collection[str]
    folder: Path
    events: Events
    _started: datetime = field(default_factory=lambda: datetime.now(UTC))
    _trials: dict[tuple[Registry, str], TrialBuild] = field(default_factory=dict)
    answers: dict[str, Any] = field(default_factory=dict)
    _common_inputs: dict[str, ResolvedInput] = field(default_factory=dict)

    def job(self, side: Registry, pipeline: Pipeline) -> Job:
        # A cluster's workers could not share what they fetch. Both sides use today's hub.
        settings = side.project.settings.model_copy(update={"cluster": None})
        if side is not self.now:
            settings = settings.model_copy(update={"hub": self.now.project.hub_url()})
        project = replace(side.project, settings=settings)
        output = self.folder / ("new" if side is self.now else "old")
        day = self._started.astimezone(ZoneInfo(pipeline.timezone) if pipeline.timezone else project.timezone).date()
        options = RunOptions(id=pipeline.id, dry_run=True, full_refresh=True, output=output)
        return Job(project, pipeline, options, str(uuid.uuid4()), day)

    def trial(self, side: Registry, id: str, last: CachedRelease | None = None) -> TrialBuild:
        """`last` is the release that the dataset's checks compare with."""
        if (side, id) in self._trials:
            return self._trials[side, id]
        # Recorded while still empty, so that a cycle ends as an input that cannot be built.
        trial = self._trials[side, id] = TrialBuild()

        def receive(event: Event) -> None:
            if event.kind == "warning":
                trial.warnings.append(event.text)
            elif event.kind != "note":
                self.events.callback(event)

        try:
            job, events = self.job(side, side.get(id)), Events(receive)
            remember_secrets(job.project, job.pipeline)
            trial.built = build(job, events, last=last, upstreams=_SideInputs(self, side, job, events))
        except Exception as error:
            trial.error = explain(error)
        return trial

    def input(self, reader: Job, side: Registry, id: str) -> ResolvedInput:
        """What `pipeline: id` reads on this side."""
        if id in self.affected:
            return self._built_input(side, id)
        if id not in self._common_inputs:
            self._common_inputs[id] = self._existing_input(reader, id) or self._built_input(self.now, id)
        return self._common_inputs[id]

    def _existing_input(self, reader: Job, id: str) -> ResolvedInput | None:
        """The local output or the release that a `run` would read, if that is current."""
        try:
            found = InputResolver(self.job(self.now, reader.pipeline), SILENT).pipeline(id)
        except NoOutput:
            return None
        return None if found.stale or found.overridden else found

    def _built_input(self, side: Registry, id: str) -> ResolvedInput:
        trial = self.trial(side, id)
        if not (built := trial.built):
            raise InputNotBuilt(id, trial.error)
        upstream = Upstream(id=id, content_hash=built.content_hash)
        return ResolvedInput(lambda: built.parquet, upstream, frozenset([built.content_hash]))


class _SideResolver(InputResolver):
    """Gives a side its own build of what the change reaches, and otherwise what the other side reads."""

    def __init__(self, builds: ReviewBuilds, side: Registry, job: Job, events: Events) -> None:
        super().__init__(job, events)
        self._builds, self._side = builds, side

    def pipeline(self, id: str) -> ResolvedInput:
        return self._builds.input(self._job, self._side, id)

    def dataset(self, reference: str) -> ResolvedInput:
        id, reader = reference.partition("@")[0].rpartition("/")[2], self._job.pipeline
        if id in self._builds.affected and id in InputOrder(self._side, [reader]).read_by(reader.id):
            return self.pipeline(id)
        request = (reference, [locked for locked in read_lock(self._job.project).values() if locked.dataset.id == id])
        return SharedFetches(self._builds.answers).once(request, partial(super().dataset, reference))


class _SideInputs(Upstreams):
    """The inputs of one side's build, whose fetches it shares with the other's."""

    def __init__(self, builds: ReviewBuilds, side: Registry, job: Job, events: Events) -> None:
        super().__init__(job, events, build)
        self._builds, self._trial = builds, builds.trial(side, job.pipeline.id)
        self._resolver = _SideResolver(builds, side, job, events)

    def readings(self, plan: Plan, scratch: Path) -> dict[str, Reading]:
        # Fetched files are kept beyond this build, for the other side's.
        kept = self._builds.folder / "fetched" / self.job.run_id
        kept.mkdir(parents=True)
        files = definition_of(self.job.project, self.job.pipeline).files
        code = repr(sorted(text for name, text in files.items() if name.endswith(".py")))
        readings = super().readings(plan, kept)
        self._trial.fetches = {name: SharedFetches(self._builds.answers, code) for name in readings}
        return {name: replace(reading, shared=self._trial.fetches[name]) for name, reading in readings.items()}
