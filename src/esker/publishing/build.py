"""Builds a dataset: resolves its inputs, reads and checks the rows, and only then replaces the output files."""

import json
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pyarrow.parquet as pq

from esker.build.backfill import as_one_dataset, join_days
from esker.build.checks import AGAINST_RELEASE, Others, run_checks
from esker.build.dataset import BuiltDataset, assemble, read_here, reading_of
from esker.build.incremental import Base, Changes, batches_in_use, doubt_gaps, since
from esker.build.parts import ROWS, BuiltPart
from esker.build.plan import Plan, make_plan
from esker.config.pipeline import Pipeline
from esker.contract.lineage import Batch, BuildRecord, Lineage
from esker.contract.outcome import BuildOutcome
from esker.hub.errors import DamagedHub
from esker.publishing.doubts import DoubtCollector
from esker.publishing.increments import Increment, base_of
from esker.publishing.input_resolver import refuse_failing_fixtures
from esker.publishing.inputs import Upstreams
from esker.publishing.job import Built, Counts, Guard, Job, unguarded
from esker.publishing.keeping.recorder import SourceRecorder
from esker.publishing.keeping.replay import Replay
from esker.publishing.outputs import output_of
from esker.publishing.scratch import scratch_folder, traceless_folder
from esker.publishing.skipping.skipper import ReusedBuild, Skipper, may_skip
from esker.publishing.source_columns import compare_columns
from esker.sources.prefetch import SourceFiles
from esker.sources.reader import open_source, without_repeats
from esker.support.encoding import decode
from esker.support.errors import EskerError
from esker.support.events import Events
from esker.support.files import flush_to_disk, sha256_of

if TYPE_CHECKING:
    from esker.hub.client.cache import CachedRelease

# Reads the sources of a plan into a folder.
_Read = Callable[[Plan, Path], list[BuiltPart]]


@dataclass(frozen=True)
class _NewOutput:
    """A complete dataset in the scratch folder. `fetched` leaves out the batches that an incremental base brought."""

    path: Path
    rejected: Path | None
    lineage: Lineage
    counts: Counts
    fetched: Sequence[Batch] = ()
    outcome: BuildOutcome | None = None
    data_hash: str | None = None

    def with_record(self, record: BuildRecord | None, overridden: bool) -> Self:
        return replace(self, lineage=self.lineage.model_copy(update={"build": record, "source_overridden": overridden}))


def build(
    job: Job,
    events: Events,
    guard: Guard = unguarded,
    last: "CachedRelease | None" = None,
    upstreams: Upstreams | None = None,
) -> Built:
    """`last` is the hub's release that a push builds on and is checked against. A review brings its `upstreams`."""
    if job.project.settings.replay:
        return _build_replayed(Replay(job), events, guard)
    started, ingested_at = time.monotonic(), datetime.now(UTC)
    collector = DoubtCollector(job.pipeline, events)
    events = collector.events
    doubt_empty_fixtures(job, events)
    if job.options.feeds_push and not job.options.force_untested:
        refuse_failing_fixtures(job.project, job.pipeline)
    base, overridden = base_of(job, last, events)
    plan = plan_of(job, base)
    upstreams = upstreams or Upstreams(job, events, build, overridden)
    with _scratch(job) as scratch:
        references = upstreams.references()
        recorder = SourceRecorder(job, plan, events) if job.pipeline.keep_source and job.options.push else None
        new = _new_output(job, plan, base, last, upstreams, recorder, scratch, events)
        if last:
            readings = [reading_of(plan, name, scratch) for name in job.pipeline.named_sources]
            compare_columns(readings, new.fetched, last, events)
        run_checks(plan, new.path, _others(job, references, last, new), scratch, events)
        doubts = collector.enforce()
        record = upstreams.record(ingested_at).model_copy(update={"outcome": new.outcome})
        built = _install(job, new.with_record(record, upstreams.overridden), ingested_at, scratch, guard)
        if recorder:
            recorder.finish()
    if last and last.manifest.content_hash == built.content_hash:
        built = built.model_copy(update={"data_hash": last.manifest.data_hash})
    _note_counts(job, built.counts, events)
    seconds = time.monotonic() - started
    return built.model_copy(update={"seconds": seconds, "started_from": last and last.number, "doubts": doubts})


