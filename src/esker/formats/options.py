"""The keys of a source that say how its files are read."""

from typing import Annotated

from pydantic import AfterValidator, NonNegativeInt, PositiveInt

from esker.support.models import Text, Texts, Written, key

# Sets of options that several formats take.
TEXT_OPTIONS = frozenset({"encoding", "expect_text", "trim"})
TABLE_OPTIONS = frozenset({"skip_lines", "skip_footer", "header_rows", "column_names", "expect_text", "trim"})


def _tab_for_its_name(delimiter: str) -> str:
    return "\t" if delimiter.lower() in ("tab", "\\t") else delimiter


class ReadOptions(Written):
    """Each format's `FormatSpec.options` names those that apply to it."""

    encoding: Text | None = key("The text encoding, such as cp1252.")
    delimiter: Annotated[Text, AfterValidator(_tab_for_its_name)] | None = key("The character between cells, or tab.")
    quote: Text | None = key("The character around cells; '' for none.")
    comment_prefix: Text | None = key("Lines that start with this are dropped.")
    skip_lines: NonNegativeInt = key("Lines or sheet rows dropped before the header.", 0)
    skip_footer: NonNegativeInt = key("Non-blank rows dropped at the end.", 0)
    header_rows: NonNegativeInt = key("Rows that make up the header; 0 needs column_names.", 1)
    column_names: Texts | None = key("Names by position, replacing the header.")
    expect_text: Texts = key("Texts that the file must contain, such as a unit in its title.", ())
    sheet: Text | None = key("The sheet's name. Default: the first that holds the columns.")
    sheet_number: PositiveInt | None = key("The sheet's position, from 1.")
    records: Text | None = key("JSON: the dotted path to the records. XML: the end of their element path.")
    total: Text | None = key("The path of the record count that a JSON reply announces.")
    trim: bool = key("Remove the whitespace around cells.", True)
