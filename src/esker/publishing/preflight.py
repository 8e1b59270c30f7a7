"""The gates of `push`. No source is fetched and no task starts until they pass."""

from esker.config.project import in_ci
from esker.hub.backends.table import folder_of
from esker.publishing.destination import Destination
from esker.publishing.fixture_gate import require_fixtures
from esker.publishing.job import Job
from esker.support.events import Events


def preflight(job: Job, events: Events) -> None:
    target = Destination.of(job)
    target.hub.authenticate(target.dataset.owner)
    if not job.options.force_untested:
        require_fixtures(job, events)
    target.verdict(job.pipeline).enforce(job.options.force_major)
    if not job.options.dry_run:
        target.hub.probe(target.dataset.owner)
    folder = folder_of(target.hub)
    if folder and folder.is_relative_to(job.project.root) and in_ci():
        events.warn(
            f"the hub is the folder {job.project.shown(folder)} inside the project, which a CI runner throws away; "
            "set hub in esker.yaml, or ESKER_HUB_URL, to a lasting place"
        )
