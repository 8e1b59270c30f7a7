"""A fetched file, and the same file made ready for its format's reader."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from esker.config.limits import Limits
from esker.config.source import Source
from esker.contract.lineage import Upstream
from esker.formats.file import SourceFile
from esker.formats.registry import FORMATS, detect_format
from esker.formats.spec import FormatSpec
from esker.sources.chunks import Reading
from esker.sources.stamps import Stamp
from esker.support.events import Events


@dataclass(frozen=True)
class Fetched:
    """One batch, as a local file. `name` suggests its format; `sha256` and `size` are of what was fetched."""

    path: Path
    name: str
    label: str
    address: str
    sha256: str
    size: int
    fetched_at: datetime
    content_type: str = ""
    format: FormatSpec | None = None
    upstream: Upstream | None = None
    # The `for_each` values. They are None under `--source`.
    values: dict[str, Any] = field(default_factory=dict)
    # A later page: it shares its columns with the batch before it.
    continues: bool = False
    # For a file that others can write to, as opposed to a copy in scratch.
    stamp: Stamp | None = None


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
            groupable=not (source.transform or source.explode or source.paginate or source.extra_columns == "warn"),
            paged=bool(source.paginate),
            continues=fetched.continues,
            may_end_in_total=bool(source.url or reading.override) and not source.paginate,
            overridden=bool(reading.override),
        )

    def with_file(self, fetched: Fetched) -> Self:
        return self.of(self.reading, self.events, fetched)

    def format(self) -> FormatSpec:
        return self.fetched.format or FORMATS.get(self.options.format or "") or detect_format(self)
