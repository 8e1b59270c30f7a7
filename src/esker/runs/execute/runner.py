"""Takes one admitted run to its end: its gates, the preflight of a push, and then its tasks."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Self

from esker.config.tasks import BUILD, PUBLISH
from esker.publishing.job import Job
from esker.runs.attempt import AttemptResult, AttemptSpec
from esker.runs.execute import gates
from esker.runs.execute.context import CommandContext
from esker.runs.execute.executor import TaskExecutor
from esker.runs.model import OPEN, PUSH_REFUSED, PipelineRun, Status
from esker.runs.paths import log_file
from esker.runs.state import reads, writes
from esker.runs.state.database import Session, StateError
from esker.runs.state.lease import TERM, Lease
from esker.runs.state.status import webhook_body
from esker.runs.task_state import assess
from esker.runs.times import utc_text
from esker.support.errors import EskerError, explain

INTERRUPTED = "interrupted by a signal"
_POLL_SECONDS = 0.5
_TASKS_AT_ONCE = 4


class Runner:
    """Schedules a run's tasks and records their results. Call `executor.serve` inside its `with` block.

    All state is written from a thread of its own, which no signal interrupts, in one transaction for each step.
    Afterwards `outcomes` has each task's last attempt, and `error` whatever took the run from this runner.
    """

    def __init__(self, context: CommandContext, lease: Lease, job: Job, run: PipelineRun) -> None:
        self.latest = run
        self.outcomes: dict[str, AttemptResult] = {}
        self.error: EskerError | None = None
        self.executor = TaskExecutor(context, lease, job)
        self._context, self._lease, self._job = context, lease, job
        self._unrecorded: list[AttemptResult] = []
        self._starts: list[Callable[[], None]] = []
        self._notes: list[Callable[[], None]] = []
        self._preflight_passed = not run.pushes or run.tasks[PUBLISH].status == "SUCCESS"

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self._drive, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is None:
            self._thread.join()

    def _drive(self) -> None:
        try:
            last_contact = time.monotonic()
            while True:
                try:
                    if not self._step():
                        return
                    last_contact = time.monotonic()
                except StateError:
                    # The database may come back while the lease lasts, unless it is unknown what was started.
                    lapsed = time.monotonic() - last_contact > TERM.total_seconds()
                    if self._starts or lapsed or self._context.stop.is_set():
                        raise
                self._unrecorded += self._remember(self.executor.wait(_POLL_SECONDS))
        except Exception as error:
            self.error = explain(error)
        finally:
            self._remember(self.executor.shutdown())

    def _remember(self, outcomes: list[AttemptResult]) -> list[AttemptResult]:
        self.outcomes |= {outcome.task: outcome for outcome in outcomes}
        return outcomes

    def _step(self) -> bool:
        """Records results and starts what is ready. Returns whether this runner still holds the run."""
        self._notes = []
        with self._lease.writing() as session:
            self._reload(session)
            for outcome in self._unrecorded:
                self._record(session, outcome)
            if self.latest.is_open:
                self._advance(session)
        actions, self._unrecorded, self._starts = self._notes + self._starts, [], []
        for action in actions:
            action()
        self._lease.released = self.latest.lease is None
        return self.latest.lease is not None

    def _reload(self, session: Session) -> PipelineRun:
        self.latest = reads.run_by_id(session, self.latest.id)
        return self.latest

    def _record(self, session: Session, outcome: AttemptResult) -> None:
        if self.latest.status == "QUEUED":  # no task has started, so this is the preflight
            self._preflight_passed = outcome.error is None
            if outcome.error and not self._context.stop.is_set():
                self._refuse_push(session, outcome)
            return
        writes.end_attempt(session, self.latest, outcome, may_retry=not self._context.stop.is_set())
        task = self._reload(session).tasks[outcome.task]
        if outcome.error and task.not_before:
            retry = f"retry {task.failures} of {self.latest.definition.tasks[outcome.task].retries}"
            text = f"{outcome.error.lines()[0]}; {retry} at {utc_text(task.not_before)}"
            self._notes.append(partial(self._context.events.warn, text))

    def _refuse_push(self, session: Session, outcome: AttemptResult) -> None:
        """The refusal counts as a failed attempt of `publish`, and no task starts."""
        writes.start_attempt(session, self.latest.tasks[PUBLISH])
        writes.end_attempt(session, self.latest, replace(outcome, status="FAILED"), may_retry=False)
        for task in self._reload(session).tasks.values():
            if task.status in OPEN:
                writes.skip(session, task, "skipped", PUSH_REFUSED)
        self._end(session, "FAILED", PUSH_REFUSED)

    def _advance(self, session: Session) -> None:
        paused = reads.pause_of(session, self.latest.pipeline)
        stopping = self._context.stop.is_set()
        if self.latest.status == "QUEUED" and not (paused or stopping):
            self._admit(session)
        if self.latest.status == "IN_PROGRESS":
            self._advance_tasks(session, held=bool(paused or stopping))
        if stopping:
            self.executor.halt()
        if not self.latest.is_open or self.executor.busy or self._starts:
            return
        if stopping:
            self._end(session, "FAILED", INTERRUPTED)
        elif paused:
            writes.update_run(session, self.latest, lease=None, reason=paused.reason)
            self._reload(session)

    def _admit(self, session: Session) -> None:
        self._check_gates(session, None)
        run = self.latest
        if refusals := run.refusals(None):
            self._end(session, "SKIPPED", "; ".join(gate.reason for gate in refusals.values()))
        elif self.executor.busy or not all(run.gates[str(edge)].admits for edge in run.definition.edges(None)):
            return
        elif self._preflight_passed:
            writes.update_run(session, run, status="IN_PROGRESS")
            self._reload(session)
        else:
            self._starts.append(self.executor.start_preflight)

    def _check_gates(self, session: Session, task: str | None) -> bool:
        """Checks the gates that are undecided, and returns whether any changed."""
        run, changed = self.latest, False
        for edge in run.definition.edges(task):
            before = run.gates.get(str(edge))
            if edge.pipeline and (before is None or before.decision == "WAITING"):
                gate = gates.check(session, run, edge, before.since if before else None)
                if gate != before:
                    writes.record_gate(session, run.id, edge, gate)
                    changed = True
                    if gate.decision == "WAITING":
                        self._notes.append(partial(self._context.events.note, gate.reason))
        if changed:
            self._reload(session)
        return changed

    def _advance_tasks(self, session: Session, held: bool) -> None:
        while True:
            states = assess(self.latest, held, session.now)
            gated = [name for name, task in states.items() if task.state == "waiting on a gate"]
            if not any(self._check_gates(session, name) for name in gated):
                break
        ready = [name for name, task in states.items() if task.state == "not run"]
        ready = ready[: (self._context.jobs or _TASKS_AT_ONCE) - len(self.executor.busy)]
        for name in ready:
            writes.start_attempt(session, self.latest.tasks[name])
        if writes.record_skips(session, self.latest, states) or ready:
            self._reload(session)
        self._starts += [partial(self.executor.start, self._attempt_spec(session, name)) for name in ready]
        statuses = {task.status for task in self.latest.tasks.values()}
        if statuses.isdisjoint(OPEN):
            status: Status = "FAILED" if "FAILED" in statuses else "SUCCESS" if "SUCCESS" in statuses else "SKIPPED"
            reasons = [f"{name}: {self.latest.tasks[name].reason}" for name in self.latest.gated_tasks]
            self._end(session, status, "; ".join(reasons) or ("no task had to run" if status == "SKIPPED" else None))

    def _attempt_spec(self, session: Session, name: str) -> AttemptSpec:
        run, number = self.latest, len(self.latest.tasks[name].attempts)
        handler = run.definition.handler(name)
        return AttemptSpec(
            job=self._job,
            name=name,
            task=run.definition.tasks[name],
            handler=handler,
            number=number,
            pipeline_run_id=run.id,
            run_key=run.run_key,
            run_started=run.started_at,
            log=log_file(self._context.logs, run.pipeline, run.run_id, name, number),
            build=run.tasks[BUILD].product if handler == PUBLISH else None,
            body=webhook_body(session, run) if handler == "webhook" else None,
        )

    def _end(self, session: Session, status: Status, reason: str | None) -> None:
        writes.end_run(session, self._reload(session), status, self._context.actor, reason)
        self._reload(session)
