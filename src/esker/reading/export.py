"""Writes a release's rows as CSV or JSON Lines, a piece at a time."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from esker.build.sql.engine import Connection, connect, parquet_scan, quoted, sql_text
from esker.config.project import Project
from esker.contract.fields import Shape
from esker.fieldtypes.field import Field

_ROWS_AT_ONCE = 20_000
# What a spreadsheet would run, but for a negative number or a lone dash, which it shows as they are.
_FORMULA = r"^([\t\r]|[\s\p{Z}]*[-=+@＝＋－＠])"
_HARMLESS = r"-([0-9]+\.?[0-9]*)?"
_TEXT_TYPES = ("string", "json")


class Export:
    def __init__(self, sql: Connection, data: Path, shape: Shape) -> None:
        self._sql, self._scan, self._columns = sql, parquet_scan(data), shape.columns()

    def jsonl(self) -> Iterator[str]:
        members = ", ".join(f"{quoted(n)} := {_json_form(quoted(n), field)}" for n, field in self._columns.items())
        return self._lines(f"to_json(struct_pack({members}))::VARCHAR")

    def csv(self) -> Iterator[str]:
        header = ", ".join(_cell(_as_text(sql_text(name))) for name in self._columns)
        yield self._sql.sql(f"SELECT concat_ws(',', {header})").fetchall()[0][0] + "\n"
        cells = ", ".join(_cell(_text_form(quoted(name), field)) for name, field in self._columns.items())
        yield from self._lines(f"concat_ws(',', {cells})")

    def formulas(self) -> dict[str, int]:
        """The columns in which CSV cells get an apostrophe, and how many."""
        return self._counts(_is_formula)

    def empty_texts(self) -> dict[str, int]:
        """The columns that hold empty text, which a reader of CSV takes for null."""
        return self._counts(lambda value: f"{value} = ''")

    def _counts(self, condition: Callable[[str], str]) -> dict[str, int]:
        names = [name for name, field in self._columns.items() if field.type in _TEXT_TYPES]
        counts = ", ".join(f"count_if({condition(quoted(name))})" for name in names)
        (row,) = self._sql.sql(f"SELECT {counts} FROM {self._scan}").fetchall()
        return {name: count for name, count in zip(names, row, strict=True) if count}

    def _lines(self, line: str) -> Iterator[str]:
        with self._sql.sql(f"SELECT {line} || chr(10) FROM {self._scan}").to_arrow_reader(_ROWS_AT_ONCE) as batches:
            for batch in batches:
                yield "".join(batch.column(0).to_pylist())


@contextmanager
def exporting(project: Project, data: Path, shape: Shape) -> Iterator[Export]:
    with tempfile.TemporaryDirectory(prefix="esker-") as scratch, connect(project, Path(scratch), [data]) as sql:
        yield Export(sql, data, shape)


def _json_form(value: str, field: Field, depth: int = 0) -> str:
    """The SQL twin of `contract.values.json_value`."""
    if field.items:
        item = f"esker_item_{depth}"
        return f"list_transform({value}, lambda {item}: {_json_form(item, field.items, depth + 1)})"
    if field.fields:
        members = (f"{quoted(n)} := {_json_form(f'({value}).{quoted(n)}', f, depth)}" for n, f in field.fields.items())
        return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({', '.join(members)}) END"
    if field.type == "decimal":
        # DuckDB leaves out the zero of a decimal that has no room for one.
        return rf"regexp_replace({value}::VARCHAR, '^(-?)\.', '\10.')"
    if field.type == "datetime":
        return rf"rtrim(rtrim(strftime({value}, '%Y-%m-%dT%H:%M:%S.%f'), '0'), '.') || 'Z'"
    return value


def _text_form(value: str, field: Field) -> str:
    if field.type in _TEXT_TYPES:
        return _as_text(value)
    form = _json_form(value, field)
    return f"to_json({form})::VARCHAR" if field.items or field.fields else f"({form})::VARCHAR"


def _is_formula(value: str) -> str:
    return f"(regexp_matches({value}, {sql_text(_FORMULA)}) AND NOT regexp_full_match({value}, {sql_text(_HARMLESS)}))"


def _as_text(value: str) -> str:
    return f"CASE WHEN {_is_formula(value)} THEN '''' || {value} ELSE {value} END"


def _cell(text: str) -> str:
    """Semicolons and tabs are quoted too, since some spreadsheets split on them. Empty text is "", and null nothing."""
    needs_quotes = f"""regexp_matches({text}, '^$|[",;\\t\\r\\n]')"""
    return f"""coalesce(CASE WHEN {needs_quotes} THEN '"' || replace({text}, '"', '""') || '"' ELSE {text} END, '')"""
