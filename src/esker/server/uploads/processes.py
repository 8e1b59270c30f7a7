"""Runs the worker in processes of its own, since a file's footer can understate what it decodes to."""

import atexit
import os
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import suppress

from esker.server.uploads.worker import OUT_OF_MEMORY, InspectionJob, InspectionResult
from esker.support.errors import EskerError, LimitExceeded

# Arrow's own allocator and each library's threads reserve more than they use, which the worker's limit would count.
_ENVIRONMENT = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class ExaminationFailed(EskerError):
    """The worker crashed, or made no profile."""


class _WorkerProcess:
    def __init__(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        command, pipe = [sys.executable, "-P", "-m", "esker.server.uploads.worker"], subprocess.PIPE
        self.child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=self._errors, env=os.environ | _ENVIRONMENT
        )

    def inspect(self, job: InspectionJob) -> InspectionResult:
        assert self.child.stdin and self.child.stdout
        with suppress(BrokenPipeError):
            self.child.stdin.write(job.model_dump_json().encode() + b"\n")
            self.child.stdin.flush()
        if (answer := self.child.stdout.readline()).endswith(b"\n"):
            return InspectionResult.model_validate_json(answer)
        if (status := self.child.wait()) == OUT_OF_MEMORY:
            message = f"reading the files takes more than {job.memory_bytes:,} bytes of memory"
            raise LimitExceeded(message, "upload_memory_bytes")
        self._errors.seek(0)
        last_line = self._errors.read().decode(errors="replace").splitlines()[-1:]
        raise ExaminationFailed(f"reading the files ended with status {status}", details=last_line)

    def close(self) -> None:
        self.child.kill()
        self.child.communicate()
        self._errors.close()


_idle: deque[_WorkerProcess] = deque()


def inspect_in_worker(job: InspectionJob, *, keep: bool) -> InspectionResult:
    """With `keep` the process waits for another job, because starting one takes far longer than a small job."""
    worker = _idle_worker() or _WorkerProcess()
    try:
        result = worker.inspect(job)
    except BaseException:
        worker.close()
        raise
    if keep:
        _idle.append(worker)
    else:
        worker.close()
    return result


def _idle_worker() -> _WorkerProcess | None:
    with suppress(IndexError):
        while (worker := _idle.pop()).child.poll() is not None:
            worker.close()
        return worker
    return None


@atexit.register
def _close_idle_workers() -> None:
    while worker := _idle_worker():
        worker.close()
