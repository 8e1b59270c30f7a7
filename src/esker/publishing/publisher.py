"""Commits a build to the hub as a release, and tries again when another push gets there first."""

import os
from contextlib import suppress
from pathlib import Path

from esker.contract.log import Entry, number_of
from esker.contract.manifest import Manifest
from esker.hub.commit import Commit
from esker.hub.compatibility_gate import refuse_yanked_data
from esker.hub.errors import Overtaken, Refused, UploadGone
from esker.hub.protocol import Proposal
from esker.hub.releases import Release, finish_manifest, listed_release
from esker.publishing.artifacts import draft_release, with_extra
from esker.publishing.build import rebase
from esker.publishing.destination import Destination
from esker.publishing.job import Built, Guard, Job, Published
from esker.publishing.outputs import is_intact
from esker.support.errors import EskerError
from esker.support.events import Events

# Each lost race means that another push has finished, so this is reached only under a flood.
_MOST_RACES = 200


def published_as(manifest: Manifest, release: int | None, new: bool) -> Published:
    return Published(
        owner=manifest.owner, id=manifest.domain_id, version=manifest.schema_version, release=release, new=new
    )


class ReleasePublisher:
    """Commits one build. After `run`, `built` is the build that was published, which a lost race may have changed."""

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
            Commit(self.hub, self.dataset, number, lambda e: e.upload_id == self.upload_id, False).raise_if_committed(
                error
            )
        elif isinstance(error, Refused):
            self._discard()

    def _attempt(self, head: Entry | None) -> Published:
        self.target.verdict(self.job.pipeline, head).enforce(self.job.options.force_major)
        last = self.target.last_release(self.job, head, self.events)
        moved = (last and last.number) != self.built.started_from
        if moved:
            self._switch_to(rebase(self.job, self.built, last, self.events, self.guard))

        if same := self._same_release(head):
            self._discard()
            if not self.job.options.dry_run:
                self.hub.repair_copies(self.dataset, self.version, self.events)
            return published_as(same.manifest, None if self.job.options.dry_run else same.number, new=False)
        if last and moved:
            self._refuse_if_older_than(last.release)
        refuse_yanked_data(self.hub, self.dataset, head, self.draft.manifest)

        manifest = with_extra(self.job, finish_manifest(self.hub, self.dataset, head, self.draft.manifest))
        if self.job.options.dry_run:
            return published_as(manifest, None, new=True)
        upload_id = self.upload_id or self._stage()
        self.guard()
        self.proposal = Proposal(
            upload_id=upload_id, after=number_of(head), manifest=manifest, force_major=self.job.options.force_major
        )
        return published_as(manifest, self.hub.commit(self.dataset, self.proposal, self.events).number, new=True)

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
        if live.manifest.repeats(self.draft.manifest) and with_extra(self.job, live.manifest) == live.manifest:
            return live
        return None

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
            with suppress(EskerError):
                self.hub.discard(self.dataset, upload_id)

    def _address(self) -> str:
        if site := os.environ.get("ESKER_WEB_URL"):
            return f"{site.rstrip('/')}/{self.dataset}"
        folder = self.hub.folder
        return self.job.project.shown(folder / str(self.dataset)) if folder else self.hub.address(self.dataset)
