"""Stage 3: which of the rows above a table's records are its header, its units, or only titles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise

from esker.authoring.new.body import Body
from esker.authoring.new.cells import LABEL_NAME, TIME_NAME, GridRow, Look, is_sentence
from esker.authoring.new.regions import is_set_apart
from esker.formats.names import fold
from esker.formats.tabular.figures import is_total_label
from esker.formats.tabular.header import joined_names

_TALLEST_HEADER, _COMPARED_ROWS, _FEWEST_FOR_SCALE = 5, 50, 20
_DATES_NAME = re.compile(r"date|time|timestamp|date[ _/]?time", re.IGNORECASE)


@dataclass
class TableTop:
    """The rows above the records, in order: `titles`, `header`, and those `between`, of which one may give `units`."""

    titles: list[GridRow]
    header: list[GridRow] = field(default_factory=list)
    between: list[GridRow] = field(default_factory=list)
    units: GridRow | None = None

    @property
    def names(self) -> list[str]:
        return _names(self.header) if self.header else []

    @property
    def size(self) -> int:
        return len(self.titles) + len(self.header) + len(self.between)


def _names(rows: Sequence[GridRow]) -> list[str]:
    return joined_names([row.cells for row in rows])


def table_tops(rows: Sequence[GridRow], start: int, body: Body) -> list[TableTop]:
    """The readings of the rows above the records: one, or two if a row may or may not be the first record.

    The rows before `start` are known not to be records.
    """
    tops = _worded_tops(rows, start, body)
    if len(tops) > 1 or len(rows) < tops[0].size + 2:
        return tops
    row, *below = rows[tops[0].size :][:_COMPARED_ROWS]
    if header := tops[0].header:
        is_doubtful = not body.figure_columns and _may_be_record(header, [row, *below])
        return [*tops, TableTop(tops[0].titles, header[:-1])] if is_doubtful else tops
    if _is_out_of_scale(row, rows[tops[0].size + 1 :]):
        return [TableTop([*tops[0].titles, row]), *tops]
    # With no other header, numbers such as `depth, 10, 20, 30` may be the names.
    if not row.is_scale or 2 * sum(other.is_scale for other in below) > len(below):
        return tops
    named = TableTop(tops[0].titles, [row])
    return [named] if row.names_scale else [named, *tops]


def _may_be_record(header: Sequence[GridRow], below: Sequence[GridRow]) -> bool:
    """For the last row of a header over words alone."""
    *upper, row = header
    if upper:
        # A repeated name, unlike a blank one, need not be for a group of columns.
        return upper[0].filled >= row.filled and not row.cells[0] and not row.has_label_name
    if row.has_label_name or len(below) < 3:
        return False
    # Among names in small letters, a code in capitals like all those under it.
    codes = (rf"[A-Z]{{{len(cell)}}}" if re.fullmatch("[A-Z]{2,}", cell) else None for cell in row.cells)
    has_code = any(
        code and all(re.fullmatch(code, other.cell(place)) for other in below) for place, code in enumerate(codes)
    )
    return has_code and not row.shown.isupper()


def _is_out_of_scale(row: GridRow, below: Sequence[GridRow]) -> bool:
    """Whether a row of numbers dwarfs all those under it in several columns, as a station's number and year do."""

    def size(cell: str) -> float:
        return abs(float(cell)) if re.fullmatch(r"-?\d+(\.\d+)?", cell) else 0

    def dwarfs(place: int) -> bool:
        tenth = size(row.cells[place]) / 10
        return tenth >= 10 and all(size(other.cell(place)) < tenth for other in below)

    return len(below) >= _FEWEST_FOR_SCALE and row.figures == row.filled and sum(map(dwarfs, row.filled)) > 1


