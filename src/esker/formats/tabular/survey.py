"""Where the table is in an unknown CSV file or sheet: its title rows, header and footer."""

import re
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.file import SourceFile, WantedColumns
from esker.formats.names import fold, shortened, unique
from esker.formats.parts import Part, Reader
from esker.formats.tabular.header import SEARCHED_LINES, joined_names
from esker.formats.tabular.rows import Row

SURVEYED_ROWS = 300
_LONGEST_FOOTER = 50
_FIGURE = re.compile(r"[-+(]?[$€£]?[0-9.][0-9.,' \u00a0:/TZ+-]*(?<![.,])[%)]?")
_NOTE = re.compile(r"[*©#†]|(sources?|notes?|quelle|fuente|copyright|generated)\b|\S+( \S+){3}", re.IGNORECASE)
_PERIOD = re.compile(r"(1[89]|2[01])\d\d(\Z|[-/]\d)|\d\d?[./]\d\d?[./]\d{2,4}\Z")
_COMMENT = "#"


def _filled(row: Row) -> set[int]:
    return {place for place, cell in enumerate(row.cells) if cell.strip()}


def figure_places(row: Row) -> set[int]:
    return {place for place, cell in enumerate(row.cells) if _FIGURE.fullmatch(cell.strip())}


def is_table(rows: Sequence[Row]) -> bool:
    return sum(len(_filled(row)) > 1 for row in rows) > 1


def with_layout(
    file: SourceFile, read: Reader, found: dict[str, Any], rows: Sequence[Row], comments: bool = False
) -> dict[str, Any]:
    """`found`, with the options for the title, header and footer. `comments` says that `comment_prefix` applies."""
    options = file.options
    if not {"skip_lines", "header_rows", "column_names"} & options.model_fields_set:
        found = found | _header_options(rows)
    trial = options.model_copy(update=found | {name: getattr(options, name) for name in options.model_fields_set})
    file = replace(file, options=trial, wanted=WantedColumns())
    body = _Body(file, read)
    titled = any(row.text.startswith(_COMMENT) for row in rows if row.line <= trial.skip_lines)
    headed = next((row.text for row in rows if row.line > trial.skip_lines), "").startswith(_COMMENT)
    if comments and (titled or body.comments) and not (headed or body.uses_mark or options.comment_prefix):
        found["comment_prefix"] = _COMMENT
        file.options = trial.model_copy(update={"comment_prefix": _COMMENT})
        body = _Body(file, read) if body.comments else body
    if footer := body.footer():
        file.events.note(f"the last {len(footer)} rows are taken for notes, from {shortened(footer[0].text)!r} on")
        found["skip_footer"] = len(footer)
    return found


