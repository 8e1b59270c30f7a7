"""A hub on any fsspec filesystem: S3, GCS, Azure and others."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, cast

import fsspec
from fsspec.callbacks import Callback
from fsspec.implementations.local import LocalFileSystem

from esker.config.addresses import extra_for, scheme_of
from esker.config.project import Project
from esker.hub.backends.folder import FolderStore
from esker.hub.backends.storage import StorageHub
from esker.hub.commit import causes
from esker.hub.store import CHUNK_BYTES, Advance, Store, StoreItem
from esker.support.errors import MissingExtra, PermanentError
from esker.support.masking import mask_address

_NO_BUCKET = re.compile(r"NoSuchBucket|ContainerNotFound|specified (bucket|container) does not exist")


class BadHubAddress(PermanentError):
    """fsspec cannot open the address with these options."""


def connect(url: str, project: Project) -> StorageHub:
    # Options for one kind of store mean nothing to another.
    configured = scheme_of(project.settings.hub)
    options = project.setting("hub_options") if configured in ("", scheme_of(url)) or "{" in configured else {}
    try:
        # A cached listing would hide entries that others commit.
        fs, root = fsspec.url_to_fs(url, **{**options, "use_listings_cache": False})
    except ImportError as error:
        if extra := extra_for(url):
            raise MissingExtra(f"a hub on {scheme_of(url)}://", extra.name) from error
        raise BadHubAddress(f"{url}: {error}") from error
    except (TypeError, ValueError) as error:
        raise BadHubAddress(f"{url}: {error}", remedy="check hub and hub_options in esker.yaml") from error
    single_writer, is_local = project.settings.hub_single_writer, isinstance(fs, LocalFileSystem)
    store = FolderStore(Path(root), single_writer) if is_local else FsspecStore(fs, root, single_writer)
    return StorageHub(store, mask_address(url).rstrip("/"))


class FsspecStore(Store):
    remote = True

    def __init__(self, fs: fsspec.AbstractFileSystem, root: str, single_writer: bool = False) -> None:
        self.fs, self.root, self.single_writer = fs, root.rstrip("/"), single_writer

    def read(self, path: str) -> bytes | None:
        with _absence_allowed():
            return cast(bytes, self.fs.cat_file(self._full(path)))
        return None

    def open(self, path: str) -> BinaryIO:
        return cast(BinaryIO, self.fs.open(self._full(path), "rb", block_size=CHUNK_BYTES))

    def list(self, folder: str) -> list[StoreItem]:
        prefix = self._full(folder).strip("/")
        with _absence_allowed():
            return [
                StoreItem(item["name"].rstrip("/").rpartition("/")[2], item["type"] == "directory", item["size"] or 0)
                for item in self.fs.ls(self._full(folder), detail=True)
                if item["name"].strip("/") != prefix
            ]
        return []

    def modified(self, path: str) -> datetime:
        return cast(datetime, self.fs.modified(self._full(path))).astimezone(UTC)

    def create(self, path: str, content: bytes) -> None:
        self.fs.pipe_file(self._writable(path), content, **self._only_if_absent(path))

    def upload(self, path: str, file: Path, advance: Advance) -> None:
        progress = _UploadProgress(advance)
        self.fs.put_file(str(file), self._writable(path), callback=progress, **self._only_if_absent(path))

    def replace(self, path: str, content: bytes) -> None:
        self.fs.pipe_file(self._writable(path), content)

    def copy(self, source: str, path: str) -> None:
        try:
            self.fs.cp_file(self._full(source), self._writable(path))
        except NotImplementedError:
            with self.open(source) as original, self.fs.open(self._full(path), "wb") as copy:
                shutil.copyfileobj(original, copy, CHUNK_BYTES)

    def delete(self, path: str) -> None:
        with _absence_allowed():
            if self.fs.async_impl or not self.fs.isdir(self._full(path)):
                self.fs.rm_file(self._full(path))
            elif not self.list(path):
                self.fs.rmdir(self._full(path))

    def _full(self, path: str) -> str:
        return f"{self.root}/{path.strip('/')}".rstrip("/")

    def _writable(self, path: str) -> str:
        # Object stores, which fsspec drives asynchronously, have no folders: asking for one would create a bucket.
        if not self.fs.async_impl:
            with suppress(FileExistsError):
                self.fs.makedirs(self._full(path).rpartition("/")[0], exist_ok=True)
        return self._full(path)

    def _only_if_absent(self, path: str) -> dict[str, str]:
        if not self.single_writer:
            return {"mode": "create"}
        with _absence_allowed():
            self.fs.info(self._full(path))
            raise FileExistsError(path)
        return {}


@contextmanager
def _absence_allowed() -> Iterator[None]:
    """fsspec reports a missing bucket as a missing file, but a hub that is not there is not an empty hub."""
    try:
        yield
    except FileNotFoundError as error:
        if any(_NO_BUCKET.search(str(cause)) for cause in causes(error)):
            raise OSError(str(error)) from error


class _UploadProgress(Callback):  # type: ignore[misc]
    def __init__(self, advance: Advance) -> None:
        super().__init__()
        self._advance = advance

    def relative_update(self, inc: int = 1) -> None:
        self._advance(inc)
