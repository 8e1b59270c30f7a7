"""The words for a comparison of rows, which `diff` prints and the catalog's pages and feeds repeat."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from esker.reading.results import RowChanges, Samples

_WIDEST = 80


def counts_line(rows: "RowChanges") -> str:
    return " · ".join(f"{getattr(rows, kind):,} {kind}" for kind in ("added", "removed", "changed", "unchanged"))


def note_lines(rows: "RowChanges") -> Iterator[str]:
    if not rows.key:
        yield "no key is shared, so a changed row counts as one removed and one added"
    if rows.changed_by_field:
        yield "changed: " + " · ".join(f"{name} {count:,}" for name, count in rows.changed_by_field.items())


def sample_lines(samples: "Samples") -> Iterator[str]:
    yield from (f"+ {row_text(row)}" for row in samples.added)
    yield from (f"- {row_text(row)}" for row in samples.removed)
    for row in samples.changed:
        yield f"~ {row_text(row.key)} · {steps_text(row.after, row.before, row.after)}"


def steps_text(names: Iterable[str], before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    return " · ".join(f"{name} {value_text(before.get(name))} → {value_text(after.get(name))}" for name in names)


def row_text(row: Mapping[str, Any]) -> str:
    return " · ".join(f"{name} {value_text(value)}" for name, value in row.items() if not name.startswith("esker_"))


def value_text(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _WIDEST else text[: _WIDEST - 1] + "…"
