"""Writes a dataset as an xlsx workbook, in constant memory. A value that no typed cell holds exactly becomes text."""

import math
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import pyarrow as pa
import pyarrow.compute as pc
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.worksheet import Worksheet

from esker.build.sql.engine import RowEngine
from esker.config.project import Project
from esker.contract.manifest import Manifest
from esker.fieldtypes.text import as_text, json_form
from esker.reading.rows import parquet_file
from esker.support.batches import read_batches
from esker.support.errors import PermanentError
from esker.support.events import Events

# Excel's limits. The header takes one row.
MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 1_048_575, 16_384, 32_767
_DIGITS, _MOST_DECIMALS = 15, 30
# Excel counts a 29 February 1900, so spreadsheets disagree about the days before this one.
_FIRST_DAY = date(1900, 3, 1)
_ROWS_AT_ONCE, _WIDEST_COLUMN = 5_000, 60
_OTHER_FORMS = "use --as csv or --as jsonl, which have no such limit"
# Inside a text, _x000D_ stands for a carriage return, and likewise each character that XML cannot hold.
_ESCAPE_LOOKALIKE = re.compile(r"(?<=_)(?=x[0-9a-fA-F]{4})")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class TooLargeForWorkbook(PermanentError):
    pass


class _ExactSheet(Worksheet):  # type: ignore[misc]
    """XlsxWriter's own cells round a float to 16 digits, and misread lookalikes that overlap, as in _x0041_x0042_."""

    def _xml_number_element(self, number: object, attributes: Sequence[tuple[str, object]] = ()) -> None:
        written = "".join(f' {name}="{value}"' for name, value in attributes)
        self.fh.write(f"<c{written}><v>{number}</v></c>")

    @staticmethod
    def _escape_control_characters(data: str) -> str:
        return data

    def _xml_inline_string(self, string: str, preserve: object, attributes: Sequence[tuple[str, object]] = ()) -> None:
        # A lookalike that is split between two runs needs no escape, which some readers would not undo.
        runs = [
            f'<t xml:space="preserve">{_NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", run)}</t>'
            for run in _ESCAPE_LOOKALIKE.split(escape(string, {"\r": "&#13;"}))
        ]
        self._xml_rich_inline_string(runs[0] if len(runs) == 1 else f"<r>{'</r><r>'.join(runs)}</r>", attributes)


def write_workbook(
    project: Project, manifest: Manifest, data: Path, names: Sequence[str], path: Path, events: Events
) -> None:
    with parquet_file(data) as file:
        total = file.metadata.num_rows
    for count, most, what in ((total, MOST_ROWS, "rows"), (len(names), MOST_COLUMNS, "columns")):
        if count > most:
            message = f"{manifest.reference} has {count:,} {what}, and a sheet holds {most:,}"
            raise TooLargeForWorkbook(message, remedy=_OTHER_FORMS)
    with (
        tempfile.TemporaryDirectory(prefix="esker-") as scratch,
        closing(RowEngine(project, Path(scratch))) as engine,
        events.progress("writing the workbook", total, "rows") as advance,
    ):
        widths = _widths(data, names, engine)
        book = Workbook(path, {"constant_memory": True, "tmpdir": scratch, "remove_timezone": True, "use_zip64": True})
        book.set_properties({"title": manifest.reference, "created": manifest.published_at})
        sheet = _SheetWriter(book, names, widths)
        for batch in read_batches(data, names, _ROWS_AT_ONCE):
            sheet.append([_cells(column, engine) for column in batch.columns])
            advance(batch.num_rows)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
    if sheet.inexact:
        counts = ", ".join(f"{count:,} of {name}" for name, count in sheet.inexact.items())
        events.warn(f"values that a number or date cell cannot hold exactly are text, which formulas skip: {counts}")


