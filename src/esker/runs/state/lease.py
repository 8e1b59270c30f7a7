"""The lease that lets one runner write a run. A file lock shows a runner's death on this machine before it expires."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self

import sqlalchemy as sa

from esker.runs.model import PipelineRun
from esker.runs.state.database import Session, StateDatabase
from esker.runs.state.tables import runs
from esker.support.errors import PermanentError

if TYPE_CHECKING:
    from filelock import BaseFileLock

TERM = timedelta(seconds=60)
_RENEWED_AFTER = timedelta(seconds=10)
_HOLDER = sa.select(runs.c.lease, runs.c.lease_expires, runs.c.status, runs.c.reason, runs.c.pipeline)
_HOLDER = _HOLDER.where(runs.c.id == sa.bindparam("id"))


class LeaseLost(PermanentError):
    """Another process has ended the run or taken it over."""


class Cancelled(LeaseLost):
    pass


class Lease:
    """The right to write one run, for a `with` block. If that ends early, the unlocked file marks the run abandoned."""

    def __init__(self, database: StateDatabase) -> None:
        self.database = database
        self.token = uuid.uuid4().hex
        self.run_id: int | None = None
        self.released = False

    def __enter__(self) -> Self:
        self.database.locks.mkdir(parents=True, exist_ok=True)
        self._path = self.database.locks / self.token
        self._lock = _file_lock(self._path)
        self._lock.acquire()
        return self

    def __exit__(self, *exception: object) -> None:
        if self.run_id is None or self.released:
            self._path.unlink(missing_ok=True)
        self._lock.release()

    def take(self, session: Session, run_id: int) -> None:
        self.run_id = run_id
        session.execute(
            runs.update().where(runs.c.id == run_id).values(lease=self.token, lease_expires=session.now + TERM)
        )

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """A transaction that only the holder gets. It renews the lease."""
        with self.database.writing() as session:
            run = session.execute(_HOLDER, [{"id": self.run_id}]).one_or_none()
            if run is None or run.lease != self.token:
                self.released = True
                if run and run.status == "CANCELLED":
                    raise Cancelled(f"run {self.run_id} of {run.pipeline} was {run.reason}")
                raise LeaseLost(f"this process lost its lease on run {self.run_id}, and another has taken over")
            if self.run_id and run.lease_expires - session.now < TERM - _RENEWED_AFTER:
                self.take(session, self.run_id)
            yield session

    def check(self) -> None:
        with self.writing():
            pass


def is_live(session: Session, run: PipelineRun) -> bool:
    """Whether a runner is at work on this run. It changes nothing."""
    if not run.lease or not run.lease_expires or run.lease_expires <= session.now:
        return False
    path = session.locks / run.lease
    if not path.exists():
        return True  # the runner is on another machine
    try:
        # The short wait outlasts another process that is only looking, as this one is.
        with _file_lock(path).acquire(timeout=0.02, poll_interval=0.005):
            return False
    except OSError:  # filelock's Timeout is one
        return True


def _file_lock(path: Path) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(path, preserve_lock_file=True)
