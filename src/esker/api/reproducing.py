"""Building a release again from the sources that it kept."""

from typing import Literal

from esker.api._document import Document
from esker.api._types import Address, Folder
from esker.api.read import reader_for
from esker.reading.results import RowChanges
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.files import output_path


class ReproduceDocument(Document):
    """`differences` lead from the release to the rebuilt rows. `masked` are the sources that held a secret."""

    document: Literal["esker/reproduce/1"] = "esker/reproduce/1"
    reference: str
    reproduced: bool
    data_hash: str
    rebuilt_data_hash: str
    record_count: int
    published_with: str
    differences: RowChanges | None
    masked: tuple[str, ...]
    folder: str | None

    @property
    def exit_code(self) -> int:
        return int(not self.reproduced)


def reproduce(
    ref: str,
    *,
    output: Folder = None,
    allow_python: bool = False,
    hub: Address = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> ReproduceDocument:
    """Build a release again from what `keep_source` stored, and compare. `output` is left as a project that runs."""
    from esker.reading.kept.reproduce import rebuild

    reader = reader_for(hub, project, events)
    reader.warns_of_superseded = False
    release, folder = reader.find(ref), output_path(output, folder=True).resolve() if output else None
    rebuilt = rebuild(reader.project, release, folder, allow_python)
    return ReproduceDocument(
        reference=release.manifest.reference,
        reproduced=rebuilt.differences is None,
        data_hash=release.manifest.data_hash,
        rebuilt_data_hash=rebuilt.data_hash,
        record_count=rebuilt.record_count,
        published_with=release.manifest.esker_version,
        differences=rebuilt.differences,
        masked=rebuilt.masked,
        folder=str(folder) if folder else None,
    )
