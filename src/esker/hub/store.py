"""The file operations that a StorageHub needs from a folder or an object store."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

Advance = Callable[[int], None]
CHUNK_BYTES = 8 * 2**20


@dataclass(frozen=True)
class StoreItem:
    name: str
    is_folder: bool
    size: int


class Store(ABC):
    """Paths are relative to the hub's root. Every write is durable and whole: no reader sees part of a file.

    With `single_writer`, a store that cannot create exclusively checks that a file is absent before writing it.
    """

    # Whether a request that was given up on can still take effect.
    remote: bool
    # The root, if it is on this machine's disk.
    folder: Path | None = None
    # How the store may keep a file that was deleted.
    retention: str | None = None

    @abstractmethod
    def read(self, path: str) -> bytes | None: ...

    @abstractmethod
    def open(self, path: str) -> BinaryIO: ...

    @abstractmethod
    def list(self, folder: str) -> list[StoreItem]:
        """Empty for a folder that does not exist."""

    @abstractmethod
    def modified(self, path: str) -> datetime: ...

    @abstractmethod
    def create(self, path: str, content: bytes) -> None:
        """Raises FileExistsError if the file exists, and NotImplementedError if the store cannot tell."""

    @abstractmethod
    def upload(self, path: str, file: Path, advance: Advance) -> None:
        """As `create`, from a local file."""

    @abstractmethod
    def replace(self, path: str, content: bytes) -> None: ...

    @abstractmethod
    def overwrite(self, path: str, file: Path) -> None:
        """As `replace`, from a local file."""

    @abstractmethod
    def copy(self, source: str, path: str) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None:
        """A file, or a folder that is empty. One that is already gone is no error."""

    def delete_folder(self, folder: str) -> None:
        """A folder and the files in it."""
        if self.folder:
            # If the folder is a symbolic link, this removes it, and not the files that it points to.
            self.delete(folder)
        for item in self.list(folder):
            self.delete(f"{folder}/{item.name}")
        self.delete(folder)

    def hash_ahead(self, paths: Iterable[str]) -> None:  # noqa: B027
        """Says which files will be verified, so that a store on this machine can hash them meanwhile."""

    def known_sha256(self, path: str) -> str | None:
        """The hash of a file that was hashed ahead, and has not been written since."""
        return None

    def probe_folder(self, folder: str) -> str:
        """Where to try a write in order to learn whether `folder` can be written."""
        return folder
