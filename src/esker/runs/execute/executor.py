"""Starts, tracks and cancels a run's task attempts.

Built-in tasks work on the thread that calls `serve`, so that Ctrl-C unwinds a build as it would any program. Child
processes are watched from threads of their own.
"""

import queue
import signal
import threading
from collections.abc import Callable
from functools import partial

from esker.config.tasks import BUILT_IN, PUBLISH
from esker.publishing.job import Job
from esker.runs.attempt import AttemptResult, AttemptSpec, TaskOutput, published_of
from esker.runs.execute.built_in import BuiltInTasks
from esker.runs.execute.context import CommandContext
from esker.runs.execute.log import event_lines
from esker.runs.model import AttemptStatus
from esker.runs.request import PUBLISHED_THEN_FAILED
from esker.runs.state.lease import Lease
from esker.support.errors import Interrupted, explain
from esker.support.events import Event, Events


class TaskExecutor:
    """Runs attempts. `busy` has the names of the tasks whose result `wait` has not yet returned."""

    def __init__(self, context: CommandContext, lease: Lease, job: Job) -> None:
        self.busy: set[str] = set()
        self._context, self._lease, self._pipeline = context, lease, job.pipeline.id
        self._built_in = BuiltInTasks(job)
        self._halt = threading.Event()
        self._outcomes: queue.SimpleQueue[AttemptResult] = queue.SimpleQueue()
        self._work: queue.SimpleQueue[Callable[[], AttemptResult] | None] = queue.SimpleQueue()
        self._watchers: list[threading.Thread] = []
        self._main_thread = threading.current_thread()
        self._current: str | None = None
        self._committing = self._signalled_self = self._shut_down = False

    def start(self, attempt: AttemptSpec) -> None:
        name, guard = attempt.name, partial(self._guard, attempt.handler)
        if attempt.handler in BUILT_IN and not attempt.task.timeout:
            self._start_here(name, self._built_in.work_of(attempt, guard))
            return
        from esker.runs.execute.supervisor import Supervisor

        supervisor = Supervisor(attempt, self._context.events, guard, self._halt)
        self.busy.add(name)
        self._watchers.append(threading.Thread(target=self._watch, args=(name, supervisor.run)))
        self._watchers[-1].start()

    def start_preflight(self) -> None:
        """Its result comes under the name of `publish`, the task that fails if the push is refused."""
        self._start_here(PUBLISH, self._built_in.preflight)

    def _start_here(self, name: str, work: Callable[[Events], TaskOutput]) -> None:
        self.busy.add(name)
        self._current = name
        self._work.put(partial(self._run_here, name, work))

    def wait(self, seconds: float) -> list[AttemptResult]:
        """The attempts that have ended, as soon as there is one."""
        outcomes: list[AttemptResult] = []
        try:
            while True:
                outcome = self._outcomes.get(timeout=0 if outcomes else seconds)
                if outcome.task in self.busy:
                    self.busy.remove(outcome.task)
                    self._collect(outcome)
                    outcomes.append(outcome)
        except queue.Empty:
            return outcomes

    def halt(self) -> None:
        """Asks every attempt to stop."""
        if self._halt.is_set():
            return
        self._halt.set()
        # A build that waits on the network sees no flag. The command line unwinds on SIGTERM, so that can wake it.
        thread = self._main_thread
        unwinds = thread is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.default_int_handler
        if unwinds and self._current and thread.ident and not (self._committing or self._context.stop.is_set()):
            self._signalled_self = True
            signal.pthread_kill(thread.ident, signal.SIGTERM)

    def shutdown(self) -> list[AttemptResult]:
        """Stops the remaining attempts, and lets `serve` return."""
        self.halt()
        outcomes = []
        while self.busy:
            outcomes += self.wait(1)
        for watcher in self._watchers:
            watcher.join()
        self._shut_down = True
        self._work.put(None)
        return outcomes

    def serve(self) -> None:
        """Runs the preflight and the built-in tasks on this thread, until `shutdown`."""
        while not self._shut_down:
            try:
                if work := self._work.get():
                    self._outcomes.put(work())
            except KeyboardInterrupt as interrupt:
                self._on_signal()
                if name := self._current:
                    self._outcomes.put(AttemptResult(name, "CANCELLED", explain(interrupt)))

    def _on_signal(self) -> None:
        if not self._signalled_self:
            self._context.stop.set()

    def _watch(self, name: str, supervise: Callable[[], AttemptResult]) -> None:
        try:
            self._outcomes.put(supervise())
        except Exception as error:
            self._outcomes.put(AttemptResult(name, "FAILED", explain(error)))

    def _run_here(self, name: str, work: Callable[[Events], TaskOutput]) -> AttemptResult:
        lines: list[str] = []

        def relay(event: Event) -> None:
            if event.kind == "progress":
                self._stop_if_halted()
            lines.extend(event_lines(event))
            self._context.events.callback(event)

        try:
            self._stop_if_halted()
            return AttemptResult(name, "SUCCESS", output=work(Events(relay)), log="\n".join(lines))
        except (Exception, KeyboardInterrupt) as raised:
            if signalled := _by_signal(raised):
                self._on_signal()
            error = explain(raised)
            status: AttemptStatus = "CANCELLED" if signalled or isinstance(error, Interrupted) else "FAILED"
            return AttemptResult(name, status, error, log="\n".join([*lines, *error.lines()]))

    def _stop_if_halted(self) -> None:
        if self._halt.is_set() or self._context.stop.is_set():
            raise Interrupted("the run was stopped")

    def _guard(self, handler: str) -> None:
        self._stop_if_halted()
        self._lease.check()
        self._committing |= handler == PUBLISH

    def _collect(self, outcome: AttemptResult) -> None:
        if outcome.task == self._current:
            self._current = None
        if outcome.task == PUBLISH:
            published = published_of(outcome.output.product or {})
            cut_short = self._committing and outcome.status not in ("SUCCESS", "FAILED")
            unknown = outcome.error is not None and outcome.error.exit_code == PUBLISHED_THEN_FAILED
            if cut_short or unknown or (published and published.new):
                self._context.changed_hub.add(self._pipeline)
            self._committing = False


def _by_signal(error: BaseException | None) -> bool:
    """Whether an interrupt caused this error. Libraries wrap one in errors of their own."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _by_signal(error.__cause__ or error.__context__)
    )
