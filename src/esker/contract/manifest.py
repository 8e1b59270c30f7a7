"""manifest.json: what a release is, who made it, and the hashes of its other five files."""

import re
from datetime import date
from typing import Annotated, Any, Self

from pydantic import AwareDatetime, ConfigDict, NonNegativeInt, PositiveInt, model_validator

from esker.contract.names import DatasetId, Handle, VersionText, matching
from esker.support.models import Record, json_text, key

DATA, SCHEMA, ARROW_SCHEMA, TYPESCRIPT, LINEAGE, MANIFEST = ARTIFACTS = (
    "data.parquet",
    "schema.json",
    "schema.arrow",
    "schema.d.ts",
    "lineage.json",
    "manifest.json",
)
# The manifest is not uploaded: it lives in the log entry that commits the release.
UPLOADED = ARTIFACTS[:-1]
DESCRIPTIVE = ("title", "description", "license", "attribution", "homepage", "maintainer", "deprecated", "cadence")

SHA256 = re.compile(r"[0-9a-f]{64}")
Sha256 = Annotated[str, *matching(SHA256, "a SHA-256 in hex")]
Hash = Annotated[str, *matching(r"sha256:[0-9a-f]{64}", "sha256: and 64 hex digits")]
RunId = Annotated[str, *matching(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "a UUID")]
_FileName = Annotated[str, *matching(r"[a-z0-9_]+(\.[a-z0-9_]+)*", "a plain file name")]
_Format = Annotated[str, *matching(r"1\.[0-9]+", "a format that this Esker reads (1.x)")]


class Artifact(Record):
    sha256: Sha256 = key("The file's SHA-256, as bare hex.", ...)
    bytes: NonNegativeInt = key("The file's size.", ...)


class NamedDoubt(Record):
    """A doubt as it is published. Its message is left out, since that may quote cells that are not."""

    model_config = ConfigDict(extra="allow")

    name: str = key("The doubt's stable name.", ...)


class Manifest(Record):
    """One release of a dataset. Readers ignore fields that they do not know."""

    # Unknown fields are kept, so that a copy of a newer Esker's manifest loses nothing.
    model_config = ConfigDict(extra="allow")

    manifest_version: _Format = key("The version of this file's format.", "1.0")
    owner: Handle = key("The handle that the dataset is published under.", ...)
    domain_id: DatasetId = key("The dataset's id.", ...)
    schema_version: VersionText = key("The version, which names the schema.", ...)
    pipeline_version: VersionText = key("The version of the pipeline's logic.", ...)
    run_id: RunId = key("The run that published this release.", ...)
    published_at: AwareDatetime = key("When the release was committed.", ...)
    ingested_at: AwareDatetime = key("When its sources were read.", ...)
    record_count: NonNegativeInt = key("The number of rows.", ...)
    content_hash: Hash = key("The hash of data.parquet.", ...)
    data_hash: Hash = key("The hash of the declared fields' values, in order.", ...)
    source_id: str = key("The id of the pipeline that built it.", ...)
    source_digest: Hash = key("The hash of the batches' hashes.", ...)
    produced_by: str = key("The person who pushed it.", ...)
    lineage_hash: Hash = key("The hash of lineage.json.", ...)
    supersedes: RunId | None = key("The run_id of the previous release of this version.")
    release: PositiveInt = key("The release's number, which is that of its log entry.", ...)
    artifacts: dict[_FileName, Artifact] = key("The other files of the release.", ...)
    title: str | None = key("A short name for people.")
    description: str | None = key("What the data is.")
    license: str | None = key("The terms of use.")
    attribution: str | None = key("Who must be credited.")
    homepage: str | None = key("An address with more about the data.")
    maintainer: str | None = key("Who looks after the pipeline.")
    deprecated: str | None = key("A warning for readers.")
    cadence: str | None = key("How often the dataset is meant to be refreshed.")
    esker_version: str = key("The Esker that built it.", ...)
    git_commit: str | None = key("The commit of the project that built it.")
    extra: dict[str, Any] = key("What the project's manifest template adds.", {})
    # Last, and absent from older manifests, so that every version of Esker writes the same plain copy.
    doubts: tuple[NamedDoubt, ...] | None = key(
        "The doubts that the build raised and the pipeline does not accept.", exclude_if=lambda doubts: doubts is None
    )
    run_date: date | None = key("The run's date; for a backfill, its last day.", exclude_if=lambda day: day is None)
    git_dirty: bool | None = key(
        "Whether the pipeline's files differed from git_commit.", exclude_if=lambda dirty: dirty is None
    )
    recipe: Artifact | None = key(
        "Under keep_source: the file in _sources that lists what it was made from.", exclude_if=lambda file: not file
    )

    @model_validator(mode="after")
    def _hashes_agree(self) -> Self:
        if DATA not in self.artifacts:
            raise ValueError(f"artifacts does not list {DATA}")
        for name, stated in ((DATA, self.content_hash), (LINEAGE, self.lineage_hash)):
            if name in self.artifacts and stated != f"sha256:{self.artifacts[name].sha256}":
                raise ValueError(f"it gives two different hashes for {name}")
        return self

    @property
    def reference(self) -> str:
        """The reference to exactly this release."""
        return f"{self.owner}/{self.domain_id}@{self.schema_version}+r{self.release}"

    def text(self) -> str:
        return json_text(self.model_dump(mode="json"))

    def repeats(self, other: "Manifest") -> bool:
        """Whether the two have the same data and the same descriptive metadata."""
        return all(getattr(self, name) == getattr(other, name) for name in ("data_hash", *DESCRIPTIVE))
