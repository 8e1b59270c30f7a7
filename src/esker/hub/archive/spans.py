"""A span: consecutive rows of a release, as runs of row numbers in the archive, of batches and of source rows."""

import pyarrow as pa
import pyarrow.compute as pc

from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN

# A row's place in the archive's table of distinct rows, from 0.
ROW_NUMBER = "row"
_TYPES = {ROW_NUMBER: pa.int64(), LINEAGE_COLUMN: pa.string(), ROW_COLUMN: pa.int64()}
SPAN_SCHEMA = pa.schema(
    [("release", pa.int64())]
    + [
        (f"{name}_{part}", pa.list_(part_type))
        for name, kind in _TYPES.items()
        for part, part_type in (("starts", kind), ("lengths", pa.int64()))
    ]
)


def encode(release: int, rows: pa.Table) -> pa.RecordBatch:
    """One span. A run of texts or of nulls repeats its first value, and a run of numbers counts up from it."""
    columns = [pa.array([release])]
    for name, kind in _TYPES.items():
        values = rows[name].combine_chunks()
        constant = values if kind == pa.string() else pc.subtract(values, pa.arange(0, len(values)))
        ends = pc.run_end_encode(constant, run_end_type=pa.int64()).run_ends
        begins = pa.concat_arrays([pa.array([0]), ends[:-1]])
        for part in (values.take(begins), pc.subtract(ends, begins)):
            columns.append(pa.ListArray.from_arrays([0, len(part)], part))
    return pa.record_batch(columns, schema=SPAN_SCHEMA)


def decode(span: pa.RecordBatch, name: str) -> pa.Array:
    """One column of a span's rows. Texts come as a dictionary."""
    starts, lengths = span[f"{name}_starts"].flatten(), span[f"{name}_lengths"].flatten()
    ends = pc.cumulative_sum(lengths)

    def repeated(values: pa.Array) -> pa.Array:
        return pc.run_end_decode(pa.RunEndEncodedArray.from_arrays(ends, values))

    if starts.type == pa.string():
        texts = starts.dictionary_encode()
        return pa.DictionaryArray.from_arrays(repeated(texts.indices), texts.dictionary)
    offsets = repeated(pc.subtract(starts, pc.subtract(ends, lengths)))
    return pc.add(offsets, pa.arange(0, len(offsets)))
