"""Tells which pipelines differ from those of a git commit, for `--changed` and `review`."""

import filecmp
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from esker.config.definition import definition_of
from esker.config.pipeline import Pipeline
from esker.config.project import PROJECT_FILE, Project, find_project
from esker.config.registry import Broken, Registry
from esker.hub.client.lockfile import read_lock
from esker.publishing.scratch import traceless_folder
from esker.sources.local_files import local_source_files
from esker.support.errors import ConfigError
from esker.support.git import Checkout, check_out


@dataclass(frozen=True)
class ProjectChanges:
    """A project in the working tree, and at a commit. `before` is None if the commit has no valid project there."""

    now: Registry
    before: Registry | None
    checkout: Checkout

    @property
    def earlier(self) -> dict[str, Pipeline]:
        return {pipeline.id: pipeline for pipeline in self.before.pipelines} if self.before else {}

    def changed(self) -> set[str]:
        """The names of the pipelines that are new, gone, different, or invalid in a new way."""
        earlier = self.earlier
        for pipeline in self.now.pipelines:
            for path in local_source_files(self.now.project, pipeline).values():
                if not path.is_relative_to(self.checkout.top):
                    self.checkout.link(path)
        same = {p.id for p in self.now.pipelines if p.id in earlier and self._is_same(earlier[p.id], p)}
        known = {_fault(broken) for broken in self.before.broken} if self.before else set()
        invalid = {broken.name for broken in self.now.broken if _fault(broken) not in known}
        return ({*earlier, *(pipeline.id for pipeline in self.now.pipelines)} - same) | invalid

    def _is_same(self, old: Pipeline, new: Pipeline) -> bool:
        assert self.before
        sides = ((self.before.project, old), (self.now.project, new))
        old_terms, new_terms = ((definition_of(*side), _locked_releases(*side)) for side in sides)
        old_files, new_files = (local_source_files(*side) for side in sides)
        return (old_terms, old_files.keys()) == (new_terms, new_files.keys()) and all(
            path.samefile(new_files[name]) or filecmp.cmp(path, new_files[name], shallow=False)
            for name, path in old_files.items()
        )


@contextmanager
def changes_since(registry: Registry, reference: str) -> Iterator[ProjectChanges]:
    """The commit's files last as long as the block."""
    project, before = registry.project, None
    with traceless_folder() as scratch:
        checkout = check_out(project.root, reference, scratch)
        if ((root := checkout.copy_of(project.root)) / PROJECT_FILE).is_file():
            with suppress(ConfigError):
                before = Registry(find_project(root, project.overrides))
        yield ProjectChanges(registry, before, checkout)


def _fault(broken: Broken) -> tuple[str, bytes]:
    return str(broken.error), broken.path.read_bytes() if broken.path.is_file() else b""


def _locked_releases(project: Project, pipeline: Pipeline) -> set[str]:
    read = {source.dataset.partition("@")[0] for source in pipeline.named_sources.values() if source.dataset}
    return {str(locked.exact) for name, locked in read_lock(project).items() if str(name) in read} if read else set()
