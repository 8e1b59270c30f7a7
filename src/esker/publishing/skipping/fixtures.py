"""Remembers on this machine that a pipeline's fixtures passed, so that a push need not repeat them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from esker.publishing.job import Job
from esker.publishing.skipping.digest import is_repeatable, software_digest
from esker.support.files import sha256_of
from esker.support.masking import named_like_secrets


@dataclass(frozen=True)
class FixturePass:
    """`digest` covers all that the fixtures depend on. It is None if they must always run."""

    path: Path
    digest: str | None

    @classmethod
    def of(cls, job: Job) -> "FixturePass":
        return cls(job.project.private_folder / "passed" / job.pipeline.id, _digest(job))

    def is_recorded(self) -> bool:
        return bool(self.digest) and self.path.is_file() and self.path.read_text("ascii", "replace") == self.digest

    def record(self) -> None:
        if self.digest:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text(self.digest, "ascii")


def _digest(job: Job) -> str | None:
    project, pipeline = job.project, job.pipeline
    if job.options.dry_run or not is_repeatable(pipeline) or any(named_like_secrets(project.overrides)):
        return None
    files = filter(None, [pipeline.query_path, *sorted(pipeline.fixtures_folder.glob("*"))])
    terms = [
        software_digest(),
        project.settings.model_dump(mode="json", include={"limits", "memory_limit", "vars"}),
        dict(project.overrides),
        pipeline.model_dump(mode="json", exclude_unset=True),
        [(project.shown(file), file.is_file() and sha256_of(file)) for file in files],
    ]
    return hashlib.sha256(json.dumps(terms).encode()).hexdigest()
