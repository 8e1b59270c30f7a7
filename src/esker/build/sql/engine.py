"""DuckDB, locked down: no extensions, no network, no files but those named, and settings that cannot be changed."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from esker.build.sql.macros import ERROR_MACRO, PERIOD_MACROS
from esker.config.project import Project
from esker.formats.nodes import Cells, LazyChildren, Node
from esker.formats.paths import all_matches
from esker.support.batches import STEP_ROWS, gathered
from esker.support.errors import PermanentError
from esker.support.sql import sql_text

Connection = duckdb.DuckDBPyConnection
# The column that holds a row's position in its file, from 0.
POSITION = "esker_n"
_NARROW_BYTES = 64
# Each thread needs memory that cannot spill, so a machine with many cores must not use them all.
_THREAD_BYTES = 128_000_000


class OutOfMemory(PermanentError):
    def __init__(self, cause: Exception) -> None:
        super().__init__(
            "the work does not fit in memory_limit, even by spilling to disk",
            details=[complaint(cause)],
            remedy="raise memory_limit in esker.yaml",
        )


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _unglobbed(path: Path) -> str:
    return "".join(f"[{character}]" if character in "*?[" else character for character in str(path))


def _path_list(paths: Iterable[Path]) -> str:
    return ", ".join({sql_text(form) for path in paths for form in (str(path), _unglobbed(path))})


def parquet_scan(path: Path) -> str:
    """The SQL that reads exactly this file, even if its path looks like a glob or a Hive partition."""
    return f"read_parquet({sql_text(_unglobbed(path))}, hive_partitioning = false)"


def numbered(path: Path) -> str:
    """SQL for the file's rows, each with its POSITION."""
    return f"(SELECT *, row_number() OVER () - 1 AS {POSITION} FROM {parquet_scan(path)})"


def sort_key(values: Iterable[str]) -> str:
    """SQL for bytes that compare as the values do, with nulls last."""
    return "create_sort_key(" + ", ".join(f"{value}, 'ASC NULLS LAST'" for value in values) + ")"


def narrow(value: str, kind: pa.DataType) -> str:
    """SQL for a short stand-in for a value, to join or group on. A long text becomes its start and its SHA-256."""
    if pa.types.is_nested(kind):
        value = f"hex({sort_key([value])})"
    elif not pa.types.is_string(kind):
        return value
    return f"if(strlen({value}) > {_NARROW_BYTES}, left({value}, {_NARROW_BYTES}) || sha256({value}), {value})"


def narrow_columns(schema: pa.Schema, names: Iterable[str]) -> list[str]:
    return [narrow(quoted(name), schema.field(name).type) for name in names]


def result_batches(relation: duckdb.DuckDBPyRelation) -> Iterator[pa.RecordBatch]:
    """A query's rows, in batches that are bounded in bytes."""
    return gathered(relation.to_arrow_reader(STEP_ROWS))


def select_batches(project: Project, scratch: Path, sql: str, paths: Iterable[Path]) -> Iterator[pa.RecordBatch]:
    """Runs a query on a connection of its own, whose memory is freed once the last row is read."""
    with connect(project, scratch, paths) as connection:
        yield from result_batches(connection.sql(sql))


@contextmanager
def _naming_memory_limit() -> Iterator[None]:
    try:
        yield
    # An error in a streamed result arrives through Arrow, without its class.
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        if isinstance(error, duckdb.OutOfMemoryException) or "Out of Memory Error" in str(error):
            raise OutOfMemory(error) from error
        raise