def _widths(data: Path, names: Sequence[str], engine: RowEngine) -> list[int]:
    """The longest text of each column. One that no cell can hold is refused now, before the slow work."""
    widths, above = [len(name) for name in names], 0
    for batch in read_batches(data, names):
        for place, (name, column) in enumerate(zip(names, batch.columns, strict=True)):
            texts = as_text(json_form(column), engine)
            lengths = pc.utf8_length(texts)
            widths[place] = max(widths[place], longest := pc.max(lengths).as_py() or 0)
            if 2 * longest > LONGEST_TEXT:
                # Excel counts in UTF-16, where an emoji is two characters.
                lengths = pc.add(lengths, pc.count_substring_regex(texts, r"[\x{10000}-\x{10FFFF}]"))
                if (row := pc.index(pc.greater(lengths, LONGEST_TEXT), True).as_py()) >= 0:
                    message = f"{name} has {lengths[row].as_py():,} characters in row {above + row + 1:,}"
                    raise TooLargeForWorkbook(f"{message}, and a cell holds {LONGEST_TEXT:,}", remedy=_OTHER_FORMS)
        above += batch.num_rows
    return widths


def _cells(column: pa.Array, engine: RowEngine) -> Iterator[tuple[Any, str | None]]:
    """Each value, with its text. A list or an object is its JSON."""
    texts = as_text(json_form(column), engine).to_pylist()
    return zip(texts if pa.types.is_nested(column.type) else column.to_pylist(), texts, strict=True)


class _SheetWriter:
    """`inexact` counts, by column, the typed values that were written as text."""

    def __init__(self, book: Workbook, names: Sequence[str], widths: Sequence[int]) -> None:
        self._book, self._names, self._row = book, names, 0
        self._sheet = book.add_worksheet("data", _ExactSheet)
        self._formats: dict[str, Any] = {}
        self.inexact = Counter[str]()
        bold = book.add_format({"bold": True})
        self._sheet.freeze_panes(1, 0)
        for place, (name, width) in enumerate(zip(names, widths, strict=True)):
            # A number or a date that is too wide for its column is shown as ####.
            self._sheet.set_column(place, place, min(width + 5, _WIDEST_COLUMN))
            self._sheet.write_string(0, place, name, bold)

    def append(self, columns: Sequence[Iterator[tuple[Any, str | None]]]) -> None:
        for cells in zip(*columns, strict=True):
            self._row += 1
            for place, (value, text) in enumerate(cells):
                if value is not None:
                    self._write(place, value, text)

    def _write(self, place: int, value: Any, text: str | None) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(self._row, place, value)
        elif isinstance(value, str) or not (pattern := _number_format(value)):
            # As "@", it stays text when someone edits the cell. Old versions of Excel show a long one as ####.
            self._sheet.write_string(self._row, place, text, self._format("@" if len(text or "") < 256 else "General"))
            if not isinstance(value, str):
                self.inexact[self._names[place]] += 1
        elif isinstance(value, date | time):
            self._sheet.write_datetime(self._row, place, value, self._format(pattern))
        else:
            number = float(value) if isinstance(value, Decimal) else value
            self._sheet.write_number(self._row, place, number, self._format(pattern))

    def _format(self, pattern: str) -> Any:
        if pattern not in self._formats:
            self._formats[pattern] = self._book.add_format({"num_format": pattern})
        return self._formats[pattern]


def _number_format(value: int | float | Decimal | date | time) -> str | None:
    """How a typed cell shows the value, or None if none holds it exactly."""
    if isinstance(value, int):
        return "0" if abs(value) < 10**_DIGITS else None
    if isinstance(value, float):
        return "General" if value == 0 or sys.float_info.min <= abs(value) < math.inf else None
    if isinstance(value, Decimal):
        whole, _, fraction = f"{value:f}".lstrip("-").partition(".")
        needed = fraction.rstrip("0")
        fits = len((whole + needed).lstrip("0")) <= _DIGITS and len(needed) <= _MOST_DECIMALS
        return f"0.{'0' * min(len(fraction), _MOST_DECIMALS)}".rstrip(".") if fits else None
    if isinstance(value, datetime):
        day, clock = _number_format(value.date()), _number_format(value.time())
        return day and clock and f'{day} {clock} "UTC"'
    if isinstance(value, date):
        return "yyyy-mm-dd" if value >= _FIRST_DAY else None
    return None if value.microsecond % 1000 else "hh:mm:ss.000" if value.microsecond else "hh:mm:ss"
