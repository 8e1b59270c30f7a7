"""The reader's cache. Files are kept under their hashes, and checked against them at every use."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from esker.contract.lineage import Lineage
from esker.contract.log import Entry
from esker.contract.manifest import DATA, LINEAGE, SCHEMA, SHA256, UPLOADED, Manifest
from esker.contract.references import Reference
from esker.contract.schema_json import Schema, parse_schema
from esker.hub.archive.archives import fetch_file
from esker.hub.errors import DamagedHub, NotOnHub
from esker.hub.protocol import Hub
from esker.hub.releases import Release
from esker.support.events import Events
from esker.support.files import replace_text, replacing, sha256_of, temporary_name

_ENTRY = "entry.json"


class Cache:
    """files/ holds each file under its SHA-256, and references/ the entry hash of each exact reference."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "v1"

    def path(self, sha256: str, name: str) -> Path:
        return self.folder / "files" / sha256 / name

    def verified(self, sha256: str, name: str) -> Path | None:
        """The cached file, if it is there and has its hash."""
        with suppress(FileNotFoundError):
            if sha256_of(path := self.path(sha256, name)) == sha256:
                return path
        return None

    def restored(self, sha256: str) -> Path | None:
        """The data that an archive gave for a file with this hash, if it has the file's values in other bytes."""
        actual = self._read_pointer(self.folder / "restored" / sha256)
        return self.verified(actual, DATA) if actual else None

    def add(self, sha256: str, name: str, fetch: Callable[[Path], str]) -> Path:
        """Stores what `fetch` writes for the file with this hash. It returns the hash of what it wrote."""
        wanted = self.path(sha256, name)
        wanted.parent.mkdir(parents=True, exist_ok=True)
        temporary = wanted.with_name(temporary_name(name))
        try:
            actual = fetch(temporary)
            with replacing(path := self.path(actual, name)) as target:
                temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
        if actual != sha256:
            replace_text(self.folder / "restored" / sha256, actual)
        return path

    def release(self, entry_sha256: str) -> Release | None:
        path = self.verified(entry_sha256, _ENTRY)
        return Release.of(Entry.parse(path.read_bytes())) if path else None

    def store(self, release: Release, hub_url: str) -> None:
        """Store a release's log entry, so that a lock or an exact reference finds it without the hub."""
        if not self.verified(release.entry.sha256, _ENTRY):
            with replacing(self.path(release.entry.sha256, _ENTRY)) as temporary:
                temporary.write_bytes(release.entry.stored)
        if self._read_pointer(pointer := self._pointer(hub_url, str(release))) != release.entry.sha256:
            replace_text(pointer, release.entry.sha256)

    def lookup(self, reference: Reference, hub_url: str) -> Release | None:
        """The cached release that an exact reference names on this hub."""
        sha256 = self._read_pointer(self._pointer(hub_url, str(reference)))
        release = self.release(sha256) if sha256 else None
        return release if release and str(release) == str(reference) else None

    def _pointer(self, hub_url: str, reference: str) -> Path:
        return self.folder / "references" / hashlib.sha256(f"{hub_url}\n{reference}".encode()).hexdigest()

    def _read_pointer(self, pointer: Path) -> str | None:
        with suppress(FileNotFoundError):
            if SHA256.fullmatch(text := pointer.read_text(errors="replace")):
                return text
        return None


@dataclass(frozen=True)
class CachedRelease:
    """A release's files on the local disk. `connect` is called only for one that has to be fetched."""

    release: Release
    cache: Cache
    connect: Callable[[], Hub]
    events: Events

    @property
    def manifest(self) -> Manifest:
        return self.release.manifest

    @property
    def number(self) -> int:
        return self.release.number

    @property
    def version(self) -> str:
        return self.release.version

    def file(self, name: str) -> Path:
        if (artifact := self.manifest.artifacts.get(name)) is None:
            raise NotOnHub(f"the manifest of {self.release} lists no {name}")
        if cached := self.cache.verified(artifact.sha256, name):
            return cached
        if not (path := self.cache.restored(artifact.sha256)):
            hub = self.connect()
            with self.events.progress(f"{self.release} {name}", artifact.bytes) as advance:
                path = self.cache.add(
                    artifact.sha256, name, lambda to: fetch_file(hub, self.release, name, to, advance)
                )
        if path != self.cache.path(artifact.sha256, name):
            self.events.warn(
                f"{self.release} was restored from an archive by other library versions than wrote it: "
                "its values, order and provenance are proved, and its bytes differ from its content_hash"
            )
        return path

    def files(self) -> dict[str, Path]:
        return {name: self.file(name) for name in UPLOADED if name in self.manifest.artifacts}

    def data(self) -> Path:
        return self.file(DATA)

    def schema(self) -> Schema:
        return parse_schema(self.file(SCHEMA).read_bytes())

    def lineage(self) -> Lineage:
        return parse_lineage(self.release, self.file(LINEAGE).read_bytes())


def parse_lineage(release: Release, content: bytes) -> Lineage:
    try:
        return Lineage.model_validate_json(content)
    except ValidationError as error:
        raise DamagedHub(f"{LINEAGE} of {release} is not a lineage file that this Esker reads") from error