def _header_options(rows: Sequence[Row]) -> dict[str, Any]:
    used = set().union(*map(_filled, rows[len(rows) // 2 :]))
    figures = Counter(place for row in rows[1:] for place in figure_places(row))
    numeric = {place for place, count in figures.items() if 2 * count >= sum(place in _filled(r) for r in rows[1:])}
    first, height = _header_span(rows, used, numeric)
    header, data = rows[first : first + height], rows[first + height :]
    options: dict[str, Any] = {"skip_lines": header[0].line - 1} if first else {}
    names = joined_names([row.cells for row in header])
    if _is_data(header[0], numeric):
        return options | {"header_rows": 0, "column_names": [f"column_{n + 1}" for n in range(len(names))]}
    if height > 1:
        options["header_rows"] = height
    holding = Counter(place for row in data for place in _filled(row))
    named = [name or (f"column_{n + 1}" if 2 * holding[n] > len(data) else "") for n, name in enumerate(names)]
    if (named := unique(named)) != names:
        options["column_names"] = named
    return options


def _header_span(rows: Sequence[Row], used: set[int], numeric: set[int]) -> tuple[int, int]:
    """The place of the header's first row, and the number of its rows."""

    def spans(row: Row) -> bool:
        own = _filled(row)
        if len(used) > 1 and row.text.startswith(_COMMENT + " ") and len(row.cells) <= max(used):
            return False
        return 2 * len(own & used) > len(used) or (bool(own) and own == used - {min(used)})

    searched = [place for place, row in enumerate(rows) if row.line - rows[0].line < SEARCHED_LINES]
    first = next((place for place in searched if spans(rows[place])), 0)
    if first and figure_places(rows[first]) >= numeric and numeric and _is_data(rows[first], numeric):
        # A header too short for its rows is a fault to report, not a title.
        return first - (len(_filled(rows[first - 1])) > 1), 1
    for place in range(first + 1, min(first + 10, len(rows) - 1)):
        above, row = rows[place - 1], rows[place]
        if (
            not numeric
            or not spans(row)
            or figure_places(row) & numeric
            or not figure_places(rows[place + 1]) & numeric
        ):
            continue
        if any(figure_places(earlier) >= numeric and _is_data(earlier, numeric) for earlier in rows[first + 1 : place]):
            break
        set_apart = row.line > above.line + 1 and _filled(row) >= used
        if set_apart or (place == first + 1 and not _filled(above) >= numeric | (used - {min(used)})):
            first = place
        break
    names = [fold(cell.strip()) for cell in rows[first].cells if cell.strip()]
    incomplete = len(set(names)) < len(names) or not _filled(rows[first]) >= used
    if first and incomplete and rows[first - 1].line == rows[first].line - 1 and len(_filled(rows[first - 1])) > 1:
        return first - 1, 2
    return first, 1


def _is_data(row: Row, numeric: set[int]) -> bool:
    """Whether a row has figures wherever the data has. Periods, and whole numbers that rise, are names."""
    if not numeric or not numeric <= figure_places(row):
        return False
    cells = [row.cells[place].strip() for place in sorted(numeric)]
    counts = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    rising = (
        len(counts) == len(cells) and counts == sorted(set(counts)) and (len(counts) > 2 or counts in ([0, 1], [1, 2]))
    )
    return not rising and not all(map(_PERIOD.match, cells))


class _Record(NamedTuple):
    line: int
    sparse: bool
    text: str


class _Body:
    """What a reading of the whole table shows. A sparse record is short, or has one cell of several."""

    def __init__(self, file: SourceFile, read: Reader) -> None:
        self.comments = self.uses_mark = False
        self._sparse = 0
        self._last: deque[_Record] = deque(maxlen=_LONGEST_FOOTER + 1)
        for part in read(file):
            self._add(part)

    def _add(self, part: Part) -> None:
        columns = [child.cells() for child in part.node.children.values()]
        counts = reduce(pc.add, (column.is_valid().cast(pa.int32()) for column in columns))
        sparse, texts = pc.less(counts, min(len(columns), 2)), pc.coalesce(*columns)
        marked = pc.starts_with(columns[0], _COMMENT)
        self.uses_mark |= bool(pc.and_not(marked, sparse).true_count)
        self.comments |= bool(pc.and_(marked, sparse).true_count) or any(r.text[:1] == _COMMENT for r in part.bad)
        self._sparse += sparse.true_count + len(part.bad)
        tails = (array[-_LONGEST_FOOTER - 1 :].to_pylist() for array in (part.lines(), sparse, texts))
        bad = [_Record(row.line or 0, True, row.text) for row in part.bad]
        self._last.extend(sorted([*map(_Record._make, zip(*tails, strict=True)), *bad]))

    def footer(self) -> list[_Record]:
        """The sparse records at the end, if they are the only ones, and a gap or their wording sets them apart."""
        last = list(self._last)
        if not 0 < self._sparse < len(last) or not all(record.sparse for record in last[-self._sparse :]):
            return []
        data, *notes = last[-self._sparse - 1 :]
        return notes if notes[0].line > data.line + 1 or _NOTE.match((notes[0].text or "").lstrip('"')) else []
