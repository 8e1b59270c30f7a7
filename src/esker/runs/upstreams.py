"""Finds the pipelines that a pipeline depends on, and reports unknown ones and cycles."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from esker.config.pipeline import Pipeline
from esker.config.registry import Registry
from esker.config.task_rules import cycles
from esker.config.tasks import BUILT_IN
from esker.config.templating import is_template
from esker.support.errors import Finding, Location, did_you_mean


@dataclass(frozen=True)
class UpstreamReference:
    """A place where a pipeline names another: as a gate, or as output that it `reads`."""

    pipeline: str
    where: Location
    task: str | None = None
    reads: bool = False


def upstream_references(pipeline: Pipeline) -> Iterator[UpstreamReference]:
    for id, where in pipeline.reads.items():
        if not is_template(id):
            yield UpstreamReference(id, where, reads=True)
    for position, gate in enumerate(pipeline.needs):
        yield UpstreamReference(gate.pipeline, pipeline.at("needs", position))
    for name, task in pipeline.tasks.items():
        for position, need in enumerate(task.needs if task.active else ()):
            if need.pipeline and need.pipeline != pipeline.id:
                yield UpstreamReference(need.pipeline, pipeline.at("tasks", name, "needs", position), need.task)


def upstreams_of(pipeline: Pipeline) -> set[str]:
    return {reference.pipeline for reference in upstream_references(pipeline)}


def graph_findings(registry: Registry) -> dict[str, list[Finding]]:
    """By pipeline id, for those that have any."""
    remainders = [broken.remainder for broken in registry.broken if broken.remainder]
    pipelines = {pipeline.id: pipeline for pipeline in (*remainders, *registry.pipelines)}
    errors = graph_errors(registry, pipelines, {broken.id for broken in registry.broken if broken.id})
    found = {id: [*errors.get(id, ()), *_warnings(pipeline)] for id, pipeline in pipelines.items()}
    return {id: findings for id, findings in found.items() if findings}


def graph_errors(
    registry: Registry, pipelines: Mapping[str, Pipeline], broken: Collection[str]
) -> dict[str, list[Finding]]:
    """`pipelines` and `broken` together must hold every existing upstream of `pipelines`."""
    loops = cycles({id: sorted(upstreams_of(pipeline)) for id, pipeline in pipelines.items()})
    found: dict[str, list[Finding]] = {}
    for id, pipeline in pipelines.items():
        for reference in upstream_references(pipeline):
            if id in loops and loops[id][1] == reference.pipeline:
                problem: str | None = f"a cycle: {' needs '.join(loops[id])}"
            elif reference.pipeline in pipelines:
                problem = _misuse(reference, pipelines[reference.pipeline])
            elif reference.pipeline in broken:
                problem = None
            else:
                hint = did_you_mean(reference.pipeline, [other.id for other in registry.pipelines if other.id != id])
                problem = f"no pipeline is called {reference.pipeline!r}{f'; {hint}' if hint else ''}"
            if problem:
                found.setdefault(id, []).append(Finding(reference.where, problem))
    return found


def _misuse(reference: UpstreamReference, upstream: Pipeline) -> str | None:
    if reference.reads and not upstream.is_dataset:
        return f"{upstream.id} has no fields, so it has no output to read"
    known = sorted({*upstream.tasks, *(BUILT_IN if upstream.is_dataset else ())})
    if reference.task is not None and reference.task not in known:
        hint = did_you_mean(reference.task, known) or f"it has {', '.join(known)}"
        return f"{upstream.id} has no task called {reference.task!r}; {hint}"
    return None


def _warnings(pipeline: Pipeline) -> Iterator[Finding]:
    for name, task in pipeline.tasks.items():
        file = (task.python or "").rpartition(":")[0]
        if file and not is_template(file) and not (pipeline.folder_of("tasks") / file).is_file():
            yield Finding(pipeline.at("tasks", name, "python"), f"{file} is not beside the pipeline", warning=True)
        for position, need in enumerate(task.needs):
            upstream = pipeline.tasks.get(need.task) if need.pipeline in (None, pipeline.id) else None
            if need.outcome == "has_data" and upstream and (upstream.shell or upstream.webhook):
                message = f"{need.task} never has data: only python tasks, build and publish count their rows"
                yield Finding(pipeline.at("tasks", name, "needs", position), message, warning=True)
