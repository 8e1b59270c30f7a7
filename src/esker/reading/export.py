"""Writes a release in each form of `export`, and any Parquet file as CSV or JSON Lines, in bounded memory."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from esker.build.sql.engine import Connection, connect, parquet_scan, quoted
from esker.config.project import Project
from esker.contract.data_package import DATA_FILE, data_package
from esker.contract.fields import Shape
from esker.contract.manifest import DATA
from esker.fieldtypes.field import Field
from esker.fieldtypes.text import json_form
from esker.hub.client.cache import CachedRelease
from esker.hub.releases import artifact_of
from esker.reading.metadata import croissant_text, odcs_text
from esker.support.batches import plain_type, read_batches
from esker.support.errors import UsageError
from esker.support.events import Events
from esker.support.files import replace_text, replacing
from esker.support.models import json_text
from esker.support.sql import sql_text

Exported = tuple[Path | None, int]
_ROWS_AT_ONCE = 20_000
# What a spreadsheet would run, but for a negative number or a lone dash, which it shows as they are.
_FORMULA = r"^([\t\r]|[\s\p{Z}]*[-=+@＝＋－＠])"
_HARMLESS = r"-([0-9]+\.?[0-9]*)?"


@dataclass(frozen=True)
class ReleaseExport:
    """One export. Each form's method returns the path written, if any, and how many cells were guarded as formulas."""

    project: Project
    release: CachedRelease
    shape: Shape
    columns: Mapping[str, Field]
    output: Path | Callable[[str], object] | None
    events: Events

    def csv(self) -> Exported:
        with self._rows() as rows:
            return self._send(rows.csv(), "csv"), self._noted(rows.formulas())

    def jsonl(self) -> Exported:
        with self._rows() as rows:
            return self._send(rows.jsonl(), "jsonl"), 0

    def xlsx(self) -> Exported:
        from esker.reading.workbook import write_workbook

        with _destination(path := self._file("xlsx")) as target:
            manifest, data = self.release.manifest, self.release.data()
            write_workbook(self.project, manifest, data, list(self.columns), target, self.events)
        return path, 0

    def datapackage(self) -> Exported:
        folder = self._path() or Path(self.release.manifest.domain_id)
        with self._rows() as rows:
            _write(csv := folder / DATA_FILE, rows.csv(), self.events)
            guarded = rows.formulas()
            inexact = {*guarded, *rows.empty_texts()}
        package = data_package(self.release.manifest, self.shape, self.columns, artifact_of(csv), inexact)
        replace_text(folder / "datapackage.json", json_text(package))
        return folder, self._noted(guarded)

    def croissant(self) -> Exported:
        """A path that is no JSON file is a folder, which gets the data too."""
        folder = self.output if isinstance(self.output, Path) else None
        if not folder or folder.suffix.lower() in (".json", ".jsonld") or (folder.exists() and not folder.is_dir()):
            return self._send([croissant_text(self.release, self.shape, self.columns, None)], "croissant.json"), 0
        with replacing(folder / DATA) as copy:
            _copy_columns(self.release.data(), list(self.columns), copy)
        text = croissant_text(self.release, self.shape, self.columns, artifact_of(folder / DATA))
        replace_text(folder / "croissant.json", text)
        return folder, 0

    def odcs(self) -> Exported:
        as_json = isinstance(self.output, Path) and self.output.suffix.lower() == ".json"
        return self._send([odcs_text(self.release, self.shape, self.columns, as_json)], "odcs.yaml"), 0

    @contextmanager
    def _rows(self) -> Iterator["_RowWriter"]:
        data = self.release.data()
        with tempfile.TemporaryDirectory(prefix="esker-") as spill, connect(self.project, Path(spill), [data]) as sql:
            yield _RowWriter(sql, data, self.columns)

    def _path(self) -> Path | None:
        if callable(self.output):
            raise UsageError("a workbook or a Data Package is no text, so it needs a path")
        return self.output

    def _file(self, suffix: str) -> Path:
        path = self._path() or Path()
        return path / f"{self.release.manifest.domain_id}.{suffix}" if path.is_dir() else path

    def _send(self, pieces: Iterable[str], suffix: str) -> Path | None:
        if not callable(self.output):
            _write(path := self._file(suffix), pieces, self.events)
            return path
        for piece in pieces:
            self.output(piece)
        return None

    def _noted(self, guarded: Mapping[str, int]) -> int:
        if guarded:
            columns = ", ".join(guarded)
            self.events.note(f"cells of {columns} that a spreadsheet would run start with '; --as jsonl is exact")
        return sum(guarded.values())


def _copy_columns(data: Path, names: list[str], copy: Path) -> None:
    if (schema := pq.read_schema(data)).names == names:
        shutil.copyfile(data, copy)
        return
    with pq.ParquetWriter(copy, pa.schema(map(schema.field, names)), compression="zstd") as file:
        for batch in read_batches(data, names):
            file.write_batch(batch)


def csv_text(sql: Connection, data: Path, columns: Iterable[str]) -> Iterator[str]:
    """These columns of a Parquet file as CSV, in pieces."""
    return _RowWriter(sql, data, columns).csv()


