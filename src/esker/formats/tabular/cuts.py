"""Drops a table's footer, and raises the doubt `dropped_data` when an option drops a row that looks like data."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest

from esker.formats.file import SourceFile
from esker.formats.names import shortened
from esker.formats.parts import Part, Reader
from esker.formats.tabular.figures import is_total_label, kind_of
from esker.formats.tabular.rows import Row
from esker.formats.tabular.totals import adds_up, find_total, read_again

# How many kept rows the dropped ones are compared with.
SAMPLE_ROWS = 50
_FIGURES = {"number", "date"}
_YEAR = re.compile(r"(1[89]|2[01])\d\d")
_WORD = re.compile(r"[^\W\d_]{4}")
_COLUMN_NUMBERS = re.compile(r"\(\d+\)(,\(\d+\))+")


class TableSample:
    """A sample of kept rows, used to tell whether a dropped row is data, or a note, total or header."""

    def __init__(self, rows: Iterable[Row]) -> None:
        rows = list(rows)
        cells = [row.cells for row in rows]
        self._last_line = rows[-1].line if rows else 0
        self._columns = [[cell.strip() for cell in column] for column in zip_longest(*cells, fillvalue="")]
        self._kinds = [set(map(kind_of, column)) - {"empty"} for column in self._columns]
        self._fewest_cells = min((len(_filled(row)) for row in cells), default=0)

    def records_among(self, dropped: Iterable[Row]) -> Iterator[Row]:
        """The rows that look like data, as far as the header of another table. A labelled total is not data."""
        line = self._last_line
        for row in dropped:
            if self._is_header(row.cells, after_gap=row.line > line + 1):
                return
            line = row.line
            if self.resembles(row.cells) and not any(map(is_total_label, row.cells)):
                yield row

    def resembles(self, cells: Sequence[str]) -> bool:
        """Whether a row has a figure or date where the kept rows do, and is mostly like them elsewhere."""
        kinds = list(map(kind_of, cells))
        if not self._columns:
            return not _FIGURES.isdisjoint(kinds)
        if len(cells) < len([column for column in self._kinds if column]) or _filled(cells[len(self._kinds) :]):
            return False
        pairs = [(kind, usual) for kind, usual in zip(kinds, self._kinds, strict=False) if kind != "empty"]
        fitting = sum(kind in _FIGURES and kind in usual for kind, usual in pairs)
        odd = sum(bool(usual) and usual.isdisjoint({kind, "text"}) for kind, usual in pairs)
        return fitting >= max(odd, 1) and 2 * len(pairs) > self._fewest_cells

    def is_remark(self, cells: Sequence[str]) -> bool:
        """Whether a row is no valid record despite its figures, as with metadata, units and numbered footnotes."""
        texts = [cell.strip() for cell in cells]
        if _COLUMN_NUMBERS.fullmatch(",".join(texts).strip(",")):
            return True
        figures = [place for place, kinds in enumerate(self._kinds[: len(texts)]) if kinds and kinds <= _FIGURES]
        return any(_is_wording(texts[place], is_label=not place) for place in figures)

    def lacks_label(self, cells: Sequence[str]) -> bool:
        """Whether a row's first cell is empty, as in a row of units, though every kept row has one."""
        return bool(self._columns) and all(self._columns[0]) and not cells[0].strip()

    def names_columns(self, cells: Sequence[str]) -> bool:
        """Whether a row's figures are names: years over other numbers, or the columns' own positions."""
        figures = {place: cell.strip() for place, cell in enumerate(cells) if kind_of(cell) == "number"}
        if len(figures) > 1 and list(figures.values()) == list(map(str, range(len(figures)))):
            return True
        below = (cell for place in figures for column in self._columns[place : place + 1] for cell in column)
        years_below = [bool(_YEAR.fullmatch(cell)) for cell in below if cell]
        return bool(figures) and all(map(_YEAR.fullmatch, figures.values())) and not all(years_below)

    def _is_header(self, cells: Sequence[str], after_gap: bool) -> bool:
        filled = _filled(cells)
        # Words, since a row of data may have only marks such as `..` or `n/a` for its figures.
        worded = all(kind_of(cell) == "text" and cell[0].isalpha() and cell.lower() != "n/a" for cell in filled)
        numbers = sum(kind_of(cell) == "number" for cell in filled)
        return len(filled) > 1 and (worded or ((after_gap or numbers > 1) and self.names_columns(cells)))


