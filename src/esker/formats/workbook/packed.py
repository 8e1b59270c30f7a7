"""Reads an xlsx sheet that is mostly empty or repeats long texts, in memory that follows its filled cells."""

import io
import shutil
import zipfile
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import IO, Any

from lxml import etree
from python_calamine import CalamineWorkbook

from esker.formats.file import SourceFile
from esker.formats.workbook.details import SAFE_XML, check_sheet_size, discard, xlsx_cells

# What an empty cell counts for in a row or column that is in use. It costs time, and little memory.
_EMPTY_CELL_BYTES = 4
_PACKED_WIDTH = 1_000


class PackedSheet:
    """Calamine holds a sheet's whole bounding box, with a copy of its text in each cell.

    So it is given a copy of the workbook in which the sheet's cells lie side by side, with each shared text once.
    `sheets` says where in the zip each sheet is.
    """

    def __init__(self, file: SourceFile, sheet: str, sheets: Mapping[str, str]) -> None:
        # By row: each cell's column, followed by its place among the values.
        self._rows: dict[int, array[int]] = defaultdict(lambda: array("I"))
        copy = io.BytesIO()
        with (
            zipfile.ZipFile(file.path) as archive,
            zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed,
        ):
            for name in set(archive.namelist()).difference(sheets.values()):
                with archive.open(name) as part, packed.open(name, "w") as target:
                    shutil.copyfileobj(part, target)
            with packed.open(sheets[sheet], "w", force_zip64=True) as target:
                with archive.open(sheets[sheet]) as part:
                    target.write(b"<worksheet><sheetData>")
                    target.writelines(self._packed_cells(part))
                with archive.open(sheets[sheet]) as part:
                    target.write(b"</row></sheetData><mergeCells>")
                    target.writelines(_merged_ranges(part))
                target.write(b"</mergeCells></worksheet>")
        columns = {column for cells in self._rows.values() for column in cells[::2]}
        self._height, self._width = max(self._rows, default=-1) + 1, max(columns, default=-1) + 1
        in_use = max(len(self._rows) * self._width, len(columns) * self._height)
        check_sheet_size(file, sheet, self._height, self._width, in_use * _EMPTY_CELL_BYTES)
        copy.seek(0)
        loaded = CalamineWorkbook.from_filelike(copy).get_sheet_by_name(sheet, load_merged_cells=True)
        self.merged_cell_ranges = loaded.merged_cell_ranges
        self._values = loaded.to_python(skip_empty_area=False)
        self.start = (min(self._rows), min(columns)) if columns else None

    def _packed_cells(self, part: IO[bytes]) -> Iterator[bytes]:
        """The sheet's cells in rows of equal length. The first and last are only there to pin down the corners."""
        corner, count = b"<c><v>0</v></c>", 1
        shared: dict[str, int] = {}
        yield b"<row>" + corner
        for row, column, cell in xlsx_cells(part):
            if not _has_value(cell):
                continue
            place = shared.setdefault(cell.findtext("{*}v"), count) if cell.get("t") == "s" else count
            self._rows[row].extend((column, place))
            if place == count:
                cell.attrib.pop("r", None)
                yield b"</row><row>" * (count % _PACKED_WIDTH == 0) + etree.tostring(cell, with_tail=False)
                count += 1
        yield b"</row><row>" * (count % _PACKED_WIDTH == 0) + corner

    def iter_rows(self) -> Iterator[list[Any]]:
        left = self.start[1] if self.start else 0
        for row in range(self._height):
            values: list[Any] = []
            if cells := self._rows.get(row):
                values = [""] * (self._width - left)
                for column, place in zip(cells[::2], cells[1::2], strict=True):
                    values[column - left] = self._values[place // _PACKED_WIDTH][place % _PACKED_WIDTH]
            yield values


def _has_value(cell: Any) -> bool:
    return bool(cell.findtext("{*}v")) or cell.find("{*}is") is not None


def _merged_ranges(part: IO[bytes]) -> Iterator[bytes]:
    for _, element in etree.iterparse(part, tag=("{*}row", "{*}mergeCell"), **SAFE_XML):
        if element.tag.endswith("mergeCell"):
            yield etree.tostring(element, with_tail=False)
        discard(element)
