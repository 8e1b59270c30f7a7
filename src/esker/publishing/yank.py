"""Carries a yank, or its undoing, to the releases that were built from its subject."""

from esker.config.project import Project
from esker.config.registry import Registry
from esker.contract.log import Yank
from esker.contract.references import Dataset
from esker.hub.downstream import Derived
from esker.hub.protocol import Hub
from esker.hub.releases import Release
from esker.support.events import Events
from esker.support.identity import producer
from esker.support.models import Record


class NamedConsumer(Record):
    name: str
    url: str | None


def consumers_of(project: Project, dataset: Dataset) -> tuple[NamedConsumer, ...]:
    """Those that the project's pipeline lists, if the dataset is one of its own."""
    for pipeline in Registry(project).pipelines if project.exists else ():
        if pipeline.id == dataset.id and (pipeline.owner or project.owner or dataset.owner) == dataset.owner:
            return tuple(NamedConsumer(name=each.name, url=each.url) for each in pipeline.consumers)
    return ()


def affected(origin: Release, request: Yank, releases: list[Derived]) -> list[Release]:
    """For a yank, the live ones. For an undo, those that were yanked along with `origin`, and for no other reason."""
    if not request.undo:
        return [each.release for each in releases if not each.yanked]
    return [each.release for each in releases if each.yanked and each.yanked.reason.startswith(_blame(origin))]


def yank_too(project: Project, hub: Hub, origin: Release, request: Yank, release: Release, events: Events) -> None:
    """It never purges: that cannot be undone, so each release has to be named for it."""
    reason = request.reason if request.undo else _blame(origin) + request.reason
    yank = Yank(version=release.version, release=release.number, reason=reason, undo=request.undo)
    hub.authenticate(release.dataset.owner)
    hub.yank(release.dataset, yank, producer(project.root), events)


def _blame(origin: Release) -> str:
    return f"built from {origin}, which was yanked: "
