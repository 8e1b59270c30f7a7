"""What a build leaves for a later one that may be skipped."""

from esker.support.models import Record, key


class BuildOutcome(Record):
    """It is published, so it holds no message: those may quote cells that are not."""

    digest: str = key("The hash of all that the build depended on.", ...)
    result: str = key("The hash of what it gave: the rows' bytes, the batches and the columns' lineage.", ...)
    counts: dict[str, int] = key("The rows read, written, filtered, rejected, and dropped as duplicates.", ...)
    doubts: tuple[str, ...] = key("The doubts that reading raised, accepted or not.", ())
    has_notes: bool = key("Whether reading gave any other note or warning.", False)
