"""Which of the project's pipelines feed a pipeline, so that they run first and their failure stops it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from esker.config.pipeline import Pipeline
from esker.config.registry import Registry
from esker.contract.references import Reference
from esker.hub.client.lockfile import Lock, read_lock
from esker.runs.upstreams import upstreams_of
from esker.support.errors import EskerError


class InputOrder:
    """The order of one command's pipelines. `owner` is its --owner flag."""

    def __init__(self, registry: Registry, pipelines: Sequence[Pipeline], owner: str | None = None) -> None:
        self._registry, self._owner = registry, owner
        self._pipelines: dict[str, Pipeline | None] = {pipeline.id: pipeline for pipeline in pipelines}
        self._edges: dict[str, set[str]] = {}
        self._inputs: dict[str, set[str]] = {}
        self._ids = [pipeline.id for pipeline in pipelines]
        # These edges come last and one by one, since any that would close a cycle is left out.
        for id in self._ids:
            for name in [id, *sorted(self._ancestors(id))]:
                self._add_late_edges(name)

    @property
    def upstreams(self) -> Mapping[str, list[str]]:
        """For each pipeline, those of the command that come before it, also by way of one that is not selected."""
        return {id: sorted(self._ancestors(id).intersection(self._ids) - {id}) for id in self._ids}

    def inputs_of(self, id: str) -> list[str]:
        """The pipelines that it reads, and those that the models among them read."""
        found = sorted(self.read_by(id))
        for name in found:
            if (pipeline := self._pipeline(name)) and not pipeline.publish:
                found += sorted(self.read_by(name).difference(found))
        return found

    def _pipeline(self, id: str) -> Pipeline | None:
        if id not in self._pipelines:
            self._pipelines[id] = None
            with suppress(EskerError):
                self._pipelines[id] = self._registry.get(id)
        return self._pipelines[id]

    def read_by(self, id: str) -> set[str]:
        if id not in self._inputs:
            pipeline = self._pipeline(id)
            self._inputs[id] = set(self._rendered(list(pipeline.reads))) if pipeline else set()
        return self._inputs[id]

    def _needed_by(self, id: str) -> set[str]:
        if id not in self._edges:
            self._edges[id] = upstreams_of(pipeline) if (pipeline := self._pipeline(id)) else set()
        return self._edges[id]

    def _ancestors(self, id: str) -> set[str]:
        found, pending = set[str](), [id]
        while pending:
            new = self._needed_by(pending.pop()) - found
            found |= new
            pending += new
        return found

    def _add_late_edges(self, id: str) -> None:
        """Adds the edges that only filling in a template or a reference can tell."""
        if not (pipeline := self._pipeline(id)):
            return
        for other in sorted({*self.read_by(id), *self._own_datasets(pipeline)}):
            if other != id and id not in self._ancestors(other):
                self._needed_by(id).add(other)
                self.read_by(id).add(other)

    def _own_datasets(self, pipeline: Pipeline) -> Iterator[str]:
        """The project's pipelines whose next release a `dataset:` of this one would read."""
        targets = [check.references.dataset for check in pipeline.checks if check.references]
        texts = [*(source.dataset for source in pipeline.named_sources.values()), *targets]
        for text in self._rendered([text for text in texts if text]):
            with suppress(EskerError):
                reference = Reference.parse(text)
                locked = self._lock.get(reference.dataset)
                is_pinned = reference.is_final or (locked and locked.fits(reference))
                other = None if is_pinned else self._pipeline(reference.dataset.id)
                if other and other.publish and other.is_dataset and reference.admits(other.version):
                    # With no owner set, it is whoever is signed in, which only the hub knows.
                    owner = self._owner or other.owner or self._registry.project.owner
                    yield from [other.id] if owner in (None, reference.dataset.owner) else []

    def _rendered(self, texts: list[str]) -> Iterator[str]:
        for text in texts:
            with suppress(EskerError):  # the build reports it
                yield self._registry.project.scope().render(text)

    @cached_property
    def _lock(self) -> Lock:
        return read_lock(self._registry.project)
