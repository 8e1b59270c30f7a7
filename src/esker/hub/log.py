"""Reads a dataset's log from anything that can fetch a file by its path. It never lists."""

import json
from abc import ABC, abstractmethod
from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pydantic import ValidationError

from esker.contract.log import LOG_VERSION, Entry
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.errors import DamagedHub

VERIFY = "run 'esker hub.verify' on the hub's store, or tell its publisher"
_READS_AT_ONCE = 10


class LogReader(ABC):
    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """A small file of the hub. None only when the hub says that it is absent."""

    def entry(self, dataset: Dataset, number: int) -> Entry | None:
        stored = self.read(layout.entry_path(dataset, number))
        return None if stored is None else parse_entry(stored, dataset, number)

    def state(self, dataset: Dataset) -> Entry | None:
        """The newest entry of the log; None only if the hub says that there is none."""
        hinted = self.hint(dataset)
        head = self.entry(dataset, hinted) if hinted else None
        if head and head.number > 1:
            require_link(dataset, self.entry(dataset, head.number - 1), head)
        while following := self.entry(dataset, head.number + 1 if head else 1):
            if head:
                require_link(dataset, head, following)
            head = following
        return head

    def hint(self, dataset: Dataset) -> int:
        """The entry number in head.json, or 0. It is only where the search starts, so a wrong one does no harm."""
        try:
            number = json.loads(self.read(layout.hint_path(dataset)) or b"")["number"]
        except (ValueError, LookupError, TypeError, RecursionError):
            return 0
        return number if type(number) is int and 0 < number < 10**18 else 0


def hint_text(number: int) -> bytes:
    """The content of head.json."""
    return json.dumps({"log_version": LOG_VERSION, "number": number}).encode() + b"\n"


def parse_entry(stored: bytes, dataset: Dataset, number: int) -> Entry:
    path = layout.entry_path(dataset, number)
    try:
        entry = Entry.parse(stored)
    except ValidationError as error:
        faults = error.errors(include_url=False)
        if any(fault["loc"] == ("log_version",) for fault in faults):
            raise DamagedHub(f"{path} has a log_version that this Esker cannot read", remedy="upgrade Esker") from None
        details = [": ".join(filter(None, [".".join(map(str, f["loc"])), f["msg"]]))[:300] for f in faults[:5]]
        raise DamagedHub(f"{path} is not a valid log entry", details=details, remedy=VERIFY) from None
    if entry.number != number:
        raise DamagedHub(f"{path} calls itself entry {entry.number}", remedy=VERIFY)
    if entry.manifest and (entry.manifest.owner, entry.manifest.domain_id) != (dataset.owner, dataset.id):
        raise DamagedHub(f"{path} holds the manifest of {entry.manifest.reference}", remedy=VERIFY)
    return entry


def linked_entries(log: LogReader, dataset: Dataset, head: Entry, numbers: Set[int], *, remote: bool) -> list[Entry]:
    """The entries with these numbers, each checked against the next. A remote log is asked for several at once."""
    needed = sorted({n for number in numbers for n in (number, number + 1) if n < head.number})
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        read = (pool.map if remote else map)(partial(log.entry, dataset), needed)
        entries = {number: require_entry(dataset, number, entry) for number, entry in zip(needed, read, strict=True)}
    entries[head.number] = head
    for number in numbers - {head.number}:
        require_link(dataset, entries[number], entries[number + 1])
    return [entries[number] for number in numbers]


def require_entry(dataset: Dataset, number: int, entry: Entry | None) -> Entry:
    """An entry that was read from before the log's head, and so must exist."""
    if entry is None:
        raise DamagedHub(f"the log chain of {dataset} is broken: entry {number} is missing", remedy=VERIFY)
    return entry


def require_link(dataset: Dataset, earlier: Entry | None, later: Entry) -> None:
    """Raises unless `later` holds the hash of `earlier`."""
    if earlier is None or later.previous != earlier.sha256:
        fault = "is missing" if earlier is None else f"is not the one that entry {later.number} follows"
        raise DamagedHub(f"the log chain of {dataset} is broken: entry {later.number - 1} {fault}", remedy=VERIFY)
