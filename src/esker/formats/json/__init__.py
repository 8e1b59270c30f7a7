"""JSON documents."""

import re

from esker.formats.jsonl import JSONL, has_object_lines
from esker.formats.options import TEXT_OPTIONS
from esker.formats.spec import FormatSpec, Lazy

JSON = FormatSpec(
    name="json",
    extensions=("json", "geojson"),
    content_type=r"[/+]json",
    sniff=lambda start: re.match(r'\{|\[\s*([\[\]{"0-9-]|$)', start.text),
    relabel=lambda start: JSONL.name if has_object_lines(start) else None,
    options=TEXT_OPTIONS | {"column_names", "records", "total"},
    record="object",
    native_numbers=True,
    read=Lazy("esker.formats.json.reader:read"),
    survey=Lazy("esker.formats.json.survey:survey"),
    read_page=Lazy("esker.formats.json.reader:read_page"),
)
