"""Keeping esker.lock: add, remove, upgrade and sync."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from esker import api
from esker.cli._command import command
from esker.cli._output import Dim, Output, joined
from esker.cli.read import HubFlag

if TYPE_CHECKING:
    from esker.api.lock import UpgradeDocument

_EMPTY = "esker.lock lists no datasets; 'esker add owner/id' locks one"


@command("add", changes=True)
def add(
    out: Output,
    ref: Annotated[str, "owner/id, owner/id@1.2.0, owner/id@^1.2 or owner/id@1.2.0+r7."],
    *,
    hub: HubFlag = None,
) -> None:
    """Lock a dataset's release in esker.lock, and download it."""
    out.show(api.add(ref, hub=hub, events=out.events), lambda added: [f"locked {added.locked.exact}"])


@command("remove", changes=True)
def remove(out: Output, id: Annotated[str, "The locked dataset's id, or owner/id."]) -> None:
    """Take a dataset out of esker.lock."""
    out.show(api.remove(id, events=out.events), lambda done: [f"removed {done.removed.exact}"])


@command("upgrade", changes=True)
def upgrade(
    out: Output,
    id: Annotated[str | None, "The locked dataset's id, or owner/id. Default: every one."] = None,
    *,
    check: Annotated[bool, "Change nothing, and fail if the lock is stale."] = False,
    hub: HubFlag = None,
) -> None:
    """Lock the newest release that each reference in esker.lock allows."""
    document = api.upgrade(id, check=check, hub=hub, events=out.events)
    out.show(document, _upgrade_lines)
    if not document.datasets:
        out.events.note(_EMPTY)
    elif document.exit_code:
        out.events.note("run 'esker upgrade' to lock what the references mean now")


def _upgrade_lines(document: "UpgradeDocument") -> Iterator[str]:
    for dataset in document.datasets:
        if dataset.stale:
            step = f"{dataset.before.exact} → {dataset.after.version}+r{dataset.after.release}"
            yield joined(step, "stale" if document.check else "upgraded")
        else:
            yield Dim(joined(dataset.before.exact, "up to date"))


@command("sync", changes=True)
def sync(
    out: Output,
    *,
    output: Annotated[str | None, "A folder to copy each dataset into, as <id>.parquet."] = None,
    hub: HubFlag = None,
) -> None:
    """Download exactly the releases that esker.lock lists."""
    document = api.sync(output=output, hub=hub, events=out.events)
    lines = [joined(f"synced {one.exact}", document.files.get(str(one.dataset))) for one in document.datasets]
    out.show(document, lambda _: lines)
    if not document.datasets and not document.problems:
        out.events.note(_EMPTY)
    out.problems(document.problems)
