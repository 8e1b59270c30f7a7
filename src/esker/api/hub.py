"""Looking after a hub: yank, hub.verify, hub.repair, hub.gc, hub.compact, hub.serve and hub.site."""

import os
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Literal

from esker.api._document import Document, Problem
from esker.api._requests import record_request
from esker.api._types import Address, Folder
from esker.api.read import reader_for
from esker.config.credentials import is_loopback
from esker.config.project import Project, find_project
from esker.contract.log import Yank
from esker.contract.references import Dataset, Reference
from esker.hub.archive.compaction import Compaction
from esker.hub.backends.storage import StorageHub
from esker.hub.backends.table import open_store, require_folder
from esker.hub.copies import Copies
from esker.hub.downstream import built_from
from esker.hub.errors import DamagedHub, FailedAfterCommit
from esker.hub.maintenance import collect, faults, restore_releases, whole_log
from esker.hub.protocol import Hub
from esker.hub.releases import exact_release, newest_entry
from esker.publishing.local_copies import local_copies
from esker.publishing.yank import NamedConsumer, affected, consumers_of, yank_too
from esker.support.errors import EskerError, MissingExtra, UsageError, explain
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.files import output_path
from esker.support.identity import producer
from esker.support.models import Record


class DerivedRelease(Record):
    """A release that was built from the one named. `yanked` is its state after the command."""

    reference: str
    yanked: bool
    consumers: tuple[NamedConsumer, ...]


class YankDocument(Document):
    """`entry` is the new log entry's number, or null when the log already said so.

    `downstream` has the releases built from it that were live or, for an undo, that had been yanked along with it.
    """

    document: Literal["esker/yank/1"] = "esker/yank/1"
    reference: str
    action: Literal["yanked", "purged", "restored"]
    entry: int | None
    consumers: tuple[NamedConsumer, ...] = ()
    downstream: tuple[DerivedRelease, ...] = ()
    problems: tuple[Problem, ...] = ()


class MaintenanceReport(Document):
    hub: str
    datasets: int
    problems: tuple[Problem, ...]


class HubVerifyDocument(MaintenanceReport):
    """How much was checked, and what is wrong."""

    document: Literal["esker/hub-verify/1"] = "esker/hub-verify/1"
    entries: int
    releases: int


class HubRepairDocument(MaintenanceReport):
    """The paths that were written or deleted."""

    document: Literal["esker/hub-repair/1"] = "esker/hub-repair/1"
    repaired: tuple[str, ...]


class HubGcDocument(MaintenanceReport):
    """The uploads and temporary files that were deleted."""

    document: Literal["esker/hub-gc/1"] = "esker/hub-gc/1"
    deleted: tuple[str, ...]


class WholeRelease(Record):
    """A release that was due to be archived and was not."""

    reference: str
    reason: str


class HubCompactDocument(MaintenanceReport):
    """The releases that were archived. `other_bytes` has those that now restore without their `content_hash`."""

    document: Literal["esker/hub-compact/1"] = "esker/hub-compact/1"
    archived: tuple[str, ...]
    other_bytes: tuple[str, ...]
    left_whole: tuple[WholeRelease, ...]
    bytes_freed: int


