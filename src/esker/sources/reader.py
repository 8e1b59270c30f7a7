"""`SourceReader`: fetches a source's files, reads and reshapes them, and yields chunks of the wanted columns."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import groupby
from operator import add
from pathlib import Path
from typing import Any

from esker.config.source_rules import inapplicable
from esker.config.user_code import load_function
from esker.contract.lineage import Batch, lineage_id
from esker.formats.empty import EMPTY_FILE
from esker.formats.file import SourceFile, TotalRow
from esker.formats.json_values import DECODER, dump, from_python
from esker.formats.nodes import KeyPath
from esker.formats.parts import FileGroup, Part
from esker.formats.paths import dotted
from esker.formats.spec import FormatSpec
from esker.sources.chunks import Chunk, Opened, Reading, evened
from esker.sources.columns import ColumnSelector
from esker.sources.fetch.addresses import Address as Address
from esker.sources.fetch.addresses import addresses as addresses
from esker.sources.fetch.files import fetch
from esker.sources.inputs import Fetched, Input, blaming_changes, unchanged
from esker.sources.kept import replayed
from esker.sources.path_columns import path_values
from esker.sources.raw_records import raw_part
from esker.sources.reshape import Reshaper, records_of
from esker.sources.templates import RESHAPING, filled
from esker.support.errors import ConfigError
from esker.support.events import Event, Events


@dataclass
class _Tally:
    """The record counts and column names of a group of files."""

    first_batch: int
    records: list[int]
    columns: dict[KeyPath, None] = field(default_factory=dict)

    def add(self, group: FileGroup, part: Part) -> None:
        file, limit = group.files[0], group.files[0].limits.columns
        self.records = list(map(add, self.records, group.counts(part)))
        if not (part.complete and self.columns):
            self.columns |= dict.fromkeys(part.node.columns())
        if len(self.columns) > limit:
            # An object with a key for each date or id is one column, however many keys it has.
            self.columns = dict.fromkeys(path[:1] for path in self.columns)
        if len(self.columns) > limit:
            raise file.over_limit("the number of columns", "columns")


class SourceReader:
    """Reads a source. Files are fetched on demand and kept, so that it can be read again."""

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
        self._total_rows: dict[int, TotalRow] = {}
        self._spellings: dict[str, str] = {}
        self.opened: list[Opened] = []

    def chunks(self) -> Iterator[Chunk]:
        return evened(self._chunks())

    def records(self) -> Iterator[dict[str, Any]]:
        """Whole source records, each with what it takes from its file and from those above. Bad rows are left out."""
        reshaper = None
        for format, group in self._groups(whole=True):
            file = self._input(group.files[0].batch)
            if not reshaper or not file.continues:
                reshaper = Reshaper(file.reading, file.label, None)
            for part in self._counted(format, group):
                yield from from_python(records_of(reshaper.carried_down(part), file.values))

    def batches(self) -> list[Batch]:
        name = None if self._reading.pipeline.source else self._reading.name
        return [
            Batch(
                lineage_id=opened.lineage_id,
                source_url=file.address,
                fetched_at=file.fetched_at,
                sha256=file.sha256,
                bytes=file.size,
                record_count=self._tallies[place].records[place - self._tallies[place].first_batch],
                source_columns=tuple(dict.fromkeys(map(dotted, self._tallies[place].columns))),
                source=name,
                upstream=file.upstream,
            )
            for place, (opened, file) in enumerate(zip(self.opened, self._files, strict=False))
        ]

    def total_rows(self) -> list[TotalRow]:
        return list(self._total_rows.values())

    def _reshaper(self, file: Input) -> Reshaper:
        reading, name = file.reading, file.options.transform or ""
        if name and name not in self._transforms:
            root, where = reading.project.root, reading.at("transform")
            self._transforms[name] = load_function(name, reading.folder, root, where, reading.scratch)
        return Reshaper(reading, file.label, self._transforms.get(name))

    def _chunks(self) -> Iterator[Chunk]:
        selector = None
        for format, group in self._groups(whole=False):
            file = self._input(group.files[0].batch)
            if not selector or not file.continues:
                if selector:
                    selector.finish()
                selector = ColumnSelector(file, self._reshaper(file), self._spellings)
            for part in self._counted(format, group):
                yield from selector.chunks(file, group, part, self._strict)
        if selector and self._strict:
            selector.finish()

    def _groups(self, whole: bool) -> Iterator[tuple[FormatSpec, FileGroup]]:
        for format, files in groupby(self._inputs(whole), self._format):
            yield from ((format, group) for group in format.groups(files))

    def _inputs(self, whole: bool) -> Iterator[Input]:
        batch, remembered = 0, dict[Any, str]()
        while batch < len(self._files) or self._fetch_next():
            yield replace(self._input(batch), whole=whole, remembered=remembered)
            batch += 1

    def _input(self, batch: int) -> Input:
        fetched = self._files[batch]
        file = Input.of(filled(self._reading, fetched.values, self._options), self._events, fetched, batch)
        # A fixture has no address, and its records hold these columns themselves.
        return replace(file, values={**file.values, **path_values(file)}) if self._strict else file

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

    def _format(self, file: Input) -> FormatSpec:
        """A file's format. The options of a source with one address must all apply to it."""
        reading = self._reading
        with blaming_changes(file.fetched.stamp, file.label):
            format = file.format()
        if format is not EMPTY_FILE and not reading.override and len(reading.source.url or ()) == 1:
            for option, message in inapplicable(reading.source, {format}):
                raise ConfigError(f"{option}: {message}, and {file.label} is {format.name}", where=reading.at(option))
        return format

    def _counted(self, format: FormatSpec, group: FileGroup) -> Iterator[Part]:
        """A group's parts. Its files are entered in `opened` once their reader has found the delimiter."""
        tally = _Tally(group.files[0].batch, [0] * len(group.files))
        with ExitStack() as stack:
            for file in group.files:
                stack.enter_context(unchanged(self._files[file.batch].stamp, file.label))
            parts = iter(group.parts)
            part = next(parts, None)
            for file in group.files:
                self._announce(file, format)
                self._tallies.setdefault(file.batch, tally)
            while part:
                tally.add(group, part)
                yield part
                part = next(parts, None)
        self._tallies |= {file.batch: tally for file in group.files}
        self._total_rows |= {file.batch: file.total_row for file in group.files if file.total_row}

    def _announce(self, file: SourceFile, format: FormatSpec) -> None:
        if file.batch == len(self.opened):
            fetched, delimiter = self._files[file.batch], file.found.get("delimiter")
            traits = format.typed_cells, format.native_numbers, format.serial_dates
            self.opened.append(Opened(lineage_id(fetched.address, fetched.sha256), file.label, delimiter, *traits))


