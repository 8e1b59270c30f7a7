"""What a release changed in the rows, as its page and its feed entries tell it."""

from dataclasses import dataclass

from esker.contract.manifest import SCHEMA
from esker.hub.releases import Release
from esker.reading.results import RowChanges, Samples
from esker.reading.wording import counts_line, note_lines
from esker.server.catalog.facts import plural
from esker.server.catalog.history import HistoryItem
from esker.server.rows.comparisons import Comparisons
from esker.server.rows.records import SAMPLE_FIELDS, Comparison

_WHY_MISSING = {
    "pending": "The rows are still being compared.",
    "purged": "The rows cannot be compared with those of a purged release.",
    "too large": "The rows are too many to compare here.",
    "failed": "The rows could not be compared.",
}


@dataclass(frozen=True)
class ReleaseChanges:
    """`comparison` is None if there is no release to compare with."""

    item: HistoryItem
    comparison: Comparison | None

    @property
    def rows(self) -> RowChanges | None:
        return self.comparison.rows if self.comparison else None

    @property
    def differs(self) -> bool:
        return bool((rows := self.rows) and (rows.added or rows.removed or rows.changed))

    @property
    def headline(self) -> str:
        count = plural(self.item.manifest.record_count, "row")
        if not self.comparison or not self.item.before:
            return f"{self.item.summary}: {count}"
        if self.rows:
            return counts_line(self.rows)
        why = _WHY_MISSING[self.comparison.missing or "failed"]
        return f"{count}, from {self.item.before.manifest.record_count:,}. {why}"

    @property
    def notes(self) -> list[str]:
        if not (self.comparison and self.rows and self.item.before):
            return []
        notes = list(note_lines(self.rows)) if self.differs else []
        if any(change.level != "patch" for change in self.item.changes):
            notes.append("only the fields that both releases have are compared")
        if self.comparison.fields_cut:
            notes.append(f"an example shows at most {SAMPLE_FIELDS} fields")
        return notes


def changes_of(
    comparisons: Comparisons, release: Release, item: HistoryItem, purged: set[int], seconds: float | None
) -> ReleaseChanges:
    """Waits for at most `seconds`, or else until the rows are compared."""
    if not (before := item.before):
        return ReleaseChanges(item, None)
    if purged & {before.number, release.number}:
        comparisons.forget_purged(release.dataset, purged)
        return ReleaseChanges(item, Comparison(missing="purged"))
    old, new = before.manifest, release.manifest
    if (old.data_hash, old.artifacts.get(SCHEMA)) == (new.data_hash, new.artifacts.get(SCHEMA)):
        same = RowChanges(
            key=(), added=0, removed=0, changed=0, unchanged=new.record_count, changed_by_field={}, samples=Samples()
        )
        return ReleaseChanges(item, Comparison(rows=same))
    return ReleaseChanges(item, comparisons.get(before, release, seconds))
