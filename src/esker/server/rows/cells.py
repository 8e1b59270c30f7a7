"""Reads the rows at given positions of a Parquet file, as the text that a page shows."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.contract.lineage import Batch, Lineage
from esker.fieldtypes.text import json_rows
from esker.server.rows.records import RowOrigin, RowPage, ShownRow
from esker.support.batches import ParquetBatches

# The rows of a page share these. Only where a row exceeds its share are its longest cells cut.
PAGE_CHARACTERS = 2_000_000
_NEVER_CUT = 100
_INPUTS_NAMED = 5


def read_page(parquet: Path, lineage: Lineage, positions: Sequence[int], matching: int) -> RowPage:
    """The rows come in the order of `positions`, which count from 0."""
    share = PAGE_CHARACTERS // max(len(positions), 1)
    found = {position: _shown(position, row, share) for position, row in _rows_at(parquet, sorted(positions))}
    batches, used = {batch.lineage_id: batch for batch in lineage.batches}, [row.lineage_id for row in found.values()]
    origins = {id: _origin(batches[id], batches) for id in used if id in batches}
    return RowPage(rows=tuple(found[position] for position in positions), matching=matching, origins=origins)


def cell_text(value: Any) -> str | None:
    """A value that is in its JSON form, as text."""
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _rows_at(parquet: Path, positions: list[int]) -> Iterator[tuple[int, dict[str, Any]]]:
    def between(start: int, stop: int) -> list[int]:
        return positions[bisect_left(positions, start) : bisect_left(positions, stop)]

    with ParquetBatches(parquet) as file:
        end = 0
        for group in range(file.num_row_groups):
            start, end = end, end + file.metadata.row_group(group).num_rows
            batches = file.batches(max_rows=16_384, groups=[group])
            while between(start, end):
                batch = next(batches)
                if wanted := between(start, start + len(batch)):
                    yield from zip(wanted, json_rows(batch.take([each - start for each in wanted])), strict=True)
                start += len(batch)


def _shown(position: int, row: dict[str, Any], share: int) -> ShownRow:
    texts = [cell_text(value) for name, value in row.items() if not name.startswith("esker_")]
    most = _longest_kept([len(text or "") for text in texts], share)
    return ShownRow(
        number=position + 1,
        cells=tuple(text and text[:most] for text in texts),
        cut={index: len(text) - most for index, text in enumerate(texts) if text and len(text) > most},
        lineage_id=row[LINEAGE_COLUMN],
        source_row=row[ROW_COLUMN],
    )


def _longest_kept(lengths: list[int], share: int) -> int:
    """The length to which cells are cut so that they fit the share. What short cells leave goes to the long ones."""
    for done, length in enumerate(sorted(lengths)):
        if length > (each := share // (len(lengths) - done)):
            return max(each, _NEVER_CUT)
        share -= length
    return max(lengths, default=0)


def _origin(batch: Batch, batches: dict[str, Batch]) -> RowOrigin:
    inputs = tuple(batches[id].source_url for id in batch.inputs[:_INPUTS_NAMED] if id in batches)
    more = len(batch.inputs) - len(inputs)
    return RowOrigin(address=batch.source_url, fetched_at=batch.fetched_at, inputs=inputs, more_inputs=more)
