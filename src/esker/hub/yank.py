"""Builds the log entry for a yank, its undoing or a purge."""

from datetime import UTC, datetime

from esker.contract.log import Entry, Yank, yank_entry
from esker.contract.references import Dataset, Reference
from esker.hub.errors import Refused
from esker.hub.protocol import Hub
from esker.hub.releases import Release, exact_release, listed_release


def plan_yank(hub: Hub, dataset: Dataset, head: Entry, yank: Yank, actor: str) -> Entry | None:
    """The entry to commit, or None if the release is already in the state asked for."""
    if yank.undo and yank.purge:
        raise Refused("a yank cannot both be undone and purge")
    release = exact_release(hub, Reference(dataset, yank.version, yank.release), head)
    yanked, live = head.summary.yanked.get(release.number), head.summary.live.get(release.version)
    if yank.undo:
        if not yanked:
            return None
        if yanked.purged:
            raise Refused(f"{release} was purged, so its files are gone and the yank cannot be undone")
        live = max(live or 0, release.number)
    elif yanked and (yanked.purged or not yank.purge):
        return None
    elif live == release.number:
        live = _live_before(hub, head, release)
    return yank_entry(head, yank, release.entry, live, actor, datetime.now(UTC))


def _live_before(hub: Hub, head: Entry, release: Release) -> int | None:
    number = release.entry.follows
    while number in head.summary.yanked:
        number = listed_release(hub, release.dataset, head, release.version, number).entry.follows
    return number
