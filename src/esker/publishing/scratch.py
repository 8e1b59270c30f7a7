"""Folders for a build's working files, on the project's own disk."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from esker.config.project import Project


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
        yield folder
    finally:
        with FileLock(root / "guard"):
            alive.release()
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def traceless_folder() -> Iterator[Path]:
    """For commands that write nothing in the project."""
    with tempfile.TemporaryDirectory(prefix="esker-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)
