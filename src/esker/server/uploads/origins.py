"""Summarises a lineage file, which may list thousands of batches, as the few sources that a page can draw."""

from collections import defaultdict
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from esker.contract.lineage import Batch, Lineage
from esker.server.uploads.profile import SourceSummary

_MAX_UNGROUPED = 6


def origins_of(lineage: Lineage) -> tuple[SourceSummary, ...]:
    """Each upstream dataset and each file; files are grouped by source and host when there are many."""
    read = [batch for batch in lineage.batches if not batch.inputs]
    groups: dict[object, list[Batch]] = defaultdict(list)
    for number, batch in enumerate(read):
        alone = len(read) <= _MAX_UNGROUPED or batch.upstream
        groups[number if alone else (batch.source, _host_and_name(batch)[0])].append(batch)
    kept, rest = list(groups.values())[: _MAX_UNGROUPED * 2], list(groups.values())[_MAX_UNGROUPED * 2 :]
    others = [batch for group in rest for batch in group]
    summed = [SourceSummary(name="other sources", batches=len(others), records=_records(others))] if others else []
    return (*map(_origin, kept), *summed)


def _origin(batches: list[Batch]) -> SourceSummary:
    first, (host, name) = batches[0], _host_and_name(batches[0])
    if len(batches) > 1 and (last := _host_and_name(batches[-1])[1]) != name:
        name = f"{name} … {last}"
    return SourceSummary(
        name=first.upstream.id if first.upstream else name,
        host=host,
        address=first.source_url,
        batches=len(batches),
        records=_records(batches),
        upstream=first.upstream,
    )


def _records(batches: list[Batch]) -> int:
    return sum(batch.record_count for batch in batches)


def _host_and_name(batch: Batch) -> tuple[str, str]:
    """The host, if there is one, and a short name."""
    try:
        parts = urlsplit(batch.source_url)
    except ValueError:
        return "", batch.source_url
    return parts.hostname or "", unquote(PurePosixPath(parts.path).name) or batch.source_url