def _worded_tops(rows: Sequence[GridRow], start: int, body: Body) -> list[TableTop]:
    if not body.figure_columns:
        return [_top_of_words(rows, start, body)]
    end = next((place for place in range(start, len(rows)) if _is_first_record(rows, place, body)), len(rows))
    if not any(body.clashes(row) or row.figures for row in rows[:end] if _may_be_header(row, body)):
        top = _top_of_words(rows[: end + 1], start, body)
        return [top if top.size <= end else TableTop(list(rows[:end]))]
    while end > start and (is_record := _is_odd_record(rows[end - 1], rows[: end - 1], body)) is not False:
        if is_record is None:
            return [_top_of_figures(rows[:end], body), _top_of_figures(rows[: end - 1], body)]
        end -= 1
    return [_top_of_figures(rows[:end], body)]


def _close_above(rows: Sequence[GridRow], place: int) -> GridRow | None:
    return rows[place - 1] if place and not is_set_apart(rows[place], rows[place - 1]) else None


def _is_first_record(rows: Sequence[GridRow], place: int, body: Body) -> bool:
    """Figures alone do not make a record of `(1), (2), (3)`, nor of a line of settings above any header."""
    row = rows[place]
    if not body.is_record(row) or row.label.endswith(":") or body.is_named_by_figures(row, _close_above(rows, place)):
        return False
    if _is_numbering(row, body) or row.gives_formats:
        return False
    covering = next((place for place, other in enumerate(rows) if body.is_covered_by(other.filled)), 0)
    if covering >= place:
        # No header is above it, so `x` or `missing` may be a name here, and a sparse row must lead on to records.
        # The years that the table covers, as in `1948 2024`, are no record.
        is_range = len(row.figures) > 1 and all(look is Look.YEAR for look in row.looks.values())
        leads_on = body.first in row.figures and not is_range
        has_values = bool(row.figures) or len(set(row.cells)) == 1 < len(row.cells)
        return has_values and body.is_record(rows[covering]) and (covering == place or leads_on)
    return True


def _is_numbering(row: GridRow, body: Body) -> bool:
    """A first record may well be `1, 2, 3`, but not in brackets, nor with a number or nothing for its label."""
    numbers_label = body.first in row.figures and body.count(body.first, Look.NUMBER) < 2 < body.size
    is_odd = row.label[0] == "(" or body.is_unlabelled(row) or (numbers_label and body.first not in body.figure_columns)
    return row.numbers_columns and is_odd


def _is_odd_record(row: GridRow, above: Sequence[GridRow], body: Body) -> bool | None:
    """Whether a row just above the first proven record is one too, or a heading. None if it may be either."""
    headers = [other for other in above if _may_be_header(other, body) and body.is_covered_by(other.filled)]
    clashes, agreements = body.clashes(row), body.agreements(row)
    if not headers or _is_numbering(row, body) or row.gives_formats or row.is_units(_value_columns(body)):
        return False
    if body.is_named_by_figures(row, _close_above([*above, row], len(above))):
        return False
    if not clashes and not row.figures:
        names_labels = row.has_label_name and all(row.cells[place].endswith(")") for place in row.filled)
        return not names_labels and not _completes(row, above[-1], body) and bool(row.filled & body.used)
    if body.first in clashes:
        if not agreements or row.is_metadata:
            return False
        return True if is_total_label(row.label) or re.search(r"\d", row.label) else None
    # The profile may count the row itself once.
    if (
        agreements
        or (clashes and row.excuses(clashes))
        or any(body.occurrences(row, place) > 1 for place in row.filled)
    ):
        return True
    # One word in place of figures, as in `Mull, closed`, is either a value or a column's name.
    header, words = headers[-1], {row.cells[place] for place in clashes}
    if len(words) > 1 or body.is_unlabelled(row) or is_set_apart(row, above[-1]) or row.has_label_name:
        return False
    if not header.filled >= row.filled or header.is_metadata or header.figures:
        return False
    return True if header.has_label_name or len(clashes) > 1 or not row.filled >= body.usual else None


def _value_columns(body: Body) -> set[int]:
    return body.figure_columns - {body.first} or body.figure_columns