def yank(
    ref: str,
    *,
    reason: str = "",
    undo: bool = False,
    purge: bool = False,
    with_downstream: bool = False,
    hub: Address = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> YankDocument:
    """Take one release out of resolution, or with `undo` put it back. `purge` also deletes its files, for good.

    `with_downstream` also yanks, or puts back, the releases that were built from it. Those that fail are `problems`.
    """
    reference = Reference.parse(ref)
    if not reference.version or not reference.release:
        remedy = f"'esker releases {reference.dataset}' lists them"
        raise UsageError(f"yank takes one release, such as {reference.dataset}@1.2.0+r7", remedy=remedy)
    if undo and purge:
        raise UsageError("--undo and --purge exclude each other")
    if not undo and not reason.strip():
        raise UsageError("yank needs --reason, which readers of the release will see")
    reader = reader_for(hub, project, events)
    request = Yank(version=reference.version, release=reference.release, reason=reason, undo=undo, purge=purge)
    record_request(
        reader.project, "yank", ref, reason=reason, undo=undo, purge=purge, with_downstream=with_downstream, hub=hub
    )
    reader.hub().authenticate(reference.dataset.owner)
    entry = reader.hub().yank(reference.dataset, request, producer(reader.project.root), events)
    action: Literal["yanked", "purged", "restored"] = "restored" if undo else "purged" if purge else "yanked"
    try:
        downstream, problems = _follow_yank(reader.project, reader.hub(), reference, request, with_downstream, events)
    except (Exception, KeyboardInterrupt) as error:
        message = f"{reference} was {action}, but the search for releases built from it did not finish"
        if with_downstream or isinstance(error, KeyboardInterrupt):
            details = explain(error).lines()[:1]
            raise FailedAfterCommit(message, details=details, remedy="repeat the command to finish it") from error
        events.warn(f"{message}: {explain(error).lines()[0]}")
        downstream, problems = [], []
    return YankDocument(
        reference=str(reference),
        action=action,
        entry=entry.number if entry else None,
        consumers=consumers_of(reader.project, reference.dataset),
        downstream=tuple(downstream),
        problems=tuple(problems),
    )


def _follow_yank(
    project: Project, hub: Hub, reference: Reference, request: Yank, apply: bool, events: Events
) -> tuple[list[DerivedRelease], list[Problem]]:
    """Lists what was built from the release, and with `apply` repeats the request there. One failure stops no other."""
    origin = exact_release(hub, reference, newest_entry(hub, reference.dataset))
    found = built_from(hub, origin)
    listed, problems = [], []
    for fault in found.unreadable:
        message = f"releases built from {origin} may have been missed in {fault}"
        if apply:
            problems.append(Problem.of(DamagedHub(message, remedy="repeat the command once that can be read")))
        else:
            events.warn(message)
    for release in affected(origin, request, found.releases):
        is_yanked = request.undo
        try:
            if apply:
                yank_too(project, hub, origin, request, release, events)
                is_yanked = not request.undo
        except EskerError as error:
            problems.append(Problem.of(error))
        consumers = consumers_of(project, release.dataset)
        listed.append(DerivedRelease(reference=str(release), yanked=is_yanked, consumers=consumers))
    return listed, problems


def hub_verify(
    dataset: str | None = None, *, store: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> HubVerifyDocument:
    """Check every log chain and every hash, of the whole hub or of one `owner/id`. It changes nothing."""
    hub = reader_for(store, project, events).hub()
    problems: list[Problem] = []
    kinds: list[str] = []

    def verify(one: Dataset) -> None:
        entries = whole_log(hub, one)
        kinds.extend(entry.kind for entry in entries)
        problems.extend(map(Problem.of, faults(hub, one, entries, events)))

    count = _for_each_dataset(hub, dataset, verify, problems)
    return HubVerifyDocument(
        hub=hub.url, datasets=count, entries=len(kinds), releases=kinds.count("release"), problems=tuple(problems)
    )


def hub_repair(
    dataset: str | None = None, *, store: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> HubRepairDocument:
    """Restore damaged releases from any copy with their hash, and make the hint and the plain copies again."""
    found = find_project(project, required=False)
    record_request(found, "hub.repair", dataset, store=store)
    hub = _open_storage(found, store)
    problems: list[Problem] = []
    repaired: list[str] = []
    local = partial(local_copies, found, output_folder=found.output_folder())

    def repair(one: Dataset) -> None:
        problems.extend(map(Problem.of, restore_releases(hub, one, whole_log(hub, one), local, repaired, events)))
        copies = Copies(hub, one)
        try:
            with hub.writing():
                copies.refresh()
        finally:
            repaired.extend(copies.changed)
        Compaction(hub, one, producer(found.root), events).purge()

    count = _for_each_dataset(hub, dataset, repair, problems)
    return HubRepairDocument(hub=hub.url, datasets=count, repaired=tuple(repaired), problems=tuple(problems))


def hub_gc(
    dataset: str | None = None, *, store: Address = None, project: Folder = None, events: Events = DEFAULT_EVENTS
) -> HubGcDocument:
    """Delete the uploads, older than a day, that no entry names."""
    found = find_project(project, required=False)
    record_request(found, "hub.gc", dataset, store=store)
    hub, actor = _open_storage(found, store), producer(found.root)
    problems: list[Problem] = []
    deleted: list[str] = []
    count = _for_each_dataset(hub, dataset, lambda one: deleted.extend(collect(hub, one, actor)), problems)
    return HubGcDocument(hub=hub.url, datasets=count, deleted=tuple(deleted), problems=tuple(problems))


def hub_compact(
    dataset: str | None = None,
    *,
    keep: int = 1,
    store: Address = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> HubCompactDocument:
    """Fold all but the newest `keep` live releases of each version into an archive, from which readers restore them."""
    if keep < 1:
        raise UsageError("--keep must be at least 1: the newest live release of a version always stays whole")
    found = find_project(project, required=False)
    record_request(found, "hub.compact", dataset, keep=keep, store=store)
    hub, actor = _open_storage(found, store), producer(found.root)
    problems: list[Problem] = []
    done: list[Compaction] = []

    def compact(one: Dataset) -> None:
        whole_log(hub, one)
        done.append(compaction := Compaction(hub, one, actor, events))
        compaction.fold(keep)

    count = _for_each_dataset(hub, dataset, compact, problems)
    return HubCompactDocument(
        hub=hub.url,
        datasets=count,
        archived=tuple(str(release) for each in done for release in each.archived),
        other_bytes=tuple(str(release) for each in done for release in each.other_bytes),
        left_whole=tuple(
            WholeRelease(reference=ref, reason=why) for each in done for ref, why in each.left_whole.items()
        ),
        bytes_freed=sum(each.bytes_freed for each in done),
        problems=tuple(problems),
    )


def _open_storage(project: Project, store: Address) -> StorageHub:
    hub = open_store(project, os.fspath(store) if store else None)
    require_folder(hub)
    return hub


def _for_each_dataset(hub: Hub, name: str | None, work: Callable[[Dataset], object], problems: list[Problem]) -> int:
    """Work on one dataset or on all, and count them. A failure stops only its own dataset."""
    datasets = hub.datasets() if name is None else [Reference.parse(name).dataset]
    if name and not hub.signs_of_loss(datasets[0], None, ()):
        newest_entry(hub, datasets[0])
    for dataset in datasets:
        try:
            work(dataset)
        except EskerError as error:
            problems.append(Problem.of(error))
            if isinstance(error.__cause__, KeyboardInterrupt):
                break
    return len(datasets)


class ServeDocument(Document):
    """A hub server that has stopped."""

    document: Literal["esker/hub-serve/1"] = "esker/hub-serve/1"
    url: str
    store: str


class SiteDocument(Document):
    """A static site that was written. `unreadable` names the datasets left out of it."""

    document: Literal["esker/hub-site/1"] = "esker/hub-site/1"
    folder: Path
    datasets: int
    pages: int
    unreadable: tuple[str, ...]

    @property
    def exit_code(self) -> int:
        return 1 if self.unreadable else 0


def hub_serve(
    *,
    store: str | None = None,
    accounts: str | None = None,
    host: str = "127.0.0.1",
    port: int = 8750,
    private: bool = False,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> ServeDocument:
    """Serve a store until the process is interrupted. A note gives the address."""
    from esker.server.accounts.registry import Accounts
    from esker.server.storage import ServerStorage, accounts_address

    try:
        from esker.server.web.startup import hub_server, listen
    except ModuleNotFoundError as error:
        raise MissingExtra("hub.serve", "hub") from error

    found = find_project(project, required=False)
    storage = ServerStorage.open(found, store)
    # A store that cannot be read is an error now, and not at the first request.
    count = len(storage.hub.datasets())
    with closing(Accounts(accounts_address(found, store, accounts))) as registry:
        server = hub_server(found, storage, registry, private, events)
        with listen(host, port) as listener, suppress(KeyboardInterrupt):
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            events.note(f"serving {count:,} dataset{'s' * (count != 1)} from {storage.hub.url} at {url}")
            if not is_loopback(url):
                events.note("clients send tokens over https or loopback only: put a TLS proxy in front")
            server.run([listener])
    return ServeDocument(url=url, store=storage.hub.url)


def hub_site(
    folder: str | os.PathLike[str],
    *,
    store: str | None = None,
    pages_only: bool = False,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> SiteDocument:
    """Write the catalog as a static site, with a copy of the hub's files unless `pages_only`."""
    from esker.server.catalog.site import write_site
    from esker.server.storage import ServerStorage

    found, target = find_project(project, required=False), output_path(folder, folder=True).resolve()
    site = write_site(found, ServerStorage.open(found, store), target, pages_only, events)
    return SiteDocument(folder=target, datasets=site.datasets, pages=site.pages, unreadable=tuple(site.unreadable))
