"""Building a release again from the sources that it kept."""

from typing import Annotated

from esker import __version__, api
from esker.cli._command import command
from esker.cli._output import Dim, Output, Red, Shown, counted, joined
from esker.cli.read import HubFlag, Ref
from esker.reading.wording import sample_lines


@command("reproduce", changes=True)
def reproduce(
    out: Output,
    ref: Ref,
    *,
    output: Annotated[str | None, "A new folder to leave the sources and the pipeline in, as a project."] = None,
    allow_python: Annotated[bool, "Run the publisher's Python, if the pipeline has a transform."] = False,
    hub: HubFlag = None,
) -> Shown:
    """Build a release again from the sources that it kept, and compare."""
    document = api.reproduce(ref, output=output, allow_python=allow_python, hub=hub, events=out.events)
    yield document
    if not (rows := document.differences):
        yield joined(f"{document.reference} reproduced", counted(document.record_count, "record"), document.data_hash)
    else:
        yield Red(f"{document.reference} differs from what its sources give")
        yield Dim(f"published {document.data_hash} (Esker {document.published_with})")
        yield Dim(f"rebuilt   {document.rebuilt_data_hash} (Esker {__version__})")
        yield joined(*(f"{getattr(rows, kind):,} {kind}" for kind in ("added", "removed", "changed", "unchanged")))
        if not (rows.added or rows.removed or rows.changed):
            yield "the rows are the same, but their order or their fields are not"
        yield from (Dim(f"a secret was masked in {address}, which may be why") for address in document.masked)
        yield from sample_lines(rows.samples)
    if document.folder:
        yield Dim(f"the sources and the pipeline are in {document.folder}")
