"""A hub in a local folder."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from esker.config.project import Project
from esker.hub.backends.storage import StorageHub
from esker.hub.store import CHUNK_BYTES, Advance, Store, StoreItem
from esker.support.files import flush_to_disk, replacing, temporary_name
from esker.support.stamps import BackgroundHashes


def connect(url: str, project: Project) -> StorageHub:
    return StorageHub(FolderStore(Path(url), project.settings.hub_single_writer), url)


class FolderStore(Store):
    remote = False
    folder: Path

    def __init__(self, folder: Path, single_writer: bool = False) -> None:
        self.folder, self.single_writer = folder, single_writer
        self._hashes = BackgroundHashes()

    def read(self, path: str) -> bytes | None:
        try:
            return self._full(path).read_bytes()
        except FileNotFoundError:
            return None

    def open(self, path: str) -> BinaryIO:
        return self._full(path).open("rb")

    def hash_ahead(self, paths: Iterable[str]) -> None:
        self._hashes = BackgroundHashes(map(self._full, paths))

    def known_sha256(self, path: str) -> str | None:
        return self._hashes.sha256(self._full(path))

    def list(self, folder: str) -> list[StoreItem]:
        items = []
        with suppress(FileNotFoundError), os.scandir(self._full(folder)) as found:
            for item in found:
                # An owner's folder may hold thousands of others, and every push lists it.
                if item.is_dir():
                    items.append(StoreItem(item.name, True, 0))
                    continue
                with suppress(FileNotFoundError):
                    items.append(StoreItem(item.name, False, item.stat().st_size))
        return items

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self._full(path).stat().st_mtime, UTC)

    def create(self, path: str, content: bytes) -> None:
        with self._creating(path) as file:
            file.write(content)

    def upload(self, path: str, file: Path, advance: Advance) -> None:
        with file.open("rb") as source, self._creating(path) as target:
            while chunk := source.read(CHUNK_BYTES):
                advance(target.write(chunk))

    def replace(self, path: str, content: bytes) -> None:
        with replacing(self._full(path)) as temporary:
            temporary.write_bytes(content)

    def overwrite(self, path: str, file: Path) -> None:
        with replacing(self._full(path)) as temporary:
            shutil.copyfile(file, temporary)

    def copy(self, source: str, path: str) -> None:
        # Not a hard link: someone who edits a plain copy must not damage the release.
        self.overwrite(path, self._full(source))

    def delete(self, path: str) -> None:
        target = self._full(path)
        if target.is_symlink() or not target.is_dir():
            target.unlink(missing_ok=True)
            return
        try:
            target.rmdir()
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise

    def probe_folder(self, folder: str) -> str:
        wanted = self._full(folder)
        return os.path.relpath(next(path for path in (wanted, *wanted.parents) if path.exists()), self.folder)

    def _full(self, path: str) -> Path:
        return Path(os.path.normpath(self.folder / path))

    @contextmanager
    def _creating(self, path: str) -> Iterator[BinaryIO]:
        """Opening with O_EXCL would let readers see half a file; a hard link appears whole, and only once."""
        target = self._full(path)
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
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                raise
            if not self.single_writer:
                raise NotImplementedError("its file system has no hard links") from error
            if target.exists():
                raise FileExistsError(target) from error
            temporary.replace(target)
