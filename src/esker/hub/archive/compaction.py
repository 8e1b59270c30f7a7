"""The protocol that replaces a version's archive: build it, prove it, upload it, commit it, and only then delete."""

import uuid
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

from esker.contract.archive import ARCHIVE_FILES, ArchiveRecord
from esker.contract.log import Entry, compaction_entry
from esker.contract.manifest import UPLOADED
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.archive.archives import Archive, Archives, archive_records, fetch_file, scratch_folder
from esker.hub.archive.sweeping import delete_archived_files, delete_dead_archives, delete_partial_copies
from esker.hub.errors import DamagedHub, HubUnreachable, Overtaken
from esker.hub.log import hint_text
from esker.hub.protocol import Hub
from esker.hub.releases import Release, artifact_of, entries_back, history, newest_entry
from esker.support.events import Events

_NOT_SMALLER = "it would not get smaller"


@dataclass
class Compaction:
    """Changes one dataset's archives. Its other fields gather what was done."""

    hub: Hub
    dataset: Dataset
    actor: str
    events: Events
    archived: list[Release] = field(default_factory=list)
    # Those of them that restore with their values, but not with their bytes.
    other_bytes: list[Release] = field(default_factory=list)
    left_whole: dict[str, str] = field(default_factory=dict)
    bytes_freed: int = 0

    def fold(self, keep: int) -> None:
        """Archives all but the newest `keep` live releases of each version, and finishes what an earlier run began."""
        if (head := self.hub.state(self.dataset)) and head.summary.versions:
            self._sweep()
            for version in head.summary.versions:
                self._replace_archive(version, keep)

    def purge(self) -> None:
        """Replaces each archive that holds a purged release by one without it."""
        if not (head := self.hub.state(self.dataset)):
            return
        for version in archive_records(self.hub, self.dataset, head):
            self._replace_archive(version, None)
        with self.hub.writing():
            delete_dead_archives(self.hub, self.dataset, newest_entry(self.hub, self.dataset))

    def _replace_archive(self, version: str, keep: int | None) -> None:
        while True:
            head = newest_entry(self.hub, self.dataset)
            try:
                with Archives(self.hub, self.dataset, head) as archives:
                    return self._attempt(archives, head, version, keep)
            except Overtaken:
                self._sweep()
            except (DamagedHub, HubUnreachable):
                # A purge or another compaction may have deleted what this one was reading.
                if not self._is_outdated(head, newest_entry(self.hub, self.dataset)):
                    raise

    def _attempt(self, archives: Archives, head: Entry, version: str, keep: int | None) -> None:
        old = archives.of(version)
        held = set(old.index.releases) if old else set()
        purged = held & head.summary.purged
        if purged:
            with self.hub.writing():
                delete_partial_copies(self.hub, self.dataset, version)
        elif keep is None:
            return
        listed = [release for release, _ in reversed(history(self.hub, self.dataset, head))]
        releases = [each for each in listed if each.version == version and each.number not in head.summary.purged]
        live = [release.number for release in releases if release.number not in head.summary.yanked]
        due = [each for each in releases if keep and each.number not in held and each.number not in live[-keep:]]
        # Rows that only a purged release had must go, so then the others are packed afresh.
        carried = [release for release in releases if purged and release.number in held]
        with scratch_folder(self.hub) as folder:
            record = ArchiveRecord(id=f"{head.number}-{uuid.uuid4().hex}", version=version, files={})
            new, added, inexact = self._build(
                Archive(self.hub, self.dataset, record, folder), old, carried, due, purged
            )
            freed = sum(map(_whole_bytes, added)) + _bytes_of(old) - _bytes_of(new)
            if not purged and freed <= len(head.stored):
                self.left_whole |= dict.fromkeys(map(str, added), _NOT_SMALLER)
                return
            others = [record for record in archives.records.values() if record.version != version]
            if new:
                self._upload(new)
            self._commit(head, (*others, new.record) if new else tuple(others))
        for release in added:
            self.left_whole.pop(str(release), None)
        self.archived += added
        self.other_bytes += inexact
        self.bytes_freed += freed

    def _build(
        self, new: Archive, old: Archive | None, carried: list[Release], due: list[Release], purged: Collection[int]
    ) -> tuple[Archive | None, list[Release], list[Release]]:
        """The proved archive, if it holds anything; the releases that it adds; and those of them with other bytes."""
        while carried or due:
            due = self._pack(new.folder, old, carried, due, afresh=bool(purged))
            if not (carried or due):
                break
            files = {name: artifact_of(new.folder / name) for name in ARCHIVE_FILES}
            new = Archive(self.hub, self.dataset, new.record.model_copy(update={"files": files}), new.folder)
            exact: dict[int, bool] = {}
            with self.events.progress(f"proving {self.dataset}", len(carried) + len(due), "releases") as advance:
                for release in carried:
                    new.contents.prove(release)
                    advance(1)
                for release in due:
                    try:
                        exact[release.number] = new.contents.prove(release)
                    except DamagedHub:
                        self.left_whole[str(release)] = "restored from the archive, it would not have its data_hash"
                    advance(1)
            if len(exact) == len(due):
                return new, due, [release for release in due if not exact[release.number]]
            due = [release for release in due if release.number in exact]
        return None if purged else old, [], []

    def _pack(
        self, folder: Path, old: Archive | None, carried: Sequence[Release], due: Sequence[Release], *, afresh: bool
    ) -> list[Release]:
        """Writes the archive's files into `folder`, and returns the releases of `due` that it took."""
        from esker.hub.archive.packing import StaysWhole, packer

        taken = []
        with (
            scratch_folder(self.hub) as scratch,
            packer(self.hub.project, scratch) as packing,
            self.events.progress(f"archiving {self.dataset}", len(due), "releases") as advance,
        ):
            files = {name: scratch / name for name in UPLOADED}
            if old and not afresh:
                packing.continue_from(old)
            for release in carried:
                assert old
                for name, path in files.items():
                    old.unpack(release, name, path)
                packing.add(release.number, files)
            for release in due:
                try:
                    if set(release.manifest.artifacts) != set(UPLOADED):
                        raise StaysWhole("it has other files than the usual five")
                    for name, path in files.items():
                        fetch_file(self.hub, release, name, path)
                    packing.add(release.number, files)
                    taken.append(release)
                except (StaysWhole, DamagedHub) as reason:
                    self.left_whole[str(release)] = reason.message if isinstance(reason, DamagedHub) else str(reason)
                advance(1)
            wasteful = [release for release in taken if release.number in packing.not_smaller]
            if not wasteful and (taken or carried):
                packing.finish(folder)
        if not wasteful:
            return taken
        self.left_whole |= dict.fromkeys(map(str, wasteful), _NOT_SMALLER)
        rest = [release for release in taken if release not in wasteful]
        return self._pack(folder, old, carried, rest, afresh=afresh) if rest or carried else []

    def _upload(self, archive: Archive) -> None:
        assert self.hub.store
        self.hub.probe(self.dataset.owner)
        for name in ARCHIVE_FILES:
            path = layout.archive_path(self.dataset, archive.record.id, name)
            # A client that repeats a request whose reply was lost meets its own file.
            with suppress(FileExistsError), self.hub.writing():
                self.hub.store.upload(path, archive.file(name), lambda sent: None)
        archive.verify_stored()

    def _commit(self, begun: Entry, archives: tuple[ArchiveRecord, ...]) -> None:
        """Raises Overtaken unless only pushes were committed since `begun`."""
        while not self._is_outdated(begun, head := newest_entry(self.hub, self.dataset)):
            self.hub.require_no_loss(self.dataset, head)
            entry = compaction_entry(head, archives, self.actor, datetime.now(UTC))
            with suppress(Overtaken):
                self.hub.append(self.dataset, entry, self._sweep)
                return
        raise Overtaken(f"another change to {self.dataset} was committed first")

    def _is_outdated(self, begun: Entry, head: Entry) -> bool:
        since = takewhile(lambda entry: entry.number > begun.number, entries_back(self.hub, self.dataset, head))
        return any(entry.kind != "release" for entry in since)

    def _sweep(self) -> None:
        assert self.hub.store
        while True:
            head = newest_entry(self.hub, self.dataset)
            try:
                with self.hub.writing():
                    if self.hub.hint(self.dataset) != head.number:
                        self.hub.store.replace(layout.hint_path(self.dataset), hint_text(head.number))
                    delete_archived_files(self.hub, self.dataset, head)
                    delete_dead_archives(self.hub, self.dataset, head)
                    return
            except (DamagedHub, HubUnreachable):
                if not self._is_outdated(head, newest_entry(self.hub, self.dataset)):
                    raise


def _whole_bytes(release: Release) -> int:
    return sum(artifact.bytes for artifact in release.manifest.artifacts.values())


def _bytes_of(archive: Archive | None) -> int:
    return archive.record.bytes if archive else 0
