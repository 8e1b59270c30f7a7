"""The tables of a grid, each with a role for every row: regions are joined, and parted into top, records and notes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

import pyarrow as pa

from esker.authoring.new.body import Body
from esker.authoring.new.cells import GridRow, Look, is_sentence
from esker.authoring.new.headers import TableTop, table_tops
from esker.authoring.new.regions import is_set_apart, split_regions
from esker.formats.names import fold
from esker.formats.nodes import Cells, NamedColumns
from esker.formats.parts import typed_part
from esker.formats.tabular.figures import is_total_label
from esker.formats.tabular.totals import adds_up

_LONGEST_METADATA = 20


@dataclass
class FoundTable:
    top: TableTop
    # With the headings and repeated headers among them.
    rows: list[GridRow]
    body: Body
    totals: list[GridRow] = field(default_factory=list)
    headings: list[GridRow] = field(default_factory=list)
    # Its columns, if it stands beside another table.
    only: range | None = None
    # Whether its header lacks the first cell, as R writes it.
    has_row_names: bool = False

    @property
    def repeats(self) -> list[GridRow]:
        header = self.top.header
        return [row for row in self.rows if len(header) == 1 and row.cells == header[0].cells]

    @property
    def records(self) -> list[GridRow]:
        others = {*self.headings, *self.repeats}
        return [row for row in self.rows if row not in others]


@dataclass
class _Region:
    """`body` describes its rows but the first, which is likely a header."""

    rows: list[GridRow]

    @cached_property
    def wide_rows(self) -> list[GridRow]:
        return [row for row in self.rows if not row.is_lone]

    @cached_property
    def body(self) -> Body:
        return Body(self.wide_rows[1:] or self.wide_rows)

    @property
    def has_values(self) -> bool:
        return bool(self.body.figure_columns - {self.body.first})

    @property
    def is_legend(self) -> bool:
        """Whether it is codes or numbers, each with a text."""
        return len(self.body.used) <= 2 and not self.has_values

    @property
    def is_settings(self) -> bool:
        """Whether its rows are labelled as metadata, or are names with a value each, of more than one kind."""
        rows = self.wide_rows
        if 3 * sum(row.is_metadata for row in rows) > len(rows):
            return True
        pairs = [row for row in rows if len(row.filled) == 2 and row.looks[min(row.filled)] is Look.WORDS]
        are_words = [row.looks[max(row.filled)] is Look.WORDS for row in pairs]
        is_mixed = sum(are_words) > max(1, len(pairs) / 4)
        is_headless = len(rows) < 3 and not any(are_words[:1])
        return 3 * len(pairs) >= 2 * len(rows) and (is_mixed or is_headless)

    def is_own_list(self, tables: Sequence[FoundTable]) -> bool:
        """For a legend: whether it is long, and is neither footnotes nor about anything in these tables."""
        rows = self.wide_rows
        if len(rows) <= _LONGEST_METADATA or 2 * sum(is_sentence(row.cells[max(row.filled)]) for row in rows) > len(
            rows
        ):
            return False
        cells = {cell for table in tables for row in (*table.top.header, *table.rows) for cell in row.cells}
        return 2 * sum(row.label in cells or row.label.isdecimal() for row in rows) < len(rows)

    def could_hold(self, row: GridRow) -> bool:
        body = self.body
        return body.usual <= row.filled <= body.used and body.is_record(row) and not body.clashes(row)

    def is_continued_by(self, row: GridRow) -> bool:
        """Whether the row that starts the next region is only a record, or the same header again."""
        if len(self.wide_rows) < 2:
            return False
        head, last, body = self.wide_rows[0], self.rows[-1], self.body
        if row.cells == head.cells:
            return not last.is_lone or bool(last.figures)
        shares_name = any(fold(row.cells[place]) == fold(head.cell(place)) for place in row.filled - row.figures)
        if shares_name or row.figures or body.clashes(row) or not row.filled <= body.used | head.filled:
            return False
        if body.figure_columns:
            return not is_set_apart(row, last) or not row.filled >= body.usual or bool(body.agreements(row))
        if not is_set_apart(row, last):
            return len(self.rows) > _LONGEST_METADATA or row.filled >= body.usual
        is_titled = last.is_lone and (last.after_gap or row.after_gap)
        return not is_titled and not any(other.is_metadata for other in self.rows[:3])

    def introduces(self, following: "_Region") -> bool:
        """Whether it is only titles, settings or the upper rows of the header of the region that follows."""
        rows, body = self.wide_rows, self.body
        if len(rows) < 2 or self.is_settings:
            return True
        records = [row for row in rows[1:] if body.is_record(row) and not following.body.is_named_by_figures(row, None)]
        touches = not is_set_apart(following.rows[0], self.rows[-1])
        is_ragged = not body.is_covered_by(rows[0].filled)
        return len(rows) <= _LONGEST_METADATA and len(records) < 2 and (touches or is_ragged)

    def describes_columns_of(self, following: "_Region") -> bool:
        """Whether it is words alone, with a row for most of the columns of the region that follows and for no other."""
        labels, names = {row.label for row in self.wide_rows[1:]}, set(following.rows[0].cells)
        return not self.body.figure_columns and labels <= names and 2 * len(labels) >= len(names)


def find_tables(rows: Sequence[GridRow]) -> list[FoundTable]:
    """Every table among the rows. Where a table has two readings, it is there twice."""
    regions = _joined(split_regions(rows))
    tables: list[FoundTable] = []
    loose: list[GridRow] = []
    has_main_table = False
    longest = max(regions, key=lambda region: len(region.wide_rows))
    is_long = len(longest.wide_rows) > _LONGEST_METADATA
    for region, following in zip(regions, [*regions[1:], None], strict=True):
        is_preface = following and (region.introduces(following) or region.describes_columns_of(following))
        # One record above a long table says where or how that was measured.
        is_single = len(region.wide_rows) == 2 and region.rows[0].line < longest.rows[0].line and is_long
        is_preface = is_preface or (is_single and not longest.could_hold(region.wide_rows[1]))
        is_side_matter = is_preface or (has_main_table and region.is_legend and not region.is_own_list(tables))
        # Every region but the first starts with a row that is no record.
        start, loose = len(loose) + (region is not regions[0]), loose + region.rows
        if not is_side_matter and (found := list(_readings(loose, start, region.body))):
            loose = loose[loose.index((found[0].totals or found[0].rows)[-1]) + 1 :]
            tables += [part for table in found for part in _side_by_side(table)]
            has_main_table |= not region.is_legend
    return tables


def _joined(parts: list[list[GridRow]]) -> list[_Region]:
    regions = [_Region(parts[0])]
    for rows in parts[1:]:
        if (last := regions[-1]).is_continued_by(rows[0]):
            # Its profile stays that of its first part, which saves making it again for each.
            last.rows += rows
        else:
            regions.append(_Region(rows))
    return [_Region(region.rows) for region in regions]


def _readings(rows: list[GridRow], start: int, body: Body) -> Iterator[FoundTable]:
    for top in table_tops(rows, start, body):
        below = rows[top.size :]
        end = next((place + 1 for place in reversed(range(len(below))) if body.is_full_record(below[place])), 0)
        profile = Body(below[:end]) if end else body
        while end < len(below) and (not profile.is_note(below[end]) or _is_signed_alike(below[end], below[:end])):
            end += 1
        is_list = len(profile.used) == 1 and not profile.figure_columns
        if is_list and 0 < end < len(below) and not any(row.after_gap for row in below[end:]):
            # In one column of words, nothing but a gap tells a note from a value.
            yield FoundTable(top, below, Body(below))
        elif end and (signed := _unexplained_signs(below[end:], rows[: top.size + end])):
            yield FoundTable(top, below[: end + signed], profile)
        elif scattered := _scattered_words(below[:end], profile):
            yield FoundTable(top, below[: end - scattered], profile)
        totals = below[end - 1 : end] if end > 1 and _is_total(below[end - 1], below[: end - 1], profile) else []
        if records := below[: end - len(totals)]:
            profile = Body(records)
            table = _with_headings(FoundTable(top, records, profile if profile.size else body, totals))
            # Headings and repeats of the header are all that some have.
            if table.records:
                yield table


def _is_signed_alike(row: GridRow, records: Sequence[GridRow]) -> bool:
    """Whether it starts with a footnote's sign as some of the records do, and is as short as their labels."""
    sign = row.doubtful_sign
    return bool(sign) and any(other.doubtful_sign == sign and other.cells[0] != row.cells[0] for other in records)


