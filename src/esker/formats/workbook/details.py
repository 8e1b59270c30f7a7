"""What calamine does not report of a sheet, and each kind of workbook's markup supplies."""

import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Protocol

from esker.formats.file import SourceFile

# What calamine sets aside for each cell of a sheet's bounding box, filled or not.
_CELL_BYTES = 32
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


class Markup(Protocol):
    def details(self, sheet: str) -> SheetDetails: ...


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


def check_sheet_size(file: SourceFile, sheet: str, height: int, width: int) -> None:
    if height * width * _CELL_BYTES > file.limits.document_bytes:
        what = f"the size of the sheet {sheet!r}, with cells as far as row {height:,} and column {width:,},"
        raise file.over_limit(what, "document_bytes")


def discard(element: Any) -> None:
    """Frees an element that `iterparse` gave, and those before it."""
    element.clear()
    while element.getprevious() is not None:
        del element.getparent()[0]
