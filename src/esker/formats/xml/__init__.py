"""XML, with RSS and Atom."""

from esker.formats.options import TEXT_OPTIONS
from esker.formats.spec import FormatSpec, Lazy

XML = FormatSpec(
    name="xml",
    extensions=("xml", "rss", "atom"),
    content_type=r"(?<!xhtml)[/+]xml",
    sniff=lambda start: start.text.startswith("<"),
    options=TEXT_OPTIONS | {"records"},
    record="element",
    read=Lazy("esker.formats.xml.reader:read"),
    survey=Lazy("esker.formats.xml.survey:survey"),
    read_page=Lazy("esker.formats.xml.reader:read_page"),
)
