"""JSON documents."""

import re

from esker.formats.jsonl import JSONL, has_object_lines
from esker.formats.options import TEXT_OPTIONS
from esker.formats.spec import FormatSpec, Lazy

# With one of these, records that are lists are read as the rows of a table.
LIST_OPTIONS = frozenset({"header_rows", "skip_lines", "data_from", "data_until"})

JSON = FormatSpec(
    name="json",
    extensions=("json", "geojson"),
    content_type=r"[/+]json",
    sniff=lambda start: re.match(r'\{|\[\s*([\[\]{"0-9-]|$)', start.text),
    relabel=lambda start: JSONL.name if has_object_lines(start) else None,
    options=TEXT_OPTIONS | LIST_OPTIONS | {"column_names", "records", "total"},
    record="object",
    native_numbers=True,
    read=Lazy("esker.formats.json.reader:read"),
    survey=Lazy("esker.formats.json.survey:survey"),
    sample=Lazy("esker.formats.json.survey:sample"),
    read_page=Lazy("esker.formats.json.reader:read_page"),
    listed_error=Lazy("esker.formats.json.reader:listed_error"),
)
