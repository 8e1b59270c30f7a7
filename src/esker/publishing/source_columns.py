"""Compares the columns of a build's sources with those behind the last release."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from esker.contract.lineage import Batch
from esker.formats.names import fold, listed
from esker.hub.errors import DamagedHub
from esker.sources.chunks import Reading
from esker.sources.templates import RESHAPING, filled
from esker.support.events import Events

if TYPE_CHECKING:
    from esker.hub.client.cache import CachedRelease


def compare_columns(
    readings: Iterable[Reading], fetched: Sequence[Batch], last: "CachedRelease", events: Events
) -> None:
    """Notes the columns that came and went, and raises `new_column` for one that `unpivot` passes over."""
    try:
        published = last.lineage().batches
    except DamagedHub:
        # This must not stop the push that replaces a damaged release.
        events.warn(f"the source's columns are not compared with those of {last.release}, whose lineage is damaged")
        return
    # An incremental release also lists the batches of earlier pushes.
    newest = [batch for batch in published if batch.fetched_at >= last.manifest.ingested_at] or published
    before, now = _columns(newest), _columns(fetched)
    for names, change in ((now - before, "new in"), (before - now, "gone from")):
        if names and before and now:
            shown = ", ".join(sorted(names)[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")
            events.note(f"columns {change} the source since the last release: {shown}")
    for reading in readings:
        name = reading.name if reading.pipeline.sources else None
        old, new = (_columns(b for b in batches if b.source == name) for batches in (published, fetched))
        if old and (unread := _passed_over(filled(reading, {}, RESHAPING), new - old)):
            what = f"nothing reads these columns, which are new since the last release: {listed(unread)}"
            events.doubt("new_column", what, "if they hold data, widen unpivot's `match`, or add fields for them")


def _columns(batches: Iterable[Batch]) -> set[str]:
    return {column for batch in batches if not batch.inputs for column in batch.source_columns}


def _passed_over(reading: Reading, columns: Iterable[str]) -> list[str]:
    """The columns that are neither unpivoted nor named. A `transform` is given every column, so it leaves none."""
    unpivot = reading.source.unpivot
    if not unpivot or not unpivot.match or reading.source.transform:
        return []
    named = {*reading.wanted.named, *map(fold, unpivot.keep)}

    def is_named(column: str) -> bool:
        """By itself, by an object that holds it, or by a path into it."""
        name = fold(column)
        return any(name == other or name.startswith(f"{other}.") or other.startswith(f"{name}[") for other in named)

    return sorted(name for name in columns if not (re.fullmatch(unpivot.match, name.strip()) or is_named(name)))
