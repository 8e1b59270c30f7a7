"""The hub that a pipeline publishes to, and the name that it has there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from esker.config.addresses import is_http
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.contract.log import Entry
from esker.contract.manifest import DATA
from esker.contract.references import BadReference, Dataset
from esker.contract.schema_json import schema_json
from esker.hub import layout
from esker.hub.backends.table import open_hub
from esker.hub.client.cache import Cache, CachedRelease
from esker.hub.compatibility import Verdict, judge
from esker.hub.errors import NotSignedIn, Refused
from esker.hub.protocol import Hub
from esker.hub.releases import Release, newest_live
from esker.hub.restore import restore
from esker.publishing.job import Job
from esker.publishing.local_copies import local_copies
from esker.support.events import Events


@dataclass(frozen=True)
class Destination:
    """An open hub, and one dataset on it."""

    hub: Hub
    dataset: Dataset
    # The releases whose files this push has already found sound.
    _sound: set[int] = field(default_factory=set, compare=False)

    def head(self) -> Entry | None:
        """Reads the newest entry of the dataset's log."""
        return self.hub.state(self.dataset)

    def verdict(self, pipeline: Pipeline, head: Entry | None) -> Verdict:
        return judge(self.hub, self.dataset, head, pipeline.version, schema_json(pipeline.shape).encode())

    def last_release(self, job: Job, head: Entry | None, events: Events) -> CachedRelease | None:
        """The newest live release of the job's major version, else of any version."""
        release = newest_live(self.hub, self.dataset, head, job.pipeline.version)
        return self.cached(job, release, events) if release else None

    def restore(
        self, job: Job, release: Release, events: Events, built: Mapping[str, Path] | None = None
    ) -> tuple[str, ...]:
        """Restores the release's damaged files from any copy, `built` included. Returns the names that stay lost."""
        if job.options.dry_run or release.number in self._sound:
            return ()
        self._hash_ahead(release)
        local = local_copies(job.project, release, job.output_folder)
        for name, file in (built or {}).items():
            local.setdefault(name, []).append(file)
        outcome = restore(self.hub, release, local)
        for name in outcome.restored:
            events.warn(f"{name} of {release} was damaged or missing on the hub, and has been restored from a copy")
        if not outcome.lost:
            self._sound.add(release.number)
        return outcome.lost

    def _hash_ahead(self, release: Release) -> None:
        """Starts on the files that a push with nothing new verifies: the release's rows, and their plain copies."""
        if store := self.hub.store:
            folders = (layout.copies_folder(self.dataset, version) for version in (release.version, None))
            store.hash_ahead([release.path(DATA), *(f"{folder}/{DATA}" for folder in folders)])

    def cached(self, job: Job, release: Release, events: Events) -> CachedRelease:
        # A dry run's output folder is a scratch folder, and it may leave nothing anywhere else.
        cache = Cache(job.output_folder / "cache" if job.options.dry_run else job.project.consumer_cache)
        return CachedRelease(release, cache, lambda: self.hub, events)


def destination(project: Project, pipeline: Pipeline, owner: str | None = None, hub: Hub | None = None) -> Destination:
    if not pipeline.publish:
        raise Refused(f"{pipeline.id} has publish: false, so it is never on the hub", where=pipeline.at("publish"))
    if owner is not None and (problem := project.owner_problem(owner)):
        raise BadReference(f"--owner: {problem}")
    hub = hub or open_hub(project, may_be_new=True)
    if not (handle := owner or pipeline.owner or project.owner or hub.handle()):
        hint = "this hub has no accounts: set owner in esker.yaml, or name one as in: esker push ID --owner HANDLE"
        raise NotSignedIn(None if is_http(hub.url) else hint)
    try:
        return Destination(hub, Dataset(handle, pipeline.id))
    except BadReference as error:
        raise BadReference(error.message, remedy=error.remedy, where=pipeline.at("id")) from None
