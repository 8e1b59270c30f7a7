"""The lease that lets one runner write a run, and the file lock that shows a local death before it expires."""

import fcntl
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

import sqlalchemy as sa

from esker.runs.model import PipelineRun
from esker.runs.state.database import Database, Session
from esker.runs.state.tables import runs
from esker.support.errors import PermanentError

TERM = timedelta(seconds=60)
_RENEWED_AFTER = timedelta(seconds=10)


class LeaseLost(PermanentError):
    """Another process has ended the run or taken it over."""


class Cancelled(LeaseLost):
    pass


class Lease:
    """Use it in a `with` block. If that ends with the run still held, the unlocked file marks it as abandoned."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.token = uuid.uuid4().hex
        self.run_id: int | None = None
        self.released = False

    def __enter__(self) -> Self:
        self.database.locks.mkdir(parents=True, exist_ok=True)
        self._path = self.database.locks / self.token
        self._file = self._path.open("x")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        return self

    def __exit__(self, *exception: object) -> None:
        if self.run_id is None or self.released:
            self._path.unlink(missing_ok=True)
        self._file.close()

    def take(self, session: Session, run_id: int) -> None:
        self.run_id = run_id
        session.execute(
            runs.update().where(runs.c.id == run_id).values(lease=self.token, lease_expires=session.now + TERM)
        )

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """A transaction that only the holder gets. It renews the lease."""
        with self.database.writing() as session:
            columns = runs.c.lease, runs.c.lease_expires, runs.c.status, runs.c.reason, runs.c.pipeline
            run = session.execute(sa.select(*columns).where(runs.c.id == self.run_id)).one_or_none()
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
    try:
        with (session.locks / run.lease).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        # Either it is locked, or the runner is on another machine.
        return True
    return False
