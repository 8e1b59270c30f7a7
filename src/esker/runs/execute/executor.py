"""The attempts of one run that are at work.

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
from esker.runs.attempt import AttemptResult, AttemptSpec, TaskOutput
from esker.runs.execute.built_in import BuiltInTasks, published_of
from esker.runs.execute.context import CommandContext
from esker.runs.execute.log import event_lines
from esker.runs.model import AttemptStatus
from esker.runs.request import PUBLISHED_THEN_FAILED
from esker.runs.state.lease import Lease
from esker.support.errors import Interrupted, explain
from esker.support.events import Event, Events


class TaskExecutor:
    """`busy` has the tasks whose ending has not been collected."""

    def __init__(self, context: CommandContext, lease: Lease, job: Job) -> None:
        self.busy: set[str] = set()
        self._context, self._lease, self._pipeline = context, lease, job.pipeline.id
        self._built_in = BuiltInTasks(job)
        self._halt = threading.Event()
        self._endings: queue.SimpleQueue[AttemptResult] = queue.SimpleQueue()
        self._inbox: queue.SimpleQueue[Callable[[], AttemptResult] | None] = queue.SimpleQueue()
        self._watchers: list[threading.Thread] = []
        self._server = threading.current_thread()
        self._served: str | None = None
        self._committing = self._woken = self._dismissed = False

    def start(self, assignment: AttemptSpec) -> None:
        name, guard = assignment.name, partial(self._guard, assignment.handler)
        if assignment.handler in BUILT_IN and not assignment.task.timeout:
            self._start_here(name, self._built_in.work_of(assignment, guard))
            return
        from esker.runs.execute.supervisor import Supervisor

        supervisor = Supervisor(assignment, self._context.events, guard, self._halt)
        self.busy.add(name)
        self._watchers.append(threading.Thread(target=self._watch, args=(name, supervisor.run)))
        self._watchers[-1].start()

    def start_preflight(self) -> None:
        """Its result comes under the name of `publish`, the task that fails if the push is refused."""
        self._start_here(PUBLISH, self._built_in.preflight)

    def _start_here(self, name: str, work: Callable[[Events], TaskOutput]) -> None:
        self.busy.add(name)
        self._served = name
        self._inbox.put(partial(self._perform, name, work))

    def wait(self, seconds: float) -> list[AttemptResult]:
        """The attempts that have ended, as soon as there is one."""
        endings: list[AttemptResult] = []
        try:
            while True:
                ended = self._endings.get(timeout=0 if endings else seconds)
                if ended.task in self.busy:
                    self.busy.remove(ended.task)
                    self._take_in(ended)
                    endings.append(ended)
        except queue.Empty:
            return endings

    def halt(self) -> None:
        """Ask every attempt to stop."""
        if self._halt.is_set():
            return
        self._halt.set()
        # A build that waits on the network sees no flag. The command line unwinds on SIGTERM, so that can wake it.
        unwinds = (
            self._server is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.default_int_handler
        )
        if unwinds and self._served and self._server.ident and not (self._committing or self._context.stop.is_set()):
            self._woken = True
            signal.pthread_kill(self._server.ident, signal.SIGTERM)

    def dismiss(self) -> list[AttemptResult]:
        """Stop whatever is still at work, and let `serve` return."""
        self.halt()
        endings = []
        while self.busy:
            endings += self.wait(1)
        for watcher in self._watchers:
            watcher.join()
        self._dismissed = True
        self._inbox.put(None)
        return endings

    def serve(self) -> None:
        while not self._dismissed:
            try:
                if work := self._inbox.get():
                    self._endings.put(work())
            except KeyboardInterrupt as interrupt:
                self._on_signal()
                if name := self._served:
                    self._endings.put(AttemptResult(name, "CANCELLED", explain(interrupt)))

    def _on_signal(self) -> None:
        if not self._woken:
            self._context.stop.set()

    def _watch(self, name: str, supervise: Callable[[], AttemptResult]) -> None:
        try:
            self._endings.put(supervise())
        except Exception as error:
            self._endings.put(AttemptResult(name, "FAILED", explain(error)))

    def _perform(self, name: str, work: Callable[[Events], TaskOutput]) -> AttemptResult:
        lines: list[str] = []

        def relay(event: Event) -> None:
            if event.kind == "progress":
                self._stop_if_halted()
            lines.extend(event_lines(event))
            self._context.events.callback(event)

        try:
            self._stop_if_halted()
            return AttemptResult(name, "SUCCESS", made=work(Events(relay)), log="\n".join(lines))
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

    def _take_in(self, ended: AttemptResult) -> None:
        if ended.task == self._served:
            self._served = None
        if ended.task == PUBLISH:
            published = published_of(ended.made.product or {})
            cut_short = self._committing and ended.status not in ("SUCCESS", "FAILED")
            unknown = ended.error is not None and ended.error.exit_code == PUBLISHED_THEN_FAILED
            if cut_short or unknown or (published and published.new):
                self._context.changed_hub.add(self._pipeline)
            self._committing = False


def _by_signal(error: BaseException | None) -> bool:
    """Libraries wrap an interrupt in errors of their own."""
    return error is not None and (
        isinstance(error, KeyboardInterrupt) or _by_signal(error.__cause__ or error.__context__)
    )
