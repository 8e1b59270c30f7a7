"""The source options that read a table by its content, and the columns that they give."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from esker.authoring.new.cells import TIME_NAME, GridRow, Look
from esker.authoring.new.patterns import end_patterns, start_pattern
from esker.authoring.new.tables import FoundTable
from esker.authoring.new.uneven import leaves_out_last_cells
from esker.formats.csv.alignment import split_at_blanks
from esker.formats.names import fold, unique
from esker.formats.tabular.header import SEARCHED_LINES, joined_names
from esker.formats.tabular.survey import GridSample

_UNBROKEN = re.compile(r"[\w.+-][\w.]")


@dataclass(frozen=True)
class SourceColumn:
    """`name` is what a field's `from` calls it, and `title` is what the field is named after."""

    name: str
    title: str
    unit: str | None = None
    holds_figures: bool = False
    # Whether the sample shows nothing in it, so that it is kept only if the rest of the file does.
    is_spare: bool = False
    # From 0, if it is a column of a grid.
    place: int = -1


@dataclass
class TableSource:
    """Drafts the options for one table of a grid. `rows` are the grid's, and `comments` were left out of them."""

    grid: GridSample
    rows: Sequence[GridRow]
    comments: Sequence[GridRow]
    table: FoundTable
    options: dict[str, Any] = field(init=False)
    columns: list[SourceColumn] = field(init=False)
    # What was assumed, for the author to check.
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        table, top = self.table, self.table.top
        self.options = dict(self.grid.options)
        self._above = [row for row in self.rows if row.line < table.rows[0].line and row not in self.comments]
        self._below = [row for row in self.rows if row.line > table.rows[-1].line]
        self._comment_options()
        titles = [_without_repeats(name) for name in top.names]
        if not top.header:
            self.notes.append("no row is a header, so the columns are called column_1, column_2 and so on")
        if table.has_row_names:
            self.notes.append("the header is a cell short, so the first column is taken for row names")
            names = self._by_position(["", *titles])
            titles = ["", *titles]
        elif self._needs_spans() or not self._has_readable_header():
            names = self._by_position(titles)
        else:
            names = self._by_name()
            if self.grid.is_delimited and max(len(row.cells) for row in top.header) < len(names):
                self.notes.append(
                    "the header has fewer cells than the records; check that each name is over its column"
                )
        self.columns = self._columns(names, titles)
        self._short_row_options(names)
        self._end_options()
        self._grouping_options()

    @property
    def _width(self) -> int:
        """A few records that are longer than the header make no column: a cell of theirs may hold the delimiter."""
        table, named = self.table, len(self.table.top.names)
        if named and self.grid.is_delimited and 2 * sum(len(row.cells) > named for row in table.rows) < len(table.rows):
            return named
        return max(table.body.used | {named - 1}) + 1

    @property
    def _is_blank_separated(self) -> bool:
        return self.grid.options.get("delimiter") == "whitespace"

    def _first_cell(self, row: GridRow) -> str:
        """As the reader will see it."""
        if spans := self.options.get("column_spans"):
            return row.text[: int(next(iter(spans.values())).partition("-")[2])].strip()
        return split_at_blanks(row.text)[0] if self._is_blank_separated else row.cells[0]

    def _comment_options(self) -> None:
        """Comments above the header need no option, but a later one may come anywhere."""
        header = self.table.top.header
        start = header[0].line if header else 0
        prefixes = Counter(row.comment_prefix for row in self.comments if row.line > start or row.comment_prefix == "#")
        for prefix, _ in prefixes.most_common(1):
            # Where records start with `#` too, the space after it tells the comments from them.
            for text in (f"{prefix}", f"{prefix} "):
                if not any(row.text.startswith(text) for row in self.table.rows):
                    self.options.setdefault("comment_prefix", text)
        kept = [row for row in self.comments if not row.text.startswith(self.options.get("comment_prefix", ()))]
        self._above = sorted([*self._above, *(row for row in kept if row.line < self.table.rows[0].line)], key=_line)
        self._below = sorted([*self._below, *(row for row in kept if row.line > self.table.rows[-1].line)], key=_line)

    def _is_split_at_blanks(self, row: GridRow) -> bool:
        return list(row.cells[: max(row.filled) + 1]) == split_at_blanks(row.text)

    def _needs_spans(self) -> bool:
        """Blanks cannot part the cells if one is empty, or holds a blank itself.

        A later file's empty cell moves the others left. That fails the build, unless the last column may be empty.
        """
        if not self.grid.spans:
            return False
        records, last = self.table.records, self._width - 1
        may_end_empty = any(row.looks.get(last, Look.PLACEHOLDER) is Look.PLACEHOLDER for row in records)
        return (may_end_empty and last < len(self.grid.spans)) or not all(map(self._is_split_at_blanks, records))

    def _has_readable_header(self) -> bool:
        top = self.table.top
        # A header that was in a comment, or has another delimiter, is not a row as the reader splits it.
        if not top.header or not set(top.header) <= set(self.rows):
            return False
        if not self._is_blank_separated:
            return True
        return all(map(self._is_split_at_blanks, top.header))

    def _start_pattern(self, above: Sequence[GridRow], or_any_label: bool) -> str | None:
        return start_pattern(or_any_label, [*map(self._first_cell, above)], [*map(self._first_cell, self.table.rows)])

    def _by_name(self) -> list[str]:
        """Rows between header and records are dropped if their first cells differ; else they join the header."""
        top = self.table.top
        header = top.header
        if top.between and (pattern := self._start_pattern(top.between, or_any_label=True)):
            self.options["data_from"] = pattern
        else:
            header = [*header, *top.between]
        if len(header) > 1:
            self.options["header_rows"] = len(header)
        names = joined_names([row.cells for row in header])
        self._skip_to(header)
        counts = Counter(names)
        names += [""] * (self._width - len(names))
        return [name if name and counts[name] == 1 else f"#{place}" for place, name in enumerate(names, 1)]

    def _skip_to(self, header: Sequence[GridRow]) -> None:
        """The header is found by its names, unless an earlier table has them too or it is too far down."""
        names, line = {fold(cell) for cell in header[-1].cells if cell}, header[0].line
        twins = [row.line for row in self._above if row.line < line and names <= set(map(fold, row.cells))]
        comments = sum(row.line < line for row in self.comments) if "comment_prefix" in self.options else 0
        is_unnamed = len(names) < len(header[-1].filled) and len(names) < 2 and line > 1
        if is_unnamed:
            self.options["skip_lines"] = line - 1
        elif twins or line - comments > SEARCHED_LINES - 10:
            self.options["skip_lines"] = max([*twins, line - SEARCHED_LINES // 2])
            titles = [row.label for row in self._above if twins and twins[-1] < row.line < line and row.is_lone]
            self.options |= {"expect_text": titles[-1:]} if titles else {}

    def _by_position(self, titles: list[str]) -> list[str]:
        """Where a reader could not match the names, the file must at least still hold them in this order."""
        width = max(self._width, len(titles))
        titles = titles + [""] * (width - len(titles))
        names = unique(title or f"column_{place}" for place, title in enumerate(titles, 1))
        self.options["header_rows"] = 0
        if self._needs_spans():
            del self.options["delimiter"]
            self.options["column_spans"] = dict(zip(names, self._spans(), strict=False))
        else:
            self.options["column_names"] = names
        if self._above:
            pattern = self._start_pattern(self._above, or_any_label=False)
            self.options |= {"data_from": pattern} if pattern else {"skip_lines": self._above[-1].line}
        if (header := self.table.top.header) and self.grid.is_text and "{" not in header[-1].text:
            self.options["expect_text"] = [header[-1].text.strip()]
        if self.table.repeats and self.grid.is_text:
            # Without names, the reader cannot know the header when it comes again.
            start = re.match(r"\W*\w+\W?", header[0].text)
            if start and not any(row.text.startswith(start[0]) for row in self.table.records):
                self.options.setdefault("comment_prefix", start[0])
        return names

    def _spans(self) -> list[str]:
        """They leave no position out. A gap goes to the figure on its right, if any, since that grows leftwards."""
        cuts = [0]
        for place, ((_, end), (start, _)) in enumerate(pairwise(self.grid.spans), 1):
            # The position after a figure is for its mark, unless asterisks fill the next column to its edge.
            is_filled = any(row.text[end : end + 4] == "****" for row in self.table.records)
            cuts.append(min(end + (not is_filled), start) if place in self.table.body.figure_columns else start)
        cuts.append(self.grid.spans[-1][1] + 20)
        return [f"{start + 1}-{end}" for start, end in pairwise(cuts)]

    @property
    def cut_record(self) -> GridRow | None:
        """The first record in which one of the drafted spans ends inside a word or figure."""
        ends = [int(span.partition("-")[2]) for span in self.options.get("column_spans", {}).values()]
        cut = (row for row in self.table.records for end in ends if _UNBROKEN.fullmatch(row.text[end - 1 : end + 1]))
        return next(cut, None)

    def _columns(self, names: list[str], titles: list[str]) -> list[SourceColumn]:
        top, body, columns = self.table.top, self.table.body, []
        for place, name in enumerate(names):
            title = titles[place] if place < len(titles) else ""
            holds_figures, is_spare = place in body.figure_columns, not title and place not in body.used
            title = self._first_title(title) if place == 0 else title
            unit = top.units.cell(place) if top.units and (place or not top.units.is_metadata) else ""
            unit = unit[1:-1] if re.fullmatch(r"\([^()]*\)|\[[^][]*\]", unit) else unit
            if place in (self.table.only or range(len(names))) and (self.grid.cut_after or not is_spare):
                columns.append(
                    SourceColumn(name, title or f"column_{place + 1}", unit or None, holds_figures, is_spare, place)
                )
        return columns

    @property
    def _is_dated(self) -> bool:
        return 0 in self.table.body.figure_columns and not self.table.body.count(0, Look.NUMBER)

    def _first_title(self, title: str) -> str:
        """Beside metadata the first column labels those rows, so its cell in the header is no name for the periods."""
        top = self.table.top
        if top.between and top.between[-1].filled == {0} and self._is_dated and len(top.between[-1].label.split()) == 1:
            # The periods have their name on a row of its own.
            return top.between[-1].label
        has_metadata = any(row.is_metadata and not row.is_lone for row in [*top.titles[-2:], *top.between])
        is_named = title and (not has_metadata or (TIME_NAME.search(title) and "series" not in title.lower()))
        if not top.header or not self._is_dated or is_named:
            return title
        return "period" if self.table.body.count(0, Look.DATE) else "year"

    def _short_row_options(self, names: Sequence[str]) -> None:
        titles = self.table.top.names
        # Where it has the same length, the header shows which names are blank.
        names = titles if len(titles) >= len(names) else names
        if self.grid.is_delimited and leaves_out_last_cells(self.table.records, names, self.grid.may_be_cut_off):
            self.options["allow_short_rows"] = True
            self.notes.append("some records have fewer cells than there are columns, so their last are taken for empty")

    def _end_options(self) -> None:
        """A table with titles may get a note next month, even if it has none today."""
        table = self.table
        is_report = table.top.size > len(table.top.header) and len(table.body.usual) > 1 and not self.grid.cut_after
        if not self._below and not is_report:
            return
        prefix = self.options.get("comment_prefix", ())
        firsts, below = (
            [self._first_cell(row) for row in rows if not row.text.startswith(prefix)]
            for rows in (table.rows, self._below)
        )
        if patterns := end_patterns(firsts, below[:10], self._is_dated):
            self.options["data_until"] = patterns
        elif below:
            self.options["skip_footer"] = len(below)

    def _grouping_options(self) -> None:
        if self.table.headings:
            taken = {fold(column.name) for column in self.columns}
            name = self.options["sections"] = next(
                name for name in ("section", "heading", "group") if name not in taken
            )
            self.columns.insert(0, SourceColumn(name, name))
        elif self._labels_groups():
            self.options["fill_down"] = [self.columns[0].name]

    def _labels_groups(self) -> bool:
        """Whether the first column is filled once for each group of rows, within which the second one counts off."""
        records, body = self.table.records, self.table.body
        first, second = body.first, body.first + 1
        labels = [row.cell(first) for row in records if row.cell(first)]
        inner = [row.cell(second) for row in records]
        if (
            not records[0].cell(first)
            or len(labels) == len(records)
            or len(set(labels)) < len(labels)
            or not all(inner)
        ):
            return False
        groups, label = set(), ""
        for row in records:
            groups.add(((label := row.cell(first) or label), row.cell(second)))
        has_figures = bool(body.figure_columns - {first, second})
        return has_figures and len(groups) == len(records) and len(set(inner)) < len(inner) and not self.table.only


def _line(row: GridRow) -> int:
    return row.line


def _without_repeats(name: str) -> str:
    """A cell that spans two rows of a web page's header is in both."""
    return re.sub(r"^(.+?)(?: \1)+$", r"\1", name)
