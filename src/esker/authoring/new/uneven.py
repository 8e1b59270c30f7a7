"""Rows of delimited text with more or fewer cells than the records: those that are damaged, and those only short."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from esker.authoring.new.cells import FIGURES, LABEL_NAME, TIME_NAME, GridRow, Look, look_of
from esker.authoring.new.tables import FoundTable
from esker.formats.csv.exact import Splitter, dialect_of
from esker.formats.csv.head import DELIMITERS

_FEWEST_RECORDS = 3
_FIGURE_NAME = re.compile(
    r"(?:^|[\W_])(price|cost|amount|total|count|qty|quantity|weight|height|depth|lat|lon)$",
    re.IGNORECASE,
)
_WORDS_NAME = re.compile(r"(name|description|title|comments?|notes?|remarks?|url|email|city|country)$", re.IGNORECASE)
_LINK_NAME = re.compile(r"(url|link|website)$", re.IGNORECASE)


def _kind(cell: str) -> Look:
    return Look.NUMBER if (look := look_of(cell.strip())) in FIGURES else look


def _figures(cells: Sequence[str]) -> int:
    return sum(_kind(cell) is Look.NUMBER for cell in cells)


class _ColumnKinds:
    """Whether each column of some records is ever empty, a figure, or words."""

    def __init__(self, records: Sequence[GridRow]) -> None:
        self.kinds = [set(map(_kind, set(cells))) for cells in zip(*(row.cells for row in records), strict=False)]
        self._first = records[0]

    def misfits(self, cells: Sequence[str], start: int = 0) -> list[int]:
        pairs = enumerate(zip(map(_kind, cells), self.kinds[start:], strict=False))
        return [place for place, (kind, known) in pairs if kind not in known and kind is not Look.PLACEHOLDER]

    def is_shifted(self, cells: Sequence[str]) -> bool:
        """Whether the cells are a record with a delimiter too many or too few, after which they fit from the right."""
        surplus = len(cells) - len(self.kinds)
        if abs(surplus) != 1 or not (misfits := self.misfits(cells)):
            return False
        before, after = cells[: misfits[0]], cells[misfits[0] + 1 :]
        is_proven = surplus > 0 or _figures([*before, *after]) > 1
        return is_proven and not self.misfits(after, len(self.kinds) - len(after))

    def is_split_otherwise(self, row: GridRow) -> bool:
        """Whether the line is a record with another delimiter. Spaces split its texts too, so its start must do."""
        for cells in _splittings(row.text, (" ", *DELIMITERS)):
            if [cell.strip() for cell in cells] == row.cells:
                continue
            misfits = self.misfits(cells)
            if 0 <= len(self.kinds) - len(cells) <= 1 and _figures(cells) > 1 and not misfits:
                return True
            if len(cells) > len(self.kinds) and _figures(cells[: min([*misfits, len(self.kinds)])]) > 2:
                return True
        return False

    def belies(self, name: str, place: int) -> bool:
        """Whether a name such as `price` stands over words alone, or one such as `city` over figures alone."""
        kinds = self.kinds[place] - {Look.EMPTY, Look.PLACEHOLDER} if 0 <= place < len(self.kinds) else set()
        if _LINK_NAME.search(name) and kinds and "://" not in self._first.cell(place):
            return any("://" in cell for cell in self._first.cells[max(place - 1, 0) : place + 2])
        if _FIGURE_NAME.search(name):
            return kinds == {Look.WORDS}
        return kinds == {Look.NUMBER} and bool(_WORDS_NAME.search(name))


def _splittings(text: str, marks: Sequence[str]) -> list[list[str]]:
    return [row.cells for mark in marks for row in Splitter(text, dialect_of(mark, '"', None))]


def damaged_row(rows: Sequence[GridRow]) -> tuple[GridRow, str] | None:
    """The first record that would be misread, or taken for a note or a header; and what is wrong with it."""
    lengths = Counter(len(row.cells) for row in rows if row.figures)
    width, count = max(lengths.items(), key=lambda pair: pair[1], default=(0, 0))
    if width < 2 or count < _FEWEST_RECORDS:
        return None
    records = [row for row in rows if row.figures and len(row.cells) == width]
    columns, even = _ColumnKinds(records), set(records)
    torn = [row for row in rows if len(row.cells) == width and '"' in row.text and _has_torn_quotes(row)]
    if torn and 2 * len(torn) < len(records):
        return torn[0], "lacks a delimiter before a quoted text, which is then split between two columns"
    for above, row, below in zip(rows, rows[1:], [*rows[2:], None], strict=False):
        follows = above in even and not row.after_gap
        leads = below is not None and below in even and not below.after_gap and len(above.cells) == width
        if len(row.cells) != width and (follows or leads):
            if row.figures and columns.is_shifted(row.cells):
                return row, f"has {len(row.cells)} cells, not {width}, so that its values are in the wrong columns"
            if 2 * len(row.cells) <= width + 1 and columns.is_split_otherwise(row):
                return row, "looks like a record, but has another delimiter than the rest"
    return None


def _has_torn_quotes(row: GridRow) -> bool:
    """Whether a quote opens in the middle of one cell and closes at the end of the next."""
    return any(
        re.fullmatch(r'[^"]*[^"\s]"[^\W\d][^"]*', left) and re.fullmatch(r'[^"]*[^"\d]"', right) and left in row.text
        for left, right in pairwise(row.cells)
    )


def with_prose_whole(rows: Sequence[GridRow]) -> list[GridRow]:
    """Makes one cell of a title or note that only its own commas split, in a file whose records have none such."""

    def is_spaced(row: GridRow) -> bool:
        return row.text.count(", ") == row.text.count(",") == len(row.cells) - 1 > 0

    lengths = Counter(len(row.cells) for row in rows if row.figures and not is_spaced(row))
    width, count = max(lengths.items(), key=lambda pair: pair[1], default=(0, 0))
    if count < _FEWEST_RECORDS or count < sum(map(is_spaced, rows)):
        return list(rows)
    return [
        replace(row, cells=row.cells[:1], is_lone=True)
        if 2 * len(row.cells) <= width and is_spaced(row) and " " in row.cells[0] and not row.figures
        else row
        for row in rows
    ]


def is_prose(table: FoundTable, rows: Sequence[GridRow]) -> bool:
    """Whether it is only some lines that have a comma and a space, among more that have none, and holds no figure."""
    own = [*table.top.header, *table.records]
    is_spaced = all(row.text.count(", ") == row.text.count(",") > 0 for row in own)
    return is_spaced and not table.body.figure_columns and sum(len(row.cells) == 1 for row in rows) > 2 * len(own)


def short_header_readings(table: FoundTable, delimiter: str | None) -> list[FoundTable]:
    """A header that is a cell short lacks its first name or its last, or a delimiter. Two readings if nothing tells."""
    header, records, body = table.top.header, table.records, table.body
    last = max(body.used, default=0)
    if len(header) != 1 or len(names := header[0].cells) != last or not names[0]:
        return [table]
    if any(max(row.filled) < last for row in records):
        return [table]
    are_names = 0 not in body.figure_columns or all(row.text.startswith('"') for row in records)
    are_distinct = len({row.cells[0] for row in records}) == len(records)
    is_bare = delimiter in (",", ";") and not header[0].text.startswith('"')
    shifted = replace(table, has_row_names=True)
    if are_names and are_distinct and not LABEL_NAME.search(names[0]):
        return [table, shifted] if is_bare else [shifted]

    def fits(name: str, place: int) -> bool:
        if place not in body.figure_columns:
            return not place or bool(LABEL_NAME.search(name) or _WORDS_NAME.search(name))
        return not body.count(place, Look.DATE) or bool(TIME_NAME.search(name))

    is_filler = len(records) > 1 and len({row.cells[last] for row in records}) == 1
    is_settled = not is_bare or is_filler or all(fits(name, place) for place, name in enumerate(names))
    # A header that is proven wrong is refused as such, later.
    return [table] if is_settled or header_fault(header[0], records) else [table, shifted]


def header_fault(header: GridRow, records: Sequence[GridRow]) -> str | None:
    """What shows that a header with a delimiter too many or too few has its names over the wrong columns."""
    lengths, names = {len(row.cells) for row in records}, header.cells
    if len(lengths) > 1 or abs(shift := max(lengths) - len(names)) != 1:
        return None
    sizes, columns = f"has {len(names)} cells and the records have {max(lengths)}", _ColumnKinds(records)
    if shift < 0 and names[-1] and not all(names):
        return f"{sizes}, so that the names after its empty one may be over the wrong columns"
    in_place, moved = ([n for place, n in enumerate(names) if columns.belies(n, place + by)] for by in (0, shift))
    if not in_place or set(moved) & set(names[(first := names.index(in_place[0])) :]):
        return None
    fits_beside = any(row.cell(first + shift) for row in records)
    return f"{sizes}, and {in_place[0]!r} is over the wrong column" if fits_beside else None


def header_split_otherwise(title: GridRow, width: int) -> GridRow | None:
    """The row as a header, if another delimiter gives a name for each column. Spaces prove less than the rest."""
    is_listed = LABEL_NAME.search(title.text.partition(" ")[0]) or ' "' in title.text
    for cells in _splittings(title.text, (*DELIMITERS, " ") if is_listed else DELIMITERS):
        if len(set(cells)) == len(cells) == width > 1 and not _figures(cells):
            return replace(title, cells=[cell.strip() for cell in cells], is_lone=False)
    return None


def is_quoted_whole(rows: Sequence[GridRow]) -> bool:
    """Whether each row is one quoted cell that holds a whole record. `Smith, Ann` is a name, and `1,5` a number."""
    if len(rows) < 2 or any(row.filled != {0} for row in rows) or not rows[-1].text.startswith('"'):
        return False
    for mark in DELIMITERS:
        widths = {len(cells) for row in rows for cells in _splittings(row.label, [mark])}
        if len(widths) == 1 and widths != {1} and f"{mark} " not in rows[0].label and not rows[0].figures:
            return True
    return False


def leaves_out_last_cells(records: Sequence[GridRow], names: Sequence[str], may_be_cut_off: bool) -> bool:
    """Whether the records that are shorter than the header lack only their last cells.

    Several such records are the writer's habit. A single one must end in the last figure that it could have,
    or lack only cells that others leave empty; and it must not end a file that may have been cut off.
    """
    width = max((place + 1 for place, name in enumerate(names) if name), default=0)
    short = [row for row in records if len(row.cells) < width]
    full = [row for row in records if len(row.cells) >= width]
    if not short or any(row.is_lone for row in short):
        return False
    if not full:
        return all(names[1:width]) and len(short) > 1
    columns = _ColumnKinds(full)
    if any(
        row.cells[place] and columns.kinds[place] != {Look.EMPTY}
        for row in short
        for place in columns.misfits(row.cells)
    ):
        return False
    last = len(short[0].cells) - 1
    has_all_figures = last in short[0].figures and not any(Look.NUMBER in kinds for kinds in columns.kinds[last + 1 :])
    lacks_optional = last in short[0].filled and all(Look.EMPTY in kinds for kinds in columns.kinds[last + 1 :])
    is_cut_off = may_be_cut_off and short[0] is records[-1]
    return len(short) > 1 or ((has_all_figures or lacks_optional) and not is_cut_off)
