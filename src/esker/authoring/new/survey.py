"""Works out the source options of an unknown file, and what each of its rows is."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from esker.authoring.new.cells import GridRow, grid_rows, without_comments
from esker.authoring.new.headers import TableTop, table_tops
from esker.authoring.new.sideways import sideways_rows, turned
from esker.authoring.new.table_source import SourceColumn, TableSource
from esker.authoring.new.tables import FoundTable, find_tables
from esker.authoring.new.uneven import (
    damaged_row,
    header_fault,
    header_split_otherwise,
    is_prose,
    is_quoted_whole,
    short_header_readings,
    with_prose_whole,
)
from esker.authoring.results import RowRange
from esker.formats.errors import UnreadableSource
from esker.formats.file import SourceFile
from esker.formats.names import MOST_LISTED, shortened
from esker.formats.spec import FormatSpec
from esker.formats.tabular.grid import filled_rows
from esker.formats.tabular.survey import GridSample, has_table, sampled
from esker.formats.text import Text
from esker.sources.chunks import Reading
from esker.sources.inputs import Fetched, Input
from esker.support.errors import PermanentError, UsageError
from esker.support.events import SILENT, Events
from esker.support.masking import mask

_SURVEYED_FILES = 5
# Options that one file of several may need, and that should do the others no harm.
_SHARED_OPTIONS = ("comment_prefix", "escape", "allow_short_rows", "allow_stray_quotes", "data_from", "data_until")


class EmptySource(PermanentError):
    pass


class UnsettledTable(PermanentError):
    """The rows of a file could not be sorted into one table and what surrounds it."""


@dataclass
class Survey:
    """All but `options` are for a format whose records are the rows of a grid."""

    options: dict[str, Any]
    columns: list[SourceColumn] | None = None
    account: list[RowRange] = field(default_factory=list)
    # How many records each file has, by its place, if all of them were seen.
    records: dict[int, int] = field(default_factory=dict)
    header_rows: int = 1
    # Whether the author chose the table among several, and whether it stands beside another.
    is_chosen: bool = False
    is_beside: bool = False

    @property
    def has_notes(self) -> bool:
        return any(run.role in ("notes", "total") for run in self.account)


@dataclass(frozen=True)
class _Choice:
    """One table of a grid, under the name that `--table` takes."""

    name: str
    grid: GridSample
    rows: list[GridRow]
    comments: list[GridRow]
    table: FoundTable

    def __str__(self) -> str:
        table = self.table
        names = table.top.names[table.only.start : table.only.stop] if table.only else table.top.names
        title = next((f"{shortened(row.label)}: " for row in table.top.titles[-1:] if row.is_lone), "")
        header = shortened(", ".join(filter(None, names))) or "no header"
        header = f"(row names), {header}" if table.has_row_names else header
        lines = "columns" if "transpose" in self.grid.options else "rows"
        return f"--table {self.name}  {lines} {table.rows[0].line:,} to {table.rows[-1].line:,}  {title}{header}"


def survey_files(reading: Reading, events: Events, files: Sequence[Fetched], table: str | None) -> Survey:
    """The first file's survey, with what the next and the last files need besides: one may have notes, say."""
    first = survey(reading, events, files[0], table)
    places = range(1, len(files)) if first.columns else range(0)
    for place in sorted({*places[:_SURVEYED_FILES], *places[-_SURVEYED_FILES:]}):
        with suppress(EmptySource):
            other = survey(reading, SILENT, files[place], table)
            first.records |= {place: other.records[0]} if other.records else {}
            first.options |= {
                key: other.options[key] for key in _SHARED_OPTIONS if key in other.options.keys() - first.options.keys()
            }
            if other.has_notes and (ends := other.options.get("data_until")):
                first.options["data_until"] = list(dict.fromkeys([*first.options["data_until"], *ends]))
    return first


