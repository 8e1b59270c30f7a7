"""A push: preflight, build, publish."""

from datetime import datetime
from functools import cached_property
from itertools import takewhile

from esker.config.project import in_ci
from esker.contract.log import Entry
from esker.hub.errors import OutcomeUnknown
from esker.hub.releases import entries_back
from esker.publishing.build import build
from esker.publishing.destination import Destination, destination
from esker.publishing.fixtures import require_fixtures
from esker.publishing.job import Built, Guard, Job, Published, unguarded
from esker.publishing.publisher import ReleasePublisher, published_as
from esker.publishing.scratch import traceless_folder
from esker.support.errors import EskerError
from esker.support.events import Events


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
            require_fixtures(job, events)
        target.verdict(job.pipeline, self._first_head).enforce(job.options.force_major)
        if not job.options.dry_run:
            target.hub.probe(target.dataset.owner)
        self._warn_if_hub_is_temporary(events)

    def build(self, events: Events, guard: Guard = unguarded, *, delayed: bool = False) -> Built:
        """Builds on the hub's last release: the one that preflight saw, unless the build was `delayed` after it."""
        head = self._target.head() if delayed else self._first_head
        return build(self.job, events, guard, self._target.last_release(self.job, head, events))

    def publish(self, built: Built, events: Events, guard: Guard = unguarded) -> tuple[Published, Built]:
        """Returns what the hub now holds, and its build: an incremental push that lost a race merges again."""
        publisher = None
        try:
            with traceless_folder() as scratch:
                publisher = ReleasePublisher(self.job, self._target, built, events, guard, scratch)
                return publisher.run(), publisher.built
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
                return published_as(entry.manifest, entry.number, new=True)
        return None

    @cached_property
    def _target(self) -> Destination:
        return destination(self.job.project, self.job.pipeline, self.job.options.owner)

    @cached_property
    def _first_head(self) -> Entry | None:
        return self._target.head()

    def _warn_if_hub_is_temporary(self, events: Events) -> None:
        job, target = self.job, self._target
        folder = target.hub.folder
        if folder and folder.is_relative_to(job.project.root) and in_ci():
            events.warn(
                f"the hub is the folder {job.project.shown(folder)} inside the project, which a CI runner throws away; "
                "set hub in esker.yaml, or ESKER_HUB_URL, to a lasting place"
            )
