"""The `check` command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from esker import api
from esker.cli.command import AUTHORING, command
from esker.cli.output import Output

if TYPE_CHECKING:
    from esker.api._checking import CheckDocument


@command("check", changes=False, exits=AUTHORING)
def check(
    out: Output,
    id: Annotated[str | None, "The pipeline."] = None,
    *,
    all: Annotated[bool, "Every active pipeline, in place of an id."] = False,
    owner: Annotated[str | None, "The handle that the dataset is published under."] = None,
) -> None:
    """Compare a pipeline's schema with the published one."""
    document = api.check(id, all=all, owner=owner, events=out.events)
    out.show(document, lambda checked: _lines(checked, out.verbose))
    for verdict in document.datasets:
        if verdict.outcome == "major":
            out.events.note(f"pushing {verdict.id} needs --force-major")
    for problem in document.problems:
        out.problem(problem)


def _lines(document: "CheckDocument", verbose: bool) -> Iterator[str]:
    for position, verdict in enumerate(document.datasets):
        if position:
            yield ""
        yield f"{verdict.owner}/{verdict.id}"
        yield from verdict.lines(verbose)
