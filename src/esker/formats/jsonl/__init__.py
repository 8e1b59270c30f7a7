"""JSON Lines, and the records of a Python function, which are kept in that form."""

import re

from esker.formats.options import TEXT_OPTIONS
from esker.formats.spec import FileStart, FormatSpec, Lazy

_OBJECT_LINES = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")


def has_object_lines(start: FileStart) -> bool:
    """No JSON document starts with a whole object and then another."""
    return bool(_OBJECT_LINES.match(start.text)) and (line := start.text.splitlines()[0]).count("{") == line.count("}")


JSONL = FormatSpec(
    name="jsonl",
    extensions=("jsonl", "ndjson"),
    content_type=r"ndjson|jsonl|json-lines",
    sniff=has_object_lines,
    relabel=lambda start: "json" if re.match(r"\[\s*\{", start.text) else None,
    options=TEXT_OPTIONS | {"column_names"},
    record="object",
    native_numbers=True,
    may_be_empty=True,
    read=Lazy("esker.formats.jsonl.reader:read"),
)
PYTHON_RECORDS = FormatSpec(
    name="python",
    options=frozenset({"trim"}),
    record="object",
    native_numbers=True,
    may_be_empty=True,
    read=Lazy("esker.formats.jsonl.reader:read_without_lines"),
)
