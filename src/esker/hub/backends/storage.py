"""A hub that is only files in a Store. The folder and object store backends use it, and so does the hub server."""

import uuid
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from esker.contract.heartbeat import Heartbeat
from esker.contract.log import Entry, Yank, number_of, release_entry, summary_of, yank_entry
from esker.contract.manifest import SCHEMA, UPLOADED, Artifact
from esker.contract.names import HANDLE
from esker.contract.references import BadReference, Dataset, Reference
from esker.hub import layout
from esker.hub.archive.compaction import Compaction
from esker.hub.commit import Commit
from esker.hub.compatibility import judge, refuse_yanked_data
from esker.hub.copies import Copies
from esker.hub.errors import DamagedHub, Overtaken, Refused, UploadGone
from esker.hub.kept_sources import missing_from, require_sources
from esker.hub.log import VERIFY
from esker.hub.protocol import Hub, Proposal
from esker.hub.releases import (
    Release,
    artifact_of,
    exact_release,
    finish_manifest,
    listed_release,
    newest_entry,
    read_artifact,
)
from esker.hub.restore import restore_within, write_back
from esker.hub.server_api import Restoration
from esker.hub.soundness import is_sound
from esker.hub.store import CHUNK_BYTES, Advance, Store
from esker.support.errors import explain
from esker.support.events import Events
from esker.support.files import temporary_name


