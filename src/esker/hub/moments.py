"""Finds where a dataset's log stood at a moment, in a logarithmic number of reads."""

from bisect import bisect_left
from datetime import UTC, datetime
from itertools import pairwise

from esker.contract.log import Entry
from esker.contract.references import Dataset
from esker.hub.log import LogReader, require_entry, require_link
from esker.support.events import Events


def entry_at(hub: LogReader, dataset: Dataset, head: Entry, moment: datetime, events: Events) -> Entry | None:
    """The entry that was the newest at `moment`, or None before the first.

    Each entry has the time of its writer's clock. One wrong clock can only move the answer for moments near its entry.
    """
    if moment >= datetime.now(UTC):
        return head
    read = {head.number: head}

    def is_later(number: int) -> bool:
        if not 0 < number <= head.number:
            return number > 0
        if number not in read:
            read[number] = require_entry(dataset, number, hub.entry(dataset, number))
        return read[number].at > moment

    low, high = 0, head.number
    while True:
        found = low + bisect_left(range(low + 1, high + 1), True, key=is_later)
        # A search that a wrong time has misled ends beside it, so the neighbours are asked too.
        if is_later(found - 1):
            high = found - 2
        elif not is_later(found + 2) and found + 3 <= high and not is_later(found + 3):
            low = found + 3
        else:
            break
    for earlier, later in pairwise(read[number] for number in range(found - 1, found + 3) if number in read):
        require_link(dataset, earlier, later)
        if later.at < earlier.at:
            events.warn(
                f"entry {later.number} of {dataset} is dated before entry {earlier.number}, as their writers' clocks "
                f"disagreed, so the release of this moment is uncertain; 'esker releases {dataset}' shows the times"
            )
    return read.get(found)
