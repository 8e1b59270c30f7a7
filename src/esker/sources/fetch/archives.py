"""Unpacks zip, tar and compressed files into scratch files. Names in an archive are never used as paths."""

import bz2
import errno
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from esker.formats.errors import UnreadableSource
from esker.formats.names import listed
from esker.formats.registry import COMPRESSED, FORMATS
from esker.sources.inputs import Fetched, Input, scratch_path, unchanged

_BLOCK_BYTES = 2**20
_SIGNATURES = {
    "gzip": rb"\x1f\x8b\x08",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "tar": rb".{257}ustar(\x0000|  \x00)",
}
_KIND = re.compile(b"|".join(b"(?P<%b>%b)" % (kind.encode(), mark) for kind, mark in _SIGNATURES.items()), re.DOTALL)


class _Inflating:
    """A zlib stream, which is what HTTP calls deflate."""

    def __init__(self, path: Path) -> None:
        self._file, self._inflater = path.open("rb"), zlib.decompressobj()
        self.close = self._file.close

    def read(self, size: int) -> bytes:
        while not self._inflater.eof:
            data = self._inflater.unconsumed_tail or self._file.read(_BLOCK_BYTES)
            if block := self._inflater.decompress(data, size):
                return block
            if not data:
                raise EOFError("it ends too early")
        return b""


OPENERS: dict[str, Callable[[Path], Any]] = {
    "gzip": gzip.open,
    "deflate": lambda path: closing(_Inflating(path)),
    "bz2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda path: pa.input_stream(str(path), compression="zstd"),
}
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, RuntimeError)
_ARCHIVE_NAME = re.compile(r"\.(zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)
_LITTER = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$|Thumbs\.db$)")


class ArchiveEntry(NamedTuple):
    name: str
    open: Callable[[], Any]
    is_symlink: bool = False


class MemberNeeded(UnreadableSource):
    def __init__(self, file: Input, what: str, names: list[str]) -> None:
        super().__init__(
            f"{file.label} {what}",
            details=[f"it holds {listed(names) or 'no files'}"],
            remedy="choose with `member` (--member for 'esker new'): a name, or a glob over whole names",
            where=file.reading.at("member"),
        )


def unpacked(file: Input) -> Iterator[Fetched]:
    """The file itself, or the files in it."""
    for inner in Unpacker(file).files(file, 0, chosen=False):
        yield inner if inner.path == file.path else replace(inner, packed=file.fetched)


