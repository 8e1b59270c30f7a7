"""Runs workers in processes of their own, since a file's footer can understate what it decodes to."""

import atexit
import os
import selectors
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import suppress

from esker.server.uploads.job_loop import OUT_OF_MEMORY, WorkerJob
from esker.server.uploads.worker import InspectionJob, InspectionResult
from esker.support.errors import EskerError, LimitExceeded

# Arrow's own allocator and each library's threads reserve more than they use, which the worker's limit would count.
_ENVIRONMENT = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class ExaminationFailed(EskerError):
    """The worker crashed, or made no profile."""


class WorkerOutOfMemory(ExaminationFailed):
    """The job took more than its `memory_bytes`."""


class WorkerTimedOut(ExaminationFailed):
    """The job took more than its time, and its process was ended."""


class _WorkerProcess:
    def __init__(self, module: str) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        command, pipe = [sys.executable, "-P", "-m", module], subprocess.PIPE
        self.child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self._errors, env=os.environ | _ENVIRONMENT
        )

    def answer(self, job: WorkerJob, seconds: float | None) -> bytes:
        assert self.child.stdin and self.child.stdout
        with suppress(BrokenPipeError):
            self.child.stdin.write(job.model_dump_json().encode() + b"\n")
            self.child.stdin.flush()
        # A worker writes nothing until its whole answer is ready.
        with selectors.DefaultSelector() as output:
            output.register(self.child.stdout, selectors.EVENT_READ)
            if not output.select(seconds):
                raise WorkerTimedOut(f"reading the files takes more than {seconds} seconds")
        if (answer := self.child.stdout.readline()).endswith(b"\n"):
            return answer
        if (status := self.child.wait()) == OUT_OF_MEMORY:
            raise WorkerOutOfMemory(f"reading the files takes more than {job.memory_bytes:,} bytes of memory")
        self._errors.seek(0)
        last_line = self._errors.read().decode(errors="replace").splitlines()[-1:]
        raise ExaminationFailed(f"reading the files ended with status {status}", details=last_line)

    def close(self) -> None:
        self.child.kill()
        self.child.communicate()
        self._errors.close()


class WorkerPool:
    """The processes of one module that calls `answer_jobs`. Callers limit how many work at once."""

    def __init__(self, module: str) -> None:
        self._module, self._idle = module, deque[_WorkerProcess]()
        atexit.register(self._close_idle_workers)

    def answer(self, job: WorkerJob, *, keep: bool, seconds: float | None = None) -> bytes:
        """With `keep` the process waits for another job, because starting one takes far longer than a small job."""
        worker = self._idle_worker() or _WorkerProcess(self._module)
        try:
            answer = worker.answer(job, seconds)
        except BaseException:
            worker.close()
            raise
        if keep:
            self._idle.append(worker)
        else:
            worker.close()
        return answer

    def _idle_worker(self) -> _WorkerProcess | None:
        with suppress(IndexError):
            while (worker := self._idle.pop()).child.poll() is not None:
                worker.close()
            return worker
        return None

    def _close_idle_workers(self) -> None:
        while worker := self._idle_worker():
            worker.close()


_INSPECTORS = WorkerPool("esker.server.uploads.worker")


def inspect_in_worker(job: InspectionJob, *, keep: bool) -> InspectionResult:
    try:
        return InspectionResult.model_validate_json(_INSPECTORS.answer(job, keep=keep))
    except WorkerOutOfMemory as error:
        raise LimitExceeded(error.message, "upload_memory_bytes") from None
