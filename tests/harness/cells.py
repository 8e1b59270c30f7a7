"""A dataset of one column, for tests of how cells are read."""

import csv
import io
import json
from datetime import UTC, datetime

BAD = "bad row"


def column(esker, field, cells, delimiter=",", **keys):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([["k", "v"], *enumerate(cells)])
    esker.dataset({"k": "integer", "v": field}, text.getvalue(), **keys)


def values(esker, field, cells, **options):
    column(esker, field, cells, **options)
    return [value for _, value in esker.build()]


def rejected(esker):
    return [json.loads(line) for line in (esker.root / "output/t.x.rejected.jsonl").read_text().splitlines()]


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def read(esker, field, cells):
    """Each cell's value, or BAD."""
    column(esker, field, [*cells], max_bad_rows=100, checks=[{"min_rows": 0}])
    kept = dict(esker.build())
    return {cell: kept.get(position, BAD) for position, cell in enumerate(cells)}
