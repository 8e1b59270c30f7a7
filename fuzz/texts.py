"""Targets for the parsers of short texts: paths, references, dates and periods."""

import json
import re
from datetime import date, timedelta
from pathlib import PurePosixPath
from types import SimpleNamespace

import pyarrow as pa

from esker.contract.references import BadReference, Reference
from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import ParseContext, ParseFindings, cast_all
from esker.fieldtypes.parsing.date_spellings import readings
from esker.fieldtypes.parsing.evidence import Evidence
from esker.fieldtypes.parsing.period_spellings import STORED_PATTERN, Period, read_period
from esker.fieldtypes.parsing.periods import read_periods
from esker.fieldtypes.parsing.times import parse_dates, parse_datetimes
from esker.formats.nodes import Values
from esker.formats.paths import ABSENT, all_matches, dotted, exact_match, path_steps, value_at, values_along

FREQUENCIES = (None, "year", "half", "quarter", "month", "week")
DATE_PARSERS = [(parse_dates, Field(type="date")), (parse_datetimes, Field(type="datetime"))]
TEXT_FILE = SimpleNamespace(typed_cells=False, native_numbers=False, serial_dates=False, delimiter=",")


def paths(text):
    """Every column can be found by the name that it is listed under. The first line is a path, the others are keys."""
    path, *lines = text.split("\n")
    record = {}
    for number, line in enumerate(lines):
        *outer, last = line.split("\t")[:8]
        place = record
        for key in outer:
            if not isinstance(place.get(key), dict):
                place[key] = {}
            place = place[key]
        place[last] = [{"id": str(number)}, "x"] if number % 3 == 2 else str(number)
    node = Values([record], trim=False)
    for column in node.columns():
        match = exact_match(node, dotted(column))
        # Another column may be spelled the same way, as `a.b` is by one key or two.
        assert match
        assert re.sub(r"[./\[\]]", "", dotted(match.path)) == re.sub(r"[./\[\]]", "", dotted(column))
    matches, value = all_matches(node, [path]), value_at(record, path)
    assert value is ABSENT or not path or value == matches[0].values()[0]
    for found in values_along(record, path_steps(path)):
        assert found is ABSENT or json.dumps(found) in json.dumps(record)


def references(text):
    """A reference has one spelling, its name is two plain folders, and it admits the version that it names."""
    try:
        reference = Reference.parse(text)
    except BadReference:
        return
    assert str(reference) == text
    assert text.isascii()
    assert PurePosixPath(str(reference.dataset)).parts == (reference.dataset.owner, reference.dataset.id)
    assert ".." not in text
    lowest = [*(reference.version or reference.range or "1").split("."), "0", "0"]
    assert reference.admits(".".join(lowest[:3]))


def dates(text):
    """A cell is read or reported, and means the same whether its column is cast whole or matched by patterns."""
    if not (text := text.strip()):
        return
    for day in filter(None, readings(text)):
        assert f"{day.year:04}" in text
        assert str(day.day) in text
    # Matching a column is slow, so it is kept for the texts that Arrow can cast.
    if any(cast_all(pa.array([text]), kind) for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC"))):
        for parse, field in DATE_PARSERS:
            assert _first_value(parse, field, [text]) == _first_value(parse, field, [text, "5 May 2020"])


def _first_value(parse, field, texts):
    findings = ParseFindings()
    context = ParseContext(None, Evidence(), [TEXT_FILE], findings, pa.repeat(0, len(texts)))
    value = parse(pa.array(texts), field, context)[0].as_py()
    assert (value is None) == any(0 in fault.positions.to_pylist() for fault in findings.faults)
    return value


def periods(text):
    """A period's stored text reads back as itself, and it holds exactly the days from its start to its end."""
    text = text.strip()
    for expected in FREQUENCIES:
        if period := read_period(text, expected):
            assert re.fullmatch(STORED_PATTERN, period)
            assert period[:4] in text
            assert read_period(period).start == period.start
            assert {Period.containing(day, period.frequency) for day in (period.start, period.end)} == {period}
            assert (
                period.start == date.min or Period.containing(period.start - timedelta(1), period.frequency) != period
            )
            # The column's own filter may refuse more, but not a text of ordinary length.
            assert read_periods(pa.array([text]), expected)[0].as_py() in (period, *[None] * (len(text) > 16))
