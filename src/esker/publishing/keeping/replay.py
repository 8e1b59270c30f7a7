"""What a build under `replay` takes from the recipe, in place of the day, the hub and other pipelines."""

from dataclasses import replace
from pathlib import Path

from esker.build.dataset import read_here, reading_of
from esker.build.incremental import Base, since
from esker.build.parts import BuiltPart
from esker.build.plan import Plan, make_plan
from esker.contract.lineage import Lineage
from esker.contract.manifest import DATA, LINEAGE
from esker.publishing.job import Job
from esker.sources.chunks import Reading
from esker.sources.kept import ReplayFolder
from esker.sources.reader import open_source
from esker.support.errors import UsageError
from esker.support.events import Events


class Replay:
    """`job` is the given one with the kept run date, or the days of the kept backfill."""

    def __init__(self, job: Job) -> None:
        options = job.options
        if options.push or options.source_paths or options.run_date or options.backfill:
            raise UsageError(
                "this project replays a release, so it cannot be pushed, or run with --source or --run-date",
                remedy="remove `replay` from esker.yaml to make it an ordinary project",
            )
        self._folder = ReplayFolder(job.project)
        self._recipe = self._folder.recipe()
        days = tuple(day.run_date for day in self._recipe.days)
        self.job = replace(job, run_date=days[-1], options=replace(options, backfill=days if len(days) > 1 else ()))

    def plan(self) -> Plan:
        pipeline, scope = self.job.pipeline, self.job.scope
        if pipeline.incremental and self._recipe.since is not None:
            starting_there = pipeline.incremental.model_copy(update={"start": self._recipe.since})
            scope = scope.with_values(since=since(pipeline.model_copy(update={"incremental": starting_there}), None))
        return make_plan(self.job.project, pipeline, scope)

    def base(self) -> Base | None:
        if not self._recipe.base or self.job.options.full_refresh:
            return None
        folder = self._folder.base_folder
        lineage = Lineage.model_validate_json((folder / LINEAGE).read_bytes())
        return Base(f"release {self._recipe.base}", folder / DATA, lineage.batches)

    def reading(self, plan: Plan, name: str, scratch: Path) -> Reading:
        # Nothing is read from an override's path here. That there was one changes how a file is read.
        return replace(reading_of(plan, name, scratch), override=name if name in self._recipe.overridden else None)

    def read(self, events: Events, plan: Plan, scratch: Path) -> list[BuiltPart]:
        readers = {name: open_source(self.reading(plan, name, scratch), events) for name in plan.pipeline.named_sources}
        return read_here(plan, readers, scratch, events)
