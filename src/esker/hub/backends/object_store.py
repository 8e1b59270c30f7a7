"""A hub on any fsspec filesystem: S3, GCS, Azure and others."""

import errno
import inspect
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO, cast

import fsspec
from fsspec.callbacks import Callback
from fsspec.implementations.local import LocalFileSystem

from esker.config.addresses import extra_for, scheme_of
from esker.config.project import Project
from esker.hub.backends.folder import FolderStore
from esker.hub.backends.storage import StorageHub
from esker.hub.backends.watched_filesystem import WatchedFilesystem
from esker.hub.commit import causes
from esker.hub.store import CHUNK_BYTES, Advance, Store, StoreItem
from esker.support.errors import MissingExtra, PermanentError
from esker.support.masking import mask_address

_NO_BUCKET = re.compile(r"NoSuchBucket|ContainerNotFound|specified (bucket|container) does not exist")
_GCS, _AZURE = {"gs", "gcs"}, {"abfs", "abfss", "az"}
_VERSIONED = "a bucket with versioning or soft delete keeps deleted files until their old versions are removed"
_GCS_DEFAULT = ", and Google Cloud Storage keeps them for seven days by default"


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
    watched = WatchedFilesystem(fs, project.timeouts)
    store = FolderStore(Path(root), single_writer) if is_local else FsspecStore(watched, root, single_writer)
    return StorageHub(store, mask_address(url).rstrip("/"))


class FsspecStore(Store):
    remote = True

    def __init__(self, fs: fsspec.AbstractFileSystem, root: str, single_writer: bool = False) -> None:
        self.fs, self.root, self.single_writer = fs, root.rstrip("/"), single_writer
        protocols = {fs.protocol} if isinstance(fs.protocol, str) else set(fs.protocol)
        self.retention = _VERSIONED + (_GCS_DEFAULT if protocols & _GCS else "")
        # gcsfs and adlfs can raise the same error for a missing bucket as for a missing file.
        self._bucket_is_in_doubt = bool(protocols & (_GCS | _AZURE))
        self._read_options = _s3_read_options() if "s3" in protocols else {}

    def read(self, path: str) -> bytes | None:
        with self._absence_allowed():
            content = cast(bytes, self.fs.cat_file(self._full(path), **self._read_options))
            self._bucket_is_in_doubt = False
            return content
        return None

    def open(self, path: str) -> BinaryIO:
        return cast(BinaryIO, self.fs.open(self._full(path), "rb", block_size=CHUNK_BYTES))

    def list(self, folder: str) -> list[StoreItem]:
        prefix = self._full(folder).strip("/")
        with self._absence_allowed():
            return [
                StoreItem(item["name"].rstrip("/").rpartition("/")[2], item["type"] == "directory", item["size"] or 0)
                for item in self.fs.ls(self._full(folder), detail=True)
                if item["name"].strip("/") != prefix
            ]
        return []

    def modified(self, path: str) -> datetime:
        return cast(datetime, self.fs.modified(self._full(path))).astimezone(UTC)

    def create(self, path: str, content: bytes) -> None:
        with _conditional_write(path):
            self.fs.pipe_file(self._writable(path), content, **self._only_if_absent(path))

    def upload(self, path: str, file: Path, advance: Advance) -> None:
        progress = _UploadProgress(advance)
        with _conditional_write(path):
            self.fs.put_file(str(file), self._writable(path), callback=progress, **self._only_if_absent(path))

    def replace(self, path: str, content: bytes) -> None:
        self.fs.pipe_file(self._writable(path), content)

    def overwrite(self, path: str, file: Path) -> None:
        self.fs.put_file(str(file), self._writable(path))

    def copy(self, source: str, path: str) -> None:
        try:
            self.fs.cp_file(self._full(source), self._writable(path))
        except NotImplementedError:
            with self.open(source) as original, self.fs.open(self._full(path), "wb") as copy:
                shutil.copyfileobj(original, copy, CHUNK_BYTES)

    def delete(self, path: str) -> None:
        with self._absence_allowed():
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
        with self._absence_allowed():
            self.fs.info(self._full(path))
            raise FileExistsError(path)
        return {}

    @contextmanager
    def _absence_allowed(self) -> Iterator[None]:
        """fsspec reports a missing bucket as a missing file, but a hub that is not there is not an empty hub."""
        try:
            yield
        except FileNotFoundError as error:
            if any(_NO_BUCKET.search(str(cause)) for cause in causes(error)):
                raise OSError(str(error)) from error
            if self._bucket_is_in_doubt:
                self._require_bucket()

    def _require_bucket(self) -> None:
        bucket = self.root.lstrip("/").partition("/")[0]
        try:
            self.fs.ls(bucket)
        except FileNotFoundError as error:
            raise OSError(f"there is no bucket or container named {bucket!r}") from error
        except Exception:
            # Credentials that may not list the bucket's top level can still be good for the hub.
            pass
        self._bucket_is_in_doubt = False


def _s3_read_options() -> dict[str, int]:
    """To fetch in parallel, newer versions of s3fs first ask for a file's size, and list a missing file as a folder."""
    from s3fs import S3FileSystem

    return {"max_concurrency": 1} if "max_concurrency" in inspect.signature(S3FileSystem._cat_file).parameters else {}


@contextmanager
def _conditional_write(path: str) -> Iterator[None]:
    """Gives S3's refusals the classes that Store promises. s3fs knows "it exists" only in Amazon's own wording."""
    try:
        yield
    except OSError as error:
        response = getattr(error.__cause__, "response", None)
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(response, dict) else None
        if status == HTTPStatus.PRECONDITION_FAILED:
            raise FileExistsError(path) from error
        if status == HTTPStatus.NOT_IMPLEMENTED or error.errno == errno.ENOSYS:
            raise NotImplementedError("it has no conditional writes (it answers 501)") from error
        raise


class _UploadProgress(Callback):  # type: ignore[misc]
    def __init__(self, advance: Advance) -> None:
        super().__init__()
        self._advance = advance

    def relative_update(self, inc: int = 1) -> None:
        self._advance(inc)