def survey(reading: Reading, events: Events, fetched: Fetched, table: str | None = None) -> Survey:
    """What one file needs. `table` chooses among several."""
    file = Input.of(reading, events, fetched)
    format = file.format()
    found: dict[str, Any] = {"format": format.name}
    if format.is_text:
        found |= _encoding_option(file, events)
    if table and "table" in format.options and not format.grids:
        found["table"] = table
        file.options = file.options.model_copy(update=found)
    if format.survey:
        found |= format.survey(file)
        file.options = file.options.model_copy(update=found)
    if not (grids := _samples(file, format)):
        if table and "table" not in found:
            raise UsageError(f"--table is for rows and columns, and {file.label} holds {format.name} records")
        return Survey(found)
    choices = [choice for grid in grids for choice in _choices(grid, "transpose" in format.options)]
    if choices and choices[0].grid.is_delimited:
        _refuse_damaged_rows(file, choices[0].rows)
    choice = _chosen(file, grids, choices, table)
    if choice.grid.options.get("delimiter") == "," and is_prose(choice.table, choice.rows):
        remedy = "check the address; or write the pipeline by hand, with data_from and data_until"
        raise UnsettledTable(f"{file.label} reads like sentences, and not like a table", remedy=remedy)
    source = TableSource(choice.grid, choice.rows, choice.comments, choice.table)
    header = choice.table.top.header
    is_named_in_place = choice.grid.is_delimited and len(header) == 1 and "column_names" not in source.options
    if is_named_in_place and (fault := header_fault(header[0], choice.table.records)):
        raise _damaged(file, header[0], fault, "mend the header; or write the pipeline by hand, with column_names")
    if row := source.cut_record:
        remedy = "write the pipeline by hand, with column_spans or delimiter: whitespace"
        raise _damaged(file, row, "does not line up with the columns of the other records", remedy)
    if "transpose" in choice.grid.options:
        events.note("the records are the file's columns, so it is transposed, and a row below is one of those columns")
    for note in source.notes:
        events.note(note)
    others = [other.table for other in choices if other.grid is choice.grid and other is not choice]
    return Survey(
        found | source.options,
        source.columns,
        list(_account(choice, others)),
        {} if choice.grid.cut_after else {0: len(choice.table.records) + len(choice.table.headings)},
        len(choice.table.top.header),
        is_chosen=bool(others),
        is_beside=bool(choice.table.only),
    )


def _encoding_option(file: SourceFile, events: Events) -> dict[str, Any]:
    """Decodes the whole file. Quietly, since a guess is about to be written down."""
    file.events = Events(lambda event: None if event.kind == "warning" else events.callback(event))
    try:
        for _ in (text := Text(file)):
            pass
    except UnreadableSource as error:
        error.remedy = f"{error.remedy}. With `new`, give the encoding as --encoding"
        raise
    if text.guess:
        events.note(f"{text.guess}; if that is misspelled, draft it again with --encoding")
    return file.found


def _refuse_damaged_rows(file: SourceFile, rows: Sequence[GridRow]) -> None:
    if damage := damaged_row(rows):
        remedy = "mend the line; or draft from a copy without it, and set it aside with max_bad_rows"
        raise _damaged(file, *damage, remedy)
    if is_quoted_whole(rows):
        remedy = "save the file without those quotes; or write the pipeline by hand, and part the column with split"
        raise _damaged(file, rows[-1], "is quoted whole, like the rest, so that all its cells are one", remedy)


def _damaged(file: SourceFile, row: GridRow, fault: str, remedy: str) -> UnsettledTable:
    return UnsettledTable(f"line {row.line:,} of {file.label} {fault}: {shortened(mask(row.text))!r}", remedy=remedy)


def _samples(file: SourceFile, format: FormatSpec) -> list[GridSample]:
    if format.sample or not format.grids:
        return format.sample(file) if format.sample else []
    grids = format.grids(file)
    if "table" not in format.options:
        return [sampled({}, filled_rows(file, grids, grids.candidates()[0]))]
    samples = [sampled({"table": name}, filled_rows(file, grids, name), name) for name in grids.candidates()]
    # A page also has tables that only lay it out.
    if not any(has_table(one.rows) for one in samples):
        return samples
    return [one if has_table(one.rows) else replace(one, rows=()) for one in samples]


def _choices(grid: GridSample, may_transpose: bool) -> list[_Choice]:
    choices = list(_upright_choices(grid))
    is_whole = not grid.cut_after and (grid.is_delimited or not grid.is_text)
    if choices and may_transpose and is_whole and (block := sideways_rows(choices[0].rows)):
        table = choices[0].table
        left_out = set(block) - {*table.top.header, *table.rows}
        # One table that leaves figures out is no reading at all.
        is_misread = len(choices) == 1 and any(row.figures and not row.is_metadata for row in left_out)
        # Nor is the turned one, if figures lie outside it.
        is_misread &= not any(
            row.figures and not (row.is_lone or row.is_metadata) for row in set(choices[0].rows) - set(block)
        )
        if left_out:
            choices = [*([] if is_misread else choices), *_upright_choices(turned(grid, block))]
    return [
        replace(choice, name=str(number) if not grid.name else grid.name if number == 1 else f"{grid.name}.{number}")
        for number, choice in enumerate(choices, 1)
    ]


