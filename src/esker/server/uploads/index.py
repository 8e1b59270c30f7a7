"""Finds the release that an upload became, so that only committed files are served."""

from esker.contract.log import Entry
from esker.contract.references import Dataset
from esker.hub.errors import NotOnHub
from esker.hub.protocol import Hub
from esker.hub.releases import Release


class UploadIndex:
    """Maps upload ids to entry numbers. Entries are never rewritten, so each is searched at most once."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._numbers: dict[tuple[Dataset, str], int] = {}
        self._searched: dict[Dataset, int] = {}

    def add(self, dataset: Dataset, entry: Entry | None) -> None:
        """Remember an entry. Readers fetch it just before its files, so this usually saves the search."""
        if entry and entry.upload_id:
            self._numbers[dataset, entry.upload_id] = entry.number

    def release(self, dataset: Dataset, upload_id: str) -> Release:
        if head := self._hub.state(dataset):
            number = self._numbers.get((dataset, upload_id)) or self._search(dataset, upload_id, head)
            yanked = head.summary.yanked.get(number)
            if yanked and yanked.purged:
                raise NotOnHub(f"release {number} of {dataset} was purged")
            if number and (found := Release.of(self._hub.entry(dataset, number))) and found.upload_id == upload_id:
                return found
        raise NotOnHub(f"no release of {dataset} has this upload id")

    def _search(self, dataset: Dataset, upload_id: str, head: Entry) -> int:
        for number in (*head.summary.live.values(), *range(head.number, self._searched.get(dataset, 0), -1)):
            self.add(dataset, self._hub.entry(dataset, number))
            if (dataset, upload_id) in self._numbers:
                return self._numbers[dataset, upload_id]
        self._searched[dataset] = head.number
        return 0
