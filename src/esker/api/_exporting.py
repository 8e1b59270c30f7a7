"""`export`: a release as CSV, JSON Lines or a Frictionless Data Package."""

import json
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Literal

from esker.api._document import Document, Folder
from esker.api._reading import Address, reader_for
from esker.contract.data_package import DATA_FILE, data_package
from esker.contract.manifest import Artifact
from esker.contract.schema_json import shape_of
from esker.reading.export import exporting
from esker.support.errors import UsageError
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.files import replace_text, replacing, sha256_of

_FORMS = ("csv", "jsonl", "datapackage")
Write = Callable[[str], object]


class ExportDocument(Document):
    """`path` is null when the rows went to a stream. `guarded_cells` counts the CSV cells given an apostrophe."""

    document: Literal["esker/export/1"] = "esker/export/1"
    reference: str
    form: str
    record_count: int
    guarded_cells: int
    path: Path | None


def export(
    ref: str,
    *,
    form: str,
    output: Folder | Write = None,
    hub: Address = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> ExportDocument:
    """`form` is csv, jsonl or datapackage. `output` is a path, or for the first two a function that takes the text.

    It defaults to `<id>.csv`, `<id>.jsonl` or the folder `<id>`, in the working directory.
    """
    if form not in _FORMS:
        raise UsageError(f"--as is one of {', '.join(_FORMS)}, not {form!r}")
    if form == "datapackage" and callable(output):
        raise UsageError("a Data Package is a folder, so it needs a path")
    reader = reader_for(hub, project, events)
    release = reader.find(ref)
    manifest, shape = release.manifest, shape_of(release.schema())
    path = None
    with exporting(reader.project, release.data(), shape) as rows:
        guarded = {} if form == "jsonl" else rows.formulas()
        pieces = rows.jsonl() if form == "jsonl" else rows.csv()
        if callable(output):
            for piece in pieces:
                output(piece)
        elif form == "datapackage":
            path = Path(output or manifest.domain_id).expanduser()
            _write(csv := path / DATA_FILE, pieces, events)
            written = Artifact(sha256=sha256_of(csv), bytes=csv.stat().st_size)
            package = data_package(manifest, shape, written, {*guarded, *rows.empty_texts()})
            replace_text(path / "datapackage.json", json.dumps(package, indent=2, ensure_ascii=False) + "\n")
        else:
            path = Path(output or ".").expanduser()
            _write(path := path / f"{manifest.domain_id}.{form}" if path.is_dir() else path, pieces, events)
    if guarded:
        events.note(f"cells of {', '.join(guarded)} that a spreadsheet would run start with '; --as jsonl is exact")
    return ExportDocument(
        reference=manifest.reference,
        form=form,
        record_count=manifest.record_count,
        guarded_cells=sum(guarded.values()),
        path=path,
    )


def _write(path: Path, pieces: Iterable[str], events: Events) -> None:
    # A device or a pipe, such as /dev/stdout, must be written and not replaced.
    destination = nullcontext(path) if path.exists() and not path.is_file() else replacing(path.resolve())
    with events.progress(f"writing {path.name}") as advance, destination as target, target.open("wb") as file:
        for piece in pieces:
            advance(file.write(piece.encode()))
