"""Files in object stores and whatever else fsspec reaches."""

import errno
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from esker.config.addresses import extra_for, scheme_of
from esker.formats.errors import FetchError
from esker.sources.chunks import Reading
from esker.support.errors import ConfigError, EskerError, MissingExtra
from esker.support.events import Events
from esker.support.masking import is_secret_name, mask_address, remember
from esker.support.waiting import LISTING_TIMEOUTS, STORE_START_SECONDS, WAIT_LONGER, Overdue, Watchdog

T = TypeVar("T")
_BLOCK_BYTES = 8 * 2**20
# The details, in the words of various stores, that change when a file is overwritten.
_VERSION_KEYS = ("size", "ETag", "etag", "generation", "mtime", "modify", "last_modified", "created")


def _filesystem(reading: Reading, url: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    options = reading.scope.render_all(reading.source.storage_options, reading.at("storage_options"))
    for name, value in options.items():
        if is_secret_name(name) and isinstance(value, str):
            remember(value)
    protocol = scheme_of(url)
    try:
        filesystem, path = url_to_fs(url, **options)
    except ImportError as error:
        if extra := extra_for(url):
            raise MissingExtra(f"reading {protocol}:// addresses", extra.name) from error
        raise ConfigError(f"cannot read {protocol}:// addresses: {error}", where=reading.at("url")) from error
    except ValueError as error:
        raise ConfigError(f"cannot read {mask_address(url)}: {error}", where=reading.at("url")) from error
    filesystem.invalidate_cache()
    return filesystem, path


def _watched(reading: Reading, url: str, work: Callable[[Watchdog], T]) -> T:
    """The result of some work on a store, whose library may have no timeouts. Its errors are explained."""
    watchdog = Watchdog(reading.project.timeouts.seconds + STORE_START_SECONDS)
    try:
        return watchdog.run(lambda: work(watchdog))
    except Exception as error:
        if isinstance(error, EskerError) or (isinstance(error, OSError) and error.errno == errno.ENOSPC):
            raise
        message = f"cannot read {mask_address(url)}: {type(error).__name__}: {error}"
        remedy = WAIT_LONGER if isinstance(error, Overdue) else "check the address and storage_options"
        raise FetchError(message, remedy=remedy, where=reading.at("url")) from error


def matches(reading: Reading, url: str) -> list[str]:
    """The paths in the store that an address or glob matches."""

    def find(watchdog: Watchdog) -> list[str]:
        filesystem, path = _filesystem(reading, url)
        if filesystem.isfile(path):
            return [path]
        watchdog.allow(LISTING_TIMEOUTS * reading.project.timeouts.seconds)
        return sorted(name for name, info in filesystem.glob(path, detail=True).items() if info["type"] == "file")

    if names := _watched(reading, url, find):
        return names
    raise FetchError(f"no file matches {mask_address(url)}", where=reading.at("url"))


def _version(filesystem: Any, path: str) -> dict[str, Any]:
    filesystem.invalidate_cache()
    details = filesystem.info(path)
    return {key: details.get(key) for key in _VERSION_KEYS}


def download(reading: Reading, events: Events, url: str, path: str, target: Path) -> str:
    """Copies one of the matches of `url`, and returns its own URL."""

    def copy(watchdog: Watchdog) -> str:
        filesystem, pattern = _filesystem(reading, url)
        version = _version(filesystem, path)
        size = version["size"]
        progress = events.progress(f"fetching {path.rpartition('/')[2]}", size)
        block_seconds = reading.project.timeouts.for_block(min(size or _BLOCK_BYTES, _BLOCK_BYTES))
        watchdog.allow(block_seconds)
        with (
            filesystem.open(path, "rb", block_size=_BLOCK_BYTES) as stream,
            target.open("wb") as file,
            progress as advance,
        ):
            while block := stream.read(_BLOCK_BYTES):
                watchdog.allow(block_seconds)
                advance(file.write(block))
        if _version(filesystem, path) != version:
            what = f"{mask_address(url)}: {path.rpartition('/')[2]} changed while it was being fetched"
            raise FetchError(what, remedy="run again once it is written", where=reading.at("url"))
        if size is not None and target.stat().st_size < size:
            raise OSError(f"only {target.stat().st_size:,} of {size:,} bytes came")
        return url.replace(pattern.lstrip("/"), path.lstrip("/"), 1)

    return _watched(reading, url, copy)
