"""Finds the header of a CSV file or a sheet, by the columns that the pipeline names."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, zip_longest

import pyarrow as pa

from esker.formats.errors import AmbiguousColumn
from esker.formats.names import fold, missing_columns, unique
from esker.formats.nodes import Cells, Node, Table, Unusable
from esker.formats.parts import Input
from esker.formats.tabular.figures import kind_of
from esker.sources.chunks import Column, Reading
from esker.support.errors import EskerError

SEARCHED_LINES = 100


@dataclass(frozen=True)
class Header:
    """A possible header. `within` is its delimiter or its sheet, and the data starts at `end`."""

    names: Sequence[str]
    line: int
    within: str
    end: int

    @cached_property
    def width(self) -> int:
        """The cells that a row must have: up to the last one with a name."""
        return max((place + 1 for place, name in enumerate(self.names) if name), default=0)

    @cached_property
    def folded(self) -> set[str]:
        return {fold(name) for name in self.names if name}

    def holds(self, column: Column) -> bool:
        return any(fold(name) in self.folded for name in column.names)

    def is_repeated_by(self, cells: Sequence[str]) -> bool:
        """Whether a row is the whole header, in words that no record would repeat by chance, as it might `x,y`."""
        if self.width < 2 or joined_names([cells]) != self.names:
            return False
        return any(len(name) > 1 and kind_of(name) == "text" for name in self.names)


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


def columns_before_unpivot(reading: Reading) -> list[Column]:
    """The columns that `unpivot` keeps. One may be absent if the field that reads it allows that."""
    if not (unpivot := reading.source.unpivot):
        return []
    readers = {fold(name): column for column in reading.columns or () for name in column.names}
    where = reading.at("unpivot", "keep")
    kept = {}
    for name in unpivot.keep:
        column = readers.get(fold(name)) or Column((name,), where)
        kept[column.names] = replace(column, where=where)
    return list(kept.values())


class Wanted:
    """What the pipeline says of a file's columns, before they are reshaped."""

    def __init__(self, reading: Reading) -> None:
        source = reading.source
        made = set(map(fold, source.made_columns))
        columns = list(reading.columns or ())
        if explode := source.explode:
            below = re.compile(re.escape(fold(explode.path)) + r"[.\[/]")
            columns = [column for column in columns if not below.match(fold(column.names[0]))]
            columns.append(Column((explode.path,), reading.at("explode")))
        else:
            columns += columns_before_unpivot(reading)
        self.named = {fold(name) for column in columns for name in column.names} | set(map(fold, reading.hints))
        distinct = {column.names: column for column in columns if made.isdisjoint(map(fold, column.names))}
        self.required = [column for column in distinct.values() if not column.allow_absent]
        reshaped = source.unpivot and not source.transform and not source.explode
        self.pattern = (
            re.compile(source.unpivot.match) if reshaped and source.unpivot and source.unpivot.match else None
        )
        # What a transform returns need not be in the file.
        self.certain = not source.transform

    def choose(self, given: Input, candidates: Iterable[Header]) -> Header:
        seen, candidates = [], iter(candidates)
        for header in candidates:
            if not self.named and not self.pattern:
                return header
            if self._has_all(header):
                return self._below_title(header, candidates) if len(header.folded) == 1 else header
            seen.append(header)
        if not seen:
            raise given.error("there is no header: it is empty, or all of it is skipped", option="skip_lines")
        if not self.certain:
            # One name could be a cell of a title or of the data.
            return next((header for header in seen if len(self.named & header.folded) > 1), seen[0])
        if not self.required:
            return max(seen, key=lambda header: (len(self.named & header.folded), self._fits(header)))
        best = max(seen, key=lambda header: (sum(map(header.holds, self.required)), len(header.folded)))
        if missing := [column for column in self.required if not best.holds(column)]:
            raise missing_columns(
                missing, given.file.label, [name for name in best.names if name], *_advice(seen, best)
            )
        return best

    def _has_all(self, header: Header) -> bool:
        return bool(self.required) and all(map(header.holds, self.required)) and self._fits(header)

    def _below_title(self, lone: Header, later: Iterable[Header]) -> Header:
        """A lone name is a title, and not the header, if the next line has it among other names."""
        lines = groupby((header for header in later if header.line != lone.line), key=lambda header: header.line)
        _, next_line = next(lines, (0, ()))
        return next((header for header in next_line if len(header.folded) > 1 and self._has_all(header)), lone)

    def _fits(self, header: Header) -> bool:
        return not self.pattern or any(map(self.pattern.fullmatch, header.names))


def _advice(seen: Sequence[Header], best: Header) -> list[str]:
    if re.match(r"<(!doctype|html|\?xml)", seen[0].names[0], re.IGNORECASE):
        return ["it starts like a web page or XML; check the address and `format`"]
    advice = [
        f"line {best.line} is the nearest to a header in the first {SEARCHED_LINES}; skip_lines starts further on"
    ]
    return [*advice, "if its cells are separated in another way, set `delimiter`"] if len(best.names) == 1 else advice


def renamed(given: Input, header: Header) -> Header:
    """The header under `column_names`."""
    names = given.source.column_names or ()
    if given.source.header_rows and not header.width <= len(names) <= len(header.names):
        raise given.error(
            f"the header at line {header.line} has {header.width} columns, but column_names has {len(names)}",
            "give every column a name ('' for none); skip_lines drops a title, and header_rows: 0 means no header",
            "column_names",
        )
    return replace(header, names=names)


class Layout:
    """Which cells of a row are read, and under what names."""

    def __init__(self, given: Input, header: Header, wanted: Wanted) -> None:
        if header.width > given.limits.columns:
            raise given.over_limit(f"the number of columns, {header.width:,},", "columns")
        source = given.source
        self.header = header
        self.names = list(header.names)
        self._errors: dict[str, EskerError] = {}
        whole = given.whole or given.reading.columns is None or source.transform
        if len(header.folded) < len(self.names) - self.names.count(""):
            self._settle_repeats(given, wanted, renames=bool(whole))
        named = [place for place, name in enumerate(self.names) if name]
        self.read = [place for place in named if whole or source.unpivot or fold(self.names[place]) in wanted.named]
        # The cells to parse. A footer is judged by all of its cells.
        self.positions = named if source.skip_footer else self.read

    def _settle_repeats(self, given: Input, wanted: Wanted, renames: bool) -> None:
        for name, count in Counter(filter(None, self.names)).items():
            if count > 1 and (not renames or fold(name) in wanted.named):
                self._errors[name] = AmbiguousColumn(
                    f"{given.file.label} has {count} columns called {name!r}",
                    remedy="tell them apart with column_names, or with header_rows if a row above does",
                    where=given.reading.at("url"),
                )
        if renames:
            self.names = unique(self.names)

    def record(self, cells: Sequence[str]) -> dict[str, str]:
        """A row's cells by name. Of columns that share a name or have none, the first counts."""
        record: dict[str, str] = {}
        for name, cell in zip(self.names, cells, strict=False):
            record.setdefault(name, cell)
        return record

    def table(self, size: int, cells: Mapping[int, pa.Array]) -> Table:
        unread = Cells(pa.nulls(size, pa.string()))
        columns: dict[str, Node] = {
            name: Cells(cells[place]) if place in cells else unread for place, name in enumerate(self.names) if name
        }
        return Table(size, columns | {name: Unusable(size, error) for name, error in self._errors.items()})
