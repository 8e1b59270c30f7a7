"""Looks for signs that a log once went on past what is now its newest entry."""

import re
from collections.abc import Iterable
from contextlib import suppress

from pydantic import ValidationError

from esker.contract.log import Entry, number_of, summary_of
from esker.contract.manifest import MANIFEST, Manifest
from esker.contract.names import VERSION
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.errors import DamagedHub
from esker.hub.log import LogReader
from esker.hub.store import Store

_ENTRY_NAME = re.compile(r"([0-9]{8,})\.json")


def signs_of_loss(log: LogReader, dataset: Dataset, head: Entry | None, versions: Iterable[str]) -> list[str]:
    """The paths that show a loss, found without listing: the entry after the next, and plain manifests.

    The hint is not among them, since anything may be written there.
    """
    skipped = layout.entry_path(dataset, number_of(head) + 2)
    later = [skipped] if head and _holds_entry(log.read(skipped)) else []
    return _confirmed(log, dataset, head, later + _later_manifests(log, dataset, head, versions))


def listed_signs_of_loss(log: LogReader, store: Store, dataset: Dataset, head: Entry | None) -> list[str]:
    """As `signs_of_loss`, among all the entries and versions that the store lists."""
    names = (_ENTRY_NAME.fullmatch(item.name) for item in store.list(layout.log_folder(dataset)))
    numbers = sorted(int(name[1]) for name in names if name)
    later = [layout.entry_path(dataset, number) for number in numbers if number > number_of(head)]
    folders = (item.name.removeprefix(f"{dataset.id}@") for item in store.list(dataset.owner))
    versions = {*summary_of(head).versions, *filter(VERSION.fullmatch, folders)}
    return _confirmed(log, dataset, head, later + _later_manifests(log, dataset, head, sorted(versions)))


def lost_entry(dataset: Dataset, head: Entry | None, signs: list[str], remedy: str) -> DamagedHub:
    return DamagedHub(
        f"the log chain of {dataset} is broken: entry {number_of(head) + 1} is missing",
        details=[f"{path} is from a later point in the log" for path in signs],
        remedy=remedy,
    )


def _holds_entry(content: bytes | None) -> bool:
    with suppress(ValidationError):
        return bool(Entry.parse(content or b""))
    return False


def _later_manifests(log: LogReader, dataset: Dataset, head: Entry | None, versions: Iterable[str]) -> list[str]:
    paths = []
    for version in (None, *versions):
        path = f"{layout.copies_folder(dataset, version)}/{MANIFEST}"
        with suppress(ValidationError):
            copy = Manifest.model_validate_json(log.read(path) or b"")
            is_ours = (copy.owner, copy.domain_id) == (dataset.owner, dataset.id)
            if is_ours and copy.release > number_of(head) and not _is_logged(log, dataset, head, copy):
                paths.append(path)
    return paths


def _is_logged(log: LogReader, dataset: Dataset, head: Entry | None, copy: Manifest) -> bool:
    """Whether the copy is that of a live release, and only its number is wrong."""
    live = summary_of(head).live.get(copy.schema_version)
    entry = log.entry(dataset, live) if live else None
    return bool(entry and entry.manifest and entry.manifest.run_id == copy.run_id)


def _confirmed(log: LogReader, dataset: Dataset, head: Entry | None, signs: list[str]) -> list[str]:
    """Another writer's commit leaves the same signs, but only after it has created the next entry."""
    return signs if signs and log.entry(dataset, number_of(head) + 1) is None else []
