"""A push: preflight, build, publish."""

import os
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from esker.build.fixtures import run_fixtures
from esker.config.project import in_ci
from esker.contract.log import Entry, number_of
from esker.contract.manifest import DATA, LINEAGE, Manifest
from esker.hub.commit import Commit
from esker.hub.compatibility import refuse_yanked_data
from esker.hub.errors import DamagedHub, OutcomeUnknown, Overtaken, Refused, UploadGone
from esker.hub.protocol import Proposal
from esker.hub.releases import Release, entries_back, finish_manifest, listed_release, newest_live
from esker.publishing.artifacts import draft_release, with_extra, with_origin
from esker.publishing.build import build, doubt_empty_fixtures, rebase
from esker.publishing.destination import Destination, destination
from esker.publishing.doubts import DoubtCollector
from esker.publishing.heartbeat import leave_heartbeat
from esker.publishing.job import Built, Guard, Job, Published, unguarded
from esker.publishing.keeping.recorder import KeptFolder
from esker.publishing.keeping.upload import SourceUpload
from esker.publishing.outputs import is_intact
from esker.publishing.scratch import traceless_folder
from esker.publishing.skipping.fixtures import FixturePass
from esker.support.errors import EskerError, PermanentError
from esker.support.events import Events

# Each lost race means that another push has finished, so this is reached only under a flood.
_MOST_RACES = 200


class Push:
    """The three stages of a push, on one open hub.

    A run calls them one by one, because the pipeline's own tasks may come between them and a retry may begin at any.
    """

    def __init__(self, job: Job) -> None:
        self.job = job

    def preflight(self, events: Events) -> None:
        """Raises unless the push may go ahead. It fetches no source."""
        job, target = self.job, self._target
        target.hub.authenticate(target.dataset.owner)
        if not job.options.force_untested:
            _require_fixtures(job, events)
        target.hub.require_no_loss(target.dataset, self._first_head)
        # Before the build, which reads this release and replaces the local output.
        if last := newest_live(target.hub, target.dataset, self._first_head, job.pipeline.version):
            _require_base(job, last, target.restore(job, last, events))
        target.verdict(job.pipeline, self._first_head).enforce(job.options.force_major)
        if not job.options.dry_run:
            target.hub.probe(target.dataset.owner)
        if (folder := target.hub.folder) and folder.is_relative_to(job.project.root) and in_ci():
            events.warn(
                f"the hub is the folder {job.project.shown(folder)} inside the project, which a CI runner throws away; "
                "set hub in esker.yaml, or ESKER_HUB_URL, to a lasting place"
            )

    def build(self, events: Events, guard: Guard = unguarded, *, delayed: bool = False) -> Built:
        """Builds on the hub's last release: the one that preflight saw, unless the build was `delayed` after it."""
        head = self._target.head() if delayed else self._first_head
        return build(self.job, events, guard, self._target.last_release(self.job, head, events))

    def publish(self, built: Built, events: Events, guard: Guard = unguarded) -> tuple[Published, Built]:
        """Returns what the hub now holds, and its build: an incremental push that lost a race merges again."""
        publisher, kept = None, KeptFolder.of(self.job)
        if self.job.pipeline.keep_source and not kept.is_complete():
            events.note(
                f"the sources that this run read are not here to be kept, so {self.job.pipeline.id} is built again"
            )
            built = self.build(events, guard, delayed=True)
        try:
            with traceless_folder() as scratch:
                publisher = ReleasePublisher(self.job, self._target, built, events, guard, scratch)
                published = publisher.run()
            kept.remove()
            return published, publisher.built
        except BaseException as error:
            if publisher and not (isinstance(error, EskerError) and error.exit_code == OutcomeUnknown.exit_code):
                publisher.clean_up(error)
            raise

    def already_published(self, since: datetime, events: Events) -> Published | None:
        """The release that this run committed in an earlier attempt, if it did."""
        target = self._target
        entries = entries_back(target.hub, target.dataset, target.head())
        for entry in takewhile(lambda entry: entry.at >= since, entries):
            if entry.manifest and entry.manifest.run_id == self.job.run_id:
                target.hub.repair_copies(target.dataset, entry.manifest.schema_version, events)
                leave_heartbeat(self.job, target, entry.manifest, entry.manifest.ingested_at, events)
                return _published_as(entry.manifest, entry.number, new=True)
        return None

    @cached_property
    def _target(self) -> Destination:
        return destination(self.job.project, self.job.pipeline, self.job.options.owner)

    @cached_property
    def _first_head(self) -> Entry | None:
        return self._target.head()