def _may_be_header(row: GridRow, body: Body) -> bool:
    if row.is_lone and min(row.filled) <= body.first:
        return False
    # A sentence with commas has more cells than the records.
    return max(row.filled) < body.longest or not (", " in row.text or any(map(is_sentence, row.cells)))


def _top_of_figures(rows: Sequence[GridRow], body: Body) -> TableTop:
    """The header ends at the lowest row that is neither units, nor metadata, nor figures."""
    possible = [place for place in reversed(range(len(rows))) if _may_be_header(rows[place], body)]
    covering = [place for place in possible if body.is_covered_by(rows[place].filled)]
    plain = [place for place in possible if _is_plain_header(rows, place, body)]
    if body.first in body.figure_columns and any(row.is_metadata and not row.is_lone for row in rows):
        # Beside metadata about each series, the header is the row that tells them apart best.
        block = [place for place in plain if not any(row.after_gap for row in rows[place + 1 :])]
        if block and not TIME_NAME.search(rows[block[0]].label):
            plain.sort(key=lambda place: (place not in block, _faults(["#", *rows[place].cells[1:]], body)))
    if plain and body.count(body.first, Look.DATE) and not TIME_NAME.search(rows[plain[0]].label):
        # Under the row that names the dates there may be units or codes, in words that are not known as such.
        for place in plain[1:_TALLEST_HEADER]:
            is_close = not any(is_set_apart(row, above) for above, row in pairwise(rows[place:]))
            if is_close and _DATES_NAME.fullmatch(rows[place].label) and not _faults(rows[place].cells, body):
                plain.insert(0, place)
                break
    # A row such as `cm-1, %T` or `size, 10, 20` is the header where no other is. `Points, 1000` is a setting.
    fallbacks = [place for place in covering if len(rows[place].filled) > 2 or not rows[place].figures]
    for last in [*plain[:1], *(place for place in plain if place in covering), *fallbacks]:
        first = _header_start(rows, last, body)
        titles, header, between = list(rows[:first]), list(rows[first : last + 1]), list(rows[last + 1 :])
        named = {place for place, name in enumerate(_names(header)) if name}
        is_far = any(row.is_lone and row.after_gap and not row.is_metadata for row in between[:-1])
        if body.is_named_at(named) and not is_far:
            units = [row for row in titles if row.is_labelled_units and row.filled >= body.usual]
            units += [row for row in between if row.is_units(_value_columns(body))]
            return TableTop(titles, header, between, units[-1] if units else None)
    return TableTop(list(rows))


def _is_plain_header(rows: Sequence[GridRow], place: int, body: Body) -> bool:
    row = rows[place]
    if row.numbers_columns or (body.agreements(row) and not body.is_named_by_figures(row, None)):
        return False
    if row.gives_formats and _close_above(rows, place):
        return False
    if row.is_metadata and body.first in body.figure_columns and not LABEL_NAME.fullmatch(row.label):
        return False
    # Names, their units, and then codes for them.
    is_under_units = place > 1 and rows[place - 1].is_labelled_units and not LABEL_NAME.search(row.label)
    if is_under_units and LABEL_NAME.fullmatch(rows[place - 2].label) and rows[place - 2].filled >= body.used:
        return False
    is_under_names = _close_above(rows, place) or body.is_unlabelled(row)
    # `Number, Percent` are names where the row above leaves one of their columns without any.
    above = _close_above(rows, place)
    named = {each for upper in rows[max(place - _TALLEST_HEADER, 0) : place] for each in upper.filled}
    fills_gap = above and not row.is_labelled_units and row.filled & _value_columns(body) - named - {body.first}
    return bool(fills_gap) or not (is_under_names and row.is_units(_value_columns(body)))


def _faults(names: Sequence[str], body: Body) -> int:
    """How many columns have no name, or another's."""
    own = [fold(names[place]) if place < len(names) else "" for place in body.used]
    return len(own) - len(set(own) - {""})


