"""The order of pipelines and tasks, and their dependencies, for `graph`."""

from collections.abc import Iterable

from esker.authoring.results import PipelineEdge, PipelineGraph, TaskEdge
from esker.config.pipeline import Pipeline
from esker.runs.graph import Graph, waves
from esker.runs.upstreams import upstreams_of


def ordered_graphs(pipelines: Iterable[Pipeline]) -> tuple[list[list[str]], list[PipelineGraph]]:
    """The waves in which these pipelines can run, and each one's graph in that order."""
    by_id = {pipeline.id: pipeline for pipeline in pipelines}
    order = waves({id: by_id.keys() & upstreams_of(pipeline) for id, pipeline in by_id.items()})
    return order, [_graph_of(by_id[id]) for wave in order for id in wave]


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
