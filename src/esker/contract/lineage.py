"""lineage.json: the files and pages that a dataset's rows came from."""

import hashlib
import uuid
from datetime import UTC, date, datetime
from typing import Literal

from esker.contract.outcome import BuildOutcome
from esker.support.models import Record, key

_NAMESPACE = uuid.UUID("6f1d2c0e-5b7a-4c39-9a54-e5ce7b0a11d1")


def lineage_id(source_url: str, sha256: str) -> str:
    """A batch's id. It depends only on the address and content, which keeps builds reproducible."""
    return str(uuid.uuid5(_NAMESPACE, f"{source_url}\n{sha256}"))


class Upstream(Record):
    """The dataset that a batch was read from. `owner`, `version` and `release` are set if it is published."""

    id: str
    content_hash: str
    owner: str | None = None
    version: str | None = None
    release: int | None = None
    built_from: "tuple[Upstream, ...]" = key(
        "For a model, which is never published: the releases that it was built from.",
        (),
        exclude_if=lambda releases: not releases,
    )


class Batch(Record):
    """One file or page. The derived batch of a query lists the lineage ids of its `inputs`."""

    lineage_id: str
    source_url: str
    fetched_at: datetime
    sha256: str
    bytes: int
    record_count: int
    source_columns: tuple[str, ...]
    source: str | None = None
    upstream: Upstream | None = None
    inputs: tuple[str, ...] = ()


class RecordedInput(Record):
    """A pipeline that a build read or, if `on_hub`, a reference. Any of the `hashes` identifies its rows."""

    name: str
    on_hub: bool
    hashes: tuple[str, ...]
    for_each: Upstream | None = key(
        "Set if a `for_each` took its values from it, since then no batch names it.", exclude_if=lambda one: not one
    )


class BuildRecord(Record):
    """What tells whether an output is current: the digest of its pipeline's definition, and its inputs."""

    version: int = 1
    definition: str
    run_date: date
    began_at: datetime
    inputs: tuple[RecordedInput, ...]
    # A model is refreshed by its readers, so it also keeps a digest of its local source files.
    local_files: str | None = None
    outcome: BuildOutcome | None = key("Absent if the build can never be skipped.", exclude_if=lambda it: it is None)
    for_push: bool = key("A model that was built by a command that publishes.", False, exclude_if=lambda on: not on)


class Lineage(Record):
    """Where the rows of one build came from. `columns` maps each field to the source columns that it reads."""

    manifest_version: Literal["1.0"] = "1.0"
    run_id: str
    content_hash: str
    batches: tuple[Batch, ...]
    columns: dict[str, tuple[str, ...]]
    # Built with --source, or on an output that was. `push` refuses such an output as a source.
    source_overridden: bool = False
    build: BuildRecord | None = key("Absent from older files.", exclude_if=lambda record: record is None)

    @property
    def ingested_at(self) -> datetime:
        """When the sources were read."""
        if self.build:
            return self.build.began_at
        return max((batch.fetched_at for batch in self.batches), default=datetime.min.replace(tzinfo=UTC))

    @property
    def upstreams(self) -> tuple[Upstream, ...]:
        """The datasets that gave it rows or `for_each` values, and the releases behind the models among them."""
        recorded = self.build.inputs if self.build else ()
        named = filter(None, (*(batch.upstream for batch in self.batches), *(one.for_each for one in recorded)))
        return tuple(dict.fromkeys(each for upstream in named for each in (upstream, *upstream.built_from)))

    def result_digest(self) -> str:
        """Of all that every build from the same files and definition gives alike."""
        batches = {"__all__": set(Batch.model_fields) - {"fetched_at", "upstream"}}
        text = self.model_dump_json(include={"content_hash": True, "columns": True, "batches": batches})
        return "sha256:" + hashlib.sha256(text.encode()).hexdigest()

    def source_digest(self) -> str:
        hashes = "\n".join(batch.sha256 for batch in self.batches if not batch.inputs)
        return "sha256:" + hashlib.sha256(hashes.encode()).hexdigest()
