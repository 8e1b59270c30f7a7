"""The `diff` and `trace` commands."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from esker import api
from esker.cli.command import command
from esker.cli.output import Dim, Output, cell, joined, utc
from esker.cli.reading import HubFlag, Ref

if TYPE_CHECKING:
    from esker.api._comparing import DiffDocument, TraceDocument


@command("diff", changes=False)
def diff(
    out: Output,
    ref: Annotated[str, "The older release. Alone, it may be a pipeline's id."],
    other: Annotated[str | None, "The newer release. Default: the pipeline's local output."] = None,
    *,
    owner: Annotated[str | None, "With a pipeline's id: the handle that it is published under."] = None,
    hub: HubFlag = None,
) -> None:
    """Show how the schema and the rows differ between two releases, or from the local output."""
    out.show(api.diff(ref, other, owner=owner, hub=hub, events=out.events), _diff_lines)


def _diff_lines(document: "DiffDocument") -> Iterator[str]:
    yield f"{document.old} → {document.new}"
    yield from (change.message for change in document.schema_changes)
    yield joined(*(f"{getattr(document, kind):,} {kind}" for kind in ("added", "removed", "changed", "unchanged")))
    if not document.key:
        yield Dim("no key is shared, so a changed row counts as one removed and one added")
    if document.changed_by_field:
        yield Dim("changed: " + joined(*(f"{name} {count:,}" for name, count in document.changed_by_field.items())))
    if document.added or document.removed or document.changed:
        yield ""
    yield from (f"+ {_row(row)}" for row in document.samples.added)
    yield from (f"- {_row(row)}" for row in document.samples.removed)
    for row in document.samples.changed:
        steps = (f"{name} {_value(row.before[name])} → {_value(after)}" for name, after in row.after.items())
        yield f"~ {joined(_row(row.key), *steps)}"


def _row(row: Mapping[str, Any]) -> str:
    return joined(*(f"{name} {_value(value)}" for name, value in row.items() if not name.startswith("esker_")))


def _value(value: Any) -> str:
    return cell(json.dumps(value, ensure_ascii=False))


@command("trace", changes=False)
def trace(
    out: Output,
    ref: Ref,
    *,
    key: Annotated[Sequence[str], "The row's key: once for each of the key's fields, or as FIELD=VALUE."],
    hub: HubFlag = None,
) -> None:
    """Show where one row came from."""
    out.show(api.trace(ref, key=key, hub=hub, events=out.events), _trace_lines)


def _trace_lines(document: "TraceDocument") -> Iterator[str]:
    yield _row(document.row)
    release = None
    for origin in document.origins:
        indent = "  " * origin.depth
        if origin.release != release:
            yield indent + (release := origin.release)
        yield f"{indent}← {joined(origin.source_url, origin.record and f'record {origin.record:,}')}"
        yield Dim(f"{indent}  {joined(f'fetched {utc(origin.fetched_at)}', f'sha256:{origin.sha256}')}")
        if origin.note:
            yield Dim(f"{indent}  {origin.note}")
