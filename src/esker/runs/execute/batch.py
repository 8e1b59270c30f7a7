"""Sets up the requests of one command, and carries them out upstream first."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from graphlib import TopologicalSorter
from pathlib import Path

from esker.config.amounts import duration_text
from esker.config.pipeline import Pipeline
from esker.config.registry import Registry
from esker.publishing.options import RunOptions
from esker.publishing.scratch import traceless_folder
from esker.runs.execute.admission import Admission, Admitted
from esker.runs.execute.context import CommandContext, current_actor
from esker.runs.execute.log import remember_secrets
from esker.runs.execute.runner import INTERRUPTED, Runner
from esker.runs.execute.webhook import Webhook
from esker.runs.graph import Graph
from esker.runs.input_order import InputOrder
from esker.runs.paths import log_folder
from esker.runs.request import RunRequest, RunResult, result_of, retry_command
from esker.runs.selection import SelectedPipelines, select
from esker.runs.state import reads
from esker.runs.state.audit import audited
from esker.runs.state.database import StateDatabase
from esker.runs.state.lease import Cancelled, Lease, LeaseLost
from esker.runs.state.status import webhook_body
from esker.support.errors import ConfigError, EskerError, Interrupted, explain
from esker.support.events import Events


class RunBatch:
    """The requests of one command. `invalid` has the errors of the selected pipelines that cannot run at all."""

    def __init__(
        self, context: CommandContext, requests: Sequence[RunRequest], invalid: Mapping[str, ConfigError]
    ) -> None:
        self.context, self.invalid = context, invalid
        self._requests = {request.pipeline.id: request for request in requests}
        self.dry_run = any(request.options.dry_run for request in requests)
        self._failed = set(invalid)
        self.results: dict[str, RunResult] = {}
        owner = next((request.options.owner for request in requests), None)
        self._order = InputOrder(Registry(context.project), [request.pipeline for request in requests], owner)

    def run(self, report: Callable[[RunResult], None]) -> None:
        """After a signal, `context.stop` is set and the requests not yet begun are left out."""
        order = TopologicalSorter(self._order.upstreams)
        several = (self.context.jobs or 1) > 1 and len(self._requests) > 1
        results = self._in_threads(order) if several else filter(None, map(self._run_one, order.static_order()))
        try:
            for result in results:
                report(result)
        except KeyboardInterrupt:
            self.context.stop.set()

    def _in_threads(self, order: TopologicalSorter[str]) -> Iterator[RunResult]:
        from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

        order.prepare()
        working: dict[Future[RunResult | None], str] = {}
        with ThreadPoolExecutor(self.context.jobs) as pool:
            while (ready := order.get_ready()) or working:
                try:
                    working |= {pool.submit(self._run_one, id): id for id in ready}
                    for future in wait(working, return_when=FIRST_COMPLETED).done:
                        order.done(working.pop(future))
                        if result := future.result():
                            yield result
                except KeyboardInterrupt:
                    self.context.stop.set()

    def _run_one(self, id: str) -> RunResult | None:
        if self.context.stop.is_set():
            return None
        request = self._requests[id]
        if stopped_by := self._failed_upstreams(request):
            result = RunResult(request.pipeline, "SKIPPED", f"{', '.join(stopped_by)} did not succeed")
        else:
            context = replace(self.context, events=self.context.events.about(id))
            try:
                result = _admit_and_run(context, self._with_progress(request))
            except Exception as error:
                result = RunResult(request.pipeline, "FAILED", errors=[explain(error)])
        if stopped_by or result.errors:
            self._failed.add(id)
        self.results[id] = result
        return result

    def _with_progress(self, request: RunRequest) -> RunRequest:
        """The request, told what the command has built so far."""
        results, options = dict(self.results), request.options
        if not request.pipeline.publish:
            options = options.without_push()
        built = frozenset(id for id, result in results.items() if result.built and result.status == "SUCCESS")
        pushed = frozenset(id for id in built if results[id].published)
        return replace(request, options=replace(options, built=built, pushed=pushed))

    def _failed_upstreams(self, request: RunRequest) -> list[str]:
        """The failed upstreams that no gate will catch. Under `tick`, an input's failure counts until it is mended."""
        pipeline = request.pipeline
        inputs = self._order.inputs_of(pipeline.id)
        if request.tick:
            return [id for id in inputs if id in self._failed or self._last_run_failed(id)]
        gated = [] if request.options.ignore_dependencies else pipeline.needs
        wanted = [need.pipeline for need in gated if need.outcome in ("success", "has_data")]
        unrecorded = [id for id in wanted if not self._recorded_failure(id)]
        return sorted(self._failed.intersection([*inputs, *unrecorded]))

    def _last_run_failed(self, id: str) -> bool:
        with self.context.database.reading() as session:
            return reads.last_run_failed(session, id)

    def _recorded_failure(self, id: str) -> bool:
        result = self.results.get(id)
        return bool(result and result.pipeline_run_id and result.status == "FAILED")


