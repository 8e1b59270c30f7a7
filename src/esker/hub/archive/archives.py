"""Finds a dataset's archives through its log, and reads the files of a release, whether it is whole or archived."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic import ValidationError

from esker.contract.archive import INDEX, ArchiveIndex, ArchiveRecord
from esker.contract.log import Entry, summary_of
from esker.contract.manifest import DATA
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.errors import DamagedHub, HubUnreachable
from esker.hub.log import VERIFY, require_link
from esker.hub.protocol import Hub
from esker.hub.releases import Release, read_artifact, verified_chunks
from esker.hub.store import Advance
from esker.support.files import sha256_of

if TYPE_CHECKING:
    from esker.hub.archive.unpacking import ArchiveReader

T = TypeVar("T")


def archive_records(hub: Hub, dataset: Dataset, head: Entry | None) -> dict[str, ArchiveRecord]:
    """Each version's archive, as of `head`."""
    if not head or not (number := head.summary.compacted_at):
        return {}
    if not (entry := hub.entry(dataset, number)) or entry.archives is None:
        raise DamagedHub(f"the log of {dataset} calls entry {number} a compaction; it is not", remedy=VERIFY)
    if number < head.number and (following := hub.entry(dataset, number + 1)):
        require_link(dataset, entry, following)
    return {record.version: record for record in entry.archives}


@contextmanager
def scratch_folder(hub: Hub) -> Iterator[Path]:
    """A temporary folder on a disk. The system's own is often in memory."""
    (parent := hub.scratch or hub.project.consumer_cache / "scratch").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        yield Path(folder)


class Archive:
    """One version's archive. Each of its files is fetched into `folder` and verified when it is first needed."""

    def __init__(self, hub: Hub, dataset: Dataset, record: ArchiveRecord, folder: Path) -> None:
        self.hub, self.dataset, self.record, self.folder = hub, dataset, record, folder

    def file(self, name: str) -> Path:
        if not (path := self.folder / name).exists():
            with (unverified := self.folder / f"{name}.part").open("wb") as file:
                file.writelines(self.chunks(name))
            unverified.replace(path)
        return path

    def chunks(self, name: str) -> Iterator[bytes]:
        """A file as the hub has it, which may be trusted only once the last chunk has come without an error."""
        path, expected = layout.archive_path(self.dataset, self.record.id, name), self.record.files.get(name)
        digest, size = hashlib.sha256(), 0
        with closing(self.hub.stream(path)) as chunks:
            for chunk in chunks:
                if not expected or (size := size + len(chunk)) > expected.bytes:
                    break
                digest.update(chunk)
                yield chunk
        if not expected or (size, digest.hexdigest()) != (expected.bytes, expected.sha256):
            raise DamagedHub(f"hash mismatch: {path} is not the file that the log describes", remedy=VERIFY)

    def verify_stored(self) -> None:
        for name in self.record.files:
            for _ in self.chunks(name):
                pass

    def unpack(self, release: Release, name: str, target: Path) -> None:
        if name == DATA:
            self.contents.restore_data(release, target)
        else:
            target.write_bytes(self.contents.read(release, name))

    @cached_property
    def index(self) -> ArchiveIndex:
        try:
            return ArchiveIndex.model_validate_json(self.file(INDEX).read_bytes())
        except ValidationError:
            message = f"the archive of {self.dataset}@{self.record.version} has a format that this Esker cannot read"
            raise DamagedHub(message, remedy="upgrade Esker") from None

    @cached_property
    def contents(self) -> "ArchiveReader":
        from esker.hub.archive.unpacking import ArchiveReader

        return ArchiveReader(self.hub.project, self.index, self.file, self.folder)