def _unexplained_signs(rows: Sequence[GridRow], above: Sequence[GridRow]) -> int:
    """How many of the first rows would be footnotes to nothing, since no cell above has their sign."""

    def is_unexplained(row: GridRow) -> bool:
        sign = row.doubtful_sign
        return sign is not None and not any(sign in cell for other in above for cell in other.cells)

    return len(list(takewhile(is_unexplained, rows)))


def _scattered_words(rows: Sequence[GridRow], body: Body) -> int:
    """How many of the last rows may be remarks: several without a figure, one of them without a label too."""
    tail = list(takewhile(lambda row: not row.figures, reversed(rows)))
    records = rows[: len(rows) - len(tail)]
    are_full = bool(records) and all(row.figures and body.first in row.filled for row in records)
    return len(tail) if are_full and len(tail) > 1 and any(body.first not in row.filled for row in tail) else 0


def _is_total(row: GridRow, above: list[GridRow], body: Body) -> bool:
    """A row that sums those above, with such a label or none; or one called just "Total" and like no other."""
    labels = [row.cells[place] for place in row.filled - row.figures if is_total_label(row.cells[place])]
    unlabelled = (
        not row.cell(body.first) and row.filled == row.figures and all(other.cell(body.first) for other in above)
    )
    if not row.figures or not (labels or unlabelled):
        return False
    is_plain = bool(labels) and bool(re.fullmatch(r"(?i)(grand )?totals?\W*", labels[0]))
    if is_plain and not any(labels[0] in other.cells for other in above):
        return True
    columns = {str(place): Cells(pa.array([other.cell(place) for other in above])) for place in sorted(row.filled)}
    part = typed_part(NamedColumns(len(above), columns), 1)
    return adds_up({name: row.cells[int(name)] for name in columns}, len(above) + 1, [part])


