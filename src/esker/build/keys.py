"""Finds repeated values of a dataset's key, and of its `unique` fields."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from esker.build.plan import Plan
from esker.build.sorting import rows_at
from esker.build.sql.engine import (
    POSITION,
    OutOfMemory,
    connect,
    narrow_columns,
    numbered,
    parquet_scan,
    quoted,
    select_batches,
)
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.fieldtypes.values import json_value
from esker.support.batches import ParquetBatches
from esker.support.errors import PermanentError

_SHOWN_VALUES, _SHOWN_ROWS = 10, 5
# Hashes spill well, and this keeps a large build's memory near a small one's. Each thread needs a share of it.
_HASHING_MEMORY, _HASHING_THREADS = 160_000_000, 2
# Up to these sizes, sorting the values in memory is quicker.
_SORTED_ROWS, _SORTED_INTEGERS, _SORTED_BYTES = 50_000, 2_000_000, 32 * 2**20


class DuplicateKey(PermanentError):
    pass


def _non_null_rows(path: Path, names: Sequence[str]) -> str:
    return f"{parquet_scan(path)} WHERE {' AND '.join(f'{quoted(name)} IS NOT NULL' for name in names)}"


def _narrowed(path: Path, names: Sequence[str]) -> str:
    """SQL for short stand-ins for these columns, under their own names."""
    values = narrow_columns(pq.read_schema(path), names)
    return ", ".join(f"{value} AS {quoted(name)}" for value, name in zip(values, names, strict=True))


def _repeated(path: Path, names: Sequence[str]) -> str:
    return f"SELECT {_narrowed(path, names)} FROM {_non_null_rows(path, names)} GROUP BY ALL HAVING count(*) > 1"


def _sorted_values_differ(path: Path, names: Sequence[str]) -> bool:
    """A quick test for few or narrow values, which spares starting DuckDB. False proves nothing."""
    with ParquetBatches(path) as file:
        kinds, rows = [file.schema_arrow.field(name).type for name in names], file.metadata.num_rows
        is_narrow = len(names) == 1 and pa.types.is_integer(kinds[0])
        if rows > (_SORTED_INTEGERS if is_narrow else _SORTED_ROWS) or any(map(pa.types.is_nested, kinds)):
            return False
        batches, size = [], 0
        for batch in file.batches(names):
            batches.append(batch)
            if (size := size + batch.nbytes) > _SORTED_BYTES:
                return False
    if rows < 2:
        return True
    values = pa.concat_batches(batches).drop_null()
    values = values.take(pc.sort_indices(values, [(name, "ascending") for name in names]))
    same = reduce(pc.and_, (pc.equal(column[1:], column[:-1]) for column in values.columns))
    return not same.true_count


def _hashes_differ(plan: Plan, path: Path, names: Sequence[str], scratch: Path) -> bool:
    """A quick test that needs eight bytes a row. True means that no value repeats; False may be a hash collision."""
    pa.default_memory_pool().release_unused()
    hashes = f"SELECT DISTINCT hash({', '.join(map(quoted, names))}) FROM {_non_null_rows(path, names)}"
    sql = f"SELECT (SELECT count(*) FROM ({hashes})) = (SELECT count(*) FROM {_non_null_rows(path, names)})"
    with suppress(OutOfMemory), connect(plan.project, scratch, [path], _HASHING_THREADS, _HASHING_MEMORY) as connection:
        return connection.execute(sql).fetchall() == [(True,)]
    return False


def count_repeated(plan: Plan, path: Path, names: Sequence[str], scratch: Path) -> int:
    """How many values of these fields occur more than once."""
    if _sorted_values_differ(path, names) or _hashes_differ(plan, path, names, scratch):
        return 0
    with connect(plan.project, scratch, [path]) as connection:
        ((count,),) = connection.execute(f"SELECT count(*) FROM ({_repeated(path, names)})").fetchall()
    return int(count)


def refuse_repeated(plan: Plan, path: Path, names: Sequence[str], labels: Mapping[str, str], scratch: Path) -> None:
    if not (count := count_repeated(plan, path, names, scratch)):
        return
    details = []
    for example in _examples(plan, path, names, scratch):
        value = ", ".join(repr(json_value(example[name])) for name in names)
        places = [
            labels.get(row["batch"], "an earlier build") + (f" record {row['number']}" if row["number"] else "")
            for row in example["esker_rows"]
        ]
        more = example["esker_count"] - len(places)
        details.append(f"{value}  in {', '.join(places)}{f' and {more:,} more' if more else ''}")
    is_key = tuple(names) == plan.pipeline.key
    what = f"key ({', '.join(names)})" if is_key else f"unique field {names[0]}"
    raise DuplicateKey(
        f"the {what} has {count:,} repeated {'value' if count == 1 else 'values'}",
        details=details,
        remedy="add a field to key, or set on_duplicate: keep_first or keep_last"
        if is_key
        else "remove unique, or filter with where",
        where=plan.pipeline.at("key") if is_key else plan.pipeline.at("fields", names[0], "unique"),
    )


def _examples(plan: Plan, path: Path, names: Sequence[str], scratch: Path) -> list[dict[str, Any]]:
    """The first row of each of the lowest repeated values, with how often and where the value occurs."""
    columns = ", ".join(map(quoted, names))
    sql = f"""
        SELECT min({POSITION}) AS {POSITION}, count(*) AS esker_count,
            row_number() OVER (ORDER BY {columns}) AS esker_rank,
            min_by({{batch: {LINEAGE_COLUMN}, number: {ROW_COLUMN}}}, {POSITION}, {_SHOWN_ROWS}) AS esker_rows
        FROM (SELECT {_narrowed(path, names)}, {LINEAGE_COLUMN}, {ROW_COLUMN}, {POSITION} FROM {numbered(path)})
        SEMI JOIN ({_repeated(path, names)} ORDER BY ALL LIMIT {_SHOWN_VALUES}) USING ({columns})
        GROUP BY {columns}
    """
    tables = rows_at(plan.project, scratch, path, select_batches(plan.project, scratch, sql, [path]))
    return sorted((row for table in tables for row in table.to_pylist()), key=lambda row: row["esker_rank"])
