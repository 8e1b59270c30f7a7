"""Sets up the batch of a `run` or `push` command: its pipelines, state database and folders."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from esker.config.registry import Registry
from esker.publishing.options import RunOptions
from esker.publishing.scratch import traceless_folder
from esker.runs.execute.batch import RunBatch
from esker.runs.execute.context import CommandContext, current_actor
from esker.runs.execute.log import remember_secrets
from esker.runs.graph import Graph
from esker.runs.paths import log_folder
from esker.runs.request import RunRequest
from esker.runs.selection import SelectedPipelines, select_many, select_one
from esker.runs.state.audit import audited
from esker.runs.state.database import StateDatabase
from esker.support.events import Events


@contextmanager
def prepared_batch(registry: Registry, options: RunOptions, events: Events) -> Iterator[RunBatch]:
    """A dry run gets a state database and an output folder that vanish afterwards."""
    if options.id is None:
        selection = select_many(registry, options.tags, with_upstream=options.with_upstream)
    else:
        selection = select_one(registry, options.id, with_upstream=options.with_upstream)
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
            requests, logs = (
                requests_to(project.output_folder(options.output) if is_moved else None),
                log_folder(project),
            )
            # The command's name says whether it pushes.
            arguments, ids = vars(options) | {"push": None}, [pipeline.id for pipeline in pipelines]
            database = stack.enter_context(audited(registry, actor, options.command, arguments, ids))
        yield RunBatch(
            CommandContext(project, database, actor, events, logs, options.jobs), requests, selection.invalid
        )


def _note_tasks_left_out(selection: SelectedPipelines, events: Events) -> None:
    for pipeline in selection.pipelines:
        graph = Graph.of(pipeline)
        if left_out := sorted(graph.tasks.keys() - graph.for_dry_run().tasks.keys()):
            events.note(f"a dry run of {pipeline.id} leaves out {', '.join(left_out)}")
