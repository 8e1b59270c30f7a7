"""Unpacks zip and compressed files into scratch files. Names in an archive are never used as paths."""

import bz2
import errno
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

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
DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError, RuntimeError)
_LITTER = re.compile(r"(^|/)(__MACOSX/|\._|\.DS_Store$|Thumbs\.db$)")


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
    return Unpacker(file).files(file, 0, chosen=False)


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
        with fetched.path.open("rb") as stream:
            found = _KIND.match(stream.read(512))
        kind = found.lastgroup if found else None
        if kind == "tar":
            raise file.error("tar archives are not read", "use a zip file, or the file itself")
        if kind == "zip" and _is_one_file(file):
            kind = None
        if not kind:
            if self._member and not chosen and not file.overridden:
                raise file.error("it is not a zip file, so it has no members", "remove `member`", "member")
            yield fetched
        elif layers >= file.limits.compression_layers:
            raise file.over_limit("the number of archives inside one another", "compression_layers")
        elif fetched.stamp:
            # What is unpacked is a copy, so the archive need only hold still until then.
            with unchanged(fetched.stamp, fetched.label):
                yield from self.files(file.with_file(replace(fetched, stamp=None)), layers, chosen)
        elif kind == "zip":
            yield from self._members(file, layers, chosen)
        else:
            with _undamaged(file, kind), OPENERS[kind](fetched.path) as stream:
                path = self.copy(stream)
            inner = replace(fetched, path=path, name=COMPRESSED.sub("", fetched.name))
            yield from self.files(file.with_file(inner), layers + 1, chosen)

    def _members(self, file: Input, layers: int, chosen: bool) -> Iterator[Fetched]:
        fetched = file.fetched
        with _undamaged(file, "zip"), zipfile.ZipFile(fetched.path) as archive:
            if len(archive.infolist()) > file.limits.archive_members:
                raise file.over_limit("the number of files in it", "archive_members")
            entries = [entry for entry in archive.infolist() if not (entry.is_dir() or _LITTER.search(entry.filename))]
            entries.sort(key=lambda entry: entry.filename)
            names = [entry.filename for entry in entries]
            picked = self._picked(entries)
            must_match = self._member and not chosen
            if not picked and (len(entries) != 1 or (must_match and not names[0].lower().endswith(".zip"))):
                what = f"has no member {self._member!r}" if self._member else f"holds {len(entries):,} files"
                raise MemberNeeded(file, what, names)
            for entry in picked or entries:
                with archive.open(entry) as stream:
                    path = self.copy(stream)
                suffix = f"!{entry.filename}"
                inner = replace(fetched, path=path, name=entry.filename, content_type="")
                inner = replace(inner, label=fetched.label + suffix, address=fetched.address + suffix)
                yield from self.files(file.with_file(inner), layers + 1, chosen or bool(picked))

    def _picked(self, entries: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
        if not (member := self._member):
            return []
        literal = [entry for entry in entries if entry.filename == member]
        return literal or [entry for entry in entries if fnmatchcase(entry.filename, member)]


def _is_one_file(file: Input) -> bool:
    """Whether a zip is a format's own container, as a workbook is, and not an archive."""
    with _undamaged(file, "zip"), zipfile.ZipFile(file.path) as archive:
        names = archive.namelist()
    return any(spec.sniff_zip(names) for spec in FORMATS.values() if spec.sniff_zip)
