"""Writes what a release kept as a project. All of it is someone else's input.

The project's settings are written here, and `replay` among them keeps a build from fetching and from reading `env`.
"""

import shutil
import uuid
from dataclasses import replace
from pathlib import Path

import yaml

from esker.config.project import PROJECT_FILE, find_project
from esker.config.registry import Broken, Registry
from esker.contract.manifest import DATA, LINEAGE, Artifact
from esker.contract.recipe import KeptFile
from esker.contract.references import Reference
from esker.hub.client.cache import CachedRelease
from esker.hub.errors import DamagedHub, NotOnHub
from esker.hub.kept_sources import read_recipe, source_chunks
from esker.hub.releases import Release, resolve
from esker.publishing.job import Job
from esker.publishing.options import RunOptions
from esker.sources.kept import ReplayFolder
from esker.support.errors import PermanentError
from esker.support.files import replace_text, replacing


class NothingKept(PermanentError):
    pass


class KeptRelease:
    def __init__(self, release: CachedRelease) -> None:
        if not release.manifest.recipe:
            raise NothingKept(
                f"{release.release} did not keep its sources, so it cannot be built again",
                remedy="its publisher can set keep_source: true in the pipeline, for the releases that follow",
            )
        self._release, self._hub = release, release.connect()
        self.recipe = read_recipe(self._hub, release.release)

    def write_pipeline(self, folder: Path, output: Path) -> Job:
        """Writes all but the sources into an empty folder. Returns the job that builds them into `output`."""
        recipe, id = self.recipe, self._release.manifest.domain_id
        settings = {
            "replay": "sources",
            "vars": recipe.vars,
            "limits": recipe.limits,
            "memory_limit": recipe.memory_limit,
        }
        text = yaml.safe_dump({name: value for name, value in settings.items() if value}, default_style='"')
        replace_text(folder / PROJECT_FILE, text)
        project = find_project(folder)
        replace_text(ReplayFolder(project).recipe_path, recipe.text())
        home = project.pipelines_folder / id
        for name, file in recipe.code.items():
            self._download(file, home / name)
        pipeline = Registry(project).load(home / recipe.pipeline)
        if isinstance(pipeline, Broken):
            raise pipeline.error
        is_plain = pipeline.id == id and pipeline.is_dataset and not (pipeline.tasks or pipeline.needs)
        if not is_plain or pipeline.query_path not in (None, *(home / name for name in recipe.code)):
            raise DamagedHub(
                f"the pipeline that {self._release.release} keeps is not one that Esker stored",
                details=["it is another dataset's, has tasks, or names a query_file that was not kept"],
            )
        options = RunOptions(id=id, dry_run=True, output=output)
        return Job(project, pipeline, options, str(uuid.uuid4()), recipe.days[-1].run_date)

    def write_sources(self, job: Job) -> None:
        for file in self.recipe.files:
            self.write_source(job, file)
        if base := self.base():
            (folder := ReplayFolder(job.project).base_folder).mkdir()
            for name in (DATA, LINEAGE):
                shutil.copyfile(base.file(name), folder / name)

    def write_source(self, job: Job, file: KeptFile) -> None:
        if (path := ReplayFolder(job.project).path_of(file)).exists():
            return
        if not file.release:
            self._download(file.content, path)
            return
        upstream = self._input(Reference.parse(file.release))
        if upstream.manifest.content_hash != f"sha256:{file.content.sha256}":
            raise DamagedHub(f"{file.release} on this hub is not the release that {self._release.release} read")
        with replacing(path) as temporary:
            shutil.copyfile(upstream.data(), temporary)

    def base(self) -> CachedRelease | None:
        """The release that an incremental one was merged into."""
        if not (number := self.recipe.base):
            return None
        release = self._release.release
        if number >= release.number or not (base := Release.of(self._hub.entry(release.dataset, number))):
            raise DamagedHub(f"the recipe of {release} names entry {number} as its base, which is no earlier release")
        return self._input(Reference(base.dataset, base.version, base.number))

    def _input(self, reference: Reference) -> CachedRelease:
        try:
            return replace(self._release, release=resolve(self._hub, reference))
        except NotOnHub as error:
            message = f"{self._release.release} was made from {reference}, which this hub no longer has"
            raise NotOnHub(message, details=[error.message]) from error

    def _download(self, file: Artifact, path: Path) -> None:
        release = self._release
        with (
            release.events.progress(f"{release.release} {path.name}", file.bytes) as advance,
            replacing(path) as temporary,
            temporary.open("wb") as target,
        ):
            for chunk in source_chunks(self._hub, release.release, file):
                advance(target.write(chunk))
