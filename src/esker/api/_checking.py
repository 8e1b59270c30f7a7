"""`check`: the compatibility gate, on its own."""

from typing import Literal

from esker.api._document import Document, Folder, Problem
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.hub.backends.table import open_hub
from esker.hub.compatibility_gate import Verdict
from esker.publishing.destination import destination
from esker.support.errors import EskerError, UsageError
from esker.support.events import DEFAULT_EVENTS, Events


class CheckDocument(Document):
    """How each local schema stands to the published one. `problems` are the pipelines that could not be checked."""

    document: Literal["esker/check/1"] = "esker/check/1"
    datasets: tuple[Verdict, ...]
    problems: tuple[Problem, ...] = ()

    @property
    def exit_code(self) -> int:
        return int(bool(self.problems) or not all(verdict.passes for verdict in self.datasets))


def check(
    id: str | None = None,
    *,
    all: bool = False,
    owner: str | None = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> CheckDocument:
    """Compare a pipeline's schema, or with `all` every active one's, with the hub's. It fetches and writes nothing."""
    if all == (id is not None):
        raise UsageError("check takes a pipeline's id or --all")
    found = find_project(project)
    registry = Registry(found)
    pipelines = [pipeline for pipeline in registry.pipelines if pipeline.active] if id is None else [registry.get(id)]
    problems = [Problem.of(broken.error, 1) for broken in registry.broken] if all else []
    if id and not pipelines[0].is_dataset:
        events.note(f"{id} has no fields, so it publishes nothing")
    hub, verdicts = open_hub(found, may_be_new=True), []
    for pipeline in filter(lambda pipeline: pipeline.is_dataset, pipelines):
        try:
            verdicts.append(destination(found, pipeline, owner, hub).verdict(pipeline))
        except EskerError as error:
            if not all:
                raise
            if (problem := Problem.of(error, 1)) not in problems:
                problems.append(problem)
    return CheckDocument(datasets=tuple(verdicts), problems=tuple(problems))
