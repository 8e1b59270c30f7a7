"""Keeping esker.lock: add, remove, upgrade and sync."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from esker.api._document import Document, Problem
from esker.api._requests import record_request
from esker.api._types import Address, Folder
from esker.api.read import reader_for
from esker.config.project import NoProject
from esker.contract.manifest import DATA
from esker.contract.references import Reference
from esker.hub.client.lockfile import LOCK_FILE, Locked, changing_lock, recorded_hub
from esker.hub.client.reader import Reader
from esker.hub.releases import resolve
from esker.reading.pull import copy_locked
from esker.support.errors import EskerError
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.files import output_path
from esker.support.models import Record


class AddDocument(Document):
    document: Literal["esker/add/1"] = "esker/add/1"
    locked: Locked


class RemoveDocument(Document):
    document: Literal["esker/remove/1"] = "esker/remove/1"
    removed: Locked


class Upgrade(Record):
    """`after` is what the reference means now."""

    before: Locked
    after: Locked
    stale: bool


class UpgradeDocument(Document):
    """With `check`, the lock was left as it is, and a stale dataset is a failure."""

    document: Literal["esker/upgrade/1"] = "esker/upgrade/1"
    check: bool
    datasets: tuple[Upgrade, ...]

    @property
    def exit_code(self) -> int:
        return int(self.check and any(dataset.stale for dataset in self.datasets))


class SyncDocument(Document):
    """The locked releases that are now in the cache, and what kept the others out.

    `files` has the path of each copy that was asked for, by `owner/id`.
    """

    document: Literal["esker/sync/1"] = "esker/sync/1"
    datasets: tuple[Locked, ...]
    problems: tuple[Problem, ...]
    files: dict[str, Path] = Field({}, exclude_if=lambda files: not files)

    @property
    def exit_code(self) -> int:
        return 1 if self.problems else 0


def add(ref: str, *, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS) -> AddDocument:
    """Lock the release that `ref` means now, and download it. Outside a project, the lock is made in this folder."""
    reader, reference = reader_for(hub, project, events), Reference.parse(ref)
    record_request(reader.project, "add", ref, hub=hub)
    locked = _download_and_lock(reader, reference, reader.project.hub_url(reader.flag))
    with changing_lock(reader.project) as lock:
        lock[reference.dataset] = locked
    return AddDocument(locked=locked)


def remove(id: str, *, project: Folder = None, events: Events = DEFAULT_EVENTS) -> RemoveDocument:
    """Take a dataset, named by its id or as owner/id, out of the lock."""
    reader = _reader_of_lock(None, project, events)
    removed = reader.locked(id)
    record_request(reader.project, "remove", id)
    with changing_lock(reader.project) as lock:
        lock.pop(removed.dataset, None)
    return RemoveDocument(removed=removed)


def upgrade(
    id: str | None = None,
    *,
    check: bool = False,
    hub: Address = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> UpgradeDocument:
    """Lock what each reference, or one dataset's, means now. If one of them fails, the lock is left as it is."""
    reader, upgrades = _reader_of_lock(hub, project, events), []
    if not check:
        record_request(reader.project, "upgrade", id, hub=hub)
    for before in reader.lock.values() if id is None else [reader.locked(id)]:
        reference, url = Reference.parse(before.reference), reader.hub_of(before)
        if check:
            after = Locked.of(reference, before.hub, resolve(reader.hub(url), reference, reader.head(reference, url)))
        else:
            after = _download_and_lock(reader, reference, url, None if hub else before.hub)
        upgrades.append(Upgrade(before=before, after=after, stale=after.entry_hash != before.entry_hash))
    if upgrades and not check:
        with changing_lock(reader.project) as lock:
            lock |= {found.after.dataset: found.after for found in upgrades}
    return UpgradeDocument(check=check, datasets=tuple(upgrades))


def sync(
    *, output: Folder = None, hub: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> SyncDocument:
    """Put exactly the locked bytes into the cache, and with `output` a copy of each at `<id>.parquet` in that folder.

    It never changes the lock.
    """
    reader, synced, problems, files = _reader_of_lock(hub, project, events), [], [], {}
    folder = None if output is None else output_path(output, folder=True)
    for dataset, locked in reader.lock.items():
        try:
            cached = reader.from_lock(locked, ask_hub=True).files()
            if folder:
                files[str(dataset)] = copy_locked(reader.lock, dataset, cached[DATA], folder)
            synced.append(locked)
        except EskerError as error:
            problems.append(Problem.of(error))
    return SyncDocument(datasets=tuple(synced), problems=tuple(problems), files=files)


def _reader_of_lock(hub: Address, project: Folder, events: Events) -> Reader:
    reader = reader_for(hub, project, events)
    if not reader.project.exists and not (reader.project.root / LOCK_FILE).exists():
        message = f"no {LOCK_FILE} in this folder, and no esker.yaml here or above"
        raise NoProject(message, remedy="'esker add owner/id --hub URL' makes a lock")
    return reader


def _download_and_lock(reader: Reader, reference: Reference, url: str, recorded: str | None = None) -> Locked:
    found = reader.from_hub(reference, url)
    found.files()
    return Locked.of(reference, recorded or recorded_hub(reader.project, url), found.release)
