"""Finds the release that a reference means, without reading the whole log, and reads its files verified."""

import hashlib
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from esker.contract.log import Entry, Yanked, number_of, summary_of
from esker.contract.manifest import MANIFEST, Artifact, Manifest
from esker.contract.references import Dataset, Reference, Version, highest
from esker.hub import layout
from esker.hub.errors import DamagedHub, NotOnHub
from esker.hub.log import VERIFY, require_entry, require_link
from esker.hub.moments import entry_at
from esker.hub.protocol import Hub
from esker.support.errors import EskerError, did_you_mean
from esker.support.events import SILENT, Events
from esker.support.files import sha256_of


@dataclass(frozen=True)
class Release:
    """A log entry that is known to be a release."""

    entry: Entry
    manifest: Manifest
    upload_id: str

    @classmethod
    def of(cls, entry: Entry | None) -> "Release | None":
        return cls(entry, entry.manifest, entry.upload_id) if entry and entry.manifest and entry.upload_id else None

    @property
    def dataset(self) -> Dataset:
        return Dataset(self.manifest.owner, self.manifest.domain_id)

    @property
    def number(self) -> int:
        return self.entry.number

    @property
    def version(self) -> str:
        return self.manifest.schema_version

    def path(self, name: str) -> str:
        return layout.upload_path(self.dataset, self.upload_id, name)

    def __str__(self) -> str:
        return self.manifest.reference


def newest_entry(hub: Hub, dataset: Dataset) -> Entry:
    """Raises NotOnHub, with close matches, for a dataset that never had a release."""
    head = hub.state(dataset)
    if head and head.summary.versions:
        return head
    known: list[str] = []
    with suppress(EskerError):
        known = [str(other) for other in hub.datasets() if other != dataset]
    raise NotOnHub(
        f"no dataset {dataset} on {hub.url}",
        remedy=did_you_mean(str(dataset), known) or "check the name, and the hub's address",
    )


def resolve(hub: Hub, reference: Reference, head: Entry | None = None, events: Events = SILENT) -> Release:
    head = head or newest_entry(hub, reference.dataset)
    if reference.release:
        release = exact_release(hub, reference, head)
    else:
        release = _highest_live(hub, reference, head_as_of(hub, reference, head, events))
    if (yanked := head.summary.yanked.get(release.number)) and yanked.purged:
        raise NotOnHub(f"{release} was yanked and purged, so its files are gone: {yanked.reason}")
    return release


def head_as_of(hub: Hub, reference: Reference, head: Entry, events: Events) -> Entry:
    """The newest entry at the reference's moment, or `head` if it names none."""
    if not reference.instant:
        return head
    then = entry_at(hub, reference.dataset, head, reference.instant, events)
    if not then or not then.summary.versions:
        raise NotOnHub(
            f"{reference.dataset} had no release yet at {reference.moment}",
            remedy=f"'esker releases {reference.dataset}' shows when each was published",
        )
    if not reference.is_final:
        events.warn(f"{reference.moment} has not passed yet, so {reference} may come to mean another release")
    return then


def _highest_live(hub: Hub, reference: Reference, head: Entry) -> Release:
    live = head.summary.live
    if version := highest(filter(reference.admits, live)):
        return listed_release(hub, reference.dataset, head, version, live[version])
    if withdrawn := highest(filter(reference.admits, head.summary.versions)):
        exact = Reference(reference.dataset, withdrawn, head.summary.versions[withdrawn].newest)
        raise NotOnHub(
            f"{reference} has no live release: all were yanked",
            details=[f"r{number}: {yanked.reason}" for number, yanked in list(head.summary.yanked.items())[-3:]],
            remedy=f"an exact reference, such as {exact}, still reads one that is not purged",
        )
    raise NotOnHub(
        f"no version matches {reference}",
        remedy=f"its versions are {', '.join(sorted(live or head.summary.versions, key=Version.of))}",
    )


def newest_live(hub: Hub, dataset: Dataset, head: Entry | None, near: str) -> Release | None:
    """The newest live release with the major version of `near`, else of any version."""
    if not head or not (live := head.summary.live):
        return None
    version = max(live, key=lambda version: (Version.of(version).major == Version.of(near).major, live[version]))
    return listed_release(hub, dataset, head, version, live[version])


