"""hub.gc: deletes what pushes that never finished have left behind."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from esker.contract.log import UPLOAD_ID, Entry, gc_entry, summary_of
from esker.contract.references import Dataset
from esker.hub import layout
from esker.hub.backends.storage import StorageHub
from esker.hub.copies import Copies
from esker.hub.errors import Overtaken
from esker.hub.maintenance.verify import whole_log
from esker.support.files import TEMPORARY

_GRACE = timedelta(days=1)


def collect(hub: StorageHub, dataset: Dataset, actor: str) -> list[str]:
    """Returns the paths deleted. An upload is first marked in the log, so that a slow push cannot commit it."""
    deleted: list[str] = []
    with hub.reading():
        uploads = [item.name for item in hub.store.list(layout.uploads_folder(dataset)) if item.is_folder]
    uploads = sorted(filter(UPLOAD_ID.fullmatch, uploads))

    def sweep(head: Entry | None, committed: set[str | None]) -> None:
        with hub.writing():
            for upload_id in uploads:
                if upload_id in summary_of(head).collected and upload_id not in committed:
                    hub.store.delete_folder(folder := layout.upload_folder(dataset, upload_id))
                    deleted.append(folder)
            for path in _old_temporaries(hub, dataset, head):
                hub.store.delete(path)
                deleted.append(path)
            if head:
                Copies(hub, dataset).refresh_hint(head)

    while True:
        entries = whole_log(hub, dataset)
        head, committed = entries[-1] if entries else None, {entry.upload_id for entry in entries}
        unknown = [upload for upload in uploads if upload not in committed and upload not in summary_of(head).collected]
        with hub.reading():
            old = tuple(upload for upload in unknown if _is_abandoned(hub, layout.upload_folder(dataset, upload)))
        if not old:
            sweep(head, committed)
            return deleted
        entry = gc_entry(head, old, actor, datetime.now(UTC))
        with suppress(Overtaken):
            hub.append(dataset, entry, partial(sweep, entry, committed))
            return deleted


def _is_abandoned(hub: StorageHub, folder: str) -> bool:
    files = [f"{folder}/{item.name}" for item in hub.store.list(folder)]
    return all(_is_old(hub, path) for path in files or [folder])


def _old_temporaries(hub: StorageHub, dataset: Dataset, head: Entry | None) -> list[str]:
    copies = [layout.copies_folder(dataset, version) for version in (None, *summary_of(head).versions)]
    paths = [
        f"{folder}/{item.name}".lstrip("/")
        for folder in ("", dataset.owner, layout.log_folder(dataset), *copies)
        for item in hub.store.list(folder)
        if TEMPORARY.fullmatch(item.name)
    ]
    return [path for path in paths if _is_old(hub, path)]


def _is_old(hub: StorageHub, path: str) -> bool:
    try:
        return datetime.now(UTC) - hub.store.modified(path) > _GRACE
    except (FileNotFoundError, IsADirectoryError):
        return False