@contextmanager
def _undamaged(file: Input, kind: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        raise file.error(f"cannot open this {kind} file: {error}", "it may be cut short; get it again") from error


class Unpacker:
    """Unpacks one fetched file, and holds the size of all that comes out of it to the limits."""

    def __init__(self, file: Input) -> None:
        self._file, self._member = file, file.options.member
        self._left = max(file.limits.compression_bytes, file.limits.compression_ratio * file.size)

    def copy(self, stream: Any) -> Path:
        target = scratch_path(self._file.reading)
        with target.open("wb") as unpacked, self._file.events.progress(f"unpacking {self._file.label}") as advance:
            while block := stream.read(_BLOCK_BYTES):
                self._left -= len(block)
                if self._left < 0:
                    raise self._file.over_limit("the number of times that it grows when unpacked", "compression_ratio")
                advance(unpacked.write(block))
        return target

    def files(self, file: Input, layers: int, chosen: bool) -> Iterator[Fetched]:
        fetched = file.fetched
        kind = _kind_of(fetched.path)
        if kind == "zip" and _is_one_file(file, None if chosen else self._member):
            kind = None
        if not kind:
            if self._member and not chosen and not file.overridden and not file.is_allowed_empty:
                raise file.error("it is not a zip or tar file, so it has no members", "remove `member`", "member")
            yield fetched
        elif layers >= file.limits.compression_layers:
            raise file.over_limit("the number of archives inside one another", "compression_layers")
        elif fetched.stamp:
            # What is unpacked is a copy, so the archive need only hold still until then.
            with unchanged(fetched.stamp, fetched.label):
                yield from self.files(file.with_file(replace(fetched, stamp=None)), layers, chosen)
        elif kind in _LISTERS:
            yield from self._members(file, kind, layers, chosen)
        else:
            with _undamaged(file, kind), OPENERS[kind](fetched.path) as stream:
                path = self.copy(stream)
            inner = replace(fetched, path=path, name=COMPRESSED.sub("", fetched.name))
            # A compressed tar is one layer, as a zip is.
            yield from self.files(file.with_file(inner), layers + (_kind_of(path) != "tar"), chosen)

    def _members(self, file: Input, kind: str, layers: int, chosen: bool) -> Iterator[Fetched]:
        fetched = file.fetched
        with _undamaged(file, kind), _LISTERS[kind](file) as listing:
            entries = sorted((each for each in listing if not _LITTER.search(each.name)), key=lambda each: each.name)
            names = [entry.name for entry in entries]
            picked = self._picked(entries)
            must_match = self._member and not chosen
            if not picked and (len(entries) != 1 or (must_match and not _ARCHIVE_NAME.search(names[0]))):
                what = f"has no member {self._member!r}" if self._member else f"holds {len(entries):,} files"
                raise MemberNeeded(file, what, names)
            for entry in picked or entries:
                with entry.open() as stream:
                    path = self.copy(stream)
                suffix = f"!{entry.name}"
                inner = replace(fetched, path=path, name=entry.name, content_type="")
                inner = replace(inner, label=fetched.label + suffix, address=fetched.address + suffix)
                yield from self.files(file.with_file(inner), layers + 1, chosen or bool(picked))

    def _picked(self, entries: list[ArchiveEntry]) -> list[ArchiveEntry]:
        if not (member := self._member):
            return []
        spellings = (member, member.removeprefix("./"))
        literal = [entry for entry in entries if entry.name in spellings]
        # A symbolic link and its target would give the same rows twice.
        files = (entry for entry in entries if not entry.is_symlink)
        return literal or [entry for entry in files if any(fnmatchcase(entry.name, glob) for glob in spellings)]


def _kind_of(path: Path) -> str | None:
    with path.open("rb") as stream:
        found = _KIND.match(stream.read(512))
    return found.lastgroup if found else None


def _is_one_file(file: Input, member: str | None) -> bool:
    """Whether a zip is a format's own container, as a workbook is, and no part of it is asked for by name."""
    with _undamaged(file, "zip"), zipfile.ZipFile(file.path) as archive:
        names = archive.namelist()
    return member not in names and any(spec.sniff_zip(names) for spec in FORMATS.values() if spec.sniff_zip)


@contextmanager
def _zip_entries(file: Input) -> Iterator[list[ArchiveEntry]]:
    with zipfile.ZipFile(file.path) as archive:
        entries = archive.infolist()
        if len(entries) > file.limits.archive_members:
            raise file.over_limit("the number of files in it", "archive_members")
        yield [ArchiveEntry(entry.filename, partial(archive.open, entry)) for entry in entries if not entry.is_dir()]


@contextmanager
def _tar_entries(file: Input) -> Iterator[list[ArchiveEntry]]:
    """Its files and links. Of those with one name the last counts, as it does for tar."""

    def opened(entry: tarfile.TarInfo) -> Any:
        # tarfile follows a link within the archive, never onto the disk.
        with suppress(KeyError, RecursionError):
            if stream := archive.extractfile(entry):
                return stream
        what = f"its member {entry.name!r} is a link to {entry.linkname!r}, which is no file in it"
        raise file.error(what, "name another with `member`", "member")

    with file.path.open("rb") as raw, tarfile.open(fileobj=raw, mode="r:", errors="replace") as archive:
        entries = list(islice(archive, file.limits.archive_members + 1))
        if len(entries) > file.limits.archive_members:
            raise file.over_limit("the number of files in it", "archive_members")
        # tarfile takes a cut or damaged header for the end, which is a block of zeros.
        raw.seek(archive.offset)
        if raw.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it ends too early")
        latest = {each.name.removeprefix("./"): each for each in entries if each.isfile() or each.linkname}
        yield [ArchiveEntry(name, partial(opened, entry), entry.issym()) for name, entry in latest.items()]


_LISTERS = {"zip": _zip_entries, "tar": _tar_entries}
