"""Turns the flags of `run` and `push` into requests."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal

from esker.config.pipeline import Pipeline
from esker.config.registry import Registry
from esker.publishing.job import Options
from esker.runs.execute.context import CommandContext, check_jobs, current_actor
from esker.runs.execute.log import remember_secrets
from esker.runs.graph import Graph
from esker.runs.overrides import source_overrides
from esker.runs.paths import log_folder
from esker.runs.request import RunRequest
from esker.runs.selection import SelectedPipelines, select_many, select_one
from esker.runs.state.audit import audited
from esker.runs.state.database import Database
from esker.runs.times import parse_day
from esker.support.errors import UsageError
from esker.support.events import Events

_LONGEST_KEY = 500


@dataclass(frozen=True)
class Order:
    command: Literal["run", "push"]
    id: str | None
    all: bool = False
    tags: Sequence[str] = ()
    with_upstream: bool = False
    jobs: int | None = None
    output: str | os.PathLike[str] | None = None
    source: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    full_refresh: bool = False
    dry_run: bool = False
    run_key: str | None = None
    run_date: date | str | None = None
    ignore_dependencies: bool = False
    owner: str | None = None
    force_major: bool = False
    force_untested: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.tags, str) or isinstance(self.source, str):
            raise TypeError("tags and source take lists")
        if (self.id is not None) + self.all + bool(self.tags) != 1:
            raise UsageError(f"{self.command} needs exactly one of an ID, --all and --tag", remedy="see 'esker list'")
        for name in ("force_major", "force_untested", "source"):
            if getattr(self, name) and self.id is None:
                raise UsageError(f"--{name.replace('_', '-')} needs a single ID")
        if self.run_key is not None and not (0 < len(self.run_key) <= _LONGEST_KEY and self.run_key.isprintable()):
            raise UsageError(f"--run-key takes one line of 1 to {_LONGEST_KEY} characters")
        check_jobs(self.jobs)

    @property
    def is_single(self) -> bool:
        return self.id is not None and not self.with_upstream

    def select(self, registry: Registry) -> SelectedPipelines:
        if self.id is None:
            return select_many(registry, self.tags, with_upstream=self.with_upstream)
        return select_one(registry, self.id, with_upstream=self.with_upstream)

    @contextmanager
    def prepared(
        self, registry: Registry, selection: SelectedPipelines, events: Events
    ) -> Iterator[tuple[CommandContext, list[RunRequest]]]:
        """A dry run gets a state database and an output folder that vanish afterwards."""
        project, actor = registry.project, current_actor()
        for pipeline in selection.pipelines:
            remember_secrets(project, pipeline)
        if not self.dry_run:
            output = project.output_folder(self.output) if self.output or "ESKER_OUTPUT_DIR" in os.environ else None
            requests = [self._request(pipeline, output) for pipeline in selection.pipelines]
            arguments = {name: value for name, value in vars(self).items() if name not in ("command", "variables")}
            with audited(registry, actor, self.command, arguments, [p.id for p in selection.pipelines]) as database:
                yield CommandContext(project, database, actor, events, log_folder(project), self.jobs), requests
            return
        with (
            tempfile.TemporaryDirectory(prefix="esker-") as name,
            Database(project, Path(name, "state.db")) as database,
        ):
            with database.writing() as session:
                database.prepare(session)
            requests = [self._request(pipeline, Path(name, "output")) for pipeline in selection.pipelines]
            _note_tasks_left_out(selection, events)
            yield CommandContext(project, database, actor, events, Path(name, "logs"), self.jobs), requests

    def _request(self, pipeline: Pipeline, output: Path | None) -> RunRequest:
        named = pipeline.id == self.id
        options = Options(
            push=self.command == "push",
            owner=self.owner,
            output=output,
            sources=source_overrides(pipeline, self.source) if named else {},
            full_refresh=self.full_refresh and (named or self.id is None),
            force_major=self.force_major and named,
            force_untested=self.force_untested and named,
            dry_run=self.dry_run,
        )
        run_date = None if self.run_date is None else parse_day("--run-date", self.run_date)
        return RunRequest(pipeline, options, self.run_key, run_date, self.ignore_dependencies)


def _note_tasks_left_out(selection: SelectedPipelines, events: Events) -> None:
    for pipeline in selection.pipelines:
        graph = Graph.of(pipeline)
        if left_out := sorted(graph.tasks.keys() - graph.for_dry_run().tasks.keys()):
            events.note(f"a dry run of {pipeline.id} leaves out {', '.join(left_out)}")
