from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from esker.formats.parquet import batches

TEXTS = [None] + ["x" * 3_000] * 299


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (TEXTS, {}),
        (TEXTS, {"use_dictionary": False}),
        (TEXTS, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        ([[text] if text else [] for text in TEXTS], {}),
        ([{"n": 1, "text": text} if text else None for text in TEXTS], {}),
    ],
    ids=["dictionary", "plain", "prefixes", "list", "object"],
)
def test_batches_are_bounded_in_decoded_bytes(tmp_path, monkeypatch, values, options):
    monkeypatch.setattr(batches, "_BATCH_BYTES", 50_000)
    pq.write_table(pa.table({"v": values}), path := tmp_path / "t.parquet", compression="zstd", **options)
    with closing(batches.BoundedReader(path)) as reader:
        read = list(reader.batches(["v"]))
    assert max(batch.nbytes for batch in read) <= 50_000
    assert pa.Table.from_batches(read)["v"].to_pylist() == values
    assert batches.most_decoded_bytes(path) >= sum(batch.nbytes for batch in read)
