"""The context in which a column is parsed, the faults that it collects, and helpers on Arrow arrays."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.parsing.evidence import Evidence, Fact
from esker.fieldtypes.text import ColumnEngine, as_text

# "parse": the cell has no reading. "doubt": it has two, which no tolerance of bad rows covers.
# "rule": the value breaks a constraint.
FaultKind = Literal["parse", "doubt", "rule"]
MISSING_REMEDY = 'if it means "missing", add null_values: [{value}]'


@dataclass(frozen=True)
class ValueFault:
    """The rows of a chunk at which a field breaks one rule. `{value}` in `remedy` stands for the value."""

    field: str
    kind: FaultKind
    rule: str
    remedy: str | None
    positions: pa.Array
    values: pa.Array


@dataclass
class ParseFindings:
    """The faults, notes, marks and assumptions from parsing one chunk."""

    faults: list[ValueFault] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    # For each field, the marks that were taken off its cells.
    marks: dict[str, pa.Array] = field(default_factory=dict)
    assumed_false: set[Fact] = field(default_factory=set)


class BatchOrigin(Protocol):
    """The file or page that cells came from, which changes how they are read."""

    @property
    def lineage_id(self) -> str: ...

    @property
    def label(self) -> str: ...

    @property
    def typed_cells(self) -> bool: ...

    @property
    def native_numbers(self) -> bool: ...

    @property
    def serial_dates(self) -> bool: ...

    @property
    def delimiter(self) -> str | None: ...


@dataclass(frozen=True)
class ParseContext:
    """Where a column's cells came from, what other cells have proved, and where faults are reported."""

    engine: ColumnEngine
    evidence: Evidence
    opened: Sequence[BatchOrigin]
    findings: ParseFindings
    # Each value's batch.
    batches: pa.Array
    # The field's path, such as `parts[].mass`.
    field: str = ""
    # Inside a list: the row of each value.
    parents: pa.Array | None = None
    # The values are results of SQL, so a decimal is rounded and empty text is null.
    computed: bool = False
    # The text was made from typed values, so it has one reading whatever the field's marks and formats say.
    plain: bool = False
    trim: bool = True
    # The cells as they were written, which faults show in place of texts that have been tidied.
    written: pa.Array | None = None

    def inside(self, step: str, parents: pa.Array | None = None) -> "ParseContext":
        """The context of a member or, given each item's list, of the items."""
        if parents is None:
            return replace(self, field=self.field + step)
        rows = parents if self.parents is None else self.parents.take(parents)
        return replace(self, field=self.field + step, parents=rows, batches=self.batches.take(parents))

    def text_of(self, values: pa.Array) -> pa.Array:
        return as_text(values, self.engine)

    def fault(self, where: pa.Array, values: pa.Array, kind: FaultKind, rule: str, remedy: str | None = None) -> None:
        """Report the values at which `where` is true."""
        if where.true_count:
            positions = pc.indices_nonzero(where)
            shown = self.text_of((values if self.written is None else self.written).take(positions))
            rows = positions if self.parents is None else self.parents.take(positions)
            self.findings.faults.append(ValueFault(self.field, kind, rule, remedy, rows.cast(pa.int64()), shown))

    def note(self, text: str) -> None:
        self.findings.notes[f"{self.field}: {text}"] = None

    @cached_property
    def present_batches(self) -> range:
        if not len(self.batches):
            return range(0)
        bounds = pc.min_max(self.batches).as_py()
        return range(bounds["min"], bounds["max"] + 1)

    @property
    def has_typed_cells(self) -> bool:
        """Whether the source has typed columns, whose texts (as of a CHAR(10) column) were not trimmed."""
        return any(self.opened[batch].typed_cells for batch in self.present_batches)

    def rows_where(self, test: Callable[[BatchOrigin], bool]) -> pa.Array:
        """True for each value whose batch passes the test."""
        return self.rows_in(batch for batch in self.present_batches if test(self.opened[batch]))

    def rows_in(self, batches: Iterable[int]) -> pa.Array:
        return pc.is_in(self.batches, pa.array(list(batches), self.batches.type))

    def batches_of(self, where: pa.Array) -> list[int]:
        return list(pc.unique(self.batches.filter(where)).to_pylist()) if where.true_count else []

    def learn(self, where: pa.Array, fact: str, *, whole_file: bool = False) -> None:
        """Records that the fact holds in each batch where `where` is true."""
        self.evidence.learn((batch, "" if whole_file else self.field, fact) for batch in self.batches_of(where))

    def knows(self, batch: int, fact: str, *, whole_file: bool = False) -> bool:
        """Whether the fact is proved so far. A "no" is remembered as an assumption."""
        asked = (batch, "" if whole_file else self.field, fact)
        if not (known := asked in self.evidence):
            self.findings.assumed_false.add(asked)
        return known

    def proven(self, doubtful: pa.Array, first: str, second: str) -> tuple[pa.Array, pa.Array]:
        """The doubtful values whose column proves only the first reading, and those where it proves only the second."""
        known = {batch: (self.knows(batch, first), self.knows(batch, second)) for batch in self.batches_of(doubtful)}
        only_first = self.rows_in(batch for batch, facts in known.items() if facts == (True, False))
        only_second = self.rows_in(batch for batch, facts in known.items() if facts == (False, True))
        return pc.and_(doubtful, only_first), pc.and_(doubtful, only_second)


def matches(texts: pa.Array, pattern: str) -> pa.Array:
    """False for nulls."""
    return pc.match_substring_regex(texts, pattern).fill_null(False)


def raw_bytes(texts: pa.Array) -> bytes:
    """All the texts run together, for quick tests. It may also hold text outside a slice."""
    return bytes(texts.buffers()[2] or b"")


def lost(before: pa.Array, after: pa.Array) -> pa.Array:
    """Where there was a value and now there is none."""
    return pc.and_(before.is_valid(), after.is_null())


def without(values: pa.Array, where: pa.Array) -> pa.Array:
    """The values, with null where `where` is true."""
    return pc.if_else(where, pa.scalar(None, values.type), values) if where.true_count else values


def cast_all(values: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Arrow's strict cast, or None if any value fails. A short trial comes first, because failures are slow."""
    try:
        values.slice(0, 32).cast(kind)
        return values.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def per_distinct(texts: pa.Array, read: Callable[[Any], object], kind: pa.DataType) -> pa.Array:
    """A Python function over the distinct texts, for the few spellings that no vectorised reader takes."""
    encoded = texts.dictionary_encode()
    return pa.array([read(text) for text in encoded.dictionary.to_pylist()], kind).take(encoded.indices)
