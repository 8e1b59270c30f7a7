"""Child processes that cannot outlive their runner."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

# It leads the child's process group, and its input ends when the runner does, even by SIGKILL. It is told the child's
# id because some programs, such as timeout, move to a group of their own.
_WATCHDOG = (
    "/bin/sh",
    "-c",
    "trap '' TERM INT HUP; read child && { read end; kill -s KILL -- -$child; }; kill -s KILL 0",
)


@dataclass(frozen=True)
class Child:
    """`output` is a descriptor that carries both of the child's streams."""

    process: subprocess.Popen[bytes]
    group: int
    output: int

    def send(self, number: signal.Signals) -> None:
        for group in (self.process.pid, self.group):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)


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
        assert process.stdout and watchdog.stdin
        child = Child(process, watchdog.pid, process.stdout.fileno())
        try:
            # A child that signals its own group may have ended the watchdog already.
            with suppress(BrokenPipeError):
                os.write(watchdog.stdin.fileno(), b"%d\n" % process.pid)
            yield child
        finally:
            child.send(signal.SIGKILL)