def _with_headings(table: FoundTable) -> FoundTable:
    """A row with only a label is a heading if it could not be a record, or if such rows part the table into groups."""
    top, body = table.top, table.body

    def is_label(row: GridRow) -> bool:
        return row.is_lone and bool(row.cells[0]) and not body.agreements(row)

    lone = [row for row in table.rows if is_label(row)]
    if not lone or len(lone) == len(table.rows):
        return table
    rows = table.rows
    if top.between and is_label(top.between[-1]):
        rows, top = [top.between[-1], *rows], replace(top, between=top.between[:-1])
        lone = [rows[0], *lone]
    labels = [row.cells[0] for row in rows if not row.is_lone]
    misfits = any(body.clashes(row) or len(row.cells) == 1 for row in lone)
    in_groups = rows[0] is lone[0] and len(lone) > 1 and bool(body.figure_columns)
    is_marked = len(set(labels)) < len(labels) or all(row.after_gap or row.label.endswith(":") for row in lone[1:])
    is_dense = all(row.filled >= body.used for row in rows if not row.is_lone) and len(labels) >= 2 * len(lone)
    if rows[-1] is not lone[-1] and (misfits or (in_groups and (is_marked or is_dense))):
        return replace(table, top=top, rows=rows, headings=lone)
    return table


def _side_by_side(table: FoundTable) -> list[FoundTable]:
    """Parts a table at each empty column after which its first name starts again, or labels of another length do."""
    names, body, starts = table.top.names, table.body, [table.body.first]
    if not names:
        return [table]

    def height(places: range) -> int:
        return max((row.line for row in table.rows if not row.filled.isdisjoint(places)), default=0)

    for place in sorted(body.used):
        if place > starts[-1] + 2 and place < len(names) and place - 1 not in body.used and not names[place - 1]:
            left, right = range(starts[-1], place), range(place, body.longest)
            is_full = all(row.cell(place) for row in table.rows if not row.filled.isdisjoint(right))
            are_labels = is_full and place not in body.figure_columns and not body.figure_columns.isdisjoint(right)
            if names[place] == names[starts[-1]] or (are_labels and height(left) != height(right)):
                starts.append(place)
    if len(starts) == 1:
        return [table]
    return [
        replace(table, only=range(start, end)) for start, end in zip(starts, [*starts[1:], body.longest], strict=True)
    ]
