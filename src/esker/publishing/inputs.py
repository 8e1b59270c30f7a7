"""Other datasets that a build reads, resolved to local files before it starts."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from esker.build.dataset import reading_of
from esker.build.plan import Plan
from esker.config.definition import definition_of
from esker.config.pipeline import LONE_SOURCE
from esker.contract.lineage import BuildRecord, RecordedInput, Upstream
from esker.publishing.input_resolver import Builder, InputResolver
from esker.publishing.job import Job
from esker.sources.chunks import LocalDataset, Reading
from esker.sources.local_files import local_files_digest
from esker.support.errors import EskerError, Location
from esker.support.events import Events


class Upstreams:
    """A job's inputs. `overridden` becomes true once any of them is, or was built from, a `--source`.

    `build` builds a model that has no current output.
    """

    def __init__(self, job: Job, events: Events, build: Builder, overridden: bool = False) -> None:
        self.job, self.events, self.overridden = job, events, overridden
        self._build, self._resolver = build, InputResolver(job, events, build)
        # Taken before any row is read, so that an edit during the build leaves the output not current.
        self._definition = definition_of(job.project, job.pipeline, rows_only=True).digest
        self._local_files = None if job.pipeline.publish else local_files_digest(job.project, job.pipeline)
        self._recorded: dict[str, RecordedInput] = {}
        self._for_each: dict[str, Upstream] = {}

    def readings(self, plan: Plan, scratch: Path) -> dict[str, Reading]:
        if self.job.options.backfill:
            # A model that uses the run date has other rows for each day.
            self._resolver = InputResolver(replace(self.job, run_date=plan.scope.run_date), self.events, self._build)
        overrides = {name or LONE_SOURCE: path for name, path in self.job.options.source_paths.items()}
        self.overridden |= bool(overrides)
        readings = {}
        for name, source in self.job.pipeline.named_sources.items():
            reading = reading_of(plan, name, scratch)
            dataset = None
            if name not in overrides and (source.pipeline or source.dataset):
                where = reading.at("pipeline" if source.pipeline else "dataset")
                dataset = self._resolve(source.pipeline, source.dataset, where)
            caching = not self.job.options.dry_run
            if name not in overrides:
                reading = replace(reading, for_each_datasets=self._for_each_datasets(reading))
            readings[name] = replace(reading, override=overrides.get(name), dataset=dataset, caching=caching)
        return readings

    def _for_each_datasets(self, reading: Reading) -> dict[str, LocalDataset]:
        pipelines = reading.source.for_each_pipelines
        datasets = {name: self._resolve(id, None, reading.at("for_each", name)) for name, id in pipelines.items()}
        self._for_each |= {dataset.upstream.id: dataset.upstream for dataset in datasets.values()}
        return datasets

    def references(self) -> dict[int, Path]:
        """The files that `references` checks look in. A check on the pipeline itself has none."""
        pipeline = self.job.pipeline
        return {
            position: self._resolve(target.pipeline, target.dataset, pipeline.at("checks", position, "references")).path
            for position, check in enumerate(pipeline.checks)
            if (target := check.references) and target.pipeline != pipeline.id
        }

    def record(self, ingested_at: datetime) -> BuildRecord:
        """What the output keeps of its definition, and of the inputs resolved so far."""
        return BuildRecord(
            definition=self._definition,
            run_date=self.job.run_date,
            began_at=ingested_at,
            inputs=tuple(
                one.model_copy(update={"for_each": self._for_each.get(name)}) for name, one in self._recorded.items()
            ),
            local_files=self._local_files,
            for_push=self.job.options.feeds_push,
        )

    def _resolve(self, id: str | None, reference: str | None, where: Location) -> LocalDataset:
        try:
            name = self.job.scope.render(id or reference or "", where)
            found = self._resolver.pipeline(name) if id else self._resolver.dataset(name)
            path = found.file()
        except EskerError as error:
            error.where = error.where or where
            raise
        for doubt in found.doubts:
            self.events.doubt(*doubt)
        self.overridden |= found.overridden
        self._recorded[name] = RecordedInput(name=name, on_hub=not id, hashes=tuple(sorted(found.hashes)))
        # A pipeline's address is the same wherever its rows come from, so that every machine builds the same bytes.
        return LocalDataset(path, f"pipeline:{name}" if id else str(found.release), found.upstream, found.from_cache)
