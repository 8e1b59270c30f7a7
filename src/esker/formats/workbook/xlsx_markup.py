"""Reads from an xlsx file's XML what calamine leaves out: errors, formulas and number formats."""

import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from lxml import etree

from esker.formats.file import SourceFile

_BLOCK_BYTES = 2**20
# What calamine sets aside for each cell of a sheet's bounding box, filled or not.
_CELL_BYTES = 32
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,3})([0-9]+)["'][^>/]*>""")
_ERROR_OR_UNCALCULATED = rb"""t=["']e["']|(?:[</:]f>|[<:]f [^>]*/>)(?!\s*<(?:\w+:)?v>[^<]|[^<])"""
_FORMULA_GIVING_ZERO = rb"(?:[/:]f>|[<:]f [^>]*/>)\s*<(?:\w+:)?v>0<"
_NEGATIVE_OR_SIXTY = rb"[^>]*>\s*(?:<(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>\s*)?)?<(?:\w+:)?v>(?:-|60[.<])"
# In a number format: colours and locales, spacers, and the separators of codes such as 00000-0000.
_DECORATION = re.compile(r"""\[[^\]<>=]*\]|_.|[-\\" ]""")
_BUILT_IN_DATE_FORMATS = dict.fromkeys(map(str, (*range(14, 23), 45, 47)), "d")
_LITERALS = re.compile(r'"[^"]*"|[\\_].|\[[^\]]*\]')
_SAFE: dict[str, Any] = {"resolve_entities": False, "no_network": True, "huge_tree": True}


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
    """What calamine does not report of a sheet. Rows and columns count from 0."""

    # By row and column, the cells that calamine loses: errors, formulas with no saved result, and unclear dates.
    texts: dict[int, dict[int, str]] = field(default_factory=dict)
    # The digits that a number format such as 00000 pads to.
    digits: CellNumbers = field(default_factory=CellNumbers)
    uncalculated: CellNumbers = field(default_factory=CellNumbers)


