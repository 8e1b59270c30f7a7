"""Keeps a pipeline's secrets out of the fetched bytes that are stored, since a source may echo them."""

import mmap
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from esker.build.secret_search import matches_anywhere
from esker.support.batches import read_batches
from esker.support.errors import PermanentError
from esker.support.masking import Secrets

_BLOCK_BYTES = 4 * 2**20
# Longer than any secret, however it is escaped.
_OVERLAP_BYTES = 2**16


class SecretInSource(PermanentError):
    def __init__(self, label: str) -> None:
        super().__init__(
            f"{label} holds one of the pipeline's secrets, which cannot be masked in a file of its kind",
            remedy="have the source leave it out, or turn keep_source off",
        )


def withhold(path: Path, secrets: Secrets, label: str) -> bool:
    """Overwrites each secret with as many asterisks, so that nothing moves. Returns whether there was any."""
    if not secrets.forms or not path.stat().st_size:
        return False
    pattern = secrets.pattern.encode(errors="replace")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        is_masked, is_left = False, _is_in_parquet(path, pattern)
    elif start == b"PK\x03\x04":
        is_masked, is_left = False, any(_is_in_stream(member, pattern) for member in _members(path))
    else:
        is_masked = _overwrite(path, secrets)
        with path.open("rb") as file:
            is_left = _is_in_stream(file, pattern)
    if is_left:
        raise SecretInSource(label)
    return is_masked


def _overwrite(path: Path, secrets: Secrets) -> bool:
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        patterns = (form.pattern.encode(errors="replace") for _, form in secrets.forms)
        spans = [found.span() for pattern in patterns for found in re.finditer(pattern, content)]
        for first, last in spans:
            content[first:last] = b"*" * (last - first)
    return bool(spans)


def _is_in_stream(stream: IO[bytes], pattern: bytes) -> bool:
    """Zero bytes are skipped, so that UTF-16 and UTF-32 are searched too."""
    text = b""
    for block in iter(partial(stream.read, _BLOCK_BYTES), b""):
        if re.search(pattern, text := text[-_OVERLAP_BYTES:] + block.replace(b"\0", b"")):
            return True
    return False


def _members(workbook: Path) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(workbook) as archive:
        for entry in archive.infolist():
            with archive.open(entry) as member:
                yield member


def _is_in_parquet(path: Path, pattern: bytes) -> bool:
    with path.open("rb") as file:
        if _is_in_stream(file, pattern):
            return True
    return any(matches_anywhere(column, pattern) for batch in read_batches(path) for column in batch.columns)
