"""The published releases that a build needs, as local files."""

from esker.config.project import Project
from esker.contract.lineage import Upstream
from esker.contract.log import Entry
from esker.contract.references import Dataset
from esker.hub.client.cache import Cache, CachedRelease
from esker.hub.client.reader import Reader
from esker.hub.protocol import Hub
from esker.hub.releases import newest_live
from esker.publishing.destination import Destination
from esker.publishing.job import Job
from esker.sources.chunks import LocalDataset
from esker.support.events import Events

LastRelease = CachedRelease


def fetch_dataset(project: Project, reference: str, events: Events) -> LocalDataset:
    """A `dataset:` source: the locked release if esker.lock lists one that fits, else the hub's."""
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


def last_release(job: Job, events: Events) -> LastRelease | None:
    """The newest live release of the job's major version, else of any version."""
    target = Destination.of(job)
    return last_release_at(job, target.hub, target.dataset, target.hub.state(target.dataset), events)


def last_release_at(job: Job, hub: Hub, dataset: Dataset, head: Entry | None, events: Events) -> LastRelease | None:
    release = newest_live(hub, dataset, head, job.pipeline.version)
    # A dry run's output folder is a scratch folder, and it may leave nothing anywhere else.
    cache = Cache(job.output_folder / "cache" if job.options.dry_run else job.project.consumer_cache)
    return CachedRelease(release, cache, lambda: hub, events) if release else None
