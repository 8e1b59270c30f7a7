"""Turns a chunk of source cells into rows: converts and computes its fields, applies `where`, and rejects bad rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from esker.build.plan import Plan
from esker.build.rejects import rejects_of
from esker.build.sql.engine import RowEngine
from esker.build.sql.expressions import Evaluated, Expression, cell_input, evaluate, field_input
from esker.build.sql.provenance import names_provenance
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.fieldtypes.parsing.context import ParseContext, ParseFindings, ValueFault, without
from esker.fieldtypes.parsing.convert import convert
from esker.fieldtypes.parsing.evidence import Evidence
from esker.sources.chunks import Chunk, Opened
from esker.support.errors import ConfigError

# In a table of dropped keys: how many rows were kept before that one.
KEPT_BEFORE = "esker_kept_before"


@dataclass(frozen=True)
class TypedChunk:
    """`rows` has the published fields and the two lineage columns. `dropped` has the keys that `where` removed."""

    rows: pa.Table
    read: int
    filtered: int
    rejects: pa.Table | None
    dropped: pa.Table | None
    notes: tuple[str, ...]


def type_chunk(plan: Plan, engine: RowEngine, evidence: Evidence, opened: Sequence[Opened], chunk: Chunk) -> TypedChunk:
    source = plan.pipeline.source
    while True:
        context = ParseContext(
            engine,
            evidence,
            opened,
            ParseFindings(),
            _proof_batches(plan, chunk, opened),
            trim=not source or source.trim,
        )
        converter = _ChunkConverter(plan, engine, chunk, replace(context, computed=plan.query is not None))
        if evidence.accept(context.findings.assumed_false):
            return converter.result()


def _any(masks: Sequence[pa.Array | None]) -> pa.Array | None:
    present = [mask for mask in masks if mask is not None]
    return reduce(pc.or_, present) if present else None


def _proof_batches(plan: Plan, chunk: Chunk, opened: Sequence[Opened]) -> pa.Array:
    """The batch whose proof reads each row. A query's result is one, the last, unless the query names its rows' own."""
    if plan.query and not names_provenance(plan.query):
        return pa.repeat(pa.scalar(len(opened) - 1, chunk.batches.type), len(chunk))
    return chunk.batches


class _ChunkConverter:
    def __init__(self, plan: Plan, engine: RowEngine, chunk: Chunk, context: ParseContext) -> None:
        self.plan, self.engine, self.chunk, self.context = plan, engine, chunk, context
        self.faults = context.findings.faults
        self.inputs = {cell_input(position): cells for position, cells in enumerate(chunk.cells)}
        # For each field, the rows where it, or a field that it is computed from, is null because of a fault.
        self.failed: dict[str, pa.Array | None] = {}
        for name, position in plan.cells.items():
            self.add(name, chunk.cells[position], context)
        for level in plan.levels:
            expressions = [plan.expressions[name] for name in level]
            for name, result in zip(level, self.evaluate(expressions), strict=True):
                failed = self.failures_of(name, plan.expressions[name], result)
                values = result.values if failed is None else without(result.values, failed)
                self.add(name, values, replace(context, computed=True), failed)

    def evaluate(self, expressions: list[Expression]) -> list[Evaluated]:
        return evaluate(self.engine, expressions, self.inputs, self.chunk.rows)

    def value(self, name: str) -> pa.Array:
        return self.inputs[field_input(name)]

    def add(self, name: str, values: pa.Array, context: ParseContext, failed: pa.Array | None = None) -> None:
        field, before = self.plan.fields[name], len(self.faults)
        if name in self.plan.pipeline.key and not field.required:
            field = field.model_copy(update={"required": True})
        self.inputs[field_input(name)] = convert(values, field, replace(context, field=name), failed)
        self.failed[name] = _any([failed, self.mask_of([f for f in self.faults[before:] if f.kind != "rule"])])
        for holder in self.plan.mark_fields(name):
            marks = context.findings.marks.get(name, pa.nulls(len(values)))
            self.add(holder, marks, context, self.failed[name])

    def mask_of(self, faults: list[ValueFault]) -> pa.Array | None:
        if not faults:
            return None
        return pc.is_in(pa.arange(0, len(self.chunk)), pa.concat_arrays([fault.positions for fault in faults]))

    def failures_of(self, name: str, expression: Expression, result: Evaluated) -> pa.Array | None:
        inherited = _any([self.failed[other] for other in expression.fields])
        if result.raised is not None:
            own = result.raised if inherited is None else pc.and_not(result.raised, inherited)
            remedy = "guard the expression with CASE, or wrap it in try(...) to get null"
            replace(self.context, field=name).fault(own, result.messages, "parse", "was raised by its SQL", remedy)
        return _any([inherited, result.raised])

    def dropped_by_where(self) -> pa.Array | None:
        """A mask of the rows that `where` drops. Rows where it cannot be evaluated stay, for validation to report."""
        if not (where := self.plan.where):
            return None
        (result,) = self.evaluate([where])
        if not (pa.types.is_boolean(result.values.type) or pa.types.is_null(result.values.type)):
            raise ConfigError(f"where must be true or false, but it gives {result.values.type}", where=where.where)
        verdicts = result.values.cast(pa.bool_())
        undecided = [self.failures_of("where", where, result)]
        if verdicts.null_count:
            required = [name for name in self.plan.fields_behind(where) if self.plan.fields[name].required]
            undecided += [pc.and_(verdicts.is_null(), self.value(name).is_null()) for name in required]
        dropped, spared = pc.invert(verdicts.fill_null(False)), _any(undecided)
        return dropped if spared is None else pc.and_not(dropped, spared)

    def result(self) -> TypedChunk:
        chunk, pipeline, opened = self.chunk, self.plan.pipeline, self.context.opened
        dropped = self.dropped_by_where()
        faults = [fault if dropped is None else _restricted_to(fault, pc.invert(dropped)) for fault in self.faults]
        faults = [fault for fault in faults if len(fault.positions)]
        batches = replace(self.context, batches=chunk.batches).present_batches
        ids = pa.array([opened[batch].lineage_id for batch in batches], pa.string())
        columns = {name: self.value(name) for name in pipeline.shape.fields}
        columns[LINEAGE_COLUMN] = pa.DictionaryArray.from_arrays(pc.subtract(chunk.batches, batches.start), ids)
        rows = pa.table(columns | {ROW_COLUMN: chunk.rows})
        removed = _any([dropped, self.mask_of(faults)])
        dropped_keys = None
        if pipeline.incremental and dropped is not None:
            kept_before = pc.cumulative_sum(pc.invert(removed).cast(pa.int64()))
            dropped_keys = rows.select(list(pipeline.key)).append_column(KEPT_BEFORE, kept_before).filter(dropped)
        return TypedChunk(
            rows=rows if removed is None or not removed.true_count else rows.filter(pc.invert(removed)),
            read=len(chunk) + len(chunk.bad),
            filtered=0 if dropped is None else dropped.true_count,
            rejects=rejects_of(self.plan, chunk, faults, self.context) if faults or chunk.bad else None,
            dropped=dropped_keys,
            notes=tuple(self.context.findings.notes),
        )


def _restricted_to(fault: ValueFault, rows: pa.Array) -> ValueFault:
    keep = rows.take(fault.positions)
    return replace(fault, positions=fault.positions.filter(keep), values=fault.values.filter(keep))