class _FixtureReader(SourceReader):
    _strict, _options = False, RESHAPING

    def __init__(self, reading: Reading, events: Events, records: list[Any]) -> None:
        text = dump(from_python(records)).encode(errors="replace")
        file = Fetched(Path(), "", "the fixture", "fixture", sha256(text).hexdigest(), len(text))
        super().__init__(reading, events, [file])
        self._records = records

    def _groups(self, whole: bool) -> Iterator[tuple[FormatSpec, FileGroup]]:
        for file in self._inputs(whole):
            format, part = raw_part(file, self._records)
            yield format, FileGroup([file], [part])


def without_repeats(events: Events) -> Events:
    """Passes on each note and warning once, though a file may be read several times."""
    said: set[Event] = set()

    def callback(event: Event) -> None:
        if event not in said:
            if event.kind in ("note", "warning"):
                said.add(event)
            events.callback(event)

    return Events(callback)


def open_source(reading: Reading, events: Events, only: Sequence[Address] | None = None) -> SourceReader:
    """A reader for a source, or for `only` some of its `addresses`."""
    events = without_repeats(events)
    files = replayed(reading, events) if reading.project.settings.replay else fetch(reading, events, only)
    return SourceReader(reading, events, files)


def open_records(reading: Reading, records: list[dict[str, Any]], events: Events) -> SourceReader:
    """A `raw_` fixture: it is reshaped, nothing is fetched, and no column counts as missing."""
    return _FixtureReader(reading, without_repeats(events), records)


def parse_records(text: str) -> Any:
    """The JSON of a `raw_` fixture, with its numbers as they were spelled. Raises ValueError."""
    try:
        return DECODER.decode(text.removeprefix("\ufeff"))
    except RecursionError:
        raise json.JSONDecodeError("it is nested too deeply", text, 0) from None


def dump_records(value: Any) -> str:
    """The text of a `raw_` fixture."""
    return dump(from_python(value), indent="") + "\n"
