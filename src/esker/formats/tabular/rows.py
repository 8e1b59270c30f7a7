"""Rows of text cells, and how those under a header become a part."""

from collections.abc import Sequence
from typing import NamedTuple

from esker.formats.file import SourceFile
from esker.formats.json_values import text_array
from esker.formats.nodes import cleaned
from esker.formats.parts import BadRow, Part, integers
from esker.formats.tabular.header import Header, Layout, is_blank


class Row(NamedTuple):
    """A row's line or sheet row, its cells, and its text for messages."""

    line: int
    cells: list[str]
    text: str


def is_whole(cells: Sequence[str], header: Header) -> bool:
    """Whether a row is neither short nor long. Surplus empty cells do not count."""
    return len(cells) >= header.width and (len(cells) <= len(header.names) or is_blank(cells[len(header.names) :]))


def padded_if_allowed(file: SourceFile, header: Header, row: Row) -> Row:
    """A heading for `sections` may leave out its empty cells, and so may any row under `allow_short_rows`."""
    is_allowed = file.options.allow_short_rows or (file.wanted.headings and is_blank(row.cells[1:]))
    if is_allowed and 0 < len(row.cells) < header.width:
        return row._replace(cells=[*row.cells, *[""] * (header.width - len(row.cells))])
    return row


def bad_row(file: SourceFile, header: Header, row: Row, number: int, line: int) -> BadRow:
    if len(row.cells) < header.width:
        remedy = (
            "if notes follow the data, drop them with data_until, skip_footer or comment_prefix; "
            "if records leave out their last cells, add allow_short_rows: true"
        )
    elif header.width == 1:
        remedy = "if each line is one cell, set `delimiter` to a character that the file does not use"
    else:
        remedy = (
            "a cell that holds the delimiter must be quoted; "
            f"for a column that only some rows have, use from: '#{len(row.cells)}' and allow_short_rows: true"
        )
    count = len(row.cells)
    reason = f"has {count} cell{'s' * (count != 1)}, but the header has {header.width}"
    return BadRow(file.batch, number, line, reason, remedy, row.text)


def rows_part(file: SourceFile, layout: Layout, rows: Sequence[Row], first_row: int, first_line: int) -> Part:
    """The part for rows that are not blank. `first_line` is added to their lines."""
    good, numbers, lines, bad = [], [], [], []
    for number, row in enumerate(rows, first_row):
        if is_whole(row.cells, layout.header):
            good.append(row.cells)
            numbers.append(number)
            lines.append(first_line + row.line)
        else:
            bad.append(bad_row(file, layout.header, row, number, first_line + row.line))
    trim = file.options.trim
    cells = {place: cleaned(text_array([cells[place] for cells in good]), trim) for place in layout.positions}
    table, last = layout.table(len(good), cells), layout.record(good[-1] if good else ())
    return Part(table, integers(numbers), lambda: integers(lines), tuple(bad), complete=True, last_record=last)
