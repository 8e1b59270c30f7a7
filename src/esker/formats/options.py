"""The keys of a source that say how its files are read."""

import re
from typing import Annotated

from pydantic import AfterValidator, NonNegativeInt, PositiveInt

from esker.support.models import Text, Texts, Written, key, rule

# Sets of options that several formats take.
TEXT_OPTIONS = frozenset({"encoding", "expect_text", "trim"})
TABLE_OPTIONS = frozenset(
    {"skip_lines", "skip_footer", "header_rows", "column_names", "expect_text", "trim"}
    | {"data_from", "data_until", "transpose"}
)
# The `delimiter` that stands for runs of blanks.
WHITESPACE = "whitespace"


def _tab_for_its_name(delimiter: str) -> str:
    return "\t" if delimiter.lower() in ("tab", "\\t") else delimiter


def span_slice(span: str) -> slice:
    """The characters of a line that a span such as 1-4, 7 or 30- stands for."""
    if match := re.fullmatch(r"\s*([1-9][0-9]{0,8})\s*(-\s*([0-9]{0,9}))?\s*", span):
        first, last = int(match[1]), match[3] if match[2] else match[1]
        if not last or int(last) >= first:
            return slice(first - 1, int(last) if last else None)
    raise ValueError(f"{span!r} is not a span of characters counted from 1, such as 1-4, 7 or 30-")


Span = Annotated[Text, rule(span_slice, "a span")]


class ReadOptions(Written):
    """Each format's `FormatSpec.options` names those that apply to it."""

    encoding: Text | None = key("The text encoding, such as cp1252.")
    delimiter: Annotated[Text, AfterValidator(_tab_for_its_name)] | None = key("One character, tab, or whitespace.")
    column_spans: dict[str, Span] | None = key("Fixed-width text: each column's characters, from 1, such as 1-4.")
    quote: Text | None = key("The character around cells; '' for none.")
    escape: Text | None = key("The character, such as a backslash, that makes a quote or delimiter after it text.")
    allow_short_rows: bool = key("Let a CSV row leave out cells at its end, which are then empty.", False)
    allow_stray_quotes: bool = key("Let a CSV cell hold quotes that are neither doubled nor escaped.", False)
    comment_prefix: Text | None = key("Lines that start with this are dropped.")
    skip_lines: NonNegativeInt = key("Lines or sheet rows dropped before the header.", 0)
    skip_footer: NonNegativeInt = key("Non-blank rows dropped at the end.", 0)
    data_from: Text | None = key("A regular expression: the data starts at the first row whose first cell fits it.")
    data_until: Texts | None = key("Regular expressions: the data ends before a row whose first cell fits one.")
    transpose: bool = key("Turn rows into columns, before the header is sought.", False)
    header_rows: NonNegativeInt = key("Rows that make up the header; 0 needs column_names or column_spans.", 1)
    column_names: Texts | None = key("Names by position, replacing the header.")
    expect_text: Texts = key("Texts that the file must contain, such as a unit in its title.", ())
    sheet: Text | None = key("The sheet's name. Default: the first that holds the columns.")
    sheet_number: PositiveInt | None = key("The sheet's position, from 1.")
    table: Text | None = key("The id or position, from 1, of a web page's table or a JSON-stat dataset.")
    records: Text | None = key("JSON: the dotted path to the records. XML: the end of their element path.")
    total: Text | None = key("The path of the record count that a JSON reply announces.")
    trim: bool = key("Remove the whitespace around cells.", True)

    @property
    def is_aligned(self) -> bool:
        """Whether text is split by blanks or by position, and not by a character."""
        return bool(self.column_spans) or self.delimiter == WHITESPACE
