"""The `test` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from esker import api
from esker.cli.command import AUTHORING, command
from esker.cli.output import Dim, Output, Red, joined

if TYPE_CHECKING:
    from esker.api._testing import TestDocument


@command("test", changes=True, exits=AUTHORING)
def test(
    out: Output,
    id: Annotated[str | None, "The pipeline. Default: every one."] = None,
    *,
    update: Annotated[bool, "Write the expected files that are missing or differ."] = False,
    all: Annotated[bool, "Every active pipeline."] = False,
) -> None:
    """Run the pipelines' fixtures, offline."""
    document = api.test(id, all=all, update=update)
    out.show(document, _lines)
    for problem in document.problems:
        out.problem(problem)


def _lines(document: "TestDocument") -> Iterator[str]:
    for position, tested in enumerate(document.pipelines):
        if position:
            yield ""
        yield f"{tested.id}@{tested.version}" if tested.version else tested.id
        if not tested.cases:
            yield Dim("no fixtures")
            continue
        yield joined(
            f"{tested.passed:,} passed",
            tested.updated and f"{tested.updated:,} updated",
            tested.failed and f"{tested.failed:,} failed",
            f"{tested.seconds:.1f}s",
        )
        for case in tested.cases:
            if case.outcome not in ("passed", "updated"):
                yield from ("", Red(f"{case.outcome}: {case.label}"), *case.details)
