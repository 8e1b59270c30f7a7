"""Bad rows: collecting them, explaining them, and writing the rejected file."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.build.plan import Plan
from esker.config.secrets import secrets_to_withhold
from esker.fieldtypes.parsing.context import ParseContext, ValueFault
from esker.fieldtypes.text import as_text
from esker.sources.chunks import Chunk
from esker.support.batches import read_batches
from esker.support.errors import PermanentError
from esker.support.masking import mask

SHOWN = 10
_LONGEST_VALUE = 60
_TEXTS = ("source", "lineage_id", "field", "kind", "rule", "remedy", "value")
# One row for each fault. `first` is true for the first fault of each bad row.
SCHEMA = pa.schema(
    dict.fromkeys(_TEXTS, pa.string())
    | {"line": pa.int64(), "row": pa.int64(), "first": pa.bool_(), "cells": pa.list_(pa.string())}
)
_UNSORTED = pa.schema(
    {"batch": pa.int32(), "row": pa.int64(), "line": pa.int64(), "position": pa.int64()}
    | dict.fromkeys(("field", "kind", "rule", "remedy", "value"), pa.string())
)


class BadRows(PermanentError):
    pass


def rejects_of(plan: Plan, chunk: Chunk, faults: Sequence[ValueFault], context: ParseContext) -> pa.Table:
    """A chunk's faults in source order."""
    lines = chunk.lines() if faults else None
    tables = [_fault_table(fault, chunk, lines) for fault in faults]
    if chunk.bad:
        rows = [
            {"batch": bad.batch, "row": bad.row, "line": bad.line, "position": None, "field": "", "kind": "parse"}
            | {"rule": bad.reason, "remedy": bad.remedy, "value": bad.text}
            for bad in chunk.bad
        ]
        tables.append(pa.Table.from_pylist(rows, _UNSORTED))
    table = pa.concat_tables(tables).sort_by(
        [("position" if plan.query else "batch", "ascending"), ("row", "ascending"), ("position", "ascending")]
    )
    positions, batches = table["position"].combine_chunks(), table["batch"].combine_chunks()
    later = pc.not_equal(positions[1:], positions[:-1]).fill_null(True)
    used = pc.unique(batches)
    opened = [context.opened[batch] for batch in used.to_pylist()]
    columns = {name: table[name] for name in ("field", "kind", "rule", "remedy", "value", "line", "row")} | {
        "source": pa.array([batch.label for batch in opened]).take(pc.index_in(batches, used)),
        "lineage_id": pa.array([batch.lineage_id for batch in opened]).take(pc.index_in(batches, used)),
        "first": pa.concat_arrays([pa.array([True]), later]),
        "cells": _cells(chunk, positions, context) if tolerates(plan) else pa.nulls(len(table), pa.list_(pa.string())),
    }
    return pa.table({name: columns[name] for name in SCHEMA.names}, schema=SCHEMA)


def _fault_table(fault: ValueFault, chunk: Chunk, lines: pa.Array) -> pa.Table:
    at = fault.positions
    constants = [
        pa.repeat(pa.scalar(text, pa.string()), len(at)) for text in (fault.field, fault.kind, fault.rule, fault.remedy)
    ]
    return pa.table(
        [chunk.batches.take(at), chunk.rows.take(at), lines.take(at), at, *constants, fault.values], _UNSORTED.names
    ).cast(_UNSORTED)


def _cells(chunk: Chunk, positions: pa.Array, context: ParseContext) -> pa.Array:
    texts = [as_text(cells.take(positions), context.engine) for cells in chunk.cells]
    count, width = len(positions), len(texts)
    if not width:
        return pa.nulls(count, pa.list_(pa.string()))
    items = pa.arange(0, count * width)
    rows = pc.divide(items, width)
    by_row = pc.add(pc.multiply(pc.subtract(items, pc.multiply(rows, width)), count), rows)
    offsets = pa.arange(0, count * width + 1, width).cast(pa.int32())
    return pa.ListArray.from_arrays(offsets, pa.concat_arrays(texts).take(by_row), mask=positions.is_null())


def tolerates(plan: Plan) -> bool:
    return plan.pipeline.max_bad_rows.of(10**12) > 0


@dataclass
class RowCounts:
    """Counts of the rows read, kept, filtered and rejected, with the first faults as examples."""

    read: int = 0
    kept: int = 0
    filtered: int = 0
    rejected: int = 0
    by_rule: Counter[tuple[str, str]] = field(default_factory=Counter)
    sources: dict[str, None] = field(default_factory=dict)
    first: list[dict[str, Any]] = field(default_factory=list)
    # Values with two readings fail a build whatever max_bad_rows is.
    doubts: list[dict[str, Any]] = field(default_factory=list)

    def add_rejects(self, rejects: pa.Table) -> None:
        rejects = rejects.drop_columns("cells")
        counts = rejects.group_by(["field", "rule"], use_threads=False).aggregate([([], "count_all")]).to_pylist()
        self.add(
            RowCounts(
                rejected=pc.sum(rejects["first"]).as_py(),
                by_rule=Counter({(row["field"], row["rule"]): row["count_all"] for row in counts}),
                sources=dict.fromkeys(pc.unique(rejects["source"]).to_pylist()),
                first=rejects.slice(0, SHOWN).to_pylist(),
                doubts=rejects.filter(pc.equal(rejects["kind"], "doubt")).slice(0, SHOWN).to_pylist(),
            )
        )

    def add(self, later: "RowCounts") -> None:
        self.read += later.read
        self.kept += later.kept
        self.filtered += later.filtered
        self.rejected += later.rejected
        self.by_rule += later.by_rule
        self.sources |= later.sources
        self.first = (self.first + later.first)[:SHOWN]
        self.doubts = (self.doubts + later.doubts)[:SHOWN]


