"""Detects a total row: one whose numbers are the sums of the rows above it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.file import SourceFile, TotalRow
from esker.formats.nodes import NO_TEXT, Values
from esker.formats.parts import Part, Reader
from esker.formats.tabular.figures import TOTAL_PATTERN, is_total_label, kind_of
from esker.support.events import SILENT

# Each way to write numbers: its thousands mark and its decimal mark.
_NOTATIONS = ((",", "."), (".", ","))
# With no label to go by, fewer rows add up to the next one by chance: 1, 2, 3.
_FEWEST_UNLABELLED = 3


def _numbers(cells: pa.Array, notation: tuple[str, str]) -> tuple[pa.Array, int]:
    """The cells as floats, null where they are no numbers, and the most decimals that any has."""
    thousands, decimal = notation
    texts = pc.replace_substring_regex(cells, rf"[{thousands}\s\pZ\p{{Sc}}'%)+]", "")
    texts = pc.replace_substring(pc.replace_substring_regex(texts, "^[(−]", "-"), decimal, ".")
    texts = pc.if_else(pc.match_substring_regex(texts, r"^-?(\d+\.?\d*|\.\d+)([eE]-?\d+)?$"), texts, NO_TEXT)
    decimals = pc.binary_length(pc.replace_substring_regex(texts, r"^[^.]*\.?", ""))
    return texts.cast(pa.float64()), pc.max(decimals).as_py() or 0


class _ColumnSum:
    """One figure of a possible total, and the running sums of its column, with and without subtotals."""

    def __init__(self, name: str, cell: str, notation: tuple[str, str]) -> None:
        self.name, self._notation = name, notation
        figures, self._own_decimals = _numbers(pa.array([cell]), notation)
        self._figure: float = math.nan if figures.null_count else figures[0].as_py()
        self._sum = self._subtotals = 0.0
        self._least, self._most = math.inf, -math.inf
        self.count = self._subtotal_count = self._decimals = 0

    def add(self, cells: pa.Array, subtotals: pa.Array | None) -> None:
        numbers, decimals = _numbers(cells, self._notation)
        if count := len(numbers) - numbers.null_count:
            self.count, self._decimals = self.count + count, max(self._decimals, decimals)
            self._sum += pc.sum(numbers).as_py()
            if subtotals is not None:
                self._subtotals += pc.sum(labelled := numbers.filter(subtotals), min_count=0).as_py()
                self._subtotal_count += len(labelled) - labelled.null_count
            self._least = min(self._least, pc.min(numbers).as_py())
            self._most = max(self._most, pc.max(numbers).as_py())

    def _rounding(self, count: int) -> float:
        """Each figure may be off by nearly half of its last place."""
        return 0.499 * (count * 10.0**-self._decimals + 10.0**-self._own_decimals)

    def is_sum(self, rounded: bool) -> bool:
        sums = (self._sum, self.count), (self._sum - self._subtotals, self.count - self._subtotal_count)
        return bool(self._figure) and any(
            count and math.isclose(self._figure, total, abs_tol=self._rounding(count) * rounded)
            for total, count in sums
        )

    @property
    def is_neutral(self) -> bool:
        """Whether the figure is no evidence for or against a total, like a year or an average in the column's range."""
        return not self.count or not self._figure or self._least <= self._figure <= self._most

    @property
    def is_exceeded(self) -> bool:
        return self._least >= 0 and not self._sum - self._subtotals <= self._figure + self._rounding(self.count)


def read_again(file: SourceFile, read: Reader) -> Iterator[Part]:
    """Reads a file a second time, with every column and no messages."""
    return read(replace(file, events=SILENT, whole=True, found={}))


def find_total(file: SourceFile, last: Part, record: Mapping[str, str], read: Reader) -> None:
    """Sets `file.total_row` if `record`, the last of the part `last`, is a total. Only a label makes it read again."""
    row = last.rows[-1].as_py()
    if (label := next(filter(is_total_label, record.values()), None)) and adds_up(record, row, read_again(file, read)):
        file.total_row = TotalRow(file.batch, row, last.lines()[-1].as_py(), label.strip())


def watched_for_total(file: SourceFile, read: Reader) -> Iterator[Part]:
    """Yields the parts, then checks the last record for a total. For formats that have no footer."""
    last = None
    for part in read(file):
        last = part if len(part.rows) else last
        yield part
    if last and file.may_end_in_total:
        # Parsed JSON would otherwise be turned into columns whole, for the sake of one record.
        end = replace(last, node=last.node.like(last.node.values()[-1:], 1)) if isinstance(last.node, Values) else last
        cells = _as_texts({name: column[-1:] for name, column in end.columns().items()})
        find_total(file, last, {name: cell[0].as_py() or "" for name, cell in cells.items()}, read)


def _as_texts(columns: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """The columns of text or numbers."""
    kinds = (pa.types.is_string, pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return {name: cells.cast(pa.string()) for name, cells in columns.items() if any(is_a(cells.type) for is_a in kinds)}


def adds_up(record: Mapping[str, str], row: int, parts: Iterable[Part]) -> bool:
    """Whether `record`, which is number `row` among `parts`, totals those before it. A labelled one may be rounded."""
    names = list(record)
    label = next((name for name in names if is_total_label(record[name])), None)
    figures = [name for name in names if kind_of(record[name]) == "number"]
    # What stands before the label, such as a rank or a code, is no sum.
    after_label = [name for name in figures if label is not None and names.index(name) > names.index(label)]
    notations = [[_ColumnSum(name, record[name], marks) for name in after_label or figures] for marks in _NOTATIONS]
    sums = [column for columns in notations for column in columns]
    for part in parts:
        # A long table whose last row merely has the category "Total" is not read to its end again.
        if all(column.is_exceeded for column in sums) and len(part.rows) > 1:
            return False
        cells = _as_texts(part.split(row - 1)[0].columns())
        subtotals = pc.match_substring_regex(cells[label], TOTAL_PATTERN) if label and label in cells else None
        for column in sums:
            if column.name in cells:
                column.add(cells[column.name], subtotals)
    # A label with no figure after it may be a name, in a row whose id is 1 + 2.
    return any(_are_sums(columns, labelled=bool(after_label)) for columns in notations)


def _are_sums(columns: list[_ColumnSum], labelled: bool) -> bool:
    fewest = 1 if labelled else _FEWEST_UNLABELLED
    sums = [column for column in columns if column.count >= fewest and column.is_sum(rounded=labelled)]
    others = [column for column in columns if column not in sums and not column.is_neutral]
    return len(sums) > len(others)