@cache
def _column_number(letters: str) -> int:
    """The position of a column such as AB, from 0."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1


def _padded_digits(number_format: str) -> int:
    zeros = _DECORATION.sub("", number_format.partition(";")[0])
    return len(zeros) if re.fullmatch("00+", zeros) else 0


def _is_date_format(number_format: str) -> bool:
    """Whether a number format shows a date or time. A duration, such as [h]:mm, does not count."""
    code = number_format.partition(";")[0].lower()
    return not re.search(r"\[[hms]+\]", code) and bool(re.search("[dmyhs]", _LITERALS.sub("", code)))


def _styled(styles: Iterable[str]) -> bytes:
    """A pattern for the attribute of a cell that has one of these styles."""
    return rf""" s=["'](?:{"|".join(styles)})["']""".encode()


class XlsxMarkup:
    def __init__(self, file: SourceFile) -> None:
        self._file = file
        with zipfile.ZipFile(file.path) as archive:
            if len(archive.infolist()) > file.limits.archive_members:
                raise file.over_limit("the number of files in it", "archive_members")
            if sum(entry.file_size for entry in archive.infolist()) > file.limits.document_bytes:
                raise file.over_limit("its unzipped size", "document_bytes")
            self._members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}

    def details(self, sheet: str) -> SheetDetails:
        """Reads a sheet's details. Raises if its bounding box is over the limit."""
        details = SheetDetails()
        if self._scan(sheet):
            with zipfile.ZipFile(self._file.path) as archive, archive.open(self._sheets[sheet]) as stream:
                number = -1
                for _, row in etree.iterparse(stream, tag="{*}row", **_SAFE):
                    number = int(row.get("r", number + 2)) - 1
                    self._note_row(details, number, row)
                    row.clear()
                    while row.getprevious() is not None:
                        del row.getparent()[0]
        return details

    def _parsed(self, member: str) -> Any:
        with zipfile.ZipFile(self._file.path) as archive:
            return etree.fromstring(archive.read(self._members[member]), etree.XMLParser(**_SAFE))

    @cached_property
    def _sheets(self) -> dict[str, str]:
        """Where in the zip each sheet is."""
        targets = {link.get("Id"): link.get("Target", "") for link in self._parsed("xl/_rels/workbook.xml.rels")}
        paths = {
            sheet.get("name", ""): posixpath.normpath(posixpath.join("xl", targets[value])).lstrip("/")
            for sheet in self._parsed("xl/workbook.xml").iter("{*}sheet")
            for key, value in sheet.items()
            if str(key).endswith("}id")
        }
        return {name: self._members.get(path.lower(), path) for name, path in paths.items()}

    @cached_property
    def _settings(self) -> set[str]:
        """The workbook's settings that are on, such as date1904."""
        groups = self._parsed("xl/workbook.xml").iterchildren("{*}calcPr", "{*}workbookPr")
        return {name for group in groups for name, value in group.items() if value in ("1", "true")}

    @cached_property
    def _number_formats(self) -> dict[str, str]:
        """By the number of the style."""
        if "xl/styles.xml" not in self._members:
            return {}
        styles = self._parsed("xl/styles.xml")
        own = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
        formats = _BUILT_IN_DATE_FORMATS | own
        cell_styles = styles.iterfind("{*}cellXfs/{*}xf")
        return {str(place): formats.get(style.get("numFmtId"), "") for place, style in enumerate(cell_styles)}

    @cached_property
    def _digits_by_style(self) -> dict[str, int]:
        return {style: digits for style, code in self._number_formats.items() if (digits := _padded_digits(code))}

    @cached_property
    def _date_styles(self) -> set[str]:
        return {style for style, code in self._number_formats.items() if _is_date_format(code)}

    def _scan(self, sheet: str) -> bool:
        """Checks the sheet's span. True if it may have details, which take a much slower pass to read."""
        signs = [_ERROR_OR_UNCALCULATED]
        if "fullCalcOnLoad" in self._settings:
            signs.append(_FORMULA_GIVING_ZERO)
        if self._digits_by_style:
            signs.append(_styled(self._digits_by_style))
        if self._date_styles:
            signs.append(_styled(self._date_styles) + _NEGATIVE_OR_SIXTY)
        height = width = 0
        detailed, tail = False, b""
        with zipfile.ZipFile(self._file.path) as archive, archive.open(self._sheets[sheet]) as stream:
            while block := stream.read(_BLOCK_BYTES):
                block, tail = tail + block, block[-256:]
                detailed = detailed or any(re.search(sign, block) for sign in signs)
                cells = _FILLED_CELL.findall(block) or [(b"A", b"0")]
                columns, rows = zip(*cells, strict=True)
                height = max(height, *map(int, set(rows)))
                width = max(width, *(_column_number(letters.decode()) + 1 for letters in set(columns)))
        if height * width * _CELL_BYTES > self._file.limits.document_bytes:
            what = f"the size of the sheet {sheet!r}, with cells as far as row {height:,} and column {width:,},"
            raise self._file.over_limit(what, "document_bytes")
        return detailed

    def _is_unclear_day(self, serial: str) -> bool:
        """Programs disagree on the days before 0, and on day 60, which Excel shows as the 1900-02-29 that never was."""
        return serial.startswith("-") or (serial.partition(".")[0] == "60" and "date1904" not in self._settings)

    def _note_row(self, details: SheetDetails, number: int, row: Any) -> None:
        column = -1
        for cell in row.iterchildren("{*}c"):
            letters = cell.get("r", "").rstrip("0123456789")
            column = _column_number(letters) if letters else column + 1
            contents = {child.tag.rpartition("}")[2]: child.text or "" for child in cell.iterchildren("{*}v", "{*}f")}
            kind, value, formula = cell.get("t", "n"), contents.get("v"), contents.get("f")
            if kind == "e":
                details.texts.setdefault(number, {})[column] = value or "#ERROR"
            elif formula is not None and not value and (kind == "n" or (kind == "str" and value is None)):
                details.texts.setdefault(number, {})[column] = f"={formula}"
                details.uncalculated.set(number, column, True)
            elif formula is not None and value == "0" and kind == "n" and "fullCalcOnLoad" in self._settings:
                details.uncalculated.set(number, column, True)
            elif kind == "n" and value and cell.get("s") in self._date_styles and self._is_unclear_day(value):
                details.texts.setdefault(number, {})[column] = value
            if kind == "n" and value and (digits := self._digits_by_style.get(cell.get("s"))):
                details.digits.set(number, column, digits)