def _header_start(rows: Sequence[GridRow], last: int, body: Body) -> int:
    """Takes in the rows above for as long as they name more columns, or tell more of them apart."""
    first, names = last, _names(rows[last : last + 1])
    for place in reversed(range(max(last + 1 - _TALLEST_HEADER, 0), last)):
        row, faults = rows[place], _faults(names, body)
        is_prose = ", " in row.text and len(row.cells) != len(rows[last].cells)
        if not faults or not _may_be_header(row, body) or row.label.endswith(":") or is_prose:
            break
        if row.is_metadata and rows[place + 1].after_gap:
            break
        # Labels often have no name, which is no reason to reach for a distant row.
        if faults == 1 and not names[body.first] and (rows[place + 1].after_gap or row.is_metadata):
            break
        # One word far from the one repeated name is no heading for every column to its right.
        if faults == 1 and row.is_lone and all(names) and names.count(rows[last].cell(min(row.filled))) == 1:
            break
        if _faults(joined := _names(rows[place : last + 1]), body) < faults:
            first, names = place, joined
    return first


def _completes(row: GridRow, upper: GridRow, body: Body) -> bool:
    """Whether a row has the columns' own names, under one that names groups of them."""
    is_unlabelled = body.is_unlabelled(row) or row.cell(body.first) == upper.cell(body.first)
    is_clearer = _faults(_names([upper, row]), body) < _faults(upper.cells, body)
    return is_unlabelled and is_clearer and not row.figures and not row.is_lone and _may_be_header(upper, body)


def _top_of_words(rows: Sequence[GridRow], start: int, body: Body) -> TableTop:
    """With no figures to go by, the header is the first row as wide as the records, unless it reads like them."""
    places = range(max(start - 1, 0), len(rows))
    wide = (place for place in places if _may_be_header(rows[place], body) and body.is_covered_by(rows[place].filled))
    if not (covering := list(islice(wide, _TALLEST_HEADER))):
        return TableTop(list(rows[:start]))
    place = next((place for place in covering if not rows[place].label.endswith(":")), covering[0])
    titles, row, below = list(rows[:place]), rows[place], rows[place + 1 : place + 1 + _COMPARED_ROWS]
    if _reads_like_record(row, below):
        return TableTop(titles)
    is_stacked = below and _completes(below[0], row, body) and not _reads_like_record(below[0], below[1:])
    return TableTop(titles, [row, below[0]] if is_stacked else [row])


def _has_other_stem(cell: str, below: Sequence[str]) -> bool:
    own, *others = (re.sub(r"\d+", "", text) for text in (cell, *below))
    return len(set(below)) > 2 and len(set(others)) == 1 and own not in others


def _reads_like_record(row: GridRow, below: Sequence[GridRow]) -> bool:
    """Whether its cells recur in their columns, or one is a code or address of the same form as those below."""

    def form(cell: str) -> str:
        return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "9", cell))

    columns = {place: [other.cell(place) for other in below if other.cells != row.cells] for place in row.filled}
    recurring = [place for place, cells in columns.items() if row.cells[place] in cells]
    coded = [place for place, cells in columns.items() if len(cells) > 1 and re.search(r"\d|@|://", row.cells[place])]
    # `Col1` over `Data11` and `Data21` is no code like them.
    coded = [place for place in coded if not _has_other_stem(row.cells[place], columns[place])]
    has_same_form = any(set(map(form, columns[place])) == {form(row.cells[place])} for place in coded)
    # A long code is unlikely to be a name, even if only some others have its form.
    for place in (place for place in coded if sum(map(str.isdigit, row.cells[place])) > 4):
        has_same_form |= 2 * [*map(form, columns[place])].count(form(row.cells[place])) >= len(columns[place])
    # A column of ticks may repeat its own name, but not among other words.
    is_category = any(len(set(columns[place]) - {""}) > 1 for place in recurring)
    return not row.has_label_name and (has_same_form or is_category or 2 * len(recurring) >= len(row.filled))