def _build_replayed(replay: Replay, events: Events, guard: Guard) -> Built:
    """Builds a kept release's rows. Its checks and `strict` judged them when they were published, and do not again."""
    job, started, ingested_at = replay.job, time.monotonic(), datetime.now(UTC)
    events = DoubtCollector(job.pipeline, events).events
    with _scratch(job) as scratch:
        new = _from_sources(job, replay.plan(), replay.base(), partial(replay.read, events), scratch, events)
        built = _install(job, new.with_record(None, overridden=True), ingested_at, scratch, guard)
    _note_counts(job, built.counts, events)
    return built.model_copy(update={"seconds": time.monotonic() - started})


def rebase(job: Job, built: Built, last: "CachedRelease | None", events: Events, guard: Guard = unguarded) -> Built:
    """Brings a build up to date with a release that was pushed or yanked while it ran."""
    if (number := last and last.number) == built.started_from:
        return built
    base, _ = base_of(job, last)
    plan, increment = plan_of(job, base), Increment.kept_for(job)
    if job.pipeline.incremental and not job.options.full_refresh:
        # After a yank or a full refresh the new base may be older than what was fetched for, so there would be a gap.
        if (number or 0) < (built.started_from or 0) or not increment.covers(plan):
            return build(job, events, guard, last)
        collector = DoubtCollector(job.pipeline, events, built.doubts)
        events = collector.events
        output = output_of(job)
        references = Upstreams(job, events, build).references()
        with _scratch(job) as scratch:
            path, batches = increment.merge_into(plan, base, scratch, events)
            run_checks(plan, path, _others(job, references, last), scratch, events)
            kept = {"seconds": built.seconds, "doubts": collector.enforce()}
            rejected = scratch / "rejected.jsonl" if output.rejected.exists() else None
            if rejected:
                rejected.write_bytes(output.rejected.read_bytes())
            old = output.lineage()
            new = _NewOutput(path, rejected, _lineage_of(job, plan, path, batches), built.counts)
            new = new.with_record(old.build, old.source_overridden)
            built = _install(job, new, built.ingested_at, scratch, guard).model_copy(update=kept)
    else:
        with _scratch(job) as scratch:
            run_checks(plan, built.parquet, _others(job, {}, last), scratch, events, only=AGAINST_RELEASE)
    return built.model_copy(update={"started_from": number})


def plan_of(job: Job, base: Base | None) -> Plan:
    """The build plan. For an incremental pipeline, `since` comes from the base."""
    value = since(job.pipeline, base) if job.pipeline.incremental else None
    return make_plan(job.project, job.pipeline, job.scope if value is None else job.scope.with_values(since=value))


def _scratch(job: Job) -> AbstractContextManager[Path]:
    return traceless_folder() if job.options.dry_run else scratch_folder(job.project)


def _new_output(
    job: Job,
    plan: Plan,
    base: Base | None,
    last: "CachedRelease | None",
    upstreams: Upstreams,
    recorder: SourceRecorder | None,
    scratch: Path,
    events: Events,
) -> _NewOutput:
    """Builds the rows, or takes those of an earlier build that this one would only repeat."""
    if not may_skip(job, plan):
        return _from_sources(job, plan, base, partial(_read, upstreams, recorder, events), scratch, events)
    skipper = Skipper(job, plan, base, upstreams.readings(plan, scratch), events)

    def read(plan: Plan, folder: Path) -> list[BuiltPart]:
        return read_here(plan, skipper.readers(), folder, skipper.events)

    if reused := skipper.reuse(last, scratch):
        new = _from_earlier(job, base, reused)
    else:
        new = _from_sources(job, plan, base, read, scratch, skipper.events)
        new = replace(new, outcome=skipper.record(new.lineage, new.counts, new.rejected))
    if recorder:
        recorder.add_day(plan, skipper.sources)
    return new


