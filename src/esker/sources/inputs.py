"""A fetched file, the check that it has not changed since, and the `Input` that its format's reader is given."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from esker.config.limits import Limits
from esker.config.source import Source
from esker.contract.lineage import Upstream
from esker.formats.empty import EMPTY_FILE, is_blank
from esker.formats.errors import FetchError
from esker.formats.file import SourceFile
from esker.formats.registry import declared_format, detect_format
from esker.formats.spec import FormatSpec
from esker.sources.chunks import Reading
from esker.support.events import Events
from esker.support.files import sha256_of
from esker.support.stamps import Stamp


class SourceChanged(FetchError):
    def __init__(self, label: str) -> None:
        super().__init__(f"{label} changed while it was being read", remedy="run again once it is fully written")


def require_unchanged(stamp: Stamp | None, label: str) -> None:
    if stamp and not stamp.holds():
        raise SourceChanged(label)


@contextmanager
def blaming_changes(stamp: Stamp | None, label: str) -> Iterator[None]:
    """If the file has changed, that is reported in place of any error met while reading it."""
    try:
        yield
    except Exception:
        require_unchanged(stamp, label)
        raise


@contextmanager
def unchanged(stamp: Stamp | None, label: str) -> Iterator[None]:
    """Raises if the file has changed by the end of the block."""
    with blaming_changes(stamp, label):
        yield
    require_unchanged(stamp, label)


@dataclass(frozen=True)
class Fetched:
    """One batch, as a local file. `name` suggests its format; `sha256` and `size` are of what was fetched."""

    path: Path
    name: str
    label: str
    address: str
    sha256: str
    size: int
    content_type: str = ""
    fetched_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    format: FormatSpec | None = None
    upstream: Upstream | None = None
    # The `for_each` values. They are None under `--source`.
    values: dict[str, Any] = field(default_factory=dict)
    # A later page: it shares its columns with the batch before it.
    continues: bool = False
    # For a file that others can write to, as opposed to a copy in scratch.
    stamp: Stamp | None = None
    # Of a local file outside the project: what `address` leaves out, so as not to tell about this machine.
    folder: str = ""
    # The archive or compressed file that it was taken out of.
    packed: "Fetched | None" = None


@dataclass(kw_only=True)
class Input(SourceFile):
    """A file with the pipeline that reads it, of which a format's reader sees only the `SourceFile`."""

    reading: Reading
    fetched: Fetched
    options: Source
    limits: Limits

    @classmethod
    def of(cls, reading: Reading, events: Events, fetched: Fetched, batch: int = 0) -> Self:
        source = reading.source
        return cls(
            reading=reading,
            fetched=fetched,
            path=fetched.path,
            name=fetched.name,
            label=fetched.label,
            size=fetched.size,
            content_type=fetched.content_type,
            options=source,
            wanted=reading.wanted,
            limits=reading.project.settings.limits,
            events=events,
            at=reading.at,
            batch=batch,
            values=fetched.values,
            # Each of these names the file in its messages.
            groupable=not (source.reshapes_each_file or source.paginate or source.extra_columns == "warn"),
            paged=bool(source.paginate),
            continues=fetched.continues,
            may_end_in_total=bool(source.url or reading.override) and not source.paginate,
            overridden=bool(reading.override),
            drafting=reading.drafting,
        )

    def with_file(self, fetched: Fetched) -> Self:
        return self.of(self.reading, self.events, fetched)

    @property
    def is_allowed_empty(self) -> bool:
        """Never true of a later page, whose being empty would end the paging too soon."""
        return self.options.allow_empty and not self.continues and is_blank(self.path)

    def format(self) -> FormatSpec:
        if self.is_allowed_empty:
            return EMPTY_FILE
        name = self.options.format
        return self.fetched.format or (declared_format(self, name) if name else detect_format(self))


def scratch_path(reading: Reading) -> Path:
    reading.scratch.mkdir(parents=True, exist_ok=True)
    return reading.scratch / f"source-{uuid.uuid4().hex}"


def published_path(reading: Reading, path: Path) -> str:
    """Relative to the project, or just the name: the rest would tell about this machine."""
    root = reading.project.root.parts
    return "/".join(path.parts[len(root) :]) if path.parts[: len(root)] == root else path.name


def batch_of(path: Path, name: str, address: str) -> Fetched:
    """A file in scratch."""
    return Fetched(path, name, name, address, sha256_of(path), path.stat().st_size)


def batch_in_place(path: Path, name: str, address: str) -> Fetched:
    """A file that is read where it lies, and so may change."""
    stamp = Stamp.of(path)
    return Fetched(path, name, name, address, stamp.sha256, path.stat().st_size, stamp=stamp)


def with_values_named(label: str, values: Mapping[str, Any]) -> str:
    """A label that tells apart the fetches of a `for_each`."""
    named = [f"{name}={value}" for name, value in values.items() if value is not None and str(value) not in label]
    return f"{label} ({', '.join(named)})" if named else label