def _require_base(job: Job, last: Release, lost: tuple[str, ...]) -> None:
    """An incremental push that went on without its base would publish only what the source still offers."""
    if job.pipeline.incremental and not job.options.full_refresh and {DATA, LINEAGE} & set(lost):
        raise DamagedHub(
            f"{last} cannot be merged into: {' and '.join(lost)} is damaged or missing, and no copy was found",
            remedy="restore it from a backup, yank the release to build on the one before, or pass --full-refresh",
        )


def _published_as(manifest: Manifest, release: int | None, new: bool) -> Published:
    return Published(
        owner=manifest.owner, id=manifest.domain_id, version=manifest.schema_version, release=release, new=new
    )


class ReleasePublisher:
    """Commits one build, and tries again after a lost race. That may change `built`, the build that is published."""

    def __init__(
        self, job: Job, target: Destination, built: Built, events: Events, guard: Guard, scratch: Path
    ) -> None:
        self.job, self.built, self.events, self.guard, self.scratch = job, built, events, guard, scratch
        self.target = target
        self.hub, self.dataset, self.version = target.hub, target.dataset, job.pipeline.version
        self.draft = draft_release(job, built, self.dataset, scratch)
        self.upload_id: str | None = None
        # The last proposal sent, until it is known to have lost.
        self.proposal: Proposal | None = None

    def run(self) -> Published:
        for _ in range(_MOST_RACES):
            try:
                published = self._attempt(self.target.head())
            except Overtaken:
                self.proposal = None
            except UploadGone:
                self.proposal = self.upload_id = None
            else:
                if published.release:
                    self.events.note(f"{self.dataset} is at {self._address()}")
                return published
        raise EskerError(f"{self.dataset} changed {_MOST_RACES} times during this push", remedy="push again")

    def clean_up(self, error: BaseException) -> None:
        """Discards the upload after a failure. If the release was committed after all, it raises to say so."""
        if self.proposal is None:
            self._discard()
        elif not isinstance(error, EskerError):
            # The hub accounts for a signal inside its commit. This one came just before or after that.
            number = self.proposal.after + 1
            commit = Commit(self.hub, self.dataset, number, lambda e: e.upload_id == self.upload_id, remote=False)
            commit.raise_if_committed(error)
        elif isinstance(error, Refused):
            self._discard()

    def _attempt(self, head: Entry | None) -> Published:
        self.target.verdict(self.job.pipeline, head).enforce(self.job.options.force_major)
        last = self.target.last_release(self.job, head, self.events)
        moved = (last and last.number) != self.built.started_from
        if moved:
            self._switch_to(rebase(self.job, self.built, last, self.events, self.guard))

        if (same := self._same_release(head)) and self._is_readable(same):
            self._discard()
            if not self.job.options.dry_run:
                self.hub.require_no_loss(self.dataset, head)
                self.hub.repair_copies(self.dataset, self.version, self.events)
            leave_heartbeat(
                self.job, self.target, same.manifest, self.built.ingested_at, self.events, self.built.outcome
            )
            return _published_as(same.manifest, None if self.job.options.dry_run else same.number, new=False)
        if last and moved:
            self._refuse_if_older_than(last.release)
        refuse_yanked_data(self.hub, self.dataset, head, self.draft.manifest)

        manifest = finish_manifest(self.hub, self.dataset, head, self.draft.manifest)
        manifest = with_extra(self.job, with_origin(self.job, self.built, manifest))
        if self.job.options.dry_run:
            return _published_as(manifest, None, new=True)
        upload_id = self.upload_id or self._stage()
        sources = SourceUpload(self.job, self.target, self.built) if self.job.pipeline.keep_source else None
        if sources:
            sources.send(self.events)
            manifest = manifest.model_copy(update={"recipe": sources.recipe})
        self.guard()
        self.proposal = Proposal(
            upload_id=upload_id, after=number_of(head), manifest=manifest, force_major=self.job.options.force_major
        )
        entry = self.hub.commit(self.dataset, self.proposal, self.events)
        assert entry.manifest
        if sources:
            sources.confirm(self.events)
        self.events.note(f"the new release is {entry.manifest.reference}")
        leave_heartbeat(self.job, self.target, entry.manifest, self.built.ingested_at, self.events)
        return _published_as(manifest, entry.number, new=True)

    def _switch_to(self, built: Built) -> None:
        """Takes a rebased build, and drafts the release again if its files differ."""
        before, self.built = self.built, built
        if any(getattr(built, name) != getattr(before, name) for name in ("content_hash", "lineage_hash", "doubts")):
            self._discard()
            self.draft = draft_release(self.job, built, self.dataset, self.scratch)

    def _same_release(self, head: Entry | None) -> Release | None:
        """The live release of this version, if the push would only repeat it."""
        if not head or not (number := head.summary.live.get(self.version)):
            return None
        live = listed_release(self.hub, self.dataset, head, self.version, number)
        # The template is tried on the old manifest, so that an `extra` which quotes the run or the time is no change.
        if not live.manifest.repeats(self.draft.manifest) or with_extra(self.job, live.manifest) != live.manifest:
            return None
        if self.job.pipeline.keep_source and not live.manifest.recipe:
            self.events.note(f"{live} has the same data but did not keep its sources, so it is published anew")
            return None
        return live

    def _is_readable(self, release: Release) -> bool:
        """Whether the release has all its files, once those that this build reproduced are restored."""
        if lost := self.target.restore(self.job, release, self.events, self.draft.files):
            self.events.warn(f"{release} has lost {' and '.join(lost)} and no copy was found, so it is published anew")
        return not lost

    def _refuse_if_older_than(self, other: Release) -> None:
        is_full = not self.job.pipeline.incremental or self.job.options.full_refresh
        if is_full and other.manifest.ingested_at > self.built.ingested_at:
            raise Refused(
                f"{other} was published during this push, from sources that were read later",
                remedy="this build is the older one, so it was not published; push again to read the sources anew",
            )

    def _stage(self) -> str:
        self.upload_id = self.hub.stage(self.dataset, self.draft.files, self.events)
        if not is_intact(self.built):
            raise EskerError("the output files changed while they were being published", remedy="push again")
        return self.upload_id

    def _discard(self) -> None:
        if upload_id := self.upload_id:
            self.upload_id = None
            self.hub.discard(self.dataset, upload_id)

    def _address(self) -> str:
        if site := os.environ.get("ESKER_WEB_URL"):
            return f"{site.rstrip('/')}/{self.dataset}"
        folder = self.hub.folder
        return self.job.project.shown(folder / str(self.dataset)) if folder else f"{self.hub.url}/{self.dataset}"


class Untested(PermanentError):
    named = False


def _require_fixtures(job: Job, events: Events) -> None:
    """Raises unless the pipeline has fixtures, they pass, and they test something."""
    pipeline = job.pipeline
    _require_passing_fixtures(job)
    # The build raises this doubt, for the manifest. A strict push is stopped here, before any task starts.
    if pipeline.strict:
        collector = DoubtCollector(pipeline, events)
        doubt_empty_fixtures(job, collector.events)
        collector.enforce()


def _require_passing_fixtures(job: Job) -> None:
    pipeline, passed = job.pipeline, FixturePass.of(job)
    if passed.is_recorded() and not job.options.rebuild:
        return
    cases = run_fixtures(job.project, pipeline)
    if not cases:
        bypass = ", or pass --force-untested" if job.options.id == pipeline.id else ""
        raise Untested("0 fixtures", remedy=f"add some with 'esker capture {pipeline.id}'{bypass}")
    if failed := sum(case.failed for case in cases):
        raise Untested(
            f"{len(cases) - failed:,} passed · {failed:,} failed", remedy=f"see why with 'esker test {pipeline.id}'"
        )
    passed.record()
