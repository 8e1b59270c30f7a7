"""`graph`."""

from typing import Literal

from esker.api._document import Document, Folder, Problem
from esker.config.pipeline import Pipeline
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.config.tasks import Outcome
from esker.contract.model import Record
from esker.runs.graph import Graph, waves
from esker.runs.selection import select_many, select_one
from esker.runs.upstreams import upstreams_of
from esker.support.errors import ConfigError


class TaskEdge(Record):
    """`upstream_pipeline` is None within one pipeline."""

    task: str
    upstream_pipeline: str | None
    upstream_task: str
    outcome: Outcome


class PipelineEdge(Record):
    """The outcome `source` stands for output that is read, which orders the pipelines and is no gate."""

    upstream: str
    outcome: Outcome | Literal["source"]


class PipelineGraph(Record):
    """`early` are the tasks that may start before their wave."""

    pipeline: str
    waves: list[list[str]]
    early: list[str]
    task_dependencies: list[TaskEdge]
    pipeline_dependencies: list[PipelineEdge]


class GraphDocument(Document):
    """One pipeline, or all that are active. `waves` orders those shown."""

    document: Literal["esker/graph/1"] = "esker/graph/1"
    waves: list[list[str]]
    pipelines: list[PipelineGraph]
    problems: list[Problem]

    @property
    def exit_code(self) -> int:
        return ConfigError.exit_code if self.problems else 0


def graph(id: str | None = None, *, project: Folder = None) -> GraphDocument:
    registry = Registry(find_project(project))
    selection = select_many(registry) if id is None else select_one(registry, id)
    shown = {pipeline.id: pipeline for pipeline in selection.pipelines}
    order = waves({name: shown.keys() & upstreams_of(pipeline) for name, pipeline in shown.items()})
    return GraphDocument(
        waves=order,
        pipelines=[_graph_of(shown[name]) for wave in order for name in wave],
        problems=[Problem.of(error) for error in selection.invalid.values()],
    )


def _graph_of(pipeline: Pipeline) -> PipelineGraph:
    tasks = Graph.of(pipeline)
    gates = [PipelineEdge(upstream=need.pipeline, outcome=need.outcome) for need in tasks.needs]
    gates += [PipelineEdge(upstream=upstream, outcome="source") for upstream in pipeline.reads]
    return PipelineGraph(
        pipeline=pipeline.id,
        waves=tasks.waves(),
        early=sorted(name for name, task in tasks.tasks.items() if task.needs and task.run_condition != "all"),
        task_dependencies=[
            TaskEdge(task=name, upstream_pipeline=need.pipeline, upstream_task=need.task, outcome=need.outcome)
            for name, task in sorted(tasks.tasks.items())
            for need in sorted(task.needs, key=lambda need: (need.upstream, need.outcome))
        ],
        pipeline_dependencies=sorted(gates, key=lambda gate: (gate.upstream, gate.outcome)),
    )
