"""What the hub holds of a pipeline that another one reads."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow.parquet as pq

from esker.build.parquet import data_hash
from esker.config.pipeline import Pipeline
from esker.contract.log import Entry
from esker.hub.errors import NotSignedIn
from esker.hub.releases import Release, entries_back, listed_release
from esker.publishing.destination import Destination, destination
from esker.publishing.job import Job


@dataclass(frozen=True)
class HashedOutput:
    """A local Parquet file. Its `data_hash` takes a pass over the rows, so it is computed only when needed."""

    path: Path
    content_hash: str

    @cached_property
    def data_hash(self) -> str:
        return data_hash(self.path)

    @cached_property
    def record_count(self) -> int:
        return int(pq.read_metadata(self.path).num_rows)


@dataclass(frozen=True)
class InputReleases:
    """The releases of one version of a dataset."""

    target: Destination
    head: Entry
    version: str

    @classmethod
    def of(cls, job: Job, pipeline: Pipeline) -> "InputReleases | None":
        """None if it was never published. `--owner` is tried before the pipeline's own owner."""
        for owner in dict.fromkeys([job.options.owner, None]):
            try:
                target = destination(job.project, pipeline, owner)
            except NotSignedIn:
                continue
            if head := target.head():
                return cls(target, head, pipeline.version)
        return None

    @cached_property
    def newest(self) -> Release | None:
        """The newest one that is live."""
        if not (number := self.head.summary.live.get(self.version)):
            return None
        return listed_release(self.target.hub, self.target.dataset, self.head, self.version, number)

    def holding(self, output: HashedOutput) -> Release | None:
        """The newest live release with the output's rows. Their lineage columns, and so their bytes, may differ."""
        for release in map(Release.of, entries_back(self.target.hub, self.target.dataset, self.head)):
            if release and release.version == self.version and release.number not in self.head.summary.yanked:
                manifest = release.manifest
                if manifest.content_hash == output.content_hash or (
                    manifest.record_count == output.record_count and manifest.data_hash == output.data_hash
                ):
                    return release
        return None

    def has_yanked(self, output: HashedOutput) -> bool:
        return any(yanked.data_hash == output.data_hash for yanked in self.head.summary.yanked.values())
