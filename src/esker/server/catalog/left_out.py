"""Takes purged rows out of a site's copy of a dataset that is too damaged to be copied in the usual way."""

from contextlib import suppress

from esker.contract.log import Entry
from esker.contract.manifest import ARTIFACTS, MANIFEST, Manifest
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.archive.archives import Archives
from esker.hub.archive.sweeping import delete_partial_copies
from esker.hub.backends.storage import StorageHub
from esker.hub.kept_sources import kept_files
from esker.hub.releases import Release
from esker.support.errors import PermanentError


def readable_entries(hub: StorageHub, dataset: Dataset) -> list[Entry]:
    """What is left of a log, oldest first, whether or not the entries link up."""
    names, entries = (item.name.removesuffix(".json") for item in hub.store.list(layout.log_folder(dataset))), []
    for number in sorted(int(name) for name in names if name.isdecimal()):
        with suppress(PermanentError):
            entries.append(hub.entry(dataset, number))
    return list(filter(None, entries))


def purged_uploads(entries: list[Entry]) -> set[str]:
    """A purge cannot be undone, so the newest entry lists them all."""
    return {each.upload_id for each in entries[-1].summary.yanked.values() if each.purged} if entries else set()


def delete_purged(copy: StorageHub, dataset: Dataset, uploads: set[str]) -> None:
    """The other releases stay, since the site may hold the last good copy of the damaged one."""
    for upload_id in uploads:
        copy.store.delete_folder(layout.upload_folder(dataset, upload_id))
    releases = list(filter(None, map(Release.of, entries := readable_entries(copy, dataset))))
    if not (purged := [release for release in releases if release.upload_id in uploads]):
        return
    kept = [release for release in releases if release.upload_id not in uploads]
    for version in {None, *(release.version for release in purged)}:
        _delete_plain_copies(copy, layout.copies_folder(dataset, version), [release.manifest for release in kept])
    for version in {release.version for release in purged}:
        delete_partial_copies(copy, dataset, version)
    _delete_archives(copy, dataset, entries[-1], {release.number for release in purged})
    _delete_sources(copy, dataset, kept)


def _delete_plain_copies(copy: StorageHub, folder: str, kept: list[Manifest]) -> None:
    if copy.store.read(f"{folder}/{MANIFEST}") not in [manifest.text().encode() for manifest in kept]:
        for name in ARTIFACTS:
            copy.store.delete(f"{folder}/{name}")


def _delete_archives(copy: StorageHub, dataset: Dataset, head: Entry, purged: set[int]) -> None:
    """Only an archive that is known to hold no purged release stays."""
    clean = set()
    with suppress(PermanentError), Archives(copy, dataset, head) as archives:
        for archive in archives:
            with suppress(PermanentError):
                if purged.isdisjoint(archive.index.releases):
                    clean.add(archive.record.id)
    for item in copy.store.list(folder := layout.archives_folder(dataset)):
        if item.name not in clean:
            copy.store.delete_folder(f"{folder}/{item.name}")


def _delete_sources(copy: StorageHub, dataset: Dataset, kept: list[Release]) -> None:
    needed = set()
    for release in kept:
        with suppress(PermanentError):
            needed |= {file.sha256 for file in kept_files(copy, release)}
    for item in copy.store.list(folder := layout.sources_folder(dataset)):
        if item.name not in needed:
            copy.store.delete(f"{folder}/{item.name}")
