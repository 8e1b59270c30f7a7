"""Reads from an xlsx file's XML what calamine leaves out: errors, formulas and number formats."""

import posixpath
import re
import zipfile
from collections.abc import Iterable
from functools import cache, cached_property
from typing import Any

from lxml import etree

from esker.formats.file import SourceFile
from esker.formats.workbook.details import (
    SAFE_XML,
    SheetDetails,
    check_sheet_size,
    check_zip_size,
    discard,
    is_unclear_day,
    padded_digits,
)

_BLOCK_BYTES = 2**20
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,3})([0-9]+)["'][^>/]*>""")
_ERROR_OR_UNCALCULATED = rb"""t=["']e["']|(?:[</:]f>|[<:]f [^>]*/>)(?!\s*<(?:\w+:)?v>[^<]|[^<])"""
_FORMULA_GIVING_ZERO = rb"(?:[/:]f>|[<:]f [^>]*/>)\s*<(?:\w+:)?v>0<"
_NEGATIVE_OR_SIXTY = rb"[^>]*>\s*(?:<(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>\s*)?)?<(?:\w+:)?v>(?:-|60[.<])"
_BUILT_IN_DATE_FORMATS = dict.fromkeys(map(str, (*range(14, 23), 45, 47)), "d")
_LITERALS = re.compile(r'"[^"]*"|[\\_].|\[[^\]]*\]')


@cache
def _column_number(letters: str) -> int:
    """The position of a column such as AB, from 0."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1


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
            check_zip_size(file, archive)
            self._members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}

    def details(self, sheet: str) -> SheetDetails:
        """Reads a sheet's details. Raises if its bounding box is over the limit."""
        details = SheetDetails()
        if self._scan(sheet):
            with zipfile.ZipFile(self._file.path) as archive, archive.open(self._sheets[sheet]) as stream:
                number = -1
                for _, row in etree.iterparse(stream, tag="{*}row", **SAFE_XML):
                    number = int(row.get("r", number + 2)) - 1
                    self._note_row(details, number, row)
                    discard(row)
        return details

    def _parsed(self, member: str) -> Any:
        with zipfile.ZipFile(self._file.path) as archive:
            return etree.fromstring(archive.read(self._members[member]), etree.XMLParser(**SAFE_XML))

    def _links(self, part: str) -> list[tuple[str, str, str]]:
        """The id, kind and path of each part that this one refers to. The package itself is the part ""."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return [
            (
                link.get("Id", ""),
                link.get("Type", "").rpartition("/")[2],
                posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/").lower(),
            )
            for link in (self._parsed(listing) if listing in self._members else ())
        ]

    def _linked(self, part: str, kind: str, usual: str) -> str:
        return next((path for _, each, path in self._links(part) if each == kind and path in self._members), usual)

    @cached_property
    def _workbook(self) -> str:
        return self._linked("", "officeDocument", "xl/workbook.xml")

    @cached_property
    def _sheets(self) -> dict[str, str]:
        """Where in the zip each sheet is."""
        paths = {link: self._members.get(path, path) for link, _, path in self._links(self._workbook)}
        return {
            sheet.get("name", ""): paths[value]
            for sheet in self._parsed(self._workbook).iter("{*}sheet")
            for key, value in sheet.items()
            if str(key).endswith("}id")
        }

    @cached_property
    def _settings(self) -> set[str]:
        """The workbook's settings that are on, such as date1904."""
        groups = self._parsed(self._workbook).iterchildren("{*}calcPr", "{*}workbookPr")
        return {name for group in groups for name, value in group.items() if value in ("1", "true")}

    @cached_property
    def _number_formats(self) -> dict[str, str]:
        """By the number of the style."""
        if (part := self._linked(self._workbook, "styles", "xl/styles.xml")) not in self._members:
            return {}
        styles = self._parsed(part)
        own = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
        formats = _BUILT_IN_DATE_FORMATS | own
        cell_styles = styles.iterfind("{*}cellXfs/{*}xf")
        return {str(place): formats.get(style.get("numFmtId"), "") for place, style in enumerate(cell_styles)}

    @cached_property
    def _digits_by_style(self) -> dict[str, int]:
        return {style: digits for style, code in self._number_formats.items() if (digits := padded_digits(code))}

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
        check_sheet_size(self._file, sheet, height, width)
        return detailed

    def _is_unclear_day(self, serial: str) -> bool:
        return is_unclear_day(float(serial), "date1904" in self._settings)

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
