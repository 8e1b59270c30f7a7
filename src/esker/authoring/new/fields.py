"""Stage 4: a field for each column, with a name and the type that all its cells prove."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from itertools import count

import pyarrow.compute as pc

from esker.authoring.new.cells import LABEL_NAME
from esker.authoring.new.survey import UnsettledTable
from esker.authoring.new.table_source import SourceColumn
from esker.authoring.preview import Trial
from esker.build.sql.engine import RowEngine
from esker.fieldtypes.base import FieldKeys, field_types
from esker.fieldtypes.inference import PLACEHOLDER, NumberStyle, TypeInference
from esker.fieldtypes.parsing.context import matches
from esker.formats.names import fold
from esker.sources.chunks import Chunk
from esker.sources.reader import SourceReader

CODE_NAME = re.compile(r"(^|_)(id|key|code|no|nr|zip|plz|fips)$")
_DATE_NAME = re.compile(r"(^|_)(dates?|datum|fecha|day|month|period|time)(_|$)")


@dataclass
class DraftField:
    keys: FieldKeys
    remark: str | None = None
    # Whether it says what a row is about, as a name, code or period does, and so may be in the key.
    is_label: bool = False


@dataclass
class ColumnProfiles:
    by_name: dict[str, TypeInference]
    rows: int
    style: NumberStyle


def profile_columns(trial: Trial, reader: SourceReader, watched: Sequence[str] = ()) -> ColumnProfiles:
    """Reads the whole source. The `watched` columns hold figures as far as they were sampled."""
    profiles: dict[str, TypeInference] = defaultdict(TypeInference)
    rows = 0
    with closing(RowEngine(trial.plan.project, trial.scratch)) as engine:
        for chunk in reader.chunks():
            rows += len(chunk)
            _refuse_header_among_records(chunk, watched)
            for name, cells in zip(chunk.names, chunk.cells, strict=True):
                profiles[name].add(cells, engine)
    first, proven = reader.opened[0], frozenset(filter(None, (profile.proven_mark for profile in profiles.values())))
    return ColumnProfiles(
        profiles, rows, NumberStyle(first.delimiter, proven, first.native_numbers, first.serial_dates)
    )


def _refuse_header_among_records(chunk: Chunk, watched: Sequence[str]) -> None:
    columns = [cells for name, cells in zip(chunk.names, chunk.cells, strict=True) if name in watched][:3]
    if len(columns) < 2 or not matches(columns[0], r"^\pL").true_count:
        return
    words = (pc.and_not(matches(cells, r"^\pL\D*$"), matches(cells, PLACEHOLDER)) for cells in columns)
    if (place := pc.index(reduce(pc.and_, words, pc.not_equal(*columns[:2])), True).as_py()) >= 0:
        names = ", ".join(cells[place].as_py() for cells in columns)
        raise UnsettledTable(
            f"row {chunk.lines()[place]} looks like the header of another table: {names}",
            remedy="split the file, or write a pipeline whose data_until ends the first table there",
        )


def field_name(title: str, taken: Container[str]) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", title).replace("%", " pct ").casefold()
    letters = unicodedata.normalize("NFKD", spaced).encode("ascii", "ignore").decode()
    stem = "_".join(re.findall(r"[a-z0-9]+", letters))[:58].rstrip("_") or "column"
    stem = f"c_{stem}" if re.match(r"\d|raw$|esker_", stem) else stem
    return next(name for n in count(1) if (name := stem if n == 1 else f"{stem}_{n}") not in taken)


def text_fields(columns: Iterable[SourceColumn], may_be_absent: bool) -> dict[str, DraftField]:
    """Fields that take any cell, by which the reader finds the header."""
    keys = {"type": "string", "required": False} | ({"allow_absent": True} if may_be_absent else {})
    return {f"column_{n}": DraftField(keys | {"from": column.name}) for n, column in enumerate(columns)}


def typed_fields(
    columns: Sequence[SourceColumn], profiles: ColumnProfiles, absent: Container[str], settled: Mapping[str, FieldKeys]
) -> dict[str, DraftField]:
    """`absent` are the columns that some file lacks, and `settled` those whose type is not up to their cells."""
    fields: dict[str, DraftField] = {}
    leading, has_year = True, False
    for place, column in enumerate(columns):
        profile, name = profiles.by_name[column.name], field_name(column.title, fields)
        if column.is_spare and not profile.values:
            continue
        is_code = bool(CODE_NAME.search(name)) or f"{column.name}.label" in profiles.by_name
        is_named = is_code or bool(LABEL_NAME.search(name))
        inferred = profile.inferred(profiles.style, is_label=is_named or not place, is_code=is_code)
        keys = dict(settled.get(column.name, inferred.keys))
        spec = field_types()[keys["type"]].spec
        may_be_null = profile.values < profiles.rows or (profile.has_blanks and not spec.free_text)
        keys |= {"from": column.name} if name != column.name else {}
        keys |= {"unit": column.unit} if column.unit else {}
        keys |= {"required": False} if may_be_null else {}
        keys |= {"allow_absent": True} if column.name in absent else {}
        if spec.numeric:
            # Unnamed counts are labels only at the start of a row: a year, and the month or day after it.
            follows_year = has_year and profile.digits["."].whole <= 2 and name.startswith("column_")
            is_label = is_named or (leading and (profile.holds_years or follows_year or name == "column_1"))
        else:
            is_label = not (profile.is_numeric and inferred.remark)
        leading &= is_label
        has_year |= profile.holds_years
        fields[name] = DraftField(keys, inferred.remark, is_label)
        if profile.may_hold_serials and _DATE_NAME.search(name):
            fields[name].remark = f"if {profile.first} is a spreadsheet's date, set type: date and date_format: excel"
        if spec.numeric and profile.sentinels:
            fields[name].remark = f"if {min(profile.sentinels)} stands for a missing value, add it to null_values"
        if inferred.has_marks:
            mark = {"type": "string", "mark_of": name, "required": False}
            fields[field_name(f"{name}_mark", {*fields, *(fold(other.title) for other in columns)})] = DraftField(mark)
    return fields