@contextmanager
def connect(
    project: Project, scratch: Path, paths: Iterable[Path] = (), threads: int | None = None, memory: int | None = None
) -> Iterator[Connection]:
    """A connection that spills into `scratch`, and reads only there and `paths`."""
    limit = min(project.settings.memory_limit, memory or project.settings.memory_limit)
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": f"{limit}B",
        "temp_directory": str(scratch / "spill"),
        "threads": threads or max(1, min(os.cpu_count() or 1, limit // _THREAD_BYTES)),
    }
    with _naming_memory_limit(), duckdb.connect(config=config) as connection:
        connection.execute(f"""
            SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET enable_progress_bar = false;
            SET enable_external_file_cache = false;
            SET allowed_paths = [{_path_list(paths)}]; SET allowed_directories = [{_path_list([scratch])}];
            SET enable_external_access = false; SET lock_configuration = true
        """)
        yield connection


@cache
def _parser() -> Connection:
    """Shared by the whole process: it holds no data, and starting DuckDB costs far more than a parse."""
    return duckdb.connect(config={"threads": 1, "enable_external_access": False})


def call_parser(function: str, text: str) -> str:
    """Calls one of DuckDB's functions that convert between SQL and its syntax tree."""
    with _parser().cursor() as cursor:
        ((result,),) = cursor.execute(f"SELECT {function}(?)", [text]).fetchall()
    return str(result)


def complaint(error: Exception) -> str:
    """DuckDB's message without its class of error, and without the generated SQL that it quotes."""
    first, *rest = str(error).split("\n\nLINE ")[0].split("\n")
    hints = [line for line in rest if line.startswith("Did you mean")]
    return " ".join([first.partition(" Error: ")[2] or first, *hints])


class RowEngine:
    """Computes columns from columns, row by row. Each calling thread does its own work.

    DuckDB starts on first use, since many builds need no SQL.
    """

    def __init__(self, project: Project, scratch: Path) -> None:
        self._project, self._scratch = project, scratch
        self._connection: Connection | None = None
        self._lock, self._opened = threading.Lock(), ExitStack()

    def _cursor(self) -> Connection:
        with self._lock:
            if self._connection is None:
                self._connection = self._opened.enter_context(connect(self._project, self._scratch, threads=1))
                self._connection.execute(ERROR_MACRO).execute(PERIOD_MACROS)
            return self._connection.cursor()

    def select(
        self, expressions: Iterable[str], columns: Mapping[str, pa.Array], values: Mapping[str, Any] | None = None
    ) -> list[pa.Array]:
        with _naming_memory_limit(), self._cursor() as cursor:
            cursor.register("chunk", pa.table(dict(columns)))
            selected = ", ".join(f"{expression} AS c{n}" for n, expression in enumerate(expressions))
            table = cursor.sql(f"SELECT {selected} FROM chunk", params=values or None).to_arrow_table()
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]

    def apply(self, expression: str, values: pa.Array) -> pa.Array:
        """One expression over the column `x`."""
        return self.select([expression], {"x": values})[0]

    def members(self, objects: pa.Array, wanted: Sequence[Sequence[str]]) -> list[pa.Array]:
        """For each list of alternative names, that member of each struct, or its JSON text from each JSON object."""
        if pa.types.is_struct(objects.type):
            found = [all_matches(Cells(objects), names) for names in wanted]
            return [nodes[0].cells() if nodes else pa.nulls(len(objects)) for nodes in found]
        root, absent = _JsonTexts(objects, self), pa.nulls(len(objects), pa.string())
        return [pc.coalesce(*(node.cells() for node in all_matches(root, names)), absent) for names in wanted]

    def close(self) -> None:
        self._opened.close()


class _JsonTexts(Node):
    """A column of JSON texts, whose members DuckDB extracts."""

    def __init__(self, texts: pa.Array, engine: RowEngine) -> None:
        self._texts, self._engine, self.size = texts, engine, len(texts)

    def cells(self) -> pa.Array:
        return self._texts

    def values(self) -> list[Any]:
        return list(self._texts.to_pylist())

    @cached_property
    def children(self) -> Mapping[str, Node]:
        keys = pc.unique(self._engine.apply("json_keys(x)", self._texts).flatten()).to_pylist()
        return LazyChildren(keys, cache(lambda key: self._extracted("/" + key.replace("~", "~0").replace("/", "~1"))))

    def item(self, position: int) -> Node:
        return self._extracted(f"$[{position}]" if position >= 0 else f"$[#{position}]")

    def _extracted(self, path: str) -> Node:
        return _JsonTexts(self._engine.apply(f"json_extract(x, {sql_text(path)})::VARCHAR", self._texts), self._engine)
