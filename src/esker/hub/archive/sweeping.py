"""Deletes what archives have made needless. Nothing goes until the archive that replaces it has been read back."""

from esker.contract.archive import ARCHIVE_ID
from esker.contract.log import Entry
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.archive.archives import Archives, archive_records
from esker.hub.protocol import Hub
from esker.hub.releases import entries_back, history
from esker.support.files import TEMPORARY


def delete_archived_files(hub: Hub, dataset: Dataset, head: Entry) -> None:
    """Deletes the five files of each archived release that still has them."""
    assert hub.store
    if not head.summary.compacted_at:
        return
    uploads = {item.name for item in hub.store.list(layout.uploads_folder(dataset))}
    with Archives(hub, dataset, head) as archives:
        whole = [release for release, _ in history(hub, dataset, head) if release.upload_id in uploads]
        for archive in archives:
            if folded := [release for release in whole if archives.holding(release) is archive]:
                archive.verify_stored()
            for release in folded:
                hub.store.delete_folder(layout.upload_folder(dataset, release.upload_id))


def delete_partial_copies(hub: Hub, dataset: Dataset, version: str) -> None:
    """For a purge: a writer that was killed may have left part of the release beside the plain copies."""
    assert hub.store
    for folder in (layout.copies_folder(dataset), layout.copies_folder(dataset, version)):
        for item in hub.store.list(folder):
            if TEMPORARY.fullmatch(item.name):
                hub.store.delete(f"{folder}/{item.name}")


def unnamed_archives(hub: Hub, dataset: Dataset, head: Entry | None) -> dict[str, int]:
    """The archives that were replaced or are not committed, each with the entry at which it was begun."""
    assert hub.store
    ids = filter(None, (ARCHIVE_ID.fullmatch(item.name) for item in hub.store.list(layout.archives_folder(dataset))))
    begun = {id[0]: int(id[1]) for id in ids}
    named = {record.id for record in archive_records(hub, dataset, head).values()}
    return {id: number for id, number in begun.items() if id not in named}


def dead_archives(hub: Hub, dataset: Dataset, head: Entry | None) -> list[str]:
    """The folders of the unnamed archives that can never be committed: a yank or a gc came after they were begun."""
    if not (unnamed := unnamed_archives(hub, dataset, head)):
        return []
    barrier = next((entry.number for entry in entries_back(hub, dataset, head) if entry.kind != "release"), 0)
    return [layout.archive_folder(dataset, id) for id, begun in sorted(unnamed.items()) if begun < barrier]


def delete_dead_archives(hub: Hub, dataset: Dataset, head: Entry | None) -> list[str]:
    """Returns the folders deleted."""
    assert hub.store
    if dead := dead_archives(hub, dataset, head):
        with Archives(hub, dataset, head) as archives:
            for archive in archives:
                archive.verify_stored()
    for folder in dead:
        hub.store.delete_folder(folder)
    return dead