def _from_sources(job: Job, plan: Plan, base: Base | None, read: _Read, scratch: Path, events: Events) -> _NewOutput:
    if job.pipeline.incremental:
        dataset, changes = _fetch_changes(job, plan, base, read, scratch, events)
        increment = Increment.kept_for(job) if job.options.push else Increment(scratch / "increment" / "rows")
        increment.save(plan, dataset, changes)
        path, batches = increment.merge_into(plan, base, scratch, events)
    else:
        # A query's rows are sorted afterwards, which changes their hash.
        plan = replace(plan, hashing=job.options.push and not plan.query)
        dataset = _assemble(plan, read(plan, scratch), scratch, events)
        path, batches = dataset.path, list(dataset.batches)
    sha256, hashed = (dataset.sha256, dataset.data_hash) if path == dataset.path else (None, None)
    lineage = _lineage_of(job, plan, path, batches, sha256)
    return _NewOutput(path, dataset.rejected, lineage, _counts(dataset), dataset.batches, data_hash=hashed)


def _from_earlier(job: Job, base: Base | None, reused: ReusedBuild) -> _NewOutput:
    batches = reused.fetched
    if job.pipeline.incremental:
        batches = batches_in_use(base, reused.fetched, reused.path)
        # A push that loses a race must not merge what an earlier attempt of this run fetched.
        shutil.rmtree(Increment.kept_for(job).folder, ignore_errors=True)
    lineage = reused.lineage.model_copy(update={"run_id": job.run_id, "batches": tuple(batches)})
    outcome = reused.outcome.model_copy(update={"result": lineage.result_digest()})
    return _NewOutput(reused.path, reused.rejected, lineage, Counts(**outcome.counts), reused.fetched, outcome)


def _fetch_changes(
    job: Job, plan: Plan, base: Base | None, read: _Read, scratch: Path, events: Events
) -> tuple[BuiltDataset, Changes]:
    """Reads an incremental pipeline's sources for the run's date, or for each day of a backfill with one `since`."""
    datasets, changes = [], []
    for day in job.options.backfill or [job.run_date]:
        (folder := scratch / str(day)).mkdir()
        daily = plan if day == job.run_date else make_plan(job.project, job.pipeline, replace(plan.scope, run_date=day))
        try:
            parts = read(daily, folder)
            datasets.append(_assemble(daily, parts, folder, events))
        except EskerError:
            if job.options.backfill:
                events.note(f"the backfill stops at {day}, and keeps none of its days")
            raise
        doubt_gaps(daily, base, datasets[-1], events)
        changes.append(Changes(folder / "changes"))
        changes[-1].save(daily, datasets[-1], parts)
    if len(datasets) == 1:
        return datasets[0], changes[0]
    joined = join_days(plan, changes, scratch / "changes")
    return as_one_dataset(datasets, joined.rows, scratch), joined


def _read(
    upstreams: Upstreams, recorder: SourceRecorder | None, events: Events, plan: Plan, scratch: Path
) -> list[BuiltPart]:
    readings = upstreams.readings(plan, scratch)
    # What a cluster's workers fetch could not be kept.
    if recorder:
        sources = SourceFiles(readings, without_repeats(events))
        parts = read_here(plan, sources.readers(without_repeats(events)), scratch, events)
        recorder.add_day(plan, sources)
        return parts
    if plan.project.settings.cluster and not plan.query:
        from esker.build.cluster import read_on_cluster

        if shared := read_on_cluster(plan, next(iter(readings.values())), scratch, events):
            return shared
    return read_here(plan, {name: open_source(reading, events) for name, reading in readings.items()}, scratch, events)


