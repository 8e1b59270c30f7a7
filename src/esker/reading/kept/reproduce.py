"""Builds a release again from what it kept, and compares the two."""

from dataclasses import dataclass
from pathlib import Path

from esker.build.parquet import data_hash
from esker.config.project import Project
from esker.contract.schema_json import shape_of
from esker.hub.client.cache import CachedRelease
from esker.publishing.build import build
from esker.publishing.scratch import traceless_folder
from esker.reading.diff import diff_rows
from esker.reading.kept.project import KeptRelease
from esker.reading.results import RowChanges
from esker.support.errors import PermanentError, UsageError
from esker.support.events import Event, Events


class PythonNotAllowed(PermanentError):
    pass


@dataclass(frozen=True)
class Rebuilt:
    """`differences` is None if the hash is the release's. `masked` has the addresses of files that held a secret."""

    data_hash: str
    record_count: int
    differences: RowChanges | None
    masked: tuple[str, ...]


def rebuild(reader_project: Project, release: CachedRelease, folder: Path | None, allow_python: bool) -> Rebuilt:
    """With a `folder`, the project is written there and left."""
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder", remedy="give -o a new one")
    kept = KeptRelease(release)
    with traceless_folder() as scratch:
        job = kept.write_pipeline(folder or scratch / "project", scratch / "output")
        transforms = [source.transform for source in job.pipeline.named_sources.values() if source.transform]
        is_refused = transforms and not allow_python
        if folder or not is_refused:
            kept.write_sources(job)
        if is_refused:
            raise PythonNotAllowed(
                f"{release.release} was made with its publisher's Python, {', '.join(transforms)}, "
                "which would run with all your rights",
                remedy=f"{'read it in ' + str(folder) if folder else '-o DIR lets you read it'}; "
                "if you trust it, pass --allow-python",
            )
        built = build(job, _progress_only(release.events))
        digest, differences = data_hash(built.parquet), None
        if digest != release.manifest.data_hash:
            keys = shape_of(release.schema()).key, job.pipeline.key
            differences = diff_rows(reader_project, release.data(), built.parquet, keys)
    masked = dict.fromkeys(file.address for file in kept.recipe.files if file.masked)
    return Rebuilt(digest, built.record_count, differences, tuple(masked))


def _progress_only(events: Events) -> Events:
    """The build's notes and warnings were for its publisher."""

    def receive(event: Event) -> None:
        if event.kind not in ("note", "warning"):
            events.callback(event)

    return Events(receive)