def file_form(path: Path) -> str:
    """The form that a file's name asks for."""
    if (form := path.suffix.lower().removeprefix(".")) not in ("parquet", "csv", "jsonl"):
        raise UsageError(f"{path} does not end in .parquet, .csv or .jsonl", remedy="give it one of those endings")
    return form


def export_file(project: Project, data: Path, path: Path, events: Events) -> int:
    """Writes a Parquet file in the form that `path` asks for. Returns how many cells were guarded."""
    if (form := file_form(path)) == "parquet":
        with _destination(path) as target, data.open("rb") as source, target.open("wb") as file:
            shutil.copyfileobj(source, file)
        return 0
    with tempfile.TemporaryDirectory(prefix="esker-") as scratch, connect(project, Path(scratch), [data]) as sql:
        rows = _RowWriter(sql, data, pq.read_schema(data).names)
        guarded = {} if form == "jsonl" else rows.formulas()
        _write(path, rows.jsonl() if form == "jsonl" else rows.csv(), events)
    if guarded:
        events.note(f"cells of {', '.join(guarded)} that a spreadsheet would run start with '; .jsonl is exact")
    return sum(guarded.values())


def _destination(path: Path) -> AbstractContextManager[Path]:
    # A device or a pipe, such as /dev/stdout, must be written and not replaced.
    return nullcontext(path) if path.exists() and not path.is_file() else replacing(path.resolve())


def _write(path: Path, pieces: Iterable[str], events: Events) -> None:
    with events.progress(f"writing {path.name}") as advance, _destination(path) as target, target.open("wb") as file:
        for piece in pieces:
            advance(file.write(piece.encode()))


class _RowWriter:
    """Turns the rows of a Parquet file into text, in DuckDB."""

    def __init__(self, sql: Connection, data: Path, columns: Iterable[str]) -> None:
        self._sql, self._data, self._scan = sql, data, parquet_scan(data)
        schema = pq.read_schema(data)
        self._columns = {name: plain_type(schema.field(name).type) for name in columns}

    def jsonl(self) -> Iterator[str]:
        members = ", ".join(f"{quoted(n)} := {quoted(n)}" for n in self._columns)
        return self._lines(f"to_json(struct_pack({members}))::VARCHAR")

    def csv(self) -> Iterator[str]:
        header = ", ".join(_cell(_escape_formula(sql_text(name))) for name in self._columns)
        yield self._sql.sql(f"SELECT concat_ws(',', {header})").fetchall()[0][0] + "\n"
        cells = ", ".join(_cell(_text_form(quoted(name), kind)) for name, kind in self._columns.items())
        # A lone null would be a blank line, which readers skip.
        alone = f"""coalesce(nullif({cells}, ''), '""')"""
        yield from self._lines(f"concat_ws(',', {cells})" if len(self._columns) > 1 else alone)

    def formulas(self) -> dict[str, int]:
        """The columns in which CSV cells get an apostrophe, and how many."""
        return self._counts(_is_formula)

    def empty_texts(self) -> dict[str, int]:
        """The columns that hold empty text, which a reader of CSV takes for null."""
        return self._counts(lambda value: f"{value} = ''")

    def _counts(self, condition: Callable[[str], str]) -> dict[str, int]:
        if not (names := [name for name, kind in self._columns.items() if pa.types.is_string(kind)]):
            return {}
        counts = ", ".join(f"count_if({condition(quoted(name))})" for name in names)
        (row,) = self._sql.sql(f"SELECT {counts} FROM {self._scan}").fetchall()
        return {name: count for name, count in zip(names, row, strict=True) if count}

    def _lines(self, line: str) -> Iterator[str]:
        """One line of each row, from an expression over the columns in their JSON form."""
        for batch in read_batches(self._data, list(self._columns), _ROWS_AT_ONCE):
            rows = pa.table([json_form(column) for column in batch.columns], batch.schema.names)
            yield "".join(self._sql.from_arrow(rows).select(f"{line} || chr(10)").to_arrow_table()[0].to_pylist())


def _text_form(value: str, kind: pa.DataType) -> str:
    if pa.types.is_string(kind):
        return _escape_formula(value)
    return f"to_json({value})::VARCHAR" if pa.types.is_nested(kind) else f"{value}::VARCHAR"


def _is_formula(value: str) -> str:
    return f"(regexp_matches({value}, {sql_text(_FORMULA)}) AND NOT regexp_full_match({value}, {sql_text(_HARMLESS)}))"


def _escape_formula(value: str) -> str:
    return f"CASE WHEN {_is_formula(value)} THEN '''' || {value} ELSE {value} END"


def _cell(text: str) -> str:
    """Semicolons and tabs are quoted too, since some spreadsheets split on them. Empty text is "", and null nothing."""
    needs_quotes = f"""regexp_matches({text}, '^$|[",;\\t\\r\\n]')"""
    return f"""coalesce(CASE WHEN {needs_quotes} THEN '"' || replace({text}, '"', '""') || '"' ELSE {text} END, '')"""
