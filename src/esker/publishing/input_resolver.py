"""Decides where an input comes from, for every command: a local output, a build on the spot, or the hub.

An output is current if it was built from its pipeline's present definition, and from inputs that are current.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from esker.build.fixtures import run_fixtures
from esker.config.definition import definition_of
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.registry import Registry
from esker.config.tasks import BUILD
from esker.contract.lineage import Lineage, RecordedInput, Upstream
from esker.hub.client.cache import CachedRelease
from esker.hub.client.reader import Reader
from esker.hub.releases import Release
from esker.publishing.input_releases import HashedOutput, InputReleases
from esker.publishing.job import Job
from esker.publishing.model_outputs import has_local_history, is_fetch_due, why_start_afresh
from esker.publishing.outputs import NoOutput, local_output
from esker.sources.local_files import local_files_digest
from esker.support.errors import EskerError, PermanentError
from esker.support.events import SILENT, DoubtName, Event, Events

Builder = Callable[[Job, Events], object]
_INPUT_DOUBTS = ("stale_input", "unpublished_input")


class UnfitUpstream(PermanentError):
    pass


@dataclass(frozen=True)
class ResolvedInput:
    """The data that stands for a pipeline or a reference. `file` may have to download it."""

    file: Callable[[], Path]
    upstream: Upstream
    # Any of these identifies the rows: the hashes of a local file, of a release, and of the release's data.
    hashes: frozenset[str]
    release: Release | None = None
    overridden: bool = False
    from_cache: bool = False
    # Why it is not current, if it is not.
    stale: str | None = None
    # Each as a name, what is wrong, and the remedy. A model passes on those of its own inputs.
    doubts: tuple[tuple[DoubtName, str, str], ...] = ()


@dataclass(frozen=True)
class _Output:
    """A pipeline's local Parquet file and its lineage."""

    path: Path
    lineage: Lineage

    def as_input(self, id: str) -> ResolvedInput:
        upstream = Upstream(id=id, content_hash=self.lineage.content_hash)
        hashes = frozenset([upstream.content_hash])
        return ResolvedInput(lambda: self.path, upstream, hashes, overridden=self.lineage.source_overridden)


