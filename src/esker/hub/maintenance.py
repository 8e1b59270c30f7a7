"""The work of hub.verify, hub.repair and hub.gc on one dataset."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from esker.contract.log import UPLOAD_ID, Entry, Summary, gc_entry, number_of, release_entry, summary_of, yank_entry
from esker.contract.manifest import UPLOADED
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.archive.archives import Archives
from esker.hub.archive.sweeping import dead_archives, delete_dead_archives, unnamed_archives
from esker.hub.archive.verifying import check_archives, purged_remains
from esker.hub.backends.storage import StorageHub
from esker.hub.copies import Copies
from esker.hub.errors import DamagedHub, Overtaken
from esker.hub.kept_sources import SourceSweep, source_faults
from esker.hub.lost_entries import lost_entry
from esker.hub.protocol import Hub
from esker.hub.releases import Release, entries_back, verified_chunks
from esker.hub.restore import LocalCopies, restore
from esker.support.events import Events
from esker.support.files import TEMPORARY

_RESTORE = "restore the dataset's _log folder from a backup"
_GRACE = timedelta(days=1)


def whole_log(hub: Hub, dataset: Dataset) -> list[Entry]:
    """Every entry, oldest first. Raises DamagedHub unless they form one chain with consistent summaries."""
    head = hub.state(dataset)
    if signs := hub.signs_of_loss(dataset, head):
        remedy = (
            f"restore {layout.entry_path(dataset, number_of(head) + 1)} from a backup or a copy of the hub; "
            "or, to go on without it, delete the files above: its number then goes to other data, "
            "and locks that hold it fail until they are upgraded"
        )
        raise lost_entry(dataset, head, signs, remedy)
    entries = list(entries_back(hub, dataset, head))[::-1]
    for entry in entries:
        if _replayed(entries, entry) != entry.summary:
            message = f"the summary in entry {entry.number} of {dataset} does not follow from the log"
            raise DamagedHub(message, remedy=_RESTORE)
    return entries


def _replayed(entries: list[Entry], entry: Entry) -> Summary | None:
    """The summary that `entry` should have, computed from the entries before it."""
    before = entries[entry.number - 2] if entry.number > 1 else None
    if release := Release.of(entry):
        return release_entry(before, release.upload_id, release.manifest).summary
    if not (yank := entry.yank):
        return gc_entry(before, entry.uploads, entry.actor, entry.at).summary
    numbers = [e.number for e in entries[: entry.number] if e.manifest and e.manifest.schema_version == yank.version]
    if not before or yank.release not in numbers:
        return None
    live = max((number for number in numbers if number not in entry.summary.yanked), default=None)
    return yank_entry(before, yank, entries[yank.release - 1], live, entry.actor, entry.at).summary


def faults(hub: Hub, dataset: Dataset, entries: list[Entry], events: Events) -> Iterator[DamagedHub]:
    """The damaged archives and files of the releases in `entries`, then the stale plain copies."""
    yanked = summary_of(entries[-1] if entries else None).yanked
    purged = {number: record for number, record in yanked.items() if record.purged}
    releases = list(filter(None, map(Release.of, entries)))
    with Archives(hub, dataset, entries[-1] if entries else None) as archives, hub.reading():
        archived = check_archives(archives, releases)
        remains = list(purged_remains(archives, archived))
    yield from archived.faults
    if remains:
        yield DamagedHub(f"a purge of {dataset} is not finished", details=remains, remedy="run 'esker hub.repair'")
    fileless = purged.keys() | archived.held
    with events.progress(f"verifying {dataset}") as advance:
        for release in releases:
            for name in UPLOADED:
                if name in release.manifest.artifacts and release.number not in fileless:
                    try:
                        for chunk in verified_chunks(hub, release, name):
                            advance(len(chunk))
                    except DamagedHub as fault:
                        path = release.path(name)
                        remedy = f"run 'esker hub.repair'; else restore {path} from a backup, or purge the release"
                        yield DamagedHub(fault.message, details=fault.details, remedy=remedy)
        yield from source_faults(hub, entries, advance)
    if entries and hub.store:
        with hub.reading():
            stale = list(_stale_copies(Copies(hub, dataset), entries[-1]))
            folders = [layout.upload_folder(dataset, record.upload_id) for record in purged.values()]
            stale += [f"{folder} was purged, but still has files" for folder in folders if hub.store.list(folder)]
        if stale:
            message = f"the plain copies of {dataset} do not match its log"
            yield DamagedHub(message, details=stale, remedy="run 'esker hub.repair'")


def restore_releases(
    hub: Hub,
    dataset: Dataset,
    entries: list[Entry],
    local: Callable[[Release], LocalCopies],
    restored: list[str],
    events: Events,
) -> Iterator[DamagedHub]:
    """Restores the files of every release that is not purged, and adds their paths to `restored`.

    A file with no copy is a fault if references resolve to its release, and otherwise a warning.
    """
    summary = summary_of(entries[-1] if entries else None)
    releases = list(filter(None, map(Release.of, entries)))
    with Archives(hub, dataset, entries[-1] if entries else None) as archives:
        archived = check_archives(archives, releases)
    yield from archived.faults
    needless = summary.purged | archived.proved
    for release in releases:
        if release.number in needless:
            continue
        outcome = restore(hub, release, local(release), thorough=True)
        restored.extend(map(release.path, outcome.restored))
        for name in outcome.lost:
            message = f"{name} of {release} is missing or has a hash mismatch, and no copy of it was found"
            if release.number in summary.live.values():
                remedy = f"restore {release.path(name)} from a backup, or push again, which makes a new release"
                yield DamagedHub(message, remedy=remedy)
            else:
                events.warn(message)


def _stale_copies(copies: Copies, head: Entry) -> Iterator[str]:
    for version, release in copies.wanted(head).items():
        for name in copies.stale(version, release):
            fault = f"is not the file of {release}" if release else "has no live release"
            yield f"{layout.copies_folder(copies.dataset, version)}/{name} {fault}"


def collect(hub: StorageHub, dataset: Dataset, actor: str) -> list[str]:
    """Returns the paths deleted. An upload is first marked in the log, so that a slow push cannot commit it."""
    deleted: list[str] = []
    with hub.reading():
        uploads = [item.name for item in hub.store.list(layout.uploads_folder(dataset)) if item.is_folder]
    uploads = sorted(filter(UPLOAD_ID.fullmatch, uploads))

    def sweep(head: Entry | None, committed: set[str | None]) -> None:
        with hub.writing():
            for upload_id in uploads:
                if upload_id in summary_of(head).collected and upload_id not in committed:
                    hub.store.delete_folder(folder := layout.upload_folder(dataset, upload_id))
                    deleted.append(folder)
            deleted.extend(delete_dead_archives(hub, dataset, head))
            deleted.extend(SourceSweep(hub, dataset).abandoned(partial(_is_old, hub)))
            for path in _old_temporaries(hub, dataset, head):
                hub.store.delete(path)
                deleted.append(path)
            if head:
                Copies(hub, dataset).refresh_hint(head)

    while True:
        entries = whole_log(hub, dataset)
        head, committed = entries[-1] if entries else None, {entry.upload_id for entry in entries}
        unknown = [upload for upload in uploads if upload not in committed and upload not in summary_of(head).collected]
        with hub.reading():
            old = tuple(upload for upload in unknown if _is_abandoned(hub, layout.upload_folder(dataset, upload)))
            has_old_archive = _has_abandoned_archive(hub, dataset, head)
        if not old and not has_old_archive:
            sweep(head, committed)
            return deleted
        entry = gc_entry(head, old, actor, datetime.now(UTC))
        with suppress(Overtaken):
            hub.append(dataset, entry, partial(sweep, entry, committed))
            return deleted


def _has_abandoned_archive(hub: StorageHub, dataset: Dataset, head: Entry | None) -> bool:
    """Whether an old archive could still be committed. Any gc entry ends that."""
    folders = {layout.archive_folder(dataset, id) for id in unnamed_archives(hub, dataset, head)}
    return bool(folders) and any(_is_abandoned(hub, each) for each in folders - {*dead_archives(hub, dataset, head)})


def _is_abandoned(hub: StorageHub, folder: str) -> bool:
    files = [f"{folder}/{item.name}" for item in hub.store.list(folder)]
    return all(_is_old(hub, path) for path in files or [folder])


def _old_temporaries(hub: StorageHub, dataset: Dataset, head: Entry | None) -> list[str]:
    copies = [layout.copies_folder(dataset, version) for version in (None, *summary_of(head).versions)]
    paths = [
        f"{folder}/{item.name}".lstrip("/")
        for folder in ("", dataset.owner, layout.log_folder(dataset), *copies)
        for item in hub.store.list(folder)
        if TEMPORARY.fullmatch(item.name)
    ]
    return [path for path in paths if _is_old(hub, path)]


def _is_old(hub: StorageHub, path: str) -> bool:
    try:
        return datetime.now(UTC) - hub.store.modified(path) > _GRACE
    except (FileNotFoundError, IsADirectoryError):
        return False
