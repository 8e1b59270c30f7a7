"""Delimited and fixed-width text."""

from esker.formats.options import TABLE_OPTIONS, TEXT_OPTIONS
from esker.formats.spec import FormatSpec, Lazy

_OWN_OPTIONS = {"delimiter", "quote", "escape", "comment_prefix", "column_spans"}
_LENIENCIES = {"allow_short_rows", "allow_stray_quotes"}

CSV = FormatSpec(
    name="csv",
    extensions=("csv", "tsv", "tab", "psv"),
    content_type=r"csv|(tab|comma)-separated",
    # Any text is a table of one column at least.
    sniff=lambda start: True,
    options=TEXT_OPTIONS | TABLE_OPTIONS | _OWN_OPTIONS | _LENIENCIES,
    record="text row",
    read=Lazy("esker.formats.csv.reader:read"),
    sample=Lazy("esker.formats.csv.survey:sample"),
    group=Lazy("esker.formats.csv.groups:group"),
)
