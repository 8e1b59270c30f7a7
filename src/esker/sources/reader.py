"""The way into a source: open it, and take its chunks."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from esker.config.source_rules import inapplicable
from esker.config.user_code import load_function
from esker.contract.lineage import Batch, lineage_id
from esker.formats.csv.groups import Merged, Run, runs
from esker.formats.detection import format_of, parts_of
from esker.formats.json_values import DECODER, dump, from_python
from esker.formats.nodes import KeyPath
from esker.formats.parts import Fetched, Input, Part
from esker.formats.paths import dotted
from esker.formats.tabular.totals import watched_for_total
from esker.sources.chunk_sizes import evened
from esker.sources.chunks import Chunk, Opened, Reading, TotalRow
from esker.sources.columns import Selection
from esker.sources.fetch.addresses import Address as Address
from esker.sources.fetch.addresses import addresses as addresses
from esker.sources.fetch.files import fetch
from esker.sources.raw_records import raw_parts
from esker.sources.reshape import Reshaper, records_of
from esker.sources.stamps import require_unchanged, unchanged
from esker.sources.templates import RESHAPING, filled
from esker.support.errors import ConfigError
from esker.support.events import Event, Events


@dataclass
class _Tally:
    """What is known of a batch once it is read."""

    records: int = 0
    columns: dict[KeyPath, None] = field(default_factory=dict)
    total_row: TotalRow | None = None

    def add(self, given: Input, part: Part) -> None:
        self.records += part.count
        limit = given.limits.columns
        if not (part.complete and self.columns):
            self.columns |= dict.fromkeys(part.node.columns())
        if len(self.columns) > limit:
            # An object with a key for each date or id is one column, however many keys it has.
            self.columns = dict.fromkeys(path[:1] for path in self.columns)
        if len(self.columns) > limit:
            raise given.over_limit("the number of columns", "columns")

    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(dotted, self.columns)))


class SourceReader:
    """Fetches as far as it is read, and keeps the files, so that it can be read again."""

    # Whether a column can be missing, and the options whose templates are filled in (None for all).
    _strict = True
    _options: tuple[str, ...] | None = None

    def __init__(self, reading: Reading, events: Events, files: Iterable[Fetched]) -> None:
        self._reading, self._events = reading, events
        self._pending = iter(files)
        self._files: list[Fetched] = []
        self._failure: Exception | None = None
        self._tallies: dict[int, _Tally] = {}
        self._transforms: dict[str, Callable[..., Any]] = {}
        self.opened: list[Opened] = []

    def chunks(self) -> Iterator[Chunk]:
        return evened(self._chunks())

    def records(self) -> Iterator[dict[str, Any]]:
        """Whole source records, before reshaping. Bad rows are left out."""
        for given in self._inputs(whole=True):
            for part in self._counted(given):
                yield from from_python(records_of(part, given.file.values))

    def batches(self) -> list[Batch]:
        name = None if self._reading.pipeline.source else self._reading.name
        return [
            Batch(
                lineage_id=opened.lineage_id,
                source_url=file.address,
                fetched_at=file.fetched_at,
                sha256=file.sha256,
                bytes=file.size,
                record_count=self._tallies[place].records,
                source_columns=self._tallies[place].names(),
                source=name,
                upstream=file.upstream,
            )
            for place, (opened, file) in enumerate(zip(self.opened, self._files, strict=False))
        ]

    def total_rows(self) -> list[TotalRow]:
        return [tally.total_row for tally in self._tallies.values() if tally.total_row]

    def _reshaper(self, given: Input) -> Reshaper:
        reading, name = given.reading, given.source.transform or ""
        if name and name not in self._transforms:
            root, where = reading.project.root, reading.at("transform")
            self._transforms[name] = load_function(name, reading.folder, root, where, reading.scratch)
        return Reshaper(reading, given.file.label, self._transforms.get(name))

    def _chunks(self) -> Iterator[Chunk]:
        selection = None
        spellings: dict[str, str] = {}
        for run in runs(self._inputs(whole=False)):
            merged = run.merged()
            for given in run.inputs[:1] if merged else run.inputs:
                if selection and not given.file.continues:
                    selection.finish()
                if not selection or not given.file.continues:
                    selection = Selection(given, self._reshaper(given), spellings)
                for part in self._counted_together(run, merged) if merged else self._counted(given):
                    chunks = selection.chunks(given, part, self._strict)
                    yield from map(merged.by_file, chunks) if merged else chunks
        if selection and self._strict:
            selection.finish()

    def _inputs(self, whole: bool) -> Iterator[Input]:
        place, remembered = 0, dict[Any, str]()
        while place < len(self._files) or self._fetch_next():
            file = self._files[place]
            reading = filled(self._reading, file.values, self._options)
            yield Input(reading, self._events, file, place, whole, remembered=remembered)
            place += 1

    def _fetch_next(self) -> bool:
        # A generator that has raised seems finished, which would pass for a shorter source.
        if self._failure:
            raise self._failure
        try:
            file = next(self._pending, None)
        except Exception as error:
            self._failure = error
            raise
        self._files += [file] if file else []
        return file is not None

    def _open(self, given: Input) -> tuple[str, Iterable[Part]]:
        self._require_options_for(format := format_of(given), given)
        # Tables look for their own total, above any footer. One page cannot show what a record is the total of.
        if format in ("json", "jsonl", "xml", "parquet") and not given.source.paginate and not given.file.upstream:
            return format, watched_for_total(given, lambda file: parts_of(file, format))
        return format, parts_of(given, format)

    def _require_options_for(self, format: str, given: Input) -> None:
        reading = self._reading
        if not reading.override and len(reading.source.url or ()) == 1:
            for option, message in inapplicable(reading.source, {format}):
                raise ConfigError(f"{option}: {message}, and {given.file.label} is {format}", where=reading.at(option))

    def _counted(self, given: Input) -> Iterator[Part]:
        """A file's parts. Its entry in `opened` is made once its reader has found the delimiter."""
        tally = _Tally()
        with unchanged(given.file.stamp, given.file.label):
            format, parts = self._open(given)
            parts = iter(parts)
            part = next(parts, None)
            self._announce(given, format, given.found.get("delimiter"))
            self._tallies.setdefault(given.batch, tally)
            while part:
                tally.add(given, part)
                yield part
                part = next(parts, None)
            tally.total_row = given.total_row
        self._tallies[given.batch] = tally

    def _counted_together(self, run: Run, merged: Merged) -> Iterator[Part]:
        self._require_options_for("csv", run.inputs[0])
        columns = dict.fromkeys(merged.part.node.columns())
        for given, count in zip(run.inputs, merged.counts, strict=True):
            require_unchanged(given.file.stamp, given.file.label)
            self._announce(given, "csv", merged.delimiter)
            self._tallies[given.batch] = _Tally(count, columns)
        yield merged.part

    def _announce(self, given: Input, format: str, delimiter: str | None) -> None:
        if given.batch == len(self.opened):
            file = given.file
            self.opened.append(Opened(lineage_id(file.address, file.sha256), file.label, format, delimiter))


