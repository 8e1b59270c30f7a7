"""Targets for the readers of files: CSV, the JSON stream, and the table finder."""

import json
from itertools import pairwise
from pathlib import Path
from tempfile import NamedTemporaryFile
from unittest import mock

from esker.authoring.new.cells import grid_rows, without_comments
from esker.authoring.new.tables import find_tables
from esker.config.limits import Limits
from esker.formats.csv import fast
from esker.formats.csv.exact import Splitter, dialect_of, is_record
from esker.formats.file import SourceFile, WantedColumns
from esker.formats.json import reader as json_reader
from esker.formats.options import ReadOptions
from esker.formats.tabular.header import Header, Layout
from esker.formats.tabular.region import DataEnd
from esker.formats.tabular.rows import rows_part
from esker.support.errors import EskerError, Location
from esker.support.events import SILENT

LIMITS = Limits()
# The delimiter, the quote, the columns of the header, those that are read, and `trim`.
CSV_SETTINGS = [
    (",", '"', "abc", "abc", True),
    (",", '"', "abc", "b", False),
    ("\t", '"', "ab", "ab", True),
    (" ", "'", "ab", "a", True),
    (",", "", "ab", "ab", False),
    (",", '"', "a", "a", True),
]


def source_file(path=Path(), read="", **options):
    return SourceFile(
        path=path,
        **dict.fromkeys(("name", "label", "content_type"), ""),
        **dict.fromkeys(("groupable", "paged", "continues", "overridden", "may_end_in_total"), False),
        size=0,
        options=ReadOptions(**options),
        wanted=WantedColumns(named=frozenset(read), everything=not read),
        limits=LIMITS,
        events=SILENT,
        at=Location,
        batch=0,
        values={},
    )


def csv(text):
    """What the fast reader accepts, it reads as the exact one does. The first character picks the settings."""
    if len(text) < 2:
        return
    (delimiter, quote, names, read, trim), text = CSV_SETTINGS[ord(text[0]) % len(CSV_SETTINGS)], text[1:]
    file, dialect = source_file(read=read, trim=trim), dialect_of(delimiter, quote, None)
    layout, block = Layout(file, Header(list(names), 1, delimiter, 0)), fast.Block(text.encode(), dialect)
    if len(text) % 2:
        with mock.patch.object(fast, "_TIDY_BYTES", 1):
            block.prove_tidy()
    if part := fast.FastReader(file, layout, len(names), "", DataEnd(file)).part(block, 1, 2):
        splitter = Splitter(text, dialect)
        rows = [row for row in splitter if is_record(row, layout.header, dialect)]
        assert not splitter.broken
        assert _contents(part) == _contents(rows_part(file, layout, rows, 1, 2))


def _contents(part):
    return part.node.values(), part.rows.to_pylist(), part.lines().to_pylist(), part.bad


def json_stream(text):
    """Wherever its blocks end, the stream accepts what the json module does, with the same values."""
    # Such files are about encodings, which the stream leaves to another layer.
    if "\0" in text or text.lstrip().startswith(("\ufeff", "<")):
        return
    spelled = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), str)
    try:
        expected = [json.loads(text, strict=False, **spelled)]
    except (ValueError, RecursionError):
        expected = []
    with NamedTemporaryFile() as saved, mock.patch.object(json_reader, "_BLOCK_BYTES", len(text) % 7 + 1):
        saved.write(text.encode())
        saved.flush()
        stream = json_reader._Stream(source_file(Path(saved.name)))
        try:
            found = [[item for item, _ in stream.items(fast=False)] if stream.peek() == "[" else stream.document()]
        except EskerError as error:
            if "two values for the key" in str(error) or "nesting" in str(error):
                return
            found = []
    assert found == expected


def tables(text):
    """Each table that is found has records, and gives each of its rows one role, in the file's order."""
    rows, _ = without_comments(grid_rows(list(Splitter(text, dialect_of(",", "", None)).filled())))
    for table in find_tables(rows) if rows else ():
        top = table.top
        lines = [row.line for row in (*top.titles, *top.header, *top.between, *table.rows, *table.totals)]
        assert all(above < below for above, below in pairwise(lines))
        assert table.records
        assert not top.header or any(top.names)
