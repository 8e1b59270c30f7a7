"""The sheets of an xlsx file as rows of text."""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cached_property
from itertools import zip_longest
from typing import Any

from lxml import etree
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from esker.sources.parts import Input

_BLOCK_BYTES = 2**20
# What calamine sets aside for each cell of a sheet's bounding box, filled or not.
_CELL_BYTES = 32
_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,3})([0-9]+)["'][^>/]*>""")
_ERROR_OR_UNCALCULATED = re.compile(rb"""t=["']e["']|(?:[</:]f>|[<:]f [^>]*/>)(?!\s*<(?:\w+:)?v>[^<]|[^<])""")
_SAFE: dict[str, Any] = {"resolve_entities": False, "no_network": True, "huge_tree": True}


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return _number_text(value)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{'-' * (value < timedelta())}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _number_text(value: float) -> str:
    text = repr(value + 0.0)
    # A sheet shows 15 digits, so the sum of 0.1 and 0.2 is 0.3 there.
    if len(text) > 16 and abs(value) < 1e12 and (shown := f"{value:.15g}") == f"{value:.12g}":
        text = shown
    return f"{Decimal(text):f}" if "e" in text else text.removesuffix(".0")


def _column_number(letters: str) -> int:
    """From 0."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1


class Workbook:
    def __init__(self, given: Input) -> None:
        self._given = given
        with self._explained(), zipfile.ZipFile(given.file.path) as archive:
            if len(archive.infolist()) > given.limits.archive_members:
                raise given.over_limit("the number of files in it", "archive_members")
            if sum(entry.file_size for entry in archive.infolist()) > given.limits.document_bytes:
                raise given.over_limit("its unzipped size", "document_bytes")
            with given.file.path.open("rb") as file:
                self._book = CalamineWorkbook.from_filelike(file)
        self._loaded: tuple[str, Any, dict[int, dict[int, str]]] | None = None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, etree.XMLSyntaxError, OverflowError) as error:
            remedy = "if it is an old .xls file or has a password, save it as a plain .xlsx"
            raise self._given.error(f"cannot open it as an xlsx workbook: {error}", remedy) from error

    @property
    def names(self) -> list[str]:
        return list(self._book.sheet_names)

    def worksheets(self, hidden: bool) -> list[str]:
        sheets = [sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        return [sheet.name for sheet in sheets if (sheet.visible != SheetVisibleEnum.Visible) == hidden]

    def rows(self, name: str) -> Iterator[list[str]]:
        """Every row from the sheet's first, with the cells from the first column that is in use."""
        with self._explained():
            if not self._loaded or self._loaded[0] != name:
                self._loaded = None
                unseen = self._unseen_cells(name) if self._scan(name) else {}
                self._loaded = name, self._book.get_sheet_by_name(name), unseen
            _, sheet, unseen = self._loaded
            starts = [min(cells) for cells in unseen.values()] + ([sheet.start[1]] if sheet.start else [])
            left = min(starts, default=0)
            margin = [""] * (sheet.start[1] - left if sheet.start else 0)
            rows = sheet.iter_rows() if sheet.start else ()
            for number, (values, _) in enumerate(zip_longest(rows, range(max(unseen, default=-1) + 1))):
                cells = margin + [cell_text(value) for value in values or ()]
                for column, text in unseen.get(number, {}).items():
                    cells += [""] * (column - left + 1 - len(cells))
                    cells[column - left] = text
                yield cells

    @cached_property
    def _entries(self) -> dict[str, str]:
        """Where in the zip each sheet is."""
        with zipfile.ZipFile(self._given.file.path) as archive:
            actual = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
            book, links = (
                etree.fromstring(archive.read(actual[name]), etree.XMLParser(**_SAFE))
                for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
            )
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        paths = {
            sheet.get("name", ""): posixpath.normpath(posixpath.join("xl", targets[value])).lstrip("/")
            for sheet in book.iter("{*}sheet")
            for key, value in sheet.items()
            if str(key).endswith("}id")
        }
        return {name: actual.get(path.lower(), path) for name, path in paths.items()}

    def _scan(self, name: str) -> bool:
        """Refuses a sheet that spans too much. True if it may have cells that calamine gives as empty."""
        height = width = 0
        doubtful, tail = False, b""
        with zipfile.ZipFile(self._given.file.path) as archive, archive.open(self._entries[name]) as stream:
            while block := stream.read(_BLOCK_BYTES):
                block, tail = tail + block, block[-256:]
                doubtful = doubtful or bool(_ERROR_OR_UNCALCULATED.search(block))
                cells = _FILLED_CELL.findall(block) or [(b"A", b"0")]
                columns, rows = zip(*cells, strict=True)
                height = max(height, *map(int, set(rows)))
                width = max(width, *(_column_number(letters.decode()) + 1 for letters in set(columns)))
        if height * width * _CELL_BYTES > self._given.limits.document_bytes:
            what = f"the size of the sheet {name!r}, with cells as far as row {height:,} and column {width:,},"
            raise self._given.over_limit(what, "document_bytes")
        return doubtful

    def _unseen_cells(self, name: str) -> dict[int, dict[int, str]]:
        """By row and column: errors such as #N/A, and the formulas whose result was never saved."""
        unseen: dict[int, dict[int, str]] = {}
        number = -1
        with zipfile.ZipFile(self._given.file.path) as archive, archive.open(self._entries[name]) as stream:
            for _, row in etree.iterparse(stream, tag="{*}row", **_SAFE):
                number, column = int(row.get("r", number + 2)) - 1, -1
                for cell in row.iterfind("{*}c"):
                    letters = cell.get("r", "").rstrip("0123456789")
                    column = _column_number(letters) if letters else column + 1
                    kind, value, formula = cell.get("t", "n"), cell.findtext("{*}v"), cell.findtext("{*}f")
                    if kind == "e":
                        unseen.setdefault(number, {})[column] = value or "#ERROR"
                    elif formula is not None and not value and (kind == "n" or (kind == "str" and value is None)):
                        unseen.setdefault(number, {})[column] = f"={formula}"
                row.clear()
        return unseen
