"""Looking after a hub: yank, hub.verify, hub.repair, hub.gc, hub.serve and hub.site."""

from typing import TYPE_CHECKING, Annotated

from esker import api
from esker.cli._command import command
from esker.cli._output import Output, counted, joined
from esker.cli.accounts import AccountsFlag, StoreFlag
from esker.cli.read import HubFlag

if TYPE_CHECKING:
    from esker.api.hub import MaintenanceReport, YankDocument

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
    hub: HubFlag = None,
) -> None:
    """Take one release out of resolution. Locked and exact reads still work."""
    out.show(api.yank(ref, reason=reason, undo=undo, purge=purge, hub=hub, events=out.events), _yank_lines)


def _yank_lines(document: "YankDocument") -> list[str]:
    if document.entry:
        return [f"{document.action} {document.reference}"]
    return [f"{document.reference} is already {'live' if document.action == 'restored' else document.action}"]


@command("hub.verify", changes=False)
def hub_verify(out: Output, dataset: OneDataset = None, *, store: HubStoreFlag = None, hub: StoreAlias = None) -> None:
    """Check every log chain and every hash of a hub."""
    document = api.hub_verify(dataset, store=store or hub, events=out.events)
    verdict = counted(len(document.problems), "problem") if document.problems else "intact"
    _report(out, document, [], counted(document.releases, "release"), verdict)


@command("hub.repair", changes=True)
def hub_repair(out: Output, dataset: OneDataset = None, *, store: HubStoreFlag = None, hub: StoreAlias = None) -> None:
    """Make a hub's plain copies again from its logs."""
    document = api.hub_repair(dataset, store=store or hub, events=out.events)
    _report(out, document, [f"repaired {path}" for path in document.repaired], f"{len(document.repaired):,} repaired")


@command("hub.gc", changes=True)
def hub_gc(out: Output, dataset: OneDataset = None, *, store: HubStoreFlag = None, hub: StoreAlias = None) -> None:
    """Delete the uploads, older than a day, of pushes that never finished."""
    document = api.hub_gc(dataset, store=store or hub, events=out.events)
    _report(out, document, [f"deleted {path}" for path in document.deleted], f"{len(document.deleted):,} deleted")


def _report(out: Output, document: "MaintenanceReport", lines: list[str], *totals: str) -> None:
    out.show(document, lambda report: [*lines, joined(counted(report.datasets, "dataset"), *totals)])
    out.problems(document.problems)


@command("hub.serve", changes=True)
def serve(
    out: Output,
    *,
    store: StoreFlag = None,
    accounts: AccountsFlag = None,
    host: Annotated[str, "The address to listen on."] = "127.0.0.1",
    port: Annotated[int, "The port to listen on; 0 takes a free one."] = 8750,
    private: Annotated[bool, "Need a token for every read."] = False,
) -> None:
    """Put accounts and a catalog in front of a storage hub."""
    document = api.hub_serve(store=store, accounts=accounts, host=host, port=port, private=private, events=out.events)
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
