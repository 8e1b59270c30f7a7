"""Reads from an xlsx file's XML what calamine leaves out: errors, formulas and number formats."""

import posixpath
import re
import zipfile
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

from lxml import etree

from esker.formats.file import CELL_BYTES, SourceFile
from esker.formats.workbook.details import (
    SAFE_XML,
    SheetDetails,
    check_sheet_size,
    check_zip_size,
    column_number,
    is_unclear_day,
    padded_digits,
    xlsx_cells,
)
from esker.formats.workbook.packed import PackedSheet

_BLOCK_BYTES, _OVERLAP_BYTES = 2**20, 256
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,3})([0-9]+)["'][^>/]*>""")
_CELL_WITHOUT_PLACE = re.compile(rb"""c(?<=[<:]c)(?:>|\s(?![^>]*(?<= )r=["'][A-Z]{1,3}[0-9]+["'][^>/]*/?>)[^>]*>)""")
_SHARED_TEXT = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>([0-9]{1,9})<""")
_SHARED_TEXT_START = re.compile(rb"<(?:\w+:)?si[\s/>]")
# A sheet is packed, which is slower, if calamine would spend more than this on empty cells and on copies of texts.
_MOST_WASTED_BYTES = 128 * 2**20
_ERROR_OR_UNCALCULATED = rb"""t=["']e["']|(?:[</:]f>|[<:]f [^>]*/>)(?!\s*<(?:\w+:)?v>[^<]|[^<])"""
_FORMULA_GIVING_ZERO = rb"(?:[/:]f>|[<:]f [^>]*/>)\s*<(?:\w+:)?v>0<"
_NEGATIVE_OR_SIXTY = rb"[^>]*>\s*(?:<(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>\s*)?)?<(?:\w+:)?v>(?:-|60[.<])"
_BUILT_IN_DATE_FORMATS = dict.fromkeys(map(str, (*range(14, 23), 45, 47)), "d")
_LITERALS = re.compile(r'"[^"]*"|[\\_].|\[[^\]]*\]')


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
        """Reads a sheet's details. Raises if its size is over the limit."""
        details, (is_detailed, is_wasteful) = SheetDetails(), self._scan(sheet)
        if is_wasteful:
            details.packed = PackedSheet(self._file, sheet, self._sheets)
        if is_detailed:
            with zipfile.ZipFile(self._file.path) as archive, archive.open(self._sheets[sheet]) as stream:
                for row, column, cell in xlsx_cells(stream):
                    self._note_cell(details, row, column, cell)
        return details

    def _blocks(self, member: str) -> Iterator[bytes]:
        """A part's bytes. Each block starts with the end of the one before, so that a tag is whole in one of them."""
        tail = b""
        with zipfile.ZipFile(self._file.path) as archive, archive.open(member) as stream:
            while block := stream.read(_BLOCK_BYTES):
                yield tail + block
                tail = block[-_OVERLAP_BYTES:]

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

    @cached_property
    def _shared_sizes(self) -> Sequence[int]:
        """The size of each shared text, with its markup."""
        starts, offset = array("q"), 0
        part = self._members.get(self._linked(self._workbook, "sharedStrings", "xl/sharedstrings.xml"))
        for block in self._blocks(part) if part else ():
            last = starts[-1] if starts else -1
            starts.extend(at for tag in _SHARED_TEXT_START.finditer(block) if (at := offset + tag.start()) > last)
            offset += len(block) - _OVERLAP_BYTES
        return array("q", (end - start for start, end in pairwise(chain(starts, [offset + _OVERLAP_BYTES]))))

    def _copied_bytes(self, sheet: str, filled: int) -> int:
        """At most what the cells' copies of shared texts take."""
        sizes = self._shared_sizes
        if (most := filled * max(sizes, default=0)) <= _MOST_WASTED_BYTES // 2:
            return most
        uses = (Counter(map(int, _SHARED_TEXT.findall(block))) for block in self._blocks(self._sheets[sheet]))
        return sum(sizes[text] * count for some in uses for text, count in some.items() if text < len(sizes))

    def _scan(self, sheet: str) -> tuple[bool, bool]:
        """Whether a sheet may have details, which take a much slower pass to read, and whether it must be packed."""
        signs = [_ERROR_OR_UNCALCULATED]
        if "fullCalcOnLoad" in self._settings:
            signs.append(_FORMULA_GIVING_ZERO)
        if self._digits_by_style:
            signs.append(_styled(self._digits_by_style))
        if self._date_styles:
            signs.append(_styled(self._date_styles) + _NEGATIVE_OR_SIXTY)
        height = width = filled = 0
        detailed = unplaced = False
        for block in self._blocks(self._sheets[sheet]):
            detailed = detailed or any(re.search(sign, block) for sign in signs)
            unplaced = unplaced or bool(_CELL_WITHOUT_PLACE.search(block))
            cells = _FILLED_CELL.findall(block) or [(b"A", b"0")]
            columns, rows = zip(*cells, strict=True)
            height, filled = max(height, *map(int, set(rows))), filled + len(cells)
            width = max(width, *(column_number(letters.decode()) + 1 for letters in set(columns)))
        wasted = (height * width - filled) * CELL_BYTES + self._copied_bytes(sheet, filled)
        # Each filled cell costs some memory when packed too.
        if unplaced or wasted > max(_MOST_WASTED_BYTES, 2 * filled * CELL_BYTES):
            return detailed, True
        check_sheet_size(self._file, sheet, height, width)
        return detailed, False

    def _is_unclear_day(self, serial: str) -> bool:
        return is_unclear_day(float(serial), "date1904" in self._settings)

    def _note_cell(self, details: SheetDetails, number: int, column: int, cell: Any) -> None:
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
