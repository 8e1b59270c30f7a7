"""What a format's reader is given: a file, its options, and the columns that are wanted from it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from esker.formats.errors import MissingColumn, UnreadableSource
from esker.formats.names import MOST_LISTED, listed, shortened
from esker.formats.options import ReadOptions
from esker.support.errors import LimitExceeded, Location, close_matches
from esker.support.events import Events

# What a cell counts for against a limit, filled or not. Calamine sets this much aside for each.
CELL_BYTES = 32


@dataclass(frozen=True)
class Column:
    """A column that the pipeline reads, after reshaping, under any of these names."""

    names: tuple[str, ...]
    where: Location
    allow_absent: bool = False


@dataclass(frozen=True)
class WantedColumns:
    """The columns that a pipeline needs from a file, before reshaping. By default, all of them."""

    # Every name that the pipeline reads, as written and as `fold` gives it.
    written: Sequence[str] = ()
    named: frozenset[str] = frozenset()
    required: Sequence[Column] = ()
    # The names that are read as lists.
    lists: Sequence[str] = ()
    # The path of the list that `explode` opens.
    exploded: str | None = None
    # What the name of some column must fit, for `unpivot`.
    pattern: re.Pattern[str] | None = None
    # False under a transform, since what that returns need not be in the file.
    certain: bool = True
    # Whether the columns that are not named are read too: as they are, or to be unpivoted.
    everything: bool = True
    unpivoted: bool = False
    # Whether a column without a name is read if it follows one that is unpivoted.
    beside: bool = False
    # Whether reshaping needs whole records, each with its keys in its own order.
    by_record: bool = False
    # Whether a row with only its first cell is a heading for `sections`, and so is not short.
    headings: bool = False

    @cached_property
    def positions(self) -> list[int]:
        """The places, from 0, of the columns that are read by position, such as `#1`."""
        return sorted(int(name[1:]) - 1 for name in self.named if re.fullmatch(r"#[1-9][0-9]{0,4}", name))


class ReadLimits(Protocol):
    """The project's limits that concern a reader."""

    @property
    def archive_members(self) -> int: ...
    @property
    def cell_bytes(self) -> int: ...
    @property
    def columns(self) -> int: ...
    @property
    def document_bytes(self) -> int: ...
    @property
    def expansion_bytes(self) -> int: ...
    @property
    def nesting(self) -> int: ...
    @property
    def transposed_cells(self) -> int: ...


@dataclass(frozen=True)
class TotalRow:
    """A table's last record, which is labelled as a total and holds the sums of those above."""

    batch: int
    row: int
    line: int | None
    label: str


@dataclass(kw_only=True)
class SourceFile:
    """A local file to be read. `name` suggests its format, `label` is for messages, and `size` is as fetched."""

    path: Path
    name: str
    label: str
    size: int
    content_type: str
    options: ReadOptions
    wanted: WantedColumns
    limits: ReadLimits
    events: Events
    # Where an option is written.
    at: Callable[[str], Location]
    # Its position among the source's files, and its `for_each` values.
    batch: int
    values: Mapping[str, Any]
    # Whether to read even the columns that are not wanted.
    whole: bool = False
    # Whether it may share parts with the files around it.
    groupable: bool
    # Whether the source has `paginate`, this is a page after the first, and `--source` replaced the address.
    paged: bool
    continues: bool
    overridden: bool
    # Whether `esker new` is looking at it, so that no pipeline depends on how it is read.
    drafting: bool = False
    # False where a last row cannot be a total: in one page of many, or in another dataset's output.
    may_end_in_total: bool
    # Shared by the files of one source, so that a reader makes the same choices in each.
    remembered: dict[Any, str] = field(default_factory=dict)
    # The reader's results: the options that it had to work out, and a last row that is a total.
    found: dict[str, Any] = field(default_factory=dict)
    total_row: TotalRow | None = None

    def error(self, what: str, remedy: str | None = None, option: str | None = None) -> UnreadableSource:
        return UnreadableSource(f"{self.label}: {what}", remedy=remedy, where=self.at(option or "url"))

    def over_limit(self, what: str, key: str) -> LimitExceeded:
        unit = " bytes" if key.endswith("_bytes") else ""
        text = f"{self.label}: {what} is over the limit of {getattr(self.limits, key):,}{unit}"
        return LimitExceeded(text, key, where=self.at("url"))

    def check_expansion(self, what: str, added: int) -> None:
        """Raises if the cells that a file implies, without writing them out, take too many bytes."""
        if added > self.limits.expansion_bytes:
            raise self.over_limit(what, "expansion_bytes")

    def chosen_table(self, names: Sequence[str]) -> str:
        """The one that `table` gives by name or by number. By default, the first."""
        table = "1" if self.options.table is None else self.options.table
        by_choice = {str(number): name for number, name in enumerate(names, 1)} | {name: name for name in names}
        if table not in by_choice:
            raise self.error(f"it has no table {table!r}", f"its tables are {listed(names)}", "table")
        return by_choice[table]

    def require_texts(self, missing: list[str]) -> None:
        """Raises if any of `expect_text` is missing."""
        if missing:
            remedy = "the publisher may have changed a unit or a definition; look at the file, then change expect_text"
            raise self.error(f"it does not hold the text {listed(missing)}", remedy, "expect_text")


def missing_columns(columns: Sequence[Column], label: str, known: Sequence[str], *notes: str) -> MissingColumn:
    def described(column: Column) -> str:
        return " or ".join(map(repr, column.names))

    details = [
        f"for {described(column)}, did you mean {' or '.join(repr(shortened(name)) for name in near)}?"
        for column in columns[:MOST_LISTED]
        if (near := close_matches(column.names[0], known))
    ]
    return MissingColumn(
        f"{label} has no column {', '.join(map(described, columns))}",
        details=[*details, f"it has {listed(known) or 'none'}", *notes],
        remedy="name the right column (a field's `from`), or add allow_absent: true to a field that may be missing",
        where=columns[0].where,
    )


class ChoiceNeeded(UnreadableSource):
    """`esker new` found several tables or lists of records, and the user must choose."""

    def __init__(self, file: SourceFile, what: str, choices: list[str], flag: str) -> None:
        message = f"{file.label} has {len(choices)} {what}: {listed(choices)}"
        super().__init__(message, remedy=f"choose one with {flag}")
