"""The few file operations that a storage hub needs, and their form for a local folder."""

import errno
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from esker.support.files import flush_to_disk, replacing

Advance = Callable[[int], None]
PIECE_BYTES = 8 * 2**20
# What a killed writer leaves behind, for hub.gc.
TEMPORARY = re.compile(r"\..+\.[0-9a-f]{12}\.tmp")


def temporary_name(name: str) -> str:
    return f".{name}.{uuid.uuid4().hex[:12]}.tmp"


@dataclass(frozen=True)
class StoreItem:
    name: str
    is_folder: bool
    size: int


class Store(ABC):
    """Paths are relative to the hub's root. Every write is durable and whole: no reader sees part of a file.

    With `single_writer`, a store that cannot create exclusively looks before it writes instead.
    """

    # Whether a request that was given up on can still take effect.
    remote: bool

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
        """Fails if the file exists, though not always with FileExistsError."""

    @abstractmethod
    def upload(self, path: str, file: Path, advance: Advance) -> None:
        """As `create`, from a local file."""

    @abstractmethod
    def replace(self, path: str, content: bytes) -> None: ...

    @abstractmethod
    def copy(self, source: str, path: str) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None:
        """A file, or a folder that is empty. One that is already gone is no error."""

    def probe_folder(self, folder: str) -> str:
        """Where to try a write in order to learn whether `folder` can be written."""
        return folder


class FolderStore(Store):
    remote = False

    def __init__(self, root: Path, single_writer: bool = False) -> None:
        self.root, self.single_writer = root, single_writer

    def read(self, path: str) -> bytes | None:
        try:
            return self._at(path).read_bytes()
        except FileNotFoundError:
            return None

    def open(self, path: str) -> BinaryIO:
        return self._at(path).open("rb")

    def list(self, folder: str) -> list[StoreItem]:
        items = []
        with suppress(FileNotFoundError), os.scandir(self._at(folder)) as found:
            for item in found:
                with suppress(FileNotFoundError):
                    items.append(StoreItem(item.name, item.is_dir(), item.stat().st_size))
        return items

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self._at(path).stat().st_mtime, UTC)

    def create(self, path: str, content: bytes) -> None:
        with self._creating(path) as file:
            file.write(content)

    def upload(self, path: str, file: Path, advance: Advance) -> None:
        with file.open("rb") as source, self._creating(path) as target:
            while piece := source.read(PIECE_BYTES):
                advance(target.write(piece))

    def replace(self, path: str, content: bytes) -> None:
        with replacing(self._at(path)) as temporary:
            temporary.write_bytes(content)

    def copy(self, source: str, path: str) -> None:
        # Not a hard link: someone who edits a plain copy must not damage the release.
        with replacing(self._at(path)) as temporary:
            shutil.copyfile(self._at(source), temporary)

    def delete(self, path: str) -> None:
        target = self._at(path)
        if target.is_symlink() or not target.is_dir():
            target.unlink(missing_ok=True)
            return
        try:
            target.rmdir()
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise

    def probe_folder(self, folder: str) -> str:
        wanted = self._at(folder)
        return os.path.relpath(next(path for path in (wanted, *wanted.parents) if path.exists()), self.root)

    def _at(self, path: str) -> Path:
        return Path(os.path.normpath(self.root / path))

    @contextmanager
    def _creating(self, path: str) -> Iterator[BinaryIO]:
        """Opening with O_EXCL would let readers see half a file; a hard link appears whole, and only once."""
        target = self._at(path)
        new_folders = [folder for folder in target.parents if not folder.exists()]
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(temporary_name(target.name))
        try:
            with temporary.open("xb") as file:
                yield file
            flush_to_disk(temporary)
            self._link(temporary, target)
            for made in (target, *new_folders):
                flush_to_disk(made.parent)
        finally:
            temporary.unlink(missing_ok=True)

    def _link(self, temporary: Path, target: Path) -> None:
        try:
            os.link(temporary, target)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS) or target.exists():
                raise
            if not self.single_writer:
                raise NotImplementedError("its file system has no hard links") from error
            temporary.replace(target)
