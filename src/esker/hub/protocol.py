"""The base class of every hub backend, and the request that commits a release."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from pydantic import NonNegativeInt

from esker.config.project import Project, find_project
from esker.contract.heartbeat import Heartbeat
from esker.contract.log import Entry, UploadId, Yank, summary_of
from esker.contract.manifest import Artifact, Manifest
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.errors import HubUnreachable, Refused, StoreFailed
from esker.hub.log import LogReader
from esker.hub.lost_entries import listed_signs_of_loss, lost_entry, signs_of_loss
from esker.hub.server_api import Identity, Restoration
from esker.hub.store import Store
from esker.support.errors import EskerError, explain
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


class Hub(LogReader):
    """A place that datasets are published to and read from.

    `read`, `stream` and `datasets` make a hub that can be read, as a static site can. One that can be published to also
    overrides `authenticate`, `probe`, `stage`, `commit`, `yank`, `write_heartbeat`, `repair_copies`,
    `restore_from_copies`, `restore_file`, `missing_sources` and `put_source`.
    """

    # Without credentials, so that it can be shown.
    url: str
    # The hub's files, if they can be listed and written directly.
    store: Store | None = None
    # Where archives are unpacked, if not beside the reader's cache.
    scratch: Path | None = None

    @cached_property
    def project(self) -> Project:
        """The project that opened the hub, whose memory limit holds for work on archives."""
        return find_project(required=False)

    @property
    def folder(self) -> Path | None:
        """The hub's root, if it is on this machine's disk."""
        return self.store.folder if self.store else None

    @abstractmethod
    def stream(self, path: str) -> Generator[bytes, None, None]:
        """A file of the hub, in chunks and not yet verified. Raises DamagedHub if it is absent."""

    def open(self, dataset: Dataset, upload_id: str, name: str) -> Generator[bytes, None, None]:
        """One of a release's five files, as `stream` gives it."""
        return self.stream(layout.upload_path(dataset, upload_id, name))

    @abstractmethod
    def datasets(self) -> list[Dataset]:
        """Every dataset, in order. One whose first push never finished may be among them."""

    def signs_of_loss(self, dataset: Dataset, head: Entry | None, versions: Iterable[str] | None = None) -> list[str]:
        """The paths that show that entries after `head` are lost. With `versions` it takes only a few reads."""
        if versions is None and self.store:
            with self.reading():
                return listed_signs_of_loss(self, self.store, dataset, head)
        return signs_of_loss(self, dataset, head, summary_of(head).versions if versions is None else versions)

    def require_no_loss(self, dataset: Dataset, head: Entry | None) -> None:
        """A writer must neither give a lost entry's number to another, nor overwrite the signs of the loss."""
        if signs := self.signs_of_loss(dataset, head):
            raise lost_entry(dataset, head, signs, "run 'esker hub.repair' on the hub's store to see what can be done")

    def signed_in_as(self) -> Identity | None:
        """The user; None on a hub without accounts. Raises NotSignedIn if there is no token."""
        return None

    def handle(self) -> str | None:
        """The handle that the signed-in user publishes as by default, if anyone is signed in."""
        return None

    def authenticate(self, owner: str) -> None:
        """Raises unless this user may publish as `owner` here. It writes nothing."""
        raise self._read_only()

    def probe(self, owner: str) -> None:
        """Raises unless the hub can be written safely. It leaves nothing behind."""
        raise self._read_only()

    def stage(self, dataset: Dataset, files: Mapping[str, Path], events: Events) -> str:
        """Upload the five files, durably, under a new upload id. No reader sees them yet."""
        raise self._read_only()

    def missing_sources(self, dataset: Dataset, files: Sequence[Artifact], *, thorough: bool = False) -> list[str]:
        """The hashes of the kept files that the hub lacks. Unless `thorough`, each is judged by its size."""
        raise self._read_only()

    def put_source(self, dataset: Dataset, file: Path) -> None:
        """Store a file that a release is to keep. It is named by its SHA-256."""
        raise self._read_only()

    def discard(self, dataset: Dataset, upload_id: str) -> None:
        """Delete an upload that will never be committed. Whatever is left, hub.gc deletes."""

    def commit(self, dataset: Dataset, proposal: Proposal, events: Events) -> Entry:
        """Pass the compatibility check, create the release's entry and refresh the plain copies.

        Repeating a proposal that was committed returns its entry. OutcomeUnknown and FailedAfterCommit aside, an error
        (such as Overtaken, UploadGone or Refused) means that nothing was committed.
        """
        raise self._read_only()

    def yank(self, dataset: Dataset, yank: Yank, actor: str, events: Events) -> Entry | None:
        """Commit a yank, or return None if the log already has it. A server takes the actor from the token."""
        raise self._read_only()

    def append(self, dataset: Dataset, entry: Entry, follow_up: Callable[[], object]) -> Entry:
        """Commit an entry, then run `follow_up`. Only a hub with a store can."""
        raise self._read_only()

    def write_heartbeat(self, dataset: Dataset, heartbeat: Heartbeat) -> None:
        """Replace the dataset's heartbeat."""
        raise self._read_only()

    def repair_copies(self, dataset: Dataset, version: str, events: Events) -> None:
        """Rebuild head.json and the plain copies, above all `version`'s, from the log. A failure only warns."""
        raise self._read_only()

    def restore_from_copies(self, dataset: Dataset, entry: Entry, *, thorough: bool = False) -> Restoration:
        """Check a release's files, and restore the damaged ones from the hub's other files.

        Unless `thorough`, a large file in a bucket is judged by its size and time.
        """
        raise self._read_only()

    def restore_file(self, dataset: Dataset, entry: Entry, name: str, file: Path) -> None:
        """Replace one file of a release with a local file that has its hash."""
        raise self._read_only()

    def _read_only(self) -> Refused:
        return Refused(
            f"{self.url} is a static site, so it is read-only",
            remedy="set hub to the folder or store that the site is served from, or to a hub server",
        )

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Reports a storage library's errors as HubUnreachable."""
        try:
            yield
        except EskerError:
            raise
        except Exception as error:
            message = f"{self.url} cannot be read: {explain(error).message}"
            raise HubUnreachable(message, remedy="check the hub's address and hub_options") from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Reports a storage library's errors as StoreFailed."""
        try:
            yield
        except (EskerError, FileExistsError):
            raise
        except Exception as error:
            raise StoreFailed(f"{self.url} cannot be written: {explain(error).message}") from error