def _is_wording(text: str, is_label: bool) -> bool:
    """Whether a cell is words, and not a figure with a mark (`2024 (p)`) or a mark in a figure's place (`n/a`)."""
    return kind_of(text) == "text" and not text[0].isdigit() and (is_label or bool(_WORD.search(text)))


def _filled(cells: Sequence[str]) -> list[str]:
    return [text for cell in cells if (text := cell.strip())]


def doubt_dropped(file: SourceFile, option: str, records: Iterable[Row], remedy: str) -> None:
    """Raises the doubt for the first of `records`, which `option` dropped, if there is one."""
    if row := next(iter(records), None):
        shown = shortened(", ".join(_filled(row.cells)))
        what = f"{file.label}: {option} drops line {row.line}, which looks like data: {shown!r}"
        file.events.doubt("dropped_data", what, remedy)


def doubt_dropped_start(file: SourceFile, above: Row | None, kept: Iterable[Row]) -> None:
    """Under `column_names` no name proves where the data starts, so the row `above` it may be data too."""
    sample = TableSample(kept)
    records = [row for row in sample.records_among([above] if above else []) if not sample.names_columns(row.cells)]
    if file.options.header_rows:
        remedy = "if the file has no header, add header_rows: 0; else check skip_lines and header_rows"
        doubt_dropped(file, "the header that column_names replaces", records, remedy)
    else:
        doubt_dropped(file, "skip_lines", records, "if the file has fewer title lines now, lower skip_lines")


def table_parts(file: SourceFile, read: Reader) -> Iterator[Part]:
    """The parts that `read` gives, less `skip_footer`. It reads again only to add up a likely total."""
    last, footer = None, list[Part]()
    for part in _without_footer(read(file), file.options.skip_footer, footer):
        last = part if len(part.rows) else last
        yield part
    if footer:
        _doubt_footer(file, last, footer, lambda: read_again(file, read))
    if last:
        find_total(file, last, _records(_tail(last, 1))[0] if footer else last.last_record, read)


def _without_footer(parts: Iterable[Part], size: int, footer: list[Part]) -> Iterator[Part]:
    """The last `size` records go to `footer` instead."""
    held: deque[Part] = deque()
    total = released = 0
    for part in parts:
        held.append(part)
        total += part.count
        while held and released + held[0].count <= total - size:
            released += held[0].count
            yield held.popleft()
    for part in held:
        kept, dropped = part.split(total - size)
        footer.append(dropped)
        yield kept


def _doubt_footer(file: SourceFile, last: Part | None, footer: list[Part], again: Callable[[], Iterator[Part]]) -> None:
    sample = TableSample(_rows(_tail(last, SAMPLE_ROWS)) if last else ())
    delimiter = file.found.get("delimiter", "\t")
    # A row of another width is no record, but it may be the header of another table.
    odd = [Row(bad.line or 0, bad.text.split(delimiter), bad.text) for part in footer for bad in part.bad]
    rows = sorted([*odd, *(row for part in footer for row in _rows(part))])
    records = {
        line: (record, number)
        for part in footer
        for line, record, number in zip(part.lines().to_pylist(), _records(part), part.rows.to_pylist(), strict=True)
    }
    lost = (row for row in sample.records_among(rows) if row.line in records)
    remedy = "if the file has fewer notes now, lower skip_footer"
    doubt_dropped(file, "skip_footer", (row for row in lost if not adds_up(*records[row.line], again())), remedy)


def _tail(part: Part, size: int) -> Part:
    return part.split(part.rows[-1].as_py() - size)[1]


def _records(part: Part) -> list[dict[str, str]]:
    columns = {name: cells.fill_null("").to_pylist() for name, cells in part.columns().items()}
    return [{name: cells[place] for name, cells in columns.items()} for place in range(len(part.rows))]


def _rows(part: Part) -> list[Row]:
    lines = part.lines().to_pylist()
    return [Row(line, list(record.values()), "") for line, record in zip(lines, _records(part), strict=True)]