class StorageHub(Hub):
    store: Store

    def __init__(self, store: Store, url: str) -> None:
        self.store, self.url = store, url
        self._is_probed = False

    def read(self, path: str) -> bytes | None:
        with self.reading():
            return self.store.read(path)

    def seekable(self, path: str) -> BinaryIO:
        """A file of the hub, opened for random access."""
        with self.reading():
            try:
                return self.store.open(path)
            except FileNotFoundError:
                raise DamagedHub(f"{path} is missing from {self.url}", remedy=VERIFY) from None

    def stream(self, path: str) -> Generator[bytes, None, None]:
        with self.seekable(path) as file, self.reading():
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def datasets(self) -> list[Dataset]:
        found = []
        with self.reading():
            for owner in filter(HANDLE.fullmatch, self._folders("")):
                for name in self._folders(owner):
                    with suppress(BadReference):
                        found.append(Dataset(owner, name))
        return sorted(found)

    def _folders(self, parent: str) -> list[str]:
        return [item.name for item in self.store.list(parent) if item.is_folder]

    def authenticate(self, owner: str) -> None:
        """The store's own permissions decide, when it is written."""

    def probe(self, owner: str) -> None:
        if self._is_probed:
            return
        with self.writing():
            path = f"{self.store.probe_folder(owner)}/{temporary_name('probe')}"
            try:
                fault = self._exclusive_create_fault(path)
            except NotImplementedError as error:
                fault = str(error)
            finally:
                with suppress(Exception):
                    self.store.delete(path)
        if fault:
            raise Refused(
                f"{self.url} cannot be published to safely: {fault}, so two pushes at once could lose a release",
                remedy="if only one push ever runs at a time, set hub_single_writer: true in esker.yaml",
            )
        self._is_probed = True

    def _exclusive_create_fault(self, path: str) -> str | None:
        # A client that repeats a request whose reply was lost meets its own file.
        with suppress(FileExistsError):
            self.store.create(path, b"first")
        try:
            self.store.create(path, b"second")
        except FileExistsError:
            # Only this refusal is proof. Any other failure says nothing about how the store decides a race.
            if self.store.read(path) == b"first":
                return None
        return "it accepts a second create of the same name"

    def put(self, dataset: Dataset, upload_id: str, name: str, file: Path, advance: Advance = lambda n: None) -> None:
        """Store one file of an upload. Raises FileExistsError if it is already there with other bytes."""
        path = layout.upload_path(dataset, upload_id, name)
        with self.writing():
            try:
                self.store.upload(path, file, advance)
            except Exception:
                # The write may have arrived and only its reply been lost.
                if not self._holds(path, file):
                    raise

    def _holds(self, path: str, file: Path) -> bool:
        with suppress(Exception):
            ours = artifact_of(file)
            return is_sound(self.store, path, ours.bytes, ours)
        return False

    def stage(self, dataset: Dataset, files: Mapping[str, Path], events: Events) -> str:
        upload_id = uuid.uuid4().hex
        try:
            with events.progress(f"uploading {dataset}", sum(f.stat().st_size for f in files.values())) as advance:
                for name in UPLOADED:
                    self.put(dataset, upload_id, name, files[name], advance)
        except BaseException:
            self.discard(dataset, upload_id)
            raise
        return upload_id

    def missing_sources(self, dataset: Dataset, files: Sequence[Artifact], *, thorough: bool = False) -> list[str]:
        with self.reading():
            return missing_from(self.store, dataset, files, thorough)

    def put_source(self, dataset: Dataset, file: Path) -> None:
        with self.writing():
            self.store.overwrite(layout.source_path(dataset, file.name), file)

    def discard(self, dataset: Dataset, upload_id: str) -> None:
        with suppress(Exception):
            self.store.delete_folder(layout.upload_folder(dataset, upload_id))

    def commit(self, dataset: Dataset, proposal: Proposal, events: Events) -> Entry:
        head = self.state(dataset)
        if number_of(head) != proposal.after:
            taken = self.entry(dataset, proposal.after + 1)
            if taken and taken.upload_id == proposal.upload_id:
                return taken
            raise Overtaken(f"another change to {dataset} was committed first")
        self.require_no_loss(dataset, head)
        if proposal.upload_id in summary_of(head).collected:
            raise UploadGone(f"hub.gc has collected the upload for {dataset}", remedy="push again")
        if (proposal.manifest.owner, proposal.manifest.domain_id) != (dataset.owner, dataset.id):
            raise Refused(f"the manifest is not one of {dataset}")
        manifest = finish_manifest(self, dataset, head, proposal.manifest)
        release = Release(release_entry(head, proposal.upload_id, manifest), manifest, proposal.upload_id)
        schema = read_artifact(self, release, SCHEMA)
        judge(self, dataset, head, release.version, schema).enforce(proposal.force_major)
        refuse_yanked_data(self, dataset, head, release.manifest)
        require_sources(self, release)
        return self.append(dataset, release.entry, lambda: self.repair_copies(dataset, release.version, events))

    def yank(self, dataset: Dataset, yank: Yank, actor: str, events: Events) -> Entry | None:
        def follow_up() -> None:
            if yank.purge:
                # Files that should be gone and are not are a failure, where a stale copy is only a warning.
                with self.writing():
                    Copies(self, dataset, [yank.version]).refresh()
                Compaction(self, dataset, actor, events).purge()
                self._warn_of_what_stays(dataset, events)
            else:
                self.repair_copies(dataset, yank.version, events)

        self.require_no_loss(dataset, self.state(dataset))
        while entry := _plan_yank(self, dataset, newest_entry(self, dataset), yank, actor):
            with suppress(Overtaken):
                return self.append(dataset, entry, follow_up)
        follow_up()
        return None

    def _warn_of_what_stays(self, dataset: Dataset, events: Events) -> None:
        with self.reading():
            has_pages = any(item.name == layout.PAGE for item in self.store.list(str(dataset)))
        if has_pages:
            events.warn("the store's pages, feeds and CSV files keep the purged rows until hub.site writes them again")
        if self.store.retention:
            events.warn(f"the store may still hold the purged bytes: {self.store.retention}")

    def append(self, dataset: Dataset, entry: Entry, follow_up: Callable[[], object]) -> Entry:
        """Every entry of every log is written here."""

        def create() -> Entry:
            with self.writing():
                self.store.create(layout.entry_path(dataset, entry.number), entry.stored)
            return entry

        self.probe(dataset.owner)
        commit = Commit(self, dataset, entry.number, lambda found: found.stored == entry.stored, self.store.remote)
        return commit.run(create, lambda committed: follow_up())

    def write_heartbeat(self, dataset: Dataset, heartbeat: Heartbeat) -> None:
        with self.writing():
            self.store.replace(layout.heartbeat_path(dataset), heartbeat.text().encode())

    def restore_from_copies(self, dataset: Dataset, entry: Entry, *, thorough: bool = False) -> Restoration:
        with self.writing():
            return restore_within(self, self.store, _release_of(entry), thorough)

    def restore_file(self, dataset: Dataset, entry: Entry, name: str, file: Path) -> None:
        with self.writing():
            write_back(self, self.store, _release_of(entry), name, file)

    def repair_copies(self, dataset: Dataset, version: str, events: Events) -> None:
        try:
            Copies(self, dataset, [version]).refresh()
        except Exception as error:
            events.warn(
                f"the plain copies of {dataset} are not up to date ({explain(error).lines()[0]}); "
                "Esker's own readers are not affected, and the next push or 'esker hub.repair' mends them"
            )


def _release_of(entry: Entry) -> Release:
    release = Release.of(entry)
    assert release, "only a release has files"
    return release


def _plan_yank(hub: Hub, dataset: Dataset, head: Entry, yank: Yank, actor: str) -> Entry | None:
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
