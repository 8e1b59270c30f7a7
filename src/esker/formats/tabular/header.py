"""Finds the header of a CSV file or a sheet, by the columns that the pipeline names."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise, zip_longest

import pyarrow as pa

from esker.formats.errors import AmbiguousColumn
from esker.formats.file import Column, SourceFile, WantedColumns, missing_columns
from esker.formats.names import fold, unique
from esker.formats.nodes import Cells, NamedColumns, Node, Unusable
from esker.formats.tabular.figures import kind_of
from esker.support.errors import EskerError

SEARCHED_LINES = 100
# With `data_from`, the table may lie under a long preamble or other tables.
_SEARCHED_ABOVE_DATA = 10_000


def searched_lines(file: SourceFile) -> int:
    return _SEARCHED_ABOVE_DATA if file.options.data_from else SEARCHED_LINES


def header_height(file: SourceFile) -> int:
    """The rows of the header. With both `column_names` and `data_from`, none is needed."""
    options = file.options
    return 0 if options.column_names and options.data_from else options.header_rows


@dataclass(frozen=True)
class Header:
    """A possible header. `within` is the delimiter or sheet under which it was found, and the data starts at `end`."""

    names: Sequence[str]
    line: int
    within: str
    end: int
    # The names as the file has them, if `numbered` changed any.
    written: Sequence[str] | None = None

    def numbered(self, wanted: WantedColumns) -> "Header":
        """With a name such as `#1` for each column that is read by position, and has no name of its own."""
        places = [0, *wanted.positions] if wanted.headings else wanted.positions
        if wanted.beside:
            places = sorted({*places, *self._unnamed_after(wanted.pattern)})
        if not places:
            return self
        names = [*self.names, *[""] * (places[-1] + 1 - len(self.names))]
        for place in places:
            if f"#{place + 1}" not in self.folded and (not names[place] or self.names.count(names[place]) > 1):
                names[place] = f"#{place + 1}"
        return replace(self, names=names, written=self.names)

    def _unnamed_after(self, pattern: re.Pattern[str] | None) -> Iterator[int]:
        for place, (left, name) in enumerate(pairwise(self.names), 1):
            if left and not name and (not pattern or pattern.fullmatch(left)):
                yield place

    @cached_property
    def width(self) -> int:
        """The cells that a row must have: up to the last one with a name."""
        return max((place + 1 for place, name in enumerate(self.names) if name), default=0)

    @cached_property
    def folded(self) -> set[str]:
        return {fold(name) for name in self.names if name}

    @property
    def spelled(self) -> set[str]:
        """The folded names that the file itself has."""
        return self.folded if self.written is None else {fold(name) for name in self.written if name}

    def holds(self, column: Column) -> bool:
        return any(fold(name) in self.folded for name in column.names)

    def fits_pattern(self, wanted: WantedColumns) -> bool:
        return not wanted.pattern or any(map(wanted.pattern.fullmatch, self.names))

    def has_all(self, wanted: WantedColumns) -> bool:
        return bool(wanted.required) and all(map(self.holds, wanted.required)) and self.fits_pattern(wanted)

    def is_repeated_by(self, cells: Sequence[str]) -> bool:
        return self.width > 1 and joined_names([cells]) == (self.written or self.names)

    def cannot_be_data(self, sample: Iterable[Sequence[str]]) -> bool:
        """Whether some column has a word for its name, and only numbers or dates in the sampled rows."""
        rows = [cells for cells in sample if not self.is_repeated_by([cell.lstrip("\ufeff") for cell in cells])]
        columns = zip(self.names, zip_longest(*rows, fillvalue=""), strict=False)
        return any(
            kind_of(name) == "text" and not is_blank(cells) and "text" not in map(kind_of, cells)
            for name, cells in columns
        )


def is_blank(cells: Iterable[str]) -> bool:
    return not "".join(cells).strip()


def joined_names(rows: Sequence[Sequence[str]]) -> list[str]:
    if len(rows) == 1:
        return [cell.strip() for cell in rows[0]]
    names, upper = [], [""] * (len(rows) - 1)
    for column in zip_longest(*rows, fillvalue=""):
        *above, own = (cell.strip() for cell in column)
        upper = [cell or left for cell, left in zip(above, upper, strict=True)]
        names.append("" if is_blank(column) else " ".join(filter(None, [*upper, own])))
    return names


def choose_header(file: SourceFile, candidates: Iterator[Header]) -> Header:
    """The first candidate that has the wanted columns, or simply the first under `column_names`."""
    if file.options.column_names and (first := next(candidates, None)):
        return _renamed(file, first).numbered(file.wanted)
    wanted, seen = file.wanted, []
    candidates = (header.numbered(wanted) for header in candidates)
    for header in candidates:
        if not wanted.named and not wanted.pattern:
            return header
        if header.has_all(wanted):
            # A lone name is a title, and not the header, if the next line has it among other names.
            below = _next_line(header, candidates) if len(header.spelled) == 1 else ()
            return next((other for other in below if len(other.spelled) > 1 and other.has_all(wanted)), header)
        seen.append(header)
    if not seen:
        remedy = "if it may be empty, set `allow_empty: true`"
        raise file.error("there is no header: it is empty, or all of it is skipped", remedy, "skip_lines")
    if not wanted.certain:
        # One name could be a cell of a title or of the data.
        return next((header for header in seen if len(wanted.named & header.folded) > 1), seen[0])
    if not wanted.required:
        return max(seen, key=lambda header: (len(wanted.named & header.folded), header.fits_pattern(wanted)))
    best = max(seen, key=lambda header: (sum(map(header.holds, wanted.required)), len(header.folded)))
    if missing := [column for column in wanted.required if not best.holds(column)]:
        raise missing_columns(missing, file.label, [name for name in best.names if name], *_advice(file, seen, best))
    return best


def _next_line(header: Header, later: Iterable[Header]) -> Iterable[Header]:
    """The candidates on the first line after this one's."""
    lines = groupby((other for other in later if other.line != header.line), key=lambda other: other.line)
    return next(lines, (0, ()))[1]


