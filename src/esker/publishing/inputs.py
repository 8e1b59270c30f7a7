"""Other datasets that a build reads, resolved to local files before it starts."""

from dataclasses import dataclass, replace
from pathlib import Path

from esker.build.dataset import reading_of
from esker.build.plan import Plan
from esker.config.pipeline import LONE_SOURCE
from esker.config.project import Project
from esker.config.registry import Registry
from esker.contract.lineage import Upstream
from esker.publishing.job import Job
from esker.publishing.outputs import NoOutput, local_output
from esker.sources.chunks import LocalDataset, Reading
from esker.support.errors import EskerError, Location, PermanentError
from esker.support.events import Events


class UnfitUpstream(PermanentError):
    pass


@dataclass
class Upstreams:
    """Resolves a job's inputs. `overridden` becomes true once any of them is, or was built from, a `--source`."""

    job: Job
    events: Events
    overridden: bool = False

    def readings(self, plan: Plan, scratch: Path) -> dict[str, Reading]:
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
            readings[name] = replace(reading, override=overrides.get(name), dataset=dataset, caching=caching)
        return readings

    def references(self) -> dict[int, Path]:
        """The files that `references` checks look in. A check on the pipeline itself has none."""
        pipeline = self.job.pipeline
        return {
            position: self._resolve(target.pipeline, target.dataset, pipeline.at("checks", position, "references")).path
            for position, check in enumerate(pipeline.checks)
            if (target := check.references) and target.pipeline != pipeline.id
        }

    def _resolve(self, id: str | None, reference: str | None, where: Location) -> LocalDataset:
        try:
            if id:
                return self._local(self.job.scope.render(id, where))
            return _fetch_dataset(self.job.project, self.job.scope.render(reference or "", where), self.events)
        except EskerError as error:
            error.where = error.where or where
            raise

    def _local(self, id: str) -> LocalDataset:
        project, options = self.job.project, self.job.options
        pipeline = Registry(project).get(id)
        if not pipeline.is_dataset:
            raise UnfitUpstream(f"{id} has no fields, so it has no output to read")
        # An upstream built by the same command went to the same -o folder.
        outputs = [local_output(project, pipeline, folder) for folder in (options.output, None)]
        if not (output := next((output for output in outputs if output.parquet.exists()), None)):
            raise NoOutput(f"{id} has not been built yet", remedy=f"pass --with-upstream, or first run: esker run {id}")
        lineage = output.lineage()
        if lineage.source_overridden and options.push:
            remedy = f"build it from its real source: pass --with-upstream, or first run: esker run {id}"
            raise UnfitUpstream(f"the output of {id} was built with --source, so it cannot be published", remedy=remedy)
        self.overridden |= lineage.source_overridden
        return LocalDataset(output.parquet, f"pipeline:{id}", Upstream(id=id, content_hash=lineage.content_hash))


def _fetch_dataset(project: Project, reference: str, events: Events) -> LocalDataset:
    """A `dataset:` source: the locked release if esker.lock lists one that fits, else the hub's."""
    from esker.hub.client.reader import Reader

    found = Reader(project, events).find(reference, prefer_lock=True)
    manifest = found.manifest
    upstream = Upstream(
        id=manifest.domain_id,
        content_hash=manifest.content_hash,
        owner=manifest.owner,
        version=manifest.schema_version,
        release=manifest.release,
    )
    return LocalDataset(found.data(), manifest.reference, upstream)
