"""The entries of a dataset's log, and the functions that make the next entry from the newest one."""

import hashlib
import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, PositiveInt, PrivateAttr, model_validator

from esker.contract.archive import ArchiveRecord
from esker.contract.manifest import Hash, Manifest, Sha256
from esker.contract.names import VersionText, matching
from esker.support.models import Record, key

LOG_VERSION = 1
UPLOAD_ID = re.compile(r"[a-z0-9][a-z0-9-]{0,63}")
UploadId = Annotated[str, *matching(UPLOAD_ID, "an upload id")]
# A compaction lists this as an upload, with its own number: every Esker carries `collected` from entry to entry.
_COMPACTION_MARK = re.compile(r"archive-([0-9]{1,18})")


class VersionState(Record):
    live: PositiveInt | None = key("The version's newest release that is not yanked.", ...)
    newest: PositiveInt = key("The version's newest release, yanked or not.", ...)


class Yanked(Record):
    version: VersionText = key("The release's version.", ...)
    reason: str = key("Why it was yanked.", ...)
    data_hash: Hash = key("Its data_hash, which a later push may not repeat.", ...)
    upload_id: UploadId = key("Where its files are, or were.", ...)
    purged: bool = key("Whether its files are deleted.", False)


class Summary(Record):
    """The whole log up to and including an entry, so that no reader has to replay it."""

    versions: dict[VersionText, VersionState] = key("Every version that was ever published.", {})
    yanked: dict[PositiveInt, Yanked] = key("The yanked releases, by number.", {})
    collected: tuple[UploadId, ...] = key("Uploads that hub.gc has named, which can no longer be committed.", ())

    @property
    def live(self) -> dict[str, int]:
        """Each version that has a live release, with the newest one's number."""
        return {version: state.live for version, state in self.versions.items() if state.live}

    @property
    def purged(self) -> set[int]:
        return {number for number, record in self.yanked.items() if record.purged}

    @property
    def compacted_at(self) -> int | None:
        """The number of the newest compaction, whose entry names the archives."""
        marks = filter(None, map(_COMPACTION_MARK.fullmatch, reversed(self.collected)))
        return next((int(mark[1]) for mark in marks), None)


class Yank(Record):
    """What a yank asks for, and what its entry records."""

    version: VersionText = key("The release's version.", ...)
    release: PositiveInt = key("The release's number.", ...)
    reason: str = key("Why.", ...)
    undo: bool = key("The release becomes live again.", False)
    purge: bool = key("Its files are deleted too.", False)


class Entry(Record):
    """One release, yank or gc. It is never rewritten, and its number is its file's name."""

    log_version: Literal[1] = key("The version of this file's format.", 1)
    number: PositiveInt = key("The entry's place in the log, from 1.", ...)
    previous: Sha256 | None = key("The SHA-256 of the file of the entry before.", ...)
    kind: Literal["release", "yank", "gc"] = key("What happened.", ...)
    at: AwareDatetime = key("When it was committed.", ...)
    actor: str = key("Who committed it.", ...)
    upload_id: UploadId | None = key("A release's folder under _releases.")
    follows: PositiveInt | None = key("The number of the previous release of the same version.")
    manifest: Manifest | None = key("A release's manifest.")
    yank: Yank | None = key("A yank's subject.")
    uploads: tuple[UploadId, ...] = key("The uploads that a gc deletes.", ())
    archives: tuple[ArchiveRecord, ...] | None = key("For a gc that is a compaction: every archive from now on.")
    summary: Summary = key("The state of the dataset after this entry.", ...)

    _stored: bytes = PrivateAttr()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.previous is None) != (self.number == 1):
            raise ValueError("every entry but the first names the one before it")
        if {self.kind == "release"} != {bool(self.manifest), bool(self.upload_id)}:
            raise ValueError("a release, and nothing else, has a manifest and an upload_id")
        if (self.kind == "yank") != bool(self.yank):
            raise ValueError("a yank, and nothing else, has a subject")
        if self.manifest and self.manifest.release != self.number:
            raise ValueError("the manifest's release is not the entry's number")
        if self.follows and self.follows >= self.number:
            raise ValueError("it follows a release that is not before it")
        return self

    @classmethod
    def parse(cls, stored: bytes) -> "Entry":
        """Reads an entry and keeps its exact bytes. Raises pydantic's ValidationError."""
        entry = cls.model_validate_json(stored)
        entry._stored = stored
        return entry

    @property
    def stored(self) -> bytes:
        """The exact bytes of the entry's file."""
        return self._stored

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self._stored).hexdigest()


def summary_of(head: Entry | None) -> Summary:
    return head.summary if head else Summary()


def number_of(head: Entry | None) -> int:
    return head.number if head else 0


def release_entry(head: Entry | None, upload_id: str, manifest: Manifest) -> Entry:
    versions, number = summary_of(head).versions, number_of(head) + 1
    before = versions.get(manifest.schema_version)
    return _next_entry(
        head,
        {"versions": versions | {manifest.schema_version: VersionState(live=number, newest=number)}},
        kind="release",
        at=manifest.published_at,
        actor=manifest.produced_by,
        upload_id=upload_id,
        follows=before.newest if before else None,
        manifest=manifest,
    )


def yank_entry(head: Entry, yank: Yank, subject: Entry, live: int | None, actor: str, at: datetime) -> Entry:
    """The entry of a yank. `subject` is the release's entry, and `live` the version's newest live release after it."""
    assert subject.manifest
    assert subject.upload_id
    yanked = {number: record for number, record in head.summary.yanked.items() if number != yank.release}
    if not yank.undo:
        yanked[yank.release] = Yanked(
            version=yank.version,
            reason=yank.reason,
            data_hash=subject.manifest.data_hash,
            upload_id=subject.upload_id,
            purged=yank.purge,
        )
    state = VersionState(live=live, newest=head.summary.versions[yank.version].newest)
    changed = {"versions": head.summary.versions | {yank.version: state}, "yanked": yanked}
    return _next_entry(head, changed, kind="yank", at=at, actor=actor, yank=yank)


def gc_entry(head: Entry | None, uploads: tuple[str, ...], actor: str, at: datetime) -> Entry:
    changed = {"collected": summary_of(head).collected + uploads}
    return _next_entry(head, changed, kind="gc", at=at, actor=actor, uploads=uploads)


def compaction_entry(head: Entry, archives: tuple[ArchiveRecord, ...], actor: str, at: datetime) -> Entry:
    """To an Esker that knows no archives, this is a gc of an upload that does not exist."""
    mark = (f"archive-{head.number + 1}",)
    changed = {"collected": head.summary.collected + mark}
    return _next_entry(head, changed, kind="gc", at=at, actor=actor, uploads=mark, archives=archives)


def _next_entry(head: Entry | None, changed: dict[str, Any], **fields: Any) -> Entry:
    summary = summary_of(head).model_copy(update=changed)
    entry = Entry(number=number_of(head) + 1, previous=head.sha256 if head else None, summary=summary, **fields)
    unused = set(Entry.model_fields) - entry.model_fields_set - {"log_version"}
    return Entry.parse(entry.model_dump_json(indent=2, exclude=unused).encode() + b"\n")