class Archives(ExitStack):
    """A dataset's archives as of `head`. What was fetched of them is deleted when the `with` block ends."""

    def __init__(self, hub: Hub, dataset: Dataset, head: Entry | None) -> None:
        super().__init__()
        self.hub, self.dataset, self.head = hub, dataset, head
        self.records = archive_records(hub, dataset, head)
        self._opened: dict[str, Archive] = {}

    def __enter__(self) -> Self:
        return self

    def __iter__(self) -> Iterator[Archive]:
        return filter(None, map(self.of, self.records))

    def of(self, version: str) -> Archive | None:
        if version in self.records and version not in self._opened:
            folder = self.enter_context(scratch_folder(self.hub))
            self._opened[version] = Archive(self.hub, self.dataset, self.records[version], folder)
        return self._opened.get(version)

    def holding(self, release: Release) -> Archive | None:
        """The archive of a release, unless it is whole or purged."""
        if release.number in summary_of(self.head).purged or not (archive := self.of(release.version)):
            return None
        return archive if release.number in archive.index.releases else None

    def read(self, release: Release, name: str) -> bytes:
        """Any file of a release but its data."""
        archive = self.holding(release)
        return archive.contents.read(release, name) if archive else read_file(self.hub, release, name)

    def rows_with(self, wanted: Mapping[str, str]) -> dict[int, list[dict[str, Any]]]:
        """For each archived release, its rows whose fields have these values, in JSON form. None is restored."""
        found: dict[int, list[dict[str, Any]]] = {}
        for archive in self:
            found |= archive.contents.rows_with(wanted)
        return {number: rows for number, rows in found.items() if number not in summary_of(self.head).purged}


def read_file(hub: Hub, release: Release, name: str) -> bytes:
    """Any file of a release but its data."""
    whole = partial(read_artifact, hub, release, name)
    return _from_either(hub, release, whole, lambda archive: archive.contents.read(release, name))


def fetch_file(hub: Hub, release: Release, name: str, target: Path, advance: Advance = lambda count: None) -> str:
    """Writes a verified file of a release, and returns its hash. Data from an archive may have other bytes."""

    def download() -> str:
        with target.open("wb") as file:
            for chunk in verified_chunks(hub, release, name):
                advance(file.write(chunk))
        return release.manifest.artifacts[name].sha256

    def unpack(archive: Archive) -> str:
        archive.unpack(release, name, target)
        return sha256_of(target)

    return _from_either(hub, release, download, unpack)


def is_archived(hub: Hub, release: Release) -> bool:
    with Archives(hub, release.dataset, hub.state(release.dataset)) as archives:
        return archives.holding(release) is not None


def is_safely_archived(hub: Hub, release: Release) -> bool:
    """Whether the release is in an archive whose files have their hashes."""
    with suppress(DamagedHub), Archives(hub, release.dataset, hub.state(release.dataset)) as archives:
        if archive := archives.holding(release):
            archive.verify_stored()
            return True
    return False


def is_restoration(hub: Hub, release: Release, path: str) -> bool:
    """Whether the release is archived, and a file in the hub's store is its data, if perhaps in other bytes."""
    assert hub.store
    with Archives(hub, release.dataset, hub.state(release.dataset)) as archives:
        if not (archive := archives.holding(release)):
            return False
        with hub.store.open(path) as source, (copy := archive.folder / DATA).open("wb") as target:
            shutil.copyfileobj(source, target)
        return archive.contents.has_values(release, copy)


def _from_either(hub: Hub, release: Release, whole: Callable[[], T], archived: Callable[[Archive], T]) -> T:
    """Tries the release's own files, then its archive, then any archive that has replaced that one meanwhile."""
    # A bucket reports a file that is deleted while it is read as a failed request.
    gone = (DamagedHub, HubUnreachable) if hub.store else (DamagedHub,)
    try:
        return whole()
    except gone as error:
        failure = error
    tried = None
    while True:
        with Archives(hub, release.dataset, hub.state(release.dataset)) as archives:
            if (record := archives.records.get(release.version)) == tried:
                raise failure
            tried = record
            try:
                if archive := archives.holding(release):
                    return archived(archive)
            except gone as error:
                failure = error