def refuse_bad_rows(plan: Plan, tally: RowCounts, batch_count: int) -> None:
    allowance = plan.pipeline.max_bad_rows
    too_many = tally.rejected > allowance.of(tally.read)
    if not too_many and not tally.doubts:
        return
    faults = tally.first if too_many else tally.doubts
    place = next(iter(tally.sources)) if len(tally.sources) == 1 else f"{len(tally.sources):,} files"
    message = f"{tally.rejected:,} of {tally.read:,} rows in {place} {'is' if tally.rejected == 1 else 'are'} invalid"
    if tolerates(plan):
        message += f"; max_bad_rows is {allowance}" if too_many else "; max_bad_rows does not cover two readings"
    details = describe(faults, with_source=batch_count > 1)
    if tally.by_rule.total() > 1:
        counts = [f"{name} {rule} ({count:,})".lstrip() for (name, rule), count in tally.by_rule.most_common()]
        details.append("in all: " + "; ".join(counts[:20]) + ("; …" if len(counts) > 20 else ""))
    remedies: dict[str, str] = {}
    for fault in faults:
        if fault["field"] in plan.pipeline.key and fault["value"] is None and fault["kind"] == "rule":
            remedies["key"] = "a key is never null; if such rows are not data, drop them with where"
        elif fault["remedy"]:
            remedies.setdefault(fault["remedy"], _remedy(fault))
    *earlier, last = remedies.values() or ["to set such rows aside, add max_bad_rows"]
    where = plan.pipeline.at(*_keys_of(plan, faults[0]["field"]))
    raise BadRows(message, details=[*details, *earlier], remedy=last, where=where)


def describe(faults: Sequence[dict[str, Any]], *, with_source: bool) -> list[str]:
    """One aligned line for each fault: where, which field, and what is wrong."""
    from rich.cells import cell_len, set_cell_size

    rows = []
    for fault in faults:
        place = f"line {fault['line']}" if fault["line"] else f"record {fault['row']}" if fault["row"] else "a row"
        value = fault["value"]
        shown = "" if value is None else repr(_shortened(value))
        problem = f"{shown} {fault['rule']}" if fault["field"] else f"{fault['rule']}: {shown}"
        rows.append((f"{fault['source']} {place}" if with_source else place, fault["field"], problem.strip(": ")))
    widths = [max((cell_len(row[column]) for row in rows), default=0) for column in (0, 1)]
    return [
        "  ".join(filter(None, (set_cell_size(place, widths[0]), set_cell_size(name, widths[1]), problem)))
        for place, name, problem in rows
    ]


def _shortened(value: str) -> str:
    value = mask(value[: 100 * _LONGEST_VALUE])
    return value if len(value) <= 2 * _LONGEST_VALUE else value[:_LONGEST_VALUE] + "…"


def _remedy(fault: dict[str, Any]) -> str:
    value = _shortened(fault["value"] or "")
    plain = re.fullmatch(r"\w[\w ./-]*", value) and value.lower() != "null"
    return str(fault["remedy"]).replace("{value}", value if plain else json.dumps(value, ensure_ascii=False))


def _keys_of(plan: Plan, path: str) -> list[str]:
    if not path:
        return ["source" if plan.pipeline.source else "sources"]
    if path == "where" and path not in plan.fields:
        return ["where"]
    steps = re.findall(r"\[\]|\w+", path)
    return [key for step in steps for key in (["items"] if step == "[]" else ["fields", step])]


def write_rejected(plan: Plan, files: Sequence[Path], path: Path) -> None:
    """One line for each bad row: where it is, why it is bad, and its cells."""
    names = [column.names[0] for column in plan.columns]
    encode, number = json.JSONEncoder(ensure_ascii=False).encode, 0
    secrets = secrets_to_withhold(plan.project, plan.pipeline, plan.scope)

    def numbered() -> Iterator[tuple[int, dict[str, Any]]]:
        nonlocal number
        for reject_file in files:
            for batch in read_batches(reject_file, max_rows=4096):
                for fault in batch.to_pylist():
                    number += fault["first"]
                    yield number, fault

    with path.open("w", encoding="utf-8", newline="\n") as file:
        for _, group in groupby(numbered(), key=lambda pair: pair[0]):
            first, *_ = faults = [fault for _, fault in group]
            record = {name: first[name] for name in ("source", "lineage_id", "line", "row")} | {
                "reasons": [{"field": f["field"] or None, "value": f["value"], "rule": f["rule"]} for f in faults],
                "cells": first["cells"] and dict(zip(names, first["cells"], strict=True)),
            }
            file.write(encode(secrets.mask_all(record) if secrets.forms else record) + "\n")