class _FixtureReader(SourceReader):
    _strict, _options = False, RESHAPING

    def __init__(self, reading: Reading, events: Events, records: list[Any]) -> None:
        text = dump(from_python(records)).encode(errors="replace")
        digest = sha256(text).hexdigest()
        file = Fetched(Path(), "", "the fixture", "fixture", digest, len(text), datetime.now(UTC), format="json")
        super().__init__(reading, events, [file])
        self._records = records

    def _open(self, given: Input) -> tuple[str, Iterable[Part]]:
        return raw_parts(given, self._records)


def _without_repeats(events: Events) -> Events:
    said: set[Event] = set()

    def callback(event: Event) -> None:
        if event not in said:
            if event.kind in ("note", "warning"):
                said.add(event)
            events.callback(event)

    return Events(callback)


def open_source(reading: Reading, events: Events, only: Sequence[Address] | None = None) -> SourceReader:
    """`only` picks some of `addresses(reading)`."""
    events = _without_repeats(events)
    return SourceReader(reading, events, fetch(reading, events, only))


def open_records(reading: Reading, records: list[dict[str, Any]], events: Events) -> SourceReader:
    """A `raw_` fixture: it is reshaped, nothing is fetched, and no column counts as missing."""
    return _FixtureReader(reading, _without_repeats(events), records)


def parse_records(text: str) -> Any:
    """The JSON of a `raw_` fixture, with its numbers as they were spelled. Raises ValueError."""
    try:
        return DECODER.decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise json.JSONDecodeError("it is nested too deeply", text, 0) from None


def dump_records(value: Any) -> str:
    """The text of a `raw_` fixture."""
    return dump(from_python(value), indent="") + "\n"
