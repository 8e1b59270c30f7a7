"""What calamine does not report of a sheet, and each kind of workbook's markup supplies."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import IO, Any, Protocol

from lxml import etree

from esker.formats.file import CELL_BYTES, SourceFile
from esker.formats.names import shortened

# In a number format: colours and locales, spacers, and the separators of codes such as 00000-0000.
_DECORATION = re.compile(r"""\[[^\]<>=]*\]|_.|[-\\" ]""")
SAFE_XML: dict[str, Any] = {"resolve_entities": False, "no_network": True, "huge_tree": True}


class CellNumbers:
    """A small number for each cell, 0 unless set. It takes a byte a cell, since whole columns are often marked."""

    def __init__(self) -> None:
        self._columns: dict[int, bytearray] = defaultdict(bytearray)

    def set(self, row: int, column: int, number: int) -> None:
        cells = self._columns[column]
        cells.extend(bytes(max(row + 1 - len(cells), 0)))
        cells[row] = min(number, 255)

    def in_row(self, row: int) -> dict[int, int]:
        return {column: cells[row] for column, cells in self._columns.items() if row < len(cells) and cells[row]}


@dataclass
class SheetDetails:
    """Rows and columns count from 0."""

    # By row and column, the cells that calamine loses: errors, formulas with no saved result, and unclear dates.
    texts: dict[int, dict[int, str]] = field(default_factory=dict)
    # The digits that a number format such as 00000 pads to.
    digits: CellNumbers = field(default_factory=CellNumbers)
    uncalculated: CellNumbers = field(default_factory=CellNumbers)
    # The first and last cell of each merged range, where calamine has none.
    merged: list[tuple[tuple[int, int], tuple[int, int]]] = field(default_factory=list)
    # The sheet's cells, if calamine must not load it as it is.
    packed: "SheetCells | None" = None


class SheetCells(Protocol):
    """The values of a sheet, as calamine gives them: every row from the first, and columns from that of `start`."""

    @property
    def start(self) -> tuple[int, int] | None: ...
    @property
    def merged_cell_ranges(self) -> list[tuple[tuple[int, int], tuple[int, int]]] | None: ...
    def iter_rows(self) -> Iterator[Sequence[Any]]: ...


class Markup(Protocol):
    def details(self, sheet: str) -> SheetDetails: ...


@cache
def column_number(letters: str) -> int:
    """The position of a column such as AB, from 0."""
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError(f"there is no column {shortened(letters)}")
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters.upper()))) - 1


def xlsx_cells(stream: IO[bytes]) -> Iterator[tuple[int, int, Any]]:
    """The row, column and element of each cell of a worksheet's XML."""
    number = -1
    for _, row in etree.iterparse(stream, tag="{*}row", **SAFE_XML):
        number, column = int(row.get("r", number + 2)) - 1, -1
        for cell in row.iterchildren("{*}c"):
            letters = (name := cell.get("r", "")).rstrip("0123456789")
            column = column_number(letters) if letters else column + 1
            yield int(name[len(letters) :] or number + 1) - 1, column, cell
        discard(row)


def padded_digits(number_format: str) -> int:
    zeros = _DECORATION.sub("", number_format.partition(";")[0])
    return len(zeros) if re.fullmatch("00+", zeros) else 0


def is_unclear_day(serial: float, from_1904: bool) -> bool:
    """Programs disagree on the days before 0, and on day 60, which Excel shows as the 1900-02-29 that never was."""
    return serial < 0 or (60 <= serial < 61 and not from_1904)


def check_zip_size(file: SourceFile, archive: zipfile.ZipFile) -> None:
    if len(archive.infolist()) > file.limits.archive_members:
        raise file.over_limit("the number of files in it", "archive_members")
    if sum(entry.file_size for entry in archive.infolist()) > file.limits.document_bytes:
        raise file.over_limit("its unzipped size", "document_bytes")


def check_sheet_size(file: SourceFile, sheet: str, height: int, width: int, size: int | None = None) -> None:
    """By default the size is that of the sheet's bounding box, for all of which calamine sets memory aside."""
    if (height * width * CELL_BYTES if size is None else size) > file.limits.document_bytes:
        what = f"the size of the sheet {sheet!r}, with cells as far as row {height:,} and column {width:,},"
        raise file.over_limit(what, "document_bytes")


def check_expansion(file: SourceFile, added: int) -> None:
    file.check_expansion("what its repeated cells, and the empty ones as far as a stray one, add in memory", added)


def discard(element: Any) -> None:
    """Frees an element that `iterparse` gave, and those before it."""
    element.clear()
    while element.getprevious() is not None:
        del element.getparent()[0]
