"""Local files: hashing, atomic replacement, and the folders that ship with Esker."""

import hashlib
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from esker.support.errors import PermanentError

# Matches every `temporary_name`, so that what a killed writer left behind can be found.
TEMPORARY = re.compile(r"\..+\.[0-9a-f]{12}\.tmp")
# A thread waits for the interpreter after each block, so `hashlib.file_digest`, with its small ones, would crawl.
_HASHED_BYTES = 8 * 2**20


class CannotWrite(PermanentError):
    pass


def temporary_name(name: str) -> str:
    return f".{name}.{uuid.uuid4().hex[:12]}.tmp"


def sha256_of(path: Path) -> str:
    """A file's SHA-256 as bare hex."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        block = memoryview(bytearray(min(path.stat().st_size + 2**12, _HASHED_BYTES)))
        while size := file.readinto(block):
            digest.update(block[:size])
    return digest.hexdigest()


def flush_to_disk(path: Path) -> None:
    """Make a file's content, or a folder's entries, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write. On success it replaces `path` whole; on failure `path` is untouched."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(temporary_name(path.name))
    try:
        yield temporary
        flush_to_disk(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def output_path(text: str | os.PathLike[str], *, folder: bool | None) -> Path:
    """A path that the user named for a folder, a file, or with None either. It is tried now, before any slow work."""
    try:
        path = Path(text).expanduser()
        if path.is_dir() and folder is False:
            raise CannotWrite(f"cannot write {path}: it is a folder", remedy="give the path of a file")
        if path.exists() and not path.is_dir():
            if folder:
                raise CannotWrite(f"cannot write {path}: it is not a folder", remedy="give another path")
            # A device or a pipe, such as /dev/stdout, is written as it is.
            if not path.is_file():
                return path
        real = path.resolve()
        nearest = real if real.is_dir() else next(parent for parent in real.parents if parent.exists())
        if not nearest.is_dir():
            raise CannotWrite(f"cannot write {path}: {nearest} is not a folder", remedy="give another path")
        tempfile.TemporaryFile(dir=nearest).close()
    # RuntimeError is for a loop of links, and for the home of an unknown user.
    except (OSError, RuntimeError) as error:
        message = f"cannot write {os.fspath(text)}: {getattr(error, 'strerror', None) or error}"
        raise CannotWrite(message, remedy="give a path in a folder that you may write to") from error
    return path


def replace_text(path: Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode())


def shipped(folder: str) -> Path:
    """Esker's `schemas` or `templates`: inside the package in a wheel, at the top of a checkout."""
    package = Path(__file__).parent.parent
    installed = package / "_shipped" / folder
    return installed if installed.is_dir() else package.parent.parent / folder
