"""Reads one table of a web page, with its spans filled in."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from lxml import etree

from esker.formats.file import CELL_BYTES, SourceFile
from esker.formats.html.cells import is_hidden, shown_text
from esker.formats.parts import Part
from esker.formats.tabular.grid import Grids, read_grids
from esker.formats.text import Text

# HTML's own bounds.
_LONGEST_SPAN = {"colspan": 1_000, "rowspan": 65_534}
_GROUP_ORDER = {"thead": 0, "table": 1, "tbody": 1, "tfoot": 2}


def read(file: SourceFile) -> Iterator[Part]:
    return read_grids(file, PageTables(file, keeps_headings=file.wanted.headings))


def grids(file: SourceFile) -> Grids:
    return PageTables(file, keeps_headings=True)


class RowSpan(NamedTuple):
    """A cell that covers rows below its own."""

    text: str
    last_row: int
    from_header: bool


class PageTables(Grids):
    """A page's tables, nested ones too, each named by its id or else by its number.

    With `keeps_headings`, a cell that is alone in its row stays in the first column, as a title does in a sheet.
    """

    def __init__(self, file: SourceFile, keeps_headings: bool) -> None:
        self._file, self._keeps_headings = file, keeps_headings
        tables = _tables_in(file)
        if not tables:
            remedy = "check the address and any login; if a script draws the table, use the address that it fetches"
            raise file.error("it is a web page with no table", remedy)
        ids = Counter(table.get("id", "") for table in tables)
        usable = {name for name, count in ids.items() if name and count == 1 and not name.isdecimal()}
        self._tables = {
            table.get("id") if table.get("id") in usable else str(number): table
            for number, table in enumerate(tables, 1)
        }

    def candidates(self) -> list[str]:
        names = list(self._tables)
        return names if self._file.options.table is None else [self._file.chosen_table(names)]

    def rows(self, grid: str) -> Iterator[list[str]]:
        number, groups = 0, _row_groups(self._tables[grid])
        self._file.check_expansion("what the spans of a table add", CELL_BYTES * sum(map(_spanned_cells, groups)))
        for group in groups:
            spanning: dict[int, RowSpan] = {}
            for row in group:
                number += 1
                spanning = {column: span for column, span in spanning.items() if span.last_row >= number}
                yield self._filled_in(row, number, spanning)

    def _filled_in(self, row: Any, number: int, spanning: dict[int, RowSpan]) -> list[str]:
        """A row's cells. Those that span down are added to `spanning`, by column."""
        file = self._file
        own = [cell for cell in _own_elements(row, "td", "th") if not is_hidden(cell)]
        # The rows of a header are joined, and a name that spans two of them must not be said twice.
        in_header = number <= file.options.header_rows or {cell.tag for cell in own} == {"th"}
        texts = {column: "" if in_header and span.from_header else span.text for column, span in spanning.items()}
        is_heading = self._keeps_headings and len(own) == 1 and not spanning
        column = 0
        for cell in own:
            while column in texts:
                column += 1
            text, width = shown_text(cell), 1 if is_heading else _span(cell, "colspan") or 1
            if column + width > file.limits.columns:
                raise file.over_limit(f"the number of columns in row {number} of a table", "columns")
            covered = range(column, column + width)
            texts |= dict.fromkeys(covered, text)
            if (height := _span(cell, "rowspan")) != 1:
                last_row = number + (height or _LONGEST_SPAN["rowspan"]) - 1
                spanning |= dict.fromkeys(covered, RowSpan(text, last_row, in_header))
        return [texts.get(column, "") for column in range(max(texts, default=-1) + 1)]


def _tables_in(file: SourceFile) -> list[Any]:
    if file.path.stat().st_size > file.limits.document_bytes:
        raise file.over_limit("the size of the page", "document_bytes")
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    page = etree.fromstring(b"".join(Text(file)), parser)
    # The parser forgives all else, and after one of these it leaves out the rest of the page.
    if fatal := parser.error_log.filter_from_fatals():
        raise file.error(f"cannot read the page past line {fatal[0].line}: {fatal[0].message.strip()}")
    return [] if page is None else [table for root in (page, *page.itersiblings()) for table in root.iter("table")]


def _own_elements(parent: Any, *tags: str) -> Iterator[Any]:
    """A table's rows or a row's cells, even inside a stray `form` or `font`, but not those of a nested table."""
    walk: Any = etree.iterwalk(parent, events=("start",))
    next(walk)
    for _, element in walk:
        if element.tag in tags:
            yield element
        elif element.tag in ("table", "tr"):
            walk.skip_subtree()


def _row_groups(table: Any) -> list[list[Any]]:
    """The rows of the head, each body and the foot, in the order in which they are shown."""
    by_group = groupby(_own_elements(table, "tr"), lambda row: next(row.iterancestors(*_GROUP_ORDER)))
    groups = [(_GROUP_ORDER[group.tag], list(rows)) for group, rows in by_group]
    return [rows for _, rows in sorted(groups, key=lambda group: group[0])]


def _spanned_cells(group: list[Any]) -> int:
    """How many cells the spans of these rows add to those that are written."""
    added = 0
    for above, row in enumerate(group):
        left = len(group) - above
        for cell in _own_elements(row, "td", "th"):
            if "colspan" in cell.attrib or "rowspan" in cell.attrib:
                added += (_span(cell, "colspan") or 1) * min(_span(cell, "rowspan") or left, left) - 1
    return added


def _span(cell: Any, name: str) -> int:
    """A `rowspan` of 0 reaches to the end of its group of rows."""
    digits = re.match(r"\s*\+?([0-9]{1,9})", cell.get(name, ""))
    return min(int(digits[1]), _LONGEST_SPAN[name]) if digits else 1