def _advice(file: SourceFile, seen: Sequence[Header], best: Header) -> list[str]:
    if re.match(r"<(!doctype|html|\?xml)", seen[0].names[0], re.IGNORECASE):
        return ["it starts like a web page or XML; check the address and `format`"]
    searched = searched_lines(file)
    advice = [f"line {best.line} is the nearest to a header in the first {searched:,}; skip_lines starts further on"]
    advice += [
        f"'#{place + 1}' is for a column without a name, but that one is called {best.names[place]!r}"
        for place in file.wanted.positions
        if f"#{place + 1}" not in best.folded
    ]
    return [*advice, "if its cells are separated in another way, set `delimiter`"] if len(best.names) == 1 else advice


def _renamed(file: SourceFile, header: Header) -> Header:
    """The header under `column_names`."""
    names = file.options.column_names or ()
    if header_height(file) and not header.width <= len(names) <= len(header.names):
        raise file.error(
            f"the header at line {header.line} has {header.width} columns, but column_names has {len(names)}",
            "give every column a name ('' for none); skip_lines drops a title, and header_rows: 0 means no header",
            "column_names",
        )
    return replace(header, names=names)


class Layout:
    """Which cells of a row are read, and under what names."""

    def __init__(self, file: SourceFile, header: Header) -> None:
        if header.width > file.limits.columns:
            raise file.over_limit(f"the number of columns, {header.width:,},", "columns")
        wanted = file.wanted
        self.header = header
        self.names = list(header.names)
        self._errors: dict[str, EskerError] = {}
        whole = file.whole or wanted.everything
        if len(header.folded) < len(self.names) - self.names.count(""):
            self._settle_repeats(file, renames=whole)
        named = [place for place, name in enumerate(self.names) if name]
        self.read = [place for place in named if whole or wanted.unpivoted or fold(self.names[place]) in wanted.named]
        # The cells to parse. A footer is judged by all of its cells.
        self.positions = named if file.options.skip_footer else self.read

    def _settle_repeats(self, file: SourceFile, renames: bool) -> None:
        for name, count in Counter(filter(None, self.names)).items():
            if count > 1 and (not renames or fold(name) in file.wanted.named):
                self._errors[name] = AmbiguousColumn(
                    f"{file.label} has {count} columns called {name!r}",
                    remedy="tell them apart with column_names, or with header_rows if a row above does",
                    where=file.at("url"),
                )
        if renames:
            self.names = unique(self.names)

    def record(self, cells: Sequence[str]) -> dict[str, str]:
        """A row's cells by name. Of columns that share a name or have none, the first counts."""
        record: dict[str, str] = {}
        for name, cell in zip(self.names, cells, strict=False):
            record.setdefault(name, cell)
        return record

    def table(self, size: int, cells: Mapping[int, pa.Array]) -> NamedColumns:
        unread = Cells(pa.nulls(size, pa.string()))
        columns: dict[str, Node] = {
            name: Cells(cells[place]) if place in cells else unread for place, name in enumerate(self.names) if name
        }
        return NamedColumns(size, columns | {name: Unusable(size, error) for name, error in self._errors.items()})
