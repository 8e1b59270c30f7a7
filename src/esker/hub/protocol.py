"""What every hub can do. Its forms are StorageHub (a folder or fsspec), WebHub (a static site) and ServerHub."""

from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Protocol

from pydantic import NonNegativeInt

from esker.contract.log import Entry, UploadId, Yank
from esker.contract.manifest import Manifest
from esker.contract.references import Dataset
from esker.support.events import Events
from esker.support.models import Record


class Proposal(Record):
    """A request to commit an upload as the entry that follows entry `after` (0 for an empty log).

    The hub finishes the manifest: it sets `release`, `published_at` and `supersedes`, whatever they say here.
    """

    upload_id: UploadId
    after: NonNegativeInt
    manifest: Manifest
    force_major: bool = False


class Hub(Protocol):
    url: str
    """Fit to be shown: it holds no credentials."""

    def state(self, dataset: Dataset) -> Entry | None:
        """The newest entry of the log; None only if the hub says that there is none."""

    def entry(self, dataset: Dataset, number: int) -> Entry | None: ...

    def open(self, dataset: Dataset, upload_id: str, name: str) -> Generator[bytes, None, None]:
        """One of a release's five files, in pieces and not yet verified."""

    def datasets(self) -> list[Dataset]:
        """Every dataset, in order. One whose first push never finished may be among them."""

    def address(self, dataset: Dataset) -> str:
        """Where a person finds the dataset."""

    def handle(self) -> str | None:
        """Who is signed in; None on a hub without accounts."""

    def authenticate(self, owner: str) -> None:
        """Raises unless this user may publish as `owner` here. It writes nothing."""

    def probe(self, owner: str) -> None:
        """Raises unless the hub can be written safely. It leaves nothing behind."""

    def stage(self, dataset: Dataset, files: Mapping[str, Path], events: Events) -> str:
        """Upload the five files, durably, under a new upload id. No reader sees them yet."""

    def discard(self, dataset: Dataset, upload_id: str) -> None:
        """Drop an upload that will never be committed. What this fails to delete, hub.gc will."""

    def commit(self, dataset: Dataset, proposal: Proposal, events: Events) -> Entry:
        """Pass the gate, create the release's entry and refresh the plain copies.

        Repeating a proposal that was committed returns its entry. OutcomeUnknown and FailedAfterCommit aside, an error
        (such as Overtaken, UploadGone or Refused) means that nothing was committed.
        """

    def yank(self, dataset: Dataset, yank: Yank, actor: str, events: Events) -> Entry | None:
        """Returns None when the log already says so. A server takes the actor from the token."""

    def mend(self, dataset: Dataset, version: str, events: Events) -> None:
        """Bring the hint and the plain copies, above all `version`'s, in line with the log. A failure only warns."""