class InputResolver:
    """Resolves the inputs of one job. Without `build` it only looks, and a model must have an output."""

    def __init__(self, job: Job, events: Events, build: Builder | None = None) -> None:
        self._job, self._events, self._build = job, events, build
        self._registry = Registry(job.project)
        self._publishes = job.options.push or job.options.feeds_push
        self._resolved: dict[str, ResolvedInput] = {}
        self._under_way = {job.pipeline.id}

    def pipeline(self, id: str) -> ResolvedInput:
        """What `pipeline: id` reads."""
        if id not in self._resolved:
            pipeline = self._registry.get(id)
            if not pipeline.is_dataset:
                raise UnfitUpstream(f"{id} has no fields, so it has no output to read")
            if id in self._under_way:
                raise UnfitUpstream(f"{id} reads its own output", remedy="run 'esker validate' to see the cycle")
            self._under_way.add(id)
            try:
                self._resolved[id] = self._publishable(pipeline) if pipeline.publish else self._model(pipeline)
            finally:
                self._under_way.remove(id)
        return self._resolved[id]

    def dataset(self, reference: str) -> ResolvedInput:
        """What `dataset: reference` reads: the locked release if esker.lock lists one that fits, else the hub's."""
        return _release_input(Reader(self._job.project, self._events).find(reference, prefer_lock=True))

    def change_since(self, pipeline: Pipeline, lineage: Lineage) -> str | None:
        """What a build would now do differently: its definition, a model's files or an input has changed."""
        if not (record := lineage.build):
            return None
        if record.definition != definition_of(self._job.project, pipeline, rows_only=True).digest:
            return f"{pipeline.id} was built from another definition"
        if record.local_files and record.local_files != local_files_digest(self._job.project, pipeline):
            return f"{pipeline.id} was built from other source files"
        for recorded, now in self._inputs_now(pipeline, lineage):
            if now.hashes.isdisjoint(recorded.hashes):
                return f"{pipeline.id} was built from other rows of {now.upstream.id}"
        return None

    def _inputs_now(self, pipeline: Pipeline, lineage: Lineage) -> Iterator[tuple[RecordedInput, ResolvedInput]]:
        """An output's recorded inputs, each with what stands for it today."""
        for recorded in lineage.build.inputs if lineage.build else ():
            if not pipeline.publish and self._build:
                yield recorded, self.dataset(recorded.name) if recorded.on_hub else self.pipeline(recorded.name)
            elif not recorded.on_hub:
                # Nothing is built just to judge an output, and an input that is gone says nothing against it.
                with suppress(EskerError):
                    yield recorded, self._onlooker.pipeline(recorded.name)

    @cached_property
    def _onlooker(self) -> "InputResolver":
        return InputResolver(self._job, SILENT) if self._build else self

    def staleness(self, pipeline: Pipeline, lineage: Lineage) -> str | None:
        """Why an output is not current, if it is not."""
        inherited = (now.stale for _, now in self._inputs_now(pipeline, lineage))
        return self.change_since(pipeline, lineage) or next(filter(None, inherited), None)

    def _output(self, pipeline: Pipeline) -> _Output | None:
        # What this command built is in its own folder, which -o and --dry-run move.
        for folder in (self._job.options.output, None):
            if (output := local_output(self._job.project, pipeline, folder)).parquet.exists():
                return _Output(output.parquet, output.lineage())
        return None

    def _publishable(self, pipeline: Pipeline) -> ResolvedInput:
        if not (output := self._output(pipeline)):
            return self._from_hub(pipeline, self._releases(pipeline, needed=True), "has not been built yet")
        id, options, lineage = pipeline.id, self._job.options, output.lineage
        releases, hashed = self._releases(pipeline, needed=False), HashedOutput(output.path, lineage.content_hash)
        may_be_passed_over = self._publishes and id not in options.built
        newest = releases.newest if releases and may_be_passed_over else None
        if newest and newest.manifest.ingested_at > lineage.ingested_at:
            return self._from_hub(pipeline, releases, "has a later release than its local output")
        held = releases.holding(hashed) if releases else None
        if releases and may_be_passed_over and not held and releases.has_yanked(hashed):
            return self._from_hub(pipeline, releases, "has a local output whose data was yanked")
        self._refuse_sample(id, lineage)

        found = output.as_input(id)
        if releases and held:
            published = _release_input(releases.target.cached(self._job, held, self._events))
            # `trace` needs the release's own bytes, so a push reads those where the two differ.
            if not self._publishes or held.manifest.content_hash == lineage.content_hash:
                upstream = published.upstream.model_copy(update={"content_hash": lineage.content_hash})
                published = replace(found, upstream=upstream, hashes=published.hashes, release=published.release)
            found = replace(published, hashes=published.hashes | found.hashes)
        if id not in options.built and (stale := self.staleness(pipeline, lineage)):
            remedy = options.upstream_remedy("push" if self._publishes else "run", id)
            doubt = f"the output of {id} is not current: {stale}"
            found = replace(found, stale=stale, doubts=(("stale_input", doubt, remedy),))
        if self._publishes and self._build and not held and id not in options.pushed:
            refuse_failing_fixtures(self._job.project, pipeline)
            doubt = f"the local output of {id} has data that is not on the hub"
            remedy = options.upstream_remedy("push", id)
            found = replace(found, doubts=(*found.doubts, ("unpublished_input", doubt, remedy)))
        return found

    def _refuse_sample(self, id: str, lineage: Lineage) -> None:
        if self._publishes and lineage.source_overridden:
            remedy = f"build it from its real source: {self._job.options.upstream_remedy('run', id)}"
            raise UnfitUpstream(f"the output of {id} was built with --source, so it cannot be published", remedy=remedy)

    def _releases(self, pipeline: Pipeline, *, needed: bool) -> InputReleases | None:
        """A command that does not publish works offline: it asks a remote hub only for an input that it lacks."""
        try:
            if self._publishes or needed or "://" not in self._job.project.hub_url():
                return InputReleases.of(self._job, pipeline)
        except EskerError as error:
            if self._publishes:
                raise
            if needed:
                self._events.warn(f"the hub could not be asked for {pipeline.id}: {error.message}")
        return None

    def _from_hub(self, pipeline: Pipeline, releases: InputReleases | None, reason: str) -> ResolvedInput:
        if not releases or not releases.newest:
            raise NoOutput(
                f"{pipeline.id} {reason}",
                details=[f"the hub has no live release of its version, {pipeline.version}"],
                remedy=self._job.options.upstream_remedy("run", pipeline.id),
            )
        self._events.note(f"{pipeline.id} {reason}, so {releases.newest} is read from the hub")
        return _release_input(releases.target.cached(self._job, releases.newest, self._events))

    def _model(self, pipeline: Pipeline) -> ResolvedInput:
        if not self._build:
            if not (output := self._output(pipeline)):
                raise NoOutput(f"{pipeline.id} has not been built yet")
            return replace(output.as_input(pipeline.id), stale=self.staleness(pipeline, output.lineage))
        with self._building(pipeline):
            if output := self._reusable_output(pipeline):
                if self._publishes and pipeline.id not in self._job.options.built:
                    refuse_failing_fixtures(self._job.project, pipeline)
            else:
                output = self._build_model(pipeline, self._build)
        self._refuse_sample(pipeline.id, output.lineage)
        found, inputs = output.as_input(pipeline.id), [now for _, now in self._inputs_now(pipeline, output.lineage)]
        upstream = found.upstream.model_copy(update={"built_from": _published_among(inputs)})
        doubts = [doubt for one in inputs for doubt in one.doubts]
        if self._publishes and has_local_history(self._job.project, pipeline):
            doubt = (
                f"the rows that {pipeline.id} has gathered are only on this machine, and any other starts without them"
            )
            doubts.append(("unpublished_input", doubt, "publish it, or have its source fetch from {{ since }}"))
        kept = tuple(doubt for doubt in doubts if doubt[0] not in pipeline.accept)
        return replace(found, upstream=upstream, doubts=kept)

    def _reusable_output(self, pipeline: Pipeline) -> _Output | None:
        job, output = self._job, None
        with suppress(NoOutput):
            output = self._output(pipeline)
        if not output or (pipeline.id in job.options.built and not job.options.backfill):
            return output
        lineage = output.lineage
        is_dated = definition_of(job.project, pipeline, rows_only=True).uses_run_date
        if is_dated and lineage.build and lineage.build.run_date != job.run_date:
            return None
        if self._publishes and (lineage.source_overridden or is_fetch_due(job, pipeline, lineage)):
            return None
        if pipeline.incremental and why_start_afresh(job, pipeline, lineage, publishes=self._publishes):
            return None
        return None if self.change_since(pipeline, lineage) else output

    @contextmanager
    def _building(self, pipeline: Pipeline) -> Iterator[None]:
        """Keeps two readers of a model from building it at once. The second then finds it current."""
        job = self._job
        folder = (job.output_folder if job.options.dry_run else job.project.private_folder) / "locks"
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / pipeline.id):
            yield

    def _build_model(self, pipeline: Pipeline, build: Builder) -> _Output:
        job, id = self._job, pipeline.id
        if pipeline.needs or (BUILD in pipeline.tasks and pipeline.tasks[BUILD].needs):
            raise NoOutput(
                f"{id} has no current output, and its build needs other tasks or pipelines first",
                remedy=job.options.upstream_remedy("run", id),
            )
        self._events.note(f"{id} has no current output, so it is built now")
        options = job.options.for_model()
        build(replace(job, pipeline=pipeline, options=options, run_id=str(uuid.uuid4())), Events(self._from_model))
        output = self._output(pipeline)
        assert output
        return output

    def _from_model(self, event: Event) -> None:
        """A model's own `strict` has judged its doubts. Those about its inputs reach the reader with the result."""
        if event.doubt not in _INPUT_DOUBTS:
            self._events.callback(replace(event, doubt=None))


def refuse_failing_fixtures(project: Project, pipeline: Pipeline) -> None:
    """For a pipeline whose rows are about to be published through another. It need not have any fixtures."""
    if failed := sum(case.failed for case in run_fixtures(project, pipeline)):
        raise UnfitUpstream(
            f"{failed:,} of the fixtures of {pipeline.id} failed, so nothing is published from its output",
            remedy=f"see why with 'esker test {pipeline.id}'",
        )


def _release_input(cached: CachedRelease) -> ResolvedInput:
    manifest = cached.manifest
    upstream = Upstream(
        id=manifest.domain_id,
        content_hash=manifest.content_hash,
        owner=manifest.owner,
        version=manifest.schema_version,
        release=manifest.release,
    )
    hashes = frozenset([manifest.content_hash, manifest.data_hash])
    return ResolvedInput(cached.data, upstream, hashes, cached.release, from_cache=True)


def _published_among(inputs: Sequence[ResolvedInput]) -> tuple[Upstream, ...]:
    """The releases that these inputs are, or that the models among them were built from."""
    found = (upstream for one in inputs for upstream in (one.upstream, *one.upstream.built_from) if upstream.release)
    return tuple(dict.fromkeys(found))