def exact_release(hub: Hub, reference: Reference, head: Entry) -> Release:
    """The release that `+rN` names, whether or not it is yanked or purged."""
    release = Release.of(_linked_entry(hub, reference.dataset, head, reference.release or 0))
    if release and release.version == reference.version:
        return release
    listing = f"'esker releases {reference.dataset}' lists them"
    raise NotOnHub(f"no release {reference}", remedy=f"did you mean '{release}'?" if release else listing)


def listed_release(hub: Hub, dataset: Dataset, head: Entry, version: str, number: int) -> Release:
    """A release that the log's summary refers to. If it is absent, the hub is damaged."""
    release = Release.of(_linked_entry(hub, dataset, head, number))
    if not release or release.version != version:
        raise DamagedHub(f"the log of {dataset} calls entry {number} a release of {version}; it is not", remedy=VERIFY)
    return release


def _linked_entry(hub: Hub, dataset: Dataset, head: Entry, number: int) -> Entry | None:
    """An entry, checked against the hash that the next one holds."""
    if number >= head.number:
        return head if number == head.number else None
    entry = hub.entry(dataset, number)
    following = head if number + 1 == head.number else hub.entry(dataset, number + 1)
    require_link(dataset, entry, require_entry(dataset, number + 1, following))
    return entry


def finish_manifest(hub: Hub, dataset: Dataset, head: Entry | None, draft: Manifest) -> Manifest:
    """The manifest that `draft` would have if it were committed now, after `head`."""
    supersedes = None
    if head and (before := head.summary.versions.get(draft.schema_version)):
        supersedes = listed_release(hub, dataset, head, draft.schema_version, before.newest).manifest.run_id
    finished = {"release": number_of(head) + 1, "published_at": datetime.now(UTC), "supersedes": supersedes}
    return draft.model_copy(update=finished)


def entries_back(hub: Hub, dataset: Dataset, head: Entry | None) -> Iterator[Entry]:
    """The log from `head` back to its start, each link checked."""
    while head:
        yield head
        if head.number == 1:
            return
        require_link(dataset, earlier := hub.entry(dataset, head.number - 1), head)
        head = earlier


def history(hub: Hub, dataset: Dataset, head: Entry | None = None) -> list[tuple[Release, Yanked | None]]:
    """Every release, newest first. This reads the whole log."""
    head = head or hub.state(dataset)
    releases = map(Release.of, entries_back(hub, dataset, head))
    return [(release, summary_of(head).yanked.get(release.number)) for release in releases if release]


def verified_chunks(hub: Hub, release: Release, name: str) -> Iterator[bytes]:
    """A file in chunks, which may be trusted only once the last has come without an error."""
    if name not in release.manifest.artifacts:
        raise NotOnHub(f"the manifest of {release} lists no {name}")
    chunks = hub.open(release.dataset, release.upload_id, name)
    yield from checked_chunks(chunks, release.manifest.artifacts[name], f"{name} of {release}")


def checked_chunks(chunks: Generator[bytes, None, None], expected: Artifact, what: str) -> Iterator[bytes]:
    """Passes the chunks on, and raises after the last unless they have the hash and size."""
    digest, size = hashlib.sha256(), 0
    with closing(chunks):
        for chunk in chunks:
            if (size := size + len(chunk)) > expected.bytes:
                break
            digest.update(chunk)
            yield chunk
    if (size, digest.hexdigest()) != (expected.bytes, expected.sha256):
        found = "more bytes" if size > expected.bytes else f"{size:,} bytes, sha256 {digest.hexdigest()}"
        raise DamagedHub(
            f"hash mismatch: {what} is not the file that its manifest describes",
            details=[f"expected {expected.bytes:,} bytes, sha256 {expected.sha256}", f"found {found}"],
            remedy=VERIFY,
        )


def read_artifact(hub: Hub, release: Release, name: str) -> bytes:
    return release.manifest.text().encode() if name == MANIFEST else b"".join(verified_chunks(hub, release, name))


def verify_artifact(hub: Hub, release: Release, name: str) -> None:
    for _ in verified_chunks(hub, release, name):
        pass


def artifact_of(path: Path) -> Artifact:
    """A local file's hash and size."""
    return Artifact(sha256=sha256_of(path), bytes=path.stat().st_size)
