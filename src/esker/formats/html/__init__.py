"""The tables of a web page."""

import re

from esker.formats.options import TABLE_OPTIONS, TEXT_OPTIONS
from esker.formats.spec import FileStart, FormatSpec, Lazy

_PROLOGUE = r"(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*+"
_PAGE = r"<(?:!doctype html|html)"
_FRAGMENT = r"<(?:head|meta|body|style|link|script|table|div|center|font|form|h[1-6]|br|b|p)[\s/>].*<t[dh][\s>]"


def has_page_markup(start: FileStart) -> bool:
    """Whether it starts as a web page does, or as a piece of one that holds a table."""
    return bool(re.match(rf"{_PROLOGUE}(?:{_PAGE}|{_FRAGMENT})", start.text, re.IGNORECASE | re.DOTALL))


# It has no extension or content type: servers give those of a web page to any kind of file, and to their login pages.
HTML = FormatSpec(
    name="html",
    options=TEXT_OPTIONS | TABLE_OPTIONS | {"table"},
    record="text row",
    read=Lazy("esker.formats.html.reader:read"),
    grids=Lazy("esker.formats.html.reader:grids"),
)
