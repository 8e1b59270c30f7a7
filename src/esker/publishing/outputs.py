"""A pipeline's files in the output folder.

Two files cannot be replaced in one step. So the old lineage is moved aside first and the new one arrives last: after a
crash the Parquet file may stand alone, but never beside another build's lineage. Its own is then found by hash.
"""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.contract.lineage import Lineage
from esker.publishing.job import Built, Guard, Job
from esker.support.errors import PermanentError
from esker.support.files import flush_to_disk, sha256_of


class NoOutput(PermanentError):
    pass


@dataclass(frozen=True)
class LocalOutput:
    """The Parquet, lineage and rejected-rows files of one pipeline."""

    folder: Path
    id: str

    @property
    def parquet(self) -> Path:
        return self.folder / f"{self.id}.parquet"

    @property
    def lineage_path(self) -> Path:
        return self.folder / f"{self.id}.lineage.json"

    @property
    def rejected(self) -> Path:
        return self.folder / f"{self.id}.rejected.jsonl"

    def _aside(self, path: Path, role: str) -> Path:
        return path.with_name(f".{path.name}.{role}")

    def lineage(self) -> Lineage:
        """The lineage of exactly this Parquet file."""
        if found := self._matching_lineage():
            return found[1]
        problem = "does not match its lineage" if self.parquet.exists() else "does not exist"
        raise NoOutput(f"{self.parquet.name} {problem}", remedy=f"build it with: esker run {self.id}")

    def _matching_lineage(self) -> tuple[Path, Lineage] | None:
        if not self.parquet.exists():
            return None
        content_hash = f"sha256:{sha256_of(self.parquet)}"
        for path in (self.lineage_path, *(self._aside(self.lineage_path, role) for role in ("old", "new"))):
            try:
                lineage = Lineage.model_validate_json(path.read_bytes())
            except (FileNotFoundError, ValidationError):
                continue
            if lineage.content_hash == content_hash:
                return path, lineage
        return None

    def replace(self, parquet: Path, lineage: Path, rejected: Path | None, guard: Guard) -> None:
        """Moves a finished build's files in."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._recover()
        try:
            for new, target in ((parquet, self.parquet), (lineage, self.lineage_path), (rejected, self.rejected)):
                if new:
                    flush_to_disk(Path(shutil.move(new, self._aside(target, "new"))))
            guard()
            if self.lineage_path.exists():
                self.lineage_path.replace(self._aside(self.lineage_path, "old"))
            self.rejected.unlink(missing_ok=True)
            for target in (self.parquet, *([self.rejected] if rejected else []), self.lineage_path):
                self._aside(target, "new").replace(target)
            flush_to_disk(self.folder)
        finally:
            self._recover()

    def _recover(self) -> None:
        """Puts back a lineage that a crash left aside, and removes temporary files."""
        if not self.lineage_path.exists() and (found := self._matching_lineage()):
            found[0].replace(self.lineage_path)
        for path in (self.parquet, self.lineage_path, self.rejected):
            for role in ("old", "new"):
                self._aside(path, role).unlink(missing_ok=True)


def local_output(project: Project, pipeline: Pipeline, folder: str | os.PathLike[str] | None = None) -> LocalOutput:
    return LocalOutput(project.output_folder(folder), pipeline.id)


def output_of(job: Job) -> LocalOutput:
    return local_output(job.project, job.pipeline, job.options.output)


def is_intact(built: Built) -> bool:
    """Whether the build's files are still the ones that it wrote."""
    files = ((built.parquet, built.content_hash), (built.lineage, built.lineage_hash))
    return all(path.is_file() and f"sha256:{sha256_of(path)}" == expected for path, expected in files)