def _upright_choices(grid: GridSample) -> Iterator[_Choice]:
    everything = grid_rows(grid.rows, grid.cut_after)
    rows, comments = without_comments(everything) if grid.is_text else (everything, [])
    rows = with_prose_whole(rows) if grid.options.get("delimiter") == "," else rows
    for table in find_tables(rows) if rows else ():
        if not table.top.header or any(row.is_lone for row in table.top.between):
            table = replace(table, top=_commented_top(comments, table))
        if not table.top.header and table.top.titles and grid.is_delimited:
            *titles, last = table.top.titles
            if header := header_split_otherwise(last, table.body.longest):
                table = replace(table, top=TableTop(titles, [header]))
        for reading in short_header_readings(table, grid.options.get("delimiter")):
            yield _Choice("", grid, rows, comments, reading)


def _commented_top(comments: Sequence[GridRow], table: FoundTable) -> TableTop:
    """The comments just above a table's records may be its header."""
    titles = [*table.top.titles, *table.top.header, *table.top.between]
    lines = range(titles[-1].line if titles else 0, table.rows[0].line)
    above = [row for row in comments if row.line in lines and row.comment_prefix == "#"][-2:]
    bare = [replace(row, cells=[row.cells[0].lstrip("# "), *row.cells[1:]]) for row in above]
    bare = [row for row in bare if row.filled and len(row.cells) <= table.body.longest]
    if not bare or not table.body.figure_columns:
        return table.top
    top = table_tops([*bare, table.rows[0]], len(bare), table.body)[0]
    return replace(top, titles=titles) if top.header and top.header[-1] in bare else table.top


def _chosen(file: SourceFile, grids: Sequence[GridSample], choices: Sequence[_Choice], name: str | None) -> _Choice:
    if not choices:
        rows = sum(len(grid.rows) for grid in grids)
        what = (
            "it is blank"
            if not rows
            else "it has only a header"
            if rows == 1
            else "it has only titles, a header or notes"
        )
        raise EmptySource(f"{file.label} has no records: {what}", remedy="check the address, and the sheet or member")
    if name is None and len(choices) == 1:
        return choices[0]
    for choice in choices:
        if name == choice.name or (choice.grid.name and name == str(grids.index(choice.grid) + 1)):
            return choice
    listed = [*map(str, choices[:MOST_LISTED]), *["…"] * (len(choices) > MOST_LISTED)]
    remedy = "choose one with --table"
    if name is not None:
        what = f"has no table {name!r}"
    elif len(choices) == 2 and choices[1].table.has_row_names and choices[0].table.rows == choices[1].table.rows:
        what = "has a header with a cell fewer than its records, so its names may be over the wrong columns"
        remedy += "; or, if two names have run together, mend the header or write the pipeline with column_names"
    elif len(choices) == 2 and (row := _disputed_row(choices[0].table, choices[1].table)):
        what = f"can be read in two ways, since row {row.line} may or may not be a record: {shortened(row.shown)!r}"
    else:
        what = f"has {len(choices)} tables"
    raise UnsettledTable(f"{file.label} {what}", details=listed, remedy=remedy)


def _disputed_row(one: FoundTable, other: FoundTable) -> GridRow | None:
    """The first row that only one of two readings of the same table takes for a record."""
    rows, others = set(one.rows), set(other.rows)
    return min(rows ^ others, key=lambda row: row.line, default=None) if rows & others else None


def _account(choice: _Choice, others: Sequence[FoundTable]) -> Iterator[RowRange]:
    """Every row that is not blank, in runs of one role."""
    table, top = choice.table, choice.table.top
    roles = {row.line: "titles" if row.line < table.rows[0].line else "notes" for row in choice.rows}
    roles |= {row.line: "comments" for row in choice.comments}
    for role, rows in (
        ("another table", [row for other in others for row in (*other.top.header, *other.rows, *other.totals)]),
        ("metadata", top.between),
        ("units", [top.units] if top.units else []),
        ("data", table.rows),
        ("header", [*top.header, *table.repeats]),
        ("headings", table.headings),
        ("total", table.totals),
    ):
        roles |= {row.line: role for row in rows}
    everything = sorted([*choice.rows, *choice.comments], key=lambda row: row.line)
    for name, run in groupby(everything, lambda row: roles[row.line]):
        first, *rest = run
        yield RowRange(role=name, first=first.line, last=[first, *rest][-1].line, text=shortened(mask(first.shown)))