def _admit_and_run(context: CommandContext, request: RunRequest) -> RunResult:
    with Lease(context.database) as lease:
        with context.database.writing() as session:
            admission = Admission(context, session, request, lease)
            decided = admission.decide()
        if isinstance(decided, Admitted):
            with Runner(context, lease, decided.job, decided.run) as runner:
                runner.executor.serve()
            result = _result_after(context, runner, decided.job.pipeline)
        else:
            result = decided
    if old := admission.abandoned:
        context.events.warn(f"run {old.id} of {old.pipeline} was {old.reason}, and now counts as failed")
    # A run that another process has taken over is for that one to report.
    failed = result.status == "FAILED" and not any(isinstance(error, LeaseLost) for error in result.errors)
    late = isinstance(decided, Admitted) and not decided.was_late and runner.latest.ended_late
    if not request.options.dry_run:
        _notify_on_failure(context, [old.id if old else None, result.pipeline_run_id if failed or late else None])
    return result


def _result_after(context: CommandContext, runner: Runner, pipeline: Pipeline) -> RunResult:
    """The result of a run that this command worked on, with its warnings."""
    run = runner.latest
    result = result_of(context.project, pipeline, run, runner.outcomes)
    if result.published and result.published.new:
        context.changed_hub.add(run.pipeline)
    if runner.error:
        result.status = "CANCELLED" if isinstance(runner.error, Cancelled) else "FAILED"
        result.reason = runner.error.message
        result.errors.append(runner.error)
    elif run.is_open:
        context.events.note(f"run {run.id} stays open; after 'esker resume {run.pipeline}', tick or retry continues it")
    elif context.stop.is_set() and run.status == "FAILED":
        result.reason = INTERRUPTED
        if not any(isinstance(error, Interrupted) for error in result.errors):
            result.errors.append(Interrupted("stopped by a signal"))
    if run.definition.sla is not None and run.ended_late:
        context.events.warn(f"{run.pipeline} took longer than its SLA of {duration_text(run.definition.sla)}")
    if result.errors and run.pipeline in context.changed_hub and not result.published:
        context.events.warn(f"the release may have been published; '{retry_command(run)}' will not publish it twice")
    return result


def _notify_on_failure(context: CommandContext, run_ids: Sequence[int | None]) -> None:
    project = context.project
    if not (told := project.settings.on_failure):
        return
    for run_id in filter(None, run_ids):
        try:
            with context.database.reading() as session:
                status = webhook_body(session, run := reads.run_by_id(session, run_id))
            scope, where = project.scope(run.run_date), project.file.at("on_failure", "webhook")
            Webhook(project, scope, told.webhook, told.body, where).post(status, retry=not context.stop.is_set())
        except EskerError as error:
            context.events.warn(f"on_failure was not told: {error.message}")
        except KeyboardInterrupt:
            context.stop.set()


@contextmanager
def prepared_batch(registry: Registry, options: RunOptions, events: Events) -> Iterator[RunBatch]:
    """A dry run gets a state database and an output folder that vanish afterwards."""
    selection = select(registry, options, options.tags, with_upstream=options.with_upstream)
    project, actor, pipelines = registry.project, current_actor(), selection.pipelines
    for pipeline in pipelines:
        remember_secrets(project, pipeline)

    def requests_to(output: Path | None) -> list[RunRequest]:
        return [RunRequest(pipeline, options.for_pipeline(pipeline, output)) for pipeline in pipelines]

    with ExitStack() as stack:
        if options.dry_run:
            folder = stack.enter_context(traceless_folder())
            requests, logs = requests_to(folder / "output"), folder / "logs"
            database = stack.enter_context(StateDatabase(project, folder / "state.db"))
            with database.writing() as session:
                database.prepare(session)
            _note_tasks_left_out(selection, events)
        else:
            is_moved = options.output or "ESKER_OUTPUT_DIR" in os.environ
            requests = requests_to(project.output_folder(options.output) if is_moved else None)
            logs = log_folder(project)
            # The command's name says whether it pushes.
            arguments, ids = vars(options) | {"push": None}, [pipeline.id for pipeline in pipelines]
            database = stack.enter_context(audited(registry, actor, options.command, arguments, ids))
        context = CommandContext(project, database, actor, events, logs, options.jobs)
        yield RunBatch(context, requests, selection.invalid)


def _note_tasks_left_out(selection: SelectedPipelines, events: Events) -> None:
    for pipeline in selection.pipelines:
        graph = Graph.of(pipeline)
        if left_out := sorted(graph.tasks.keys() - graph.for_dry_run().tasks.keys()):
            events.about(pipeline.id).note(f"a dry run of {pipeline.id} leaves out {', '.join(left_out)}")
