"""hub.verify checks a dataset's log, hashes and plain copies; hub.gc deletes what unfinished pushes left behind."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from pydantic import ValidationError

from esker.contract.log import UPLOAD_ID, Entry, Summary, gc_entry, release_entry, summary_of, yank_entry
from esker.contract.manifest import MANIFEST, UPLOADED, Manifest
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.backends.storage import StorageHub
from esker.hub.copies import Copies
from esker.hub.errors import DamagedHub, Overtaken
from esker.hub.protocol import Hub
from esker.hub.releases import Release, entries_back, verified_chunks
from esker.support.events import Events
from esker.support.files import TEMPORARY

_ENTRY_NAME = re.compile(r"([0-9]{8,})\.json")
_RESTORE = "restore the dataset's _log folder from a backup"
_GRACE = timedelta(days=1)


def whole_log(hub: Hub, dataset: Dataset) -> list[Entry]:
    """Every entry, oldest first. Raises DamagedHub unless they form one chain with consistent summaries."""
    highest, copy = _entries_seen_in_store(hub, dataset)
    entries = list(entries_back(hub, dataset, hub.state(dataset)))[::-1]
    if copy and all(copy.run_id != entry.manifest.run_id for entry in entries if entry.manifest):
        highest = max(highest, copy.release)
    if highest > len(entries):
        raise DamagedHub(
            f"the log chain of {dataset} is broken: entry {len(entries) + 1} is missing",
            remedy=f"{_RESTORE}; or, to go on without it, delete the later entries and {dataset}/{MANIFEST}",
        )
    for entry in entries:
        if _replayed(entries, entry) != entry.summary:
            message = f"the summary in entry {entry.number} of {dataset} does not follow from the log"
            raise DamagedHub(message, remedy=_RESTORE)
    return entries


def _entries_seen_in_store(hub: Hub, dataset: Dataset) -> tuple[int, Manifest | None]:
    """The highest entry listed, which shows a gap, and the plain manifest, which shows entries lost from the end."""
    if not hub.store:
        return 0, None
    with hub.reading():
        names = [_ENTRY_NAME.fullmatch(item.name) for item in hub.store.list(layout.log_folder(dataset))]
    copy = None
    with suppress(ValidationError):
        copy = Manifest.model_validate_json(hub.read(f"{layout.copies_folder(dataset)}/{MANIFEST}") or b"")
    return max((int(name[1]) for name in names if name), default=0), copy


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
    """The damaged files of the releases in `entries`, then the stale plain copies."""
    yanked = summary_of(entries[-1] if entries else None).yanked
    purged = {number: record for number, record in yanked.items() if record.purged}
    with events.progress(f"verifying {dataset}") as advance:
        for release in filter(None, map(Release.of, entries)):
            for name in UPLOADED:
                if name in release.manifest.artifacts and release.number not in purged:
                    try:
                        for chunk in verified_chunks(hub, release, name):
                            advance(len(chunk))
                    except DamagedHub as fault:
                        path = release.path(name)
                        remedy = f"restore {path} from a backup or a sound plain copy, or purge the release"
                        yield DamagedHub(fault.message, details=fault.details, remedy=remedy)
    if entries and hub.store:
        with hub.reading():
            stale = list(_stale_copies(Copies(hub, dataset), entries[-1]))
            folders = [layout.upload_folder(dataset, record.upload_id) for record in purged.values()]
            stale += [f"{folder} was purged, but still has files" for folder in folders if hub.store.list(folder)]
        if stale:
            message = f"the plain copies of {dataset} do not match its log"
            yield DamagedHub(message, details=stale, remedy="run 'esker hub.repair'")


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
        if not old:
            sweep(head, committed)
            return deleted
        entry = gc_entry(head, old, actor, datetime.now(UTC))
        with suppress(Overtaken):
            hub.append(dataset, entry, partial(sweep, entry, committed))
            return deleted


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
