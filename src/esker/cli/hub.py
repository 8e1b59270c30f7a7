"""Looking after a hub: yank, hub.verify, hub.repair, hub.gc, hub.compact, hub.serve and hub.site."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Unpack

from esker import api
from esker.cli._command import command
from esker.cli._output import Output, Shown, counted, joined, one_line
from esker.cli.accounts import ServerFlags, StoreFlag
from esker.cli.read import HubFlag

if TYPE_CHECKING:
    from esker.publishing.yank import NamedConsumer

OneDataset = Annotated[str | None, "One owner/id. Default: every dataset."]
HubStoreFlag = Annotated[str | None, "The hub's folder or fsspec URL, in place of the project's hub."]
StoreAlias = Annotated[str | None, "The same as --store."]


@command("yank", changes=True)
def yank(
    out: Output,
    ref: Annotated[str, "One release: owner/id@1.2.0+r7."],
    *,
    reason: Annotated[str, "Why. Readers of the release see it."] = "",
    undo: Annotated[bool, "Make the release live again."] = False,
    purge: Annotated[bool, "Also delete its files. This cannot be undone."] = False,
    with_downstream: Annotated[bool, "Also yank, or put back, the releases that were built from it."] = False,
    hub: HubFlag = None,
) -> Shown:
    """Take one release out of resolution. Locked and exact reads still work."""
    document = api.yank(
        ref, reason=reason, undo=undo, purge=purge, with_downstream=with_downstream, hub=hub, events=out.events
    )
    yield document
    if document.entry:
        yield f"{document.action} {document.reference}"
    else:
        yield f"{document.reference} is already {'live' if document.action == 'restored' else document.action}"
    yield from _consumer_lines(document.consumers)
    for derived in document.downstream:
        if derived.yanked == undo:
            yield joined(f"built from it: {derived.reference}", "still yanked" if undo else "still live")
        else:
            yield f"{'restored' if undo else 'yanked'} {derived.reference}"
        yield from _consumer_lines(derived.consumers)
    if document.downstream and not with_downstream:
        out.events.note(f"to {'restore' if undo else 'yank'} those too, repeat this with --with-downstream")
    elif document.downstream and purge:
        out.events.note("the releases built from it keep their files; purge each by its own reference")


def _consumer_lines(consumers: Sequence["NamedConsumer"]) -> list[str]:
    return [f"  used by {joined(one_line(consumer.name), one_line(consumer.url))}" for consumer in consumers]


@command("hub.verify", changes=False)
def hub_verify(out: Output, dataset: OneDataset = None, *, store: HubStoreFlag = None, hub: StoreAlias = None) -> Shown:
    """Check every log chain and every hash of a hub."""
    document = api.hub_verify(dataset, store=store or hub, events=out.events)
    yield document
    verdict = counted(len(document.problems), "problem") if document.problems else "intact"
    yield joined(counted(document.datasets, "dataset"), counted(document.releases, "release"), verdict)


@command("hub.repair", changes=True)
def hub_repair(out: Output, dataset: OneDataset = None, *, store: HubStoreFlag = None, hub: StoreAlias = None) -> Shown:
    """Restore a hub's damaged files from their copies, and make its plain copies again."""
    document = api.hub_repair(dataset, store=store or hub, events=out.events)
    yield document
    yield from (f"repaired {path}" for path in document.repaired)
    yield joined(counted(document.datasets, "dataset"), f"{len(document.repaired):,} repaired")


@command("hub.gc", changes=True)
def hub_gc(out: Output, dataset: OneDataset = None, *, store: HubStoreFlag = None, hub: StoreAlias = None) -> Shown:
    """Delete the uploads, older than a day, of pushes that never finished."""
    document = api.hub_gc(dataset, store=store or hub, events=out.events)
    yield document
    yield from (f"deleted {path}" for path in document.deleted)
    yield joined(counted(document.datasets, "dataset"), f"{len(document.deleted):,} deleted")


@command("hub.compact", changes=True)
def hub_compact(
    out: Output,
    dataset: OneDataset = None,
    *,
    keep: Annotated[int, "How many of each version's newest live releases stay whole."] = 1,
    store: HubStoreFlag = None,
    hub: StoreAlias = None,
) -> Shown:
    """Fold older releases into an archive that takes only the room of their changes."""
    document = api.hub_compact(dataset, keep=keep, store=store or hub, events=out.events)
    yield document
    yield from (f"archived {reference}" for reference in document.archived)
    yield from (f"{whole.reference} stays whole: {whole.reason}" for whole in document.left_whole)
    archived = f"{counted(len(document.archived), 'release')} archived"
    yield joined(counted(document.datasets, "dataset"), archived, f"{document.bytes_freed:,} bytes freed")
    if document.archived:
        out.events.note(
            "an archived release is restored with its values, order and provenance proved; it has the bytes of its "
            "content_hash only with the library versions that wrote it"
        )
        out.events.note("Esker 0.1.0 cannot read an archived release; it still reads the whole ones, and still pushes")
    if document.other_bytes:
        out.events.warn(
            f"{counted(len(document.other_bytes), 'release')}, from {document.other_bytes[0]} on, came from other "
            "library versions: restored here, their values are proved and their bytes differ"
        )


@command("hub.serve", changes=True)
def serve(
    out: Output,
    *,
    host: Annotated[str, "The address to listen on."] = "127.0.0.1",
    port: Annotated[int, "The port to listen on; 0 takes a free one."] = 8750,
    private: Annotated[bool, "Need a token for every read."] = False,
    **where: Unpack[ServerFlags],
) -> None:
    """Put accounts and a catalog in front of a storage hub."""
    document = api.hub_serve(host=host, port=port, private=private, events=out.events, **where)
    out.show(document, lambda served: [f"stopped serving {served.url}"])


@command("hub.site", changes=True)
def site(
    out: Output,
    dir: Annotated[str, "The folder to write."],
    *,
    store: StoreFlag = None,
    pages_only: Annotated[bool, "Copy no data: the pages will be laid over the store's own files."] = False,
) -> None:
    """Write the catalog, with the datasets, as a static site."""
    document = api.hub_site(dir, store=store, pages_only=pages_only, events=out.events)
    out.show(document, lambda done: [joined(counted(done.datasets, "dataset"), counted(done.pages, "page"), dir)])
