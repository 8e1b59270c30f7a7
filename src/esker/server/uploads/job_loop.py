"""What a worker process does: it answers each line of stdin, a job, with a line of stdout, within the job's memory."""

import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from esker.support.models import Record

# The worker's exit status.
OUT_OF_MEMORY = 3


class WorkerJob(Record):
    scratch: Path
    # What the worker process may allocate.
    memory_bytes: int


Job = TypeVar("Job", bound=WorkerJob)


def answer_jobs(kind: type[Job], work: Callable[[Job], Record]) -> None:
    import duckdb

    allowed, hard = resource.getrlimit(resource.RLIMIT_DATA)
    for job in map(kind.model_validate_json, sys.stdin.buffer):
        limit = job.memory_bytes if allowed == resource.RLIM_INFINITY else min(job.memory_bytes, allowed)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))
        try:
            result = work(job)
        except (MemoryError, duckdb.OutOfMemoryException):
            sys.exit(OUT_OF_MEMORY)
        sys.stdout.buffer.write(result.model_dump_json().encode() + b"\n")
        sys.stdout.buffer.flush()
