"""Sends a recorded build to the hub, but for the files that it already has."""

from esker.contract.manifest import Artifact
from esker.contract.recipe import KeptFile
from esker.contract.references import Reference
from esker.hub.protocol import Hub
from esker.publishing.destination import Destination
from esker.publishing.job import Built, Job
from esker.publishing.keeping.recorder import KeptFolder
from esker.support.errors import EskerError
from esker.support.events import Events


class SourceUpload:
    """The files that one proposed release keeps. `recipe` is what its manifest names."""

    def __init__(self, job: Job, target: Destination, built: Built) -> None:
        self._target, self._folder = target, KeptFolder.of(job)
        if not self._folder.is_complete():
            raise EskerError("another push has removed the sources that this one was to keep", remedy="push again")
        recipe = self._folder.recipe()
        days = [
            day.model_copy(update={"files": {name: tuple(map(self._placed, each)) for name, each in day.files.items()}})
            for day in recipe.days
        ]
        is_merged = job.pipeline.incremental and not job.options.full_refresh
        recipe = recipe.model_copy(update={"days": tuple(days), "base": built.started_from if is_merged else None})
        self.recipe = self._folder.add_text(recipe.text())
        self._files = [*recipe.stored, self.recipe]

    def send(self, events: Events, *, thorough: bool = True) -> None:
        hub, dataset = self._target.hub, self._target.dataset
        missing = set(hub.missing_sources(dataset, self._files, thorough=thorough))
        if files := [file for file in self._files if file.sha256 in missing]:
            with events.progress(f"keeping the sources of {dataset}", sum(file.bytes for file in files)) as advance:
                for file in files:
                    hub.put_source(dataset, self._folder.path / file.sha256)
                    advance(file.bytes)

    def confirm(self, events: Events) -> None:
        """After the commit: sends again any file that a purge or `hub.gc` deleted just before it."""
        try:
            self.send(events, thorough=False)
        except EskerError as error:
            events.warn(f"the kept sources were not checked again; 'esker hub.verify' does that: {error.message}")

    def _placed(self, file: KeptFile) -> KeptFile:
        """An input that is a release of another hub is stored, as a model's rows are."""
        is_here = file.release and _holds(self._target.hub, Reference.parse(file.release), file.content)
        return file if is_here else file.model_copy(update={"release": None})


def _holds(hub: Hub, reference: Reference, data: Artifact) -> bool:
    entry = hub.entry(reference.dataset, reference.release or 0)
    return bool(entry and entry.manifest and entry.manifest.content_hash == f"sha256:{data.sha256}")
