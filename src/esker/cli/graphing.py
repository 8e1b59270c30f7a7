"""The `graph` command."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

from esker import api
from esker.cli.command import OPERATING, command
from esker.cli.output import Output

if TYPE_CHECKING:
    from esker.api._graph import GraphDocument, PipelineGraph


@command("graph", changes=False, exits=OPERATING, formats=["mermaid"])
def graph(
    out: Output, id: Annotated[str | None, "The pipeline. Default: the whole project.", "pipeline-code"] = None
) -> None:
    """Show the order of a pipeline's tasks, and what each depends on."""
    document = api.graph(id)
    out.show(document, _mermaid if out.format == "mermaid" else partial(_text, whole=id is None), indent=False)
    for problem in document.problems:
        out.problem(problem)


def _section(title: str, lines: Iterable[str]) -> list[str]:
    return [f"{title}:", *([f"  {line}" for line in lines] or ["  (none)"])]


def _waves(waves: list[list[str]]) -> list[str]:
    numbered = (f"{number}: {', '.join(wave)}" for number, wave in enumerate(waves, 1))
    return _section("Waves, the order that is always safe", numbered)


def _text(document: "GraphDocument", whole: bool) -> Iterator[str]:
    if whole:
        yield from ("Project", *_waves(document.waves))
    for pipeline in document.pipelines:
        if whole:
            yield ""
        yield from _pipeline(pipeline)


def _pipeline(graph: "PipelineGraph") -> Iterator[str]:
    yield f"Pipeline {graph.pipeline}"
    yield from _waves(graph.waves)
    if graph.early:
        yield f"May start before their wave (an ANY or N run condition): {', '.join(graph.early)}"
    edges = [
        f"{e.task} <- {f'{e.upstream_pipeline}.' if e.upstream_pipeline else ''}{e.upstream_task} ({e.outcome.upper()})"
        for e in graph.task_dependencies
    ]
    yield from _section("Task dependencies", edges)
    yield from _section(
        "Pipeline dependencies", (f"{e.upstream} ({e.outcome.upper()})" for e in graph.pipeline_dependencies)
    )


def _mermaid(document: "GraphDocument") -> Iterator[str]:
    """Names appear only inside labels, where every character that Mermaid could act on is an entity."""
    ids: dict[tuple[str, str | None], str] = {}

    def node(pipeline: str, task: str | None = None, label: str | None = None) -> str:
        if (pipeline, task) in ids:
            return ids[pipeline, task]
        ids[pipeline, task] = f"n{len(ids)}"
        text = label or ".".join(filter(None, (pipeline, task)))
        safe = "".join(c if c.isalnum() or c in "._- " else f"#{ord(c)};" for c in text)
        return f'{ids[pipeline, task]}["{safe}"]'

    yield "flowchart LR"
    for graph in document.pipelines:
        yield f"  subgraph {node(graph.pipeline)}"
        yield from (f"    {node(graph.pipeline, task, task)}" for wave in graph.waves for task in wave)
        yield "  end"
    for graph in document.pipelines:
        for edge in graph.task_dependencies:
            upstream = node(edge.upstream_pipeline or graph.pipeline, edge.upstream_task)
            yield f"  {upstream} -->|{edge.outcome.upper()}| {node(graph.pipeline, edge.task)}"
        for gate in graph.pipeline_dependencies:
            yield f"  {node(gate.upstream)} -.->|{gate.outcome.upper()}| {node(graph.pipeline)}"
