"""Reviewing a change before it is merged."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from esker import api
from esker.cli._command import AUTHORING, command, pairs
from esker.cli._output import Dim, Output, Red, joined
from esker.cli._review_report import FAILURE_TITLES, headline, markdown, reason, row_count
from esker.cli.publish import Var
from esker.reading.wording import sample_lines

if TYPE_CHECKING:
    from esker.api.reviewing import ReviewDocument
    from esker.authoring.review.results import ReviewedDataset


@command("review", changes=False, exits=AUTHORING, formats=["markdown"])
def review(
    out: Output,
    *,
    against: Annotated[str, "The git branch, tag or commit to compare the working tree with."] = "HEAD",
    samples: Annotated[int, "How many added, removed and changed rows to show of each dataset."] = 0,
    var: Var = (),
) -> None:
    """Show what the changes since a git commit would do to the data."""
    document = api.review(against=against, samples=samples, variables=pairs("--var", var), events=out.events)
    as_markdown = out.format == "markdown"
    out.show(document, markdown if as_markdown else _lines, indent=not as_markdown)


def _lines(document: "ReviewDocument") -> Iterator[str]:
    yield joined(f"against {document.against} ({document.commit[:7]})", headline(document))
    for dataset in document.datasets:
        yield from ("", joined(dataset.id, reason(dataset)))
        yield from _dataset_lines(dataset)
    if document.not_built:
        yield from ("", Dim(f"also changed, with no data to review: {', '.join(document.not_built)}"))


def _dataset_lines(dataset: "ReviewedDataset") -> Iterator[str]:
    for failure in dataset.failures:
        yield Red(FAILURE_TITLES[failure.step].lower())
        yield from (f"  {line}" for line in failure.lines)
    if dataset.blocked_by:
        yield Red(f"not built, because {', '.join(dataset.blocked_by)} fails")
    yield from (f"{change.message} ({change.level})" for change in dataset.schema_changes)
    if dataset.required_bump:
        yield f"required bump: {dataset.required_bump} · {dataset.old_version} → {dataset.new_version}"
    if dataset.added is not None:
        counts = (f"{getattr(dataset, kind):,} {kind}" for kind in ("added", "removed", "changed"))
        yield joined(f"rows {row_count(dataset)}", *counts)
    if dataset.changed_by_field:
        yield Dim("changed: " + joined(*(f"{name} {count:,}" for name, count in dataset.changed_by_field.items())))
    yield from (f"! {finding}" for finding in dataset.findings)
    if dataset.consumers:
        yield "consumers: " + joined(*(f"{c.name} ({c.url})" if c.url else c.name for c in dataset.consumers))
    yield from (Dim(f"note: {note}") for note in dataset.notes)
    yield from sample_lines(dataset.samples)
