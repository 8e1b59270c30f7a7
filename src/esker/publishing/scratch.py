"""Folders for a build's working files, on the project's own disk."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from esker.config.project import Project
from esker.support.errors import EskerError

# DuckDB and Arrow pass on only the system's words.
_FULL = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT))


class DiskFull(EskerError):
    pass


@contextmanager
def scratch_folder(project: Project) -> Iterator[Path]:
    """Removed at the end. The folder of a killed build is no longer locked, and the next build removes it."""
    root = project.private_folder / "scratch"
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "guard"):
        for stale in root.glob("build-*"):
            with suppress(Timeout, OSError), FileLock(stale / "alive", timeout=0):
                shutil.rmtree(stale, ignore_errors=True)
        folder = Path(tempfile.mkdtemp(prefix="build-", dir=root))
        alive = FileLock(folder / "alive")
        alive.acquire()
    try:
        with _naming_full_disk(root, "free some space, or link that folder to a larger disk"):
            yield folder
    finally:
        with FileLock(root / "guard"):
            alive.release()
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def traceless_folder() -> Iterator[Path]:
    """For commands that write nothing in the project."""
    with (
        tempfile.TemporaryDirectory(prefix="esker-", ignore_cleanup_errors=True) as folder,
        _naming_full_disk(Path(folder).parent, "free some space, or set TMPDIR to a folder on a larger disk"),
    ):
        yield Path(folder)


@contextmanager
def _naming_full_disk(folder: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, EskerError) or not any(words in str(error) for words in _FULL):
            raise
        what = f"a disk is full; the working files are in {folder}"
        raise DiskFull(what, details=[f"{type(error).__name__}: {error}"], remedy=remedy) from error
