"""The documents of an archive: its record in the log, and its index."""

import re
from typing import Annotated, Literal

from pydantic import NonNegativeInt, PositiveInt

from esker.contract.manifest import Artifact, Hash, Sha256
from esker.contract.names import VersionText, matching
from esker.support.models import Record, key

INDEX, ROWS, SPANS, FILES = ARCHIVE_FILES = ("index.json", "rows.parquet", "spans.parquet", "files.parquet")
# The number is that of the log's newest entry when the archive was begun.
ARCHIVE_ID = re.compile(r"([0-9]{1,18})-[0-9a-f]{32}")


class ArchiveRecord(Record):
    """One version's archive, as a log entry names it."""

    id: Annotated[str, *matching(ARCHIVE_ID, "an archive id")] = key("Its folder under _archives.", ...)
    version: VersionText = key("The version whose releases it holds.", ...)
    files: dict[str, Artifact] = key("Its files.", ...)

    @property
    def bytes(self) -> int:
        return sum(file.bytes for file in self.files.values())


class Footer(Record):
    """What a data.parquet holds besides its rows. Most releases of a version share one."""

    arrow_schema: str
    schema_text: str | None
    statistics: tuple[str, ...]
    deltas: tuple[str, ...] = ()


class ArchivedRelease(Record):
    """`groups` has the size of each row group of data.parquet, and `footer` the hash of its Footer."""

    groups: tuple[PositiveInt, ...]
    footer: Sha256
    lineage_columns_hash: Hash


class ArchiveIndex(Record):
    """index.json: the releases of an archive, by number, and how many distinct rows they have."""

    archive_version: Literal[1] = 1
    rows: NonNegativeInt = 0
    releases: dict[PositiveInt, ArchivedRelease] = {}
