"""Copies what a push builds from into a local folder, where it waits for the release to be published."""

import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from esker.build.plan import Plan
from esker.config.secrets import own_secrets, secrets_to_withhold
from esker.contract.manifest import Artifact
from esker.contract.recipe import RECIPE, KeptDay, KeptFile, Recipe
from esker.contract.references import Dataset, Reference
from esker.hub.releases import artifact_of
from esker.publishing.job import Job
from esker.publishing.keeping.pipeline_copy import PipelineCopy, options_reading_env
from esker.publishing.keeping.withholding import withhold
from esker.sources.chunks import Reading
from esker.sources.inputs import Fetched, unchanged
from esker.sources.prefetch import SourceFiles
from esker.support.events import Events
from esker.support.files import replace_text
from esker.support.masking import MASK, Secrets

_EXTENSION = re.compile(r"(\.[A-Za-z0-9]{1,10}){0,2}$")
# The extensions of the forms in which the records of `python` and `database` sources are kept.
_KEPT_AS = {"python": "jsonl", "database": "arrows"}


@dataclass(frozen=True)
class KeptFolder:
    """One run's recipe, and its files under their hashes."""

    path: Path

    @classmethod
    def of(cls, job: Job) -> "KeptFolder":
        home = job.output_folder if job.options.dry_run else job.project.private_folder
        return cls(home / "kept" / job.pipeline.id / job.run_id)

    @property
    def incoming(self) -> Path:
        return self.path / "incoming"

    def is_complete(self) -> bool:
        return (self.path / RECIPE).exists()

    def recipe(self) -> Recipe:
        return Recipe.model_validate_json((self.path / RECIPE).read_bytes())

    def take_incoming(self) -> Artifact:
        file = artifact_of(self.incoming)
        self.incoming.replace(self.path / file.sha256)
        return file

    def add_text(self, text: str) -> Artifact:
        self.incoming.write_bytes(text.encode(errors="surrogateescape"))
        return self.take_incoming()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


class SourceRecorder:
    """Records one build. It starts by removing what earlier runs of the pipeline left."""

    def __init__(self, job: Job, plan: Plan, events: Events) -> None:
        self._job, self._plan, self._events = job, plan, events
        project, pipeline = job.project, job.pipeline
        self._copy = PipelineCopy(project, pipeline, plan.scope, secrets_to_withhold(project, pipeline, plan.scope))
        self._in_addresses = own_secrets(project, pipeline, plan.scope)
        self._days: list[KeptDay] = []
        self._overridden: set[str] = set()
        self._folder = KeptFolder.of(job)
        shutil.rmtree(self._folder.path.parent, ignore_errors=True)
        self._folder.path.mkdir(parents=True)
        for option in options_reading_env(pipeline):
            events.warn(f"`{option}` reads env, which is never kept, so the release may not be reproducible; use vars")
        for name in (name for name, text in self._copy.variables.items() if text == MASK):
            events.warn(f"vars.{name} is taken for a secret and is not kept; if the rows depend on it, rename it")

    def add_day(self, plan: Plan, sources: SourceFiles) -> None:
        """Copies the files that were read for one run date."""
        secrets, files = self._secrets(), {}
        for name, reading in sources.readings.items():
            fetched = list(sources.files(name))
            # An archive cannot be masked, so a pipeline that has secrets keeps the files that it took out of one.
            wholes = {
                id(whole): whole for whole in (file if secrets.forms else file.packed or file for file in fetched)
            }
            archives = {id(file.packed) for file in fetched}
            files[name] = tuple(self._keep(reading, file, secrets, key in archives) for key, file in wholes.items())
            self._overridden |= {name} if reading.override else set()
        self._days.append(KeptDay(run_date=plan.scope.run_date, files=files))

    def finish(self) -> None:
        written, since = self._job.project.file.data, self._plan.scope.extra.get("since")
        recipe = Recipe(
            run_id=self._job.run_id,
            pipeline=self._copy.name,
            code={name: self._folder.add_text(text) for name, text in self._copy.files.items()},
            vars=self._copy.variables,
            limits={name: str(text) for name, text in (written.get("limits") or {}).items() if isinstance(text, str)},
            memory_limit=written.get("memory_limit"),
            days=tuple(self._days),
            overridden=tuple(sorted(self._overridden)),
            since=None if since is None else str(since),
        )
        replace_text(self._folder.path / RECIPE, recipe.text())

    def _secrets(self) -> Secrets:
        """They are collected again after a fetch, which may have brought access tokens."""
        now = secrets_to_withhold(self._job.project, self._job.pipeline, self._plan.scope)
        return Secrets(self._copy.secrets.forms | now.forms)

    def _keep(self, reading: Reading, file: Fetched, secrets: Secrets, packed: bool) -> KeptFile:
        if packed:
            file = replace(file, address=self._in_addresses.mask(file.address))
        pieces = sorted(file.path.iterdir()) if file.path.is_dir() else []
        with unchanged(file.stamp, file.label), self._folder.incoming.open("wb") as copy:
            for path in pieces or [file.path]:
                with path.open("rb") as original:
                    shutil.copyfileobj(original, copy)
        release = _release_read(file)
        masked = not release and withhold(self._folder.incoming, secrets, file.label)
        if masked:
            self._events.warn(f"{file.label} holds one of the pipeline's secrets, which is masked in the kept copy")
        return KeptFile(
            content=self._folder.take_incoming(),
            name=_plain_name(file),
            address=file.address,
            sha256=file.sha256,
            size=file.size,
            content_type=secrets.mask(file.content_type),
            format=file.format and file.format.name,
            values=secrets.mask_all(file.values),
            continues=file.continues,
            folder=self._in_addresses.mask(file.folder) if reading.source.columns_from_path else "",
            packed=packed,
            pieces=tuple(path.stat().st_size for path in pieces),
            masked=masked,
            release=release,
        )


def _release_read(file: Fetched) -> str | None:
    if (upstream := file.upstream) and upstream.owner and upstream.release:
        return str(Reference(Dataset(upstream.owner, upstream.id), upstream.version, upstream.release))
    return None


def _plain_name(file: Fetched) -> str:
    """The stem is from the published address, since the file's own may be a secret."""
    last = re.split(r"[/!:]", unquote(re.split(r"[?#]", file.address)[0]).rstrip("/"))[-1]
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", last.partition(".")[0]).strip("_-")[:100] or "source"
    if file.format:
        return f"{stem}.{_KEPT_AS.get(file.format.name, file.format.name)}"
    extension = _EXTENSION.search(file.name)
    return stem + (extension[0] if extension else "")