def _assemble(plan: Plan, parts: Sequence[BuiltPart], scratch: Path, events: Events) -> BuiltDataset:
    """Joins the parts. The first is usually the whole output, so it is flushed to disk while keys are checked."""
    with ThreadPoolExecutor(1) as pool:
        flushed = pool.submit(flush_to_disk, parts[0].folder / ROWS)
        dataset = assemble(plan, parts, scratch, events.note)
        flushed.result()
    return dataset


def _others(
    job: Job, references: Mapping[int, Path], last: "CachedRelease | None", new: _NewOutput | None = None
) -> Others:
    if not last:
        return Others(references)
    data = None
    if any(check.max_changed for check in job.pipeline.checks):
        try:
            data = new.path if new and new.lineage.content_hash == last.manifest.content_hash else last.data()
        except DamagedHub:
            last.events.warn(f"max_changed is not checked: the rows of {last.release} are damaged or missing")
    return Others(references, last.manifest.record_count, data)


def _counts(dataset: BuiltDataset) -> Counts:
    tally = dataset.tally
    return Counts(
        read=tally.read,
        written=tally.kept - dataset.duplicates,
        filtered=tally.filtered,
        rejected=tally.rejected,
        duplicates=dataset.duplicates,
    )


def _lineage_of(job: Job, plan: Plan, path: Path, batches: Sequence[Batch], sha256: str | None = None) -> Lineage:
    return Lineage(
        run_id=job.run_id,
        content_hash=f"sha256:{sha256 or sha256_of(path)}",
        # The same file named twice is one batch.
        batches=tuple({batch.lineage_id: batch for batch in batches}.values()),
        columns=_column_lineage(plan, batches),
    )


def _install(job: Job, new: _NewOutput, ingested_at: datetime, scratch: Path, guard: Guard) -> Built:
    """Writes the lineage, and moves the new files into the output folder."""
    lineage, lineage_path = new.lineage, scratch / "lineage.json"
    lineage_path.write_bytes(lineage.model_dump_json(indent=2).encode() + b"\n")
    output = output_of(job)
    built = Built(
        parquet=output.parquet,
        lineage=output.lineage_path,
        content_hash=lineage.content_hash,
        lineage_hash=f"sha256:{sha256_of(lineage_path)}",
        record_count=pq.read_metadata(new.path).num_rows,
        counts=new.counts,
        ingested_at=ingested_at,
        seconds=0,
        data_hash=new.data_hash,
        outcome=new.outcome,
    )
    output.replace(new.path, lineage_path, new.rejected, guard)
    return built


def _column_lineage(plan: Plan, batches: Sequence[Batch]) -> dict[str, tuple[str, ...]]:
    """With several sources, a column is named after its source: `towns.name`."""
    pipeline = plan.pipeline
    known = {
        name: {column for batch in batches if batch.source == name for column in batch.source_columns} or None
        for name in pipeline.named_sources
    }
    return {
        name: tuple(
            f"{source}.{column}" if pipeline.sources else column for source, column in plan.origins(name, known)
        )
        for name in pipeline.shape.fields
    }


def _note_counts(job: Job, counts: Counts, events: Events) -> None:
    rejected = job.project.shown(output_of(job).rejected)
    for count, fate in (
        (counts.filtered, "filtered by where"),
        (counts.rejected, "rejected" if job.options.dry_run else f"rejected; see {rejected}"),
        (counts.duplicates, "dropped as duplicates"),
    ):
        if count:
            events.note(f"{count:,} of {counts.read:,} rows {fate}")


def doubt_empty_fixtures(job: Job, events: Events) -> None:
    if job.options.push and not job.options.force_untested and not _expects_rows(job.pipeline):
        remedy = f"add one that does with 'esker capture {job.pipeline.id}'"
        events.doubt("empty_fixtures", "no fixture expects a row, so nothing is tested", remedy)


def _expects_rows(pipeline: Pipeline) -> bool:
    """Whether any expected file holds a row, and not an empty list or an error."""
    for path in pipeline.fixtures_folder.glob("expected_*.json"):
        with suppress(ValueError):
            if (expected := json.loads(decode(path.read_bytes()))) and "$error" not in expected:
                return True
    return False
