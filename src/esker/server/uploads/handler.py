"""Uploads, commits and yanks on behalf of a user. Nothing that the user says is taken on trust."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from esker.config.limits import Limits
from esker.contract.heartbeat import Heartbeat
from esker.contract.log import UPLOAD_ID, Entry, Yank, number_of
from esker.contract.manifest import DATA, LINEAGE, SHA256, UPLOADED
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.backends.storage import StorageHub
from esker.hub.errors import NotOnHub, Overtaken
from esker.hub.protocol import Proposal
from esker.hub.releases import Release, newest_entry
from esker.hub.restore import is_copy_of
from esker.hub.server_api import Restoration, SourceQuery
from esker.server.accounts.access import Access
from esker.server.accounts.registry import Accounts
from esker.server.errors import BadUpload
from esker.server.uploads.inspector import Inspector
from esker.support.errors import AlreadyExists, LimitExceeded
from esker.support.events import Events
from esker.support.files import sha256_of

_LIMIT_KEYS = {DATA: "upload_parquet_bytes", LINEAGE: "upload_lineage_bytes"}


@dataclass(frozen=True)
class UploadHandler:
    """Each method takes the user's token, and checks it at the last moment before it changes anything."""

    hub: StorageHub
    accounts: Accounts
    access: Access
    inspector: Inspector
    limits: Limits

    def check_file(self, name: str, size: int) -> None:
        """Raises unless a release has a file of this name, and the size is within the server's limit."""
        if name not in UPLOADED:
            raise BadUpload(f"{name!r} is not one of a release's files: {', '.join(UPLOADED)}")
        self._check_size(name, size, _LIMIT_KEYS.get(name, "upload_other_bytes"))

    def check_source(self, name: str, size: int) -> None:
        """As `check_file`, for a file that a release keeps."""
        if not SHA256.fullmatch(name):
            raise BadUpload(f"{name!r} is not a SHA-256 in hex")
        self._check_size("a kept source", size, "upload_parquet_bytes")

    def _check_size(self, name: str, size: int, key: str) -> None:
        if size > (most := getattr(self.limits, key)):
            raise LimitExceeded(f"{name} is larger than this server's limit of {most:,} bytes", key)

    def begin(self, token: str, dataset: Dataset, sizes: dict[str, int]) -> str:
        user = self.access.member(token, dataset.owner).token.handle
        for name, size in sizes.items():
            self.check_file(name, size)
        self.hub.probe(dataset.owner)
        return self.accounts.begin_upload(dataset, user, number_of(self.hub.state(dataset)))

    def require_upload(self, token: str, dataset: Dataset, upload_id: str) -> int:
        """Raises unless the upload is this user's. Returns the length that the log had when it began."""
        user = self.access.member(token, dataset.owner).token.handle
        began = self.accounts.upload_began_after(dataset, user, upload_id) if UPLOAD_ID.fullmatch(upload_id) else None
        if began is None:
            raise NotOnHub(f"{user} has no such upload to {dataset}")
        return began

    def put(self, token: str, dataset: Dataset, upload_id: str, file: Path) -> None:
        self.require_upload(token, dataset, upload_id)
        # The hub takes a repeat of the same bytes for success, but a client is promised a 409.
        with self.hub.reading():
            there = [item.name for item in self.hub.store.list(layout.upload_folder(dataset, upload_id))]
        if file.name not in there:
            with suppress(FileExistsError):
                return self.hub.put(dataset, upload_id, file.name, file)
        raise AlreadyExists(f"{file.name} is already uploaded, and is never replaced")

    def missing_sources(self, token: str, dataset: Dataset, query: SourceQuery) -> list[str]:
        self.access.member(token, dataset.owner)
        for file in query.files:
            self.check_source(file.sha256, file.bytes)
        return self.hub.missing_sources(dataset, query.files, thorough=query.thorough)

    def put_source(self, token: str, dataset: Dataset, file: Path) -> None:
        self.access.member(token, dataset.owner)
        if sha256_of(file) != file.name:
            raise BadUpload(f"the file that was sent does not have the hash {file.name}")
        self.hub.put_source(dataset, file)

    def commit(self, token: str, dataset: Dataset, proposal: Proposal, events: Events) -> Entry:
        began, manifest = self.require_upload(token, dataset, proposal.upload_id), proposal.manifest
        if (manifest.owner, manifest.domain_id) != (dataset.owner, dataset.id):
            raise BadUpload(f"the manifest is that of {manifest.owner}/{manifest.domain_id}, not of {dataset}")
        if set(manifest.artifacts) != set(UPLOADED):
            raise BadUpload(f"the manifest must list exactly these artifacts: {', '.join(UPLOADED)}")
        # Two releases of one upload would share their files, and a purge of either would break the other.
        length = number_of(self.hub.state(dataset))
        for number in range(began + 1, length + 1):
            if (entry := self.hub.entry(dataset, number)) and entry.upload_id == proposal.upload_id:
                if number != proposal.after + 1:
                    raise AlreadyExists(f"this upload is already release {number} of {dataset}")
                return entry
        if proposal.after != length:
            raise Overtaken(f"the log of {dataset} has {length:,} entries, not {proposal.after:,}")
        profile = self.inspector.check(dataset, proposal.upload_id, manifest)
        signed = manifest.model_copy(update={"produced_by": self.access.member(token, dataset.owner).email})
        entry = self.hub.commit(dataset, proposal.model_copy(update={"manifest": signed}), events)
        if profile:
            with suppress(OSError):
                self.inspector.profiles.put(manifest, profile)
        return entry

    def yank(self, token: str, dataset: Dataset, yank: Yank, events: Events) -> Entry | None:
        actor = self.access.member(token, dataset.owner).email
        entry = self.hub.yank(dataset, yank, actor, events)
        # A profile holds sample rows, which may be what the purge is meant to remove.
        if yank.purge and (subject := self.hub.entry(dataset, yank.release)) and subject.manifest:
            self.inspector.profiles.delete(subject.manifest)
        return entry

    def write_heartbeat(self, token: str, dataset: Dataset, heartbeat: Heartbeat) -> None:
        self.access.member(token, dataset.owner)
        if heartbeat.version not in newest_entry(self.hub, dataset).summary.versions:
            raise NotOnHub(f"{dataset} has no version {heartbeat.version}")
        self.hub.write_heartbeat(dataset, heartbeat.model_copy(update={"checked_at": datetime.now(UTC)}))

    def repair_copies(self, token: str, dataset: Dataset, version: str, events: Events) -> None:
        self.access.member(token, dataset.owner)
        self.hub.require_no_loss(dataset, self.hub.state(dataset))
        self.hub.repair_copies(dataset, version, events)

    def require_release(self, token: str, dataset: Dataset, number: int) -> Release:
        self.access.member(token, dataset.owner)
        if not (release := Release.of(self.hub.entry(dataset, number))):
            raise NotOnHub(f"{dataset} has no release {number}")
        return release

    def restore_from_copies(self, token: str, dataset: Dataset, number: int, thorough: bool) -> Restoration:
        entry = self.require_release(token, dataset, number).entry
        return self.hub.restore_from_copies(dataset, entry, thorough=thorough)

    def restore_file(self, token: str, dataset: Dataset, number: int, file: Path) -> None:
        release = self.require_release(token, dataset, number)
        if not (artifact := release.manifest.artifacts.get(file.name)) or not is_copy_of(artifact, file):
            raise BadUpload(f"{file.name} does not have the hash and size that the manifest of {release} gives")
        self.hub.restore_file(dataset, release.entry, file.name, file)
