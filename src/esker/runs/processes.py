"""Child processes that cannot outlive their runner."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

# It leads the child's process group, and its input ends when the runner does, even by SIGKILL.
_WATCHDOG = ("/bin/sh", "-c", "trap '' TERM INT HUP; read line; kill -s KILL 0")


@dataclass(frozen=True)
class Child:
    """`output` is a descriptor that carries both of the child's streams, and never blocks."""

    process: subprocess.Popen[bytes]
    group: int
    output: int

    def ask_to_stop(self) -> None:
        _signal(self.group, signal.SIGTERM)


@contextmanager
def child_process(
    command: Sequence[str], folder: Path | None, environment: dict[str, str], descriptors: Sequence[int] = ()
) -> Iterator[Child]:
    """Leaving the block kills the child and all that it started."""
    quiet, pipe = subprocess.DEVNULL, subprocess.PIPE
    with (
        subprocess.Popen(_WATCHDOG, stdin=pipe, stdout=quiet, stderr=quiet, process_group=0) as watchdog,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=quiet,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            pass_fds=descriptors,
            process_group=watchdog.pid,
        ) as process,
    ):
        try:
            assert process.stdout
            os.set_blocking(process.stdout.fileno(), False)
            yield Child(process, watchdog.pid, process.stdout.fileno())
        finally:
            _signal(watchdog.pid, signal.SIGKILL)
            process.kill()


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
