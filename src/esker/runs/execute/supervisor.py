"""Runs one attempt as a child process that cannot outlive its runner, and watches it to its end."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any

from esker.config.amounts import duration_text
from esker.publishing.job import Guard
from esker.runs.attempt import AttemptResult, AttemptSpec, TaskFailed, TaskOutput, TimedOut
from esker.runs.execute.log import Log, also_hidden_in_logs, event_lines
from esker.runs.model import AttemptStatus
from esker.support.errors import EskerError, Interrupted, explain
from esker.support.events import Event, Events

_GRACE_SECONDS = 3
_POLL_SECONDS = 0.05
_PIPE_BYTES = 2**20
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


class Supervisor:
    """Supervises one child process. Setting `halt` stops it. A Python child sends messages as child.py describes."""

    def __init__(self, attempt: AttemptSpec, events: Events, guard: Guard, halt: threading.Event) -> None:
        self._attempt, self._events, self._guard, self._halt = attempt, events, guard, halt
        self._label = f"{attempt.job.pipeline.id}.{attempt.name}"
        self._answer: TaskOutput | EskerError | None = None
        self._stopped: AttemptStatus | None = None

    def run(self) -> AttemptResult:
        job, name = self._attempt.job, self._attempt.name
        with Log(self._attempt.log, also_hidden_in_logs(job.project, job.pipeline)) as self._log:
            try:
                status, answer = self._interpret(self._run_shell() if self._attempt.task.shell else self._run_python())
            except EskerError as error:
                status, answer = "FAILED", error
            if isinstance(answer, TaskOutput):
                self._log.end_line()
                return AttemptResult(name, status, output=answer, log=self._log.tail)
            self._log.add(answer.lines()[:1] if self._attempt.task.shell else answer.lines())
            return AttemptResult(name, status, answer, log=self._log.tail)

    def _environment(self) -> dict[str, str]:
        values = {f"ESKER_{name.upper()}": str(value) for name, value in self._attempt.run_values().items()}
        return {**os.environ, **values, "ESKER_ACTOR_KIND": "WORKER"}

    def _run_shell(self) -> int:
        attempt = self._attempt
        command = attempt.job.scope.render_all(attempt.task.shell, attempt.where)
        environment = self._environment() | {"ESKER_PARAMS": json.dumps(attempt.params())}
        try:
            with child_process(command, attempt.folder, environment) as child:
                return self._watch(child, None)
        except (OSError, ValueError) as error:
            hint = "shell is a list of a program and its arguments; for a command line, write [sh, -c, LINE]"
            remedy = "make it executable, with chmod +x" if isinstance(error, PermissionError) else hint
            message = f"{self._label} cannot run {command[0]!r}: {getattr(error, 'strerror', error)}"
            raise TaskFailed(message, remedy=remedy, where=attempt.where) from error

    def _run_python(self) -> int:
        ours, theirs = Pipe()
        command = [sys.executable, "-P", "-u", "-m", "esker.runs.execute.child", str(theirs.fileno())]
        with ours, theirs, child_process(command, None, self._environment(), [theirs.fileno()]) as child:
            theirs.close()
            with suppress(ConnectionError):
                ours.send(self._attempt)
            return self._watch(child, ours)

    def _watch(self, child: Child, channel: Connection | None) -> int:
        """The child's exit status, or 0 if it had to be killed."""
        timeout = self._attempt.task.timeout
        deadline = time.monotonic() + (timeout.total_seconds() if timeout else float("inf"))
        sources: list[Any] = [child.output, *([channel] if channel else [])]
        while True:
            status = child.process.poll()
            pause = _POLL_SECONDS if sources else _POLL_SECONDS / 10
            ready: list[Any] = wait(sources, pause if status is None else 0)
            for source in ready:
                if not (self._read(source) if source == child.output else self._receive(source)):
                    sources.remove(source)
            if status is not None:
                if channel not in ready:
                    return status
            elif self._stopped and time.monotonic() > deadline:
                return 0
            elif not self._stopped and (self._halt.is_set() or time.monotonic() > deadline):
                self._stopped = "CANCELLED" if self._halt.is_set() else "TIMED_OUT"
                deadline = time.monotonic() + _GRACE_SECONDS
                child.send(signal.SIGTERM)

    def _read(self, descriptor: int) -> bool:
        self._log.write(chunk := os.read(descriptor, _PIPE_BYTES))
        return bool(chunk)

    def _receive(self, channel: Connection) -> bool:
        try:
            message = channel.recv()
            if message == "guard":
                channel.send(self._guard_error())
        except (EOFError, OSError):
            return False
        if isinstance(message, Event):
            self._events.callback(message)
            self._log.add(event_lines(message))
        elif isinstance(message, TaskOutput | EskerError):
            self._answer = message
        return True

    def _guard_error(self) -> EskerError | None:
        try:
            self._guard()
        except Exception as error:
            return explain(error)
        return None

    def _interpret(self, exit_status: int) -> tuple[AttemptStatus, TaskOutput | EskerError]:
        attempt, timeout = self._attempt, self._attempt.task.timeout
        if isinstance(self._answer, TaskOutput):
            return "SUCCESS", self._answer
        if self._stopped == "TIMED_OUT" and timeout:
            where = attempt.job.pipeline.at("tasks", attempt.name, "timeout")
            return "TIMED_OUT", TimedOut(f"{self._label} took longer than {duration_text(timeout)}", where=where)
        if self._stopped:
            return "CANCELLED", Interrupted(f"{self._label} was stopped")
        if self._answer:
            return "FAILED", self._answer
        if exit_status == 0 and attempt.task.shell:
            return "SUCCESS", TaskOutput()
        self._log.end_line()
        how = f"was killed by signal {-exit_status}" if exit_status < 0 else f"exited with status {exit_status}"
        *earlier, last = self._log.tail.strip().splitlines() or [""]
        selector = f"{attempt.job.pipeline.id} --run-id {attempt.pipeline_run_id}"
        remedy = f"for all that it printed: esker logs {selector} --task_code {shlex.quote(attempt.name)}"
        error = TaskFailed(
            f"{self._label} {how}{f': {last.strip()[:300]}' if last else ''}",
            remedy=remedy if earlier and not attempt.job.options.dry_run else None,
            where=attempt.where,
        )
        return "FAILED" if attempt.task.shell else "LOST", error
