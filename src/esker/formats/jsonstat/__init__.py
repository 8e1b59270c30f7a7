"""JSON-stat, in which statistics offices publish cubes of figures."""

import re
from typing import TYPE_CHECKING

from esker.formats.jsonl import has_object_lines
from esker.formats.options import TEXT_OPTIONS
from esker.formats.spec import FileStart, FormatSpec, Lazy

if TYPE_CHECKING:
    from esker.formats.file import SourceFile


def holds_datasets(file: "SourceFile", start: FileStart) -> bool:
    """The keys that prove it may come last, so a likely file is parsed whole."""
    likely = start.text.startswith("{") and re.search(r'"(dimension|value)"\s*:\s*[\[{]', start.text)
    return bool(likely and not has_object_lines(start) and Lazy("esker.formats.jsonstat.reader:datasets_in")(file))


JSONSTAT = FormatSpec(
    name="jsonstat",
    options=TEXT_OPTIONS | {"table"},
    record="text row",
    native_numbers=True,
    read=Lazy("esker.formats.jsonstat.reader:read"),
    survey=Lazy("esker.formats.jsonstat.reader:survey"),
)
