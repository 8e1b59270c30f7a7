"""Reports texts that do not parse, each with the key that would accept it."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import MISSING_REMEDY, ParseContext, matches, without
from esker.fieldtypes.parsing.date_spellings import MONTH_NUMBERS

_MARK = r"[^\d\s.,+−-]"
_MONTH = f"(?:{'|'.join(MONTH_NUMBERS)})"
_PERIOD_PART = rf"(?:[hmqsw]\d\d?|{_MONTH})"
_PERIOD = rf"\d{{4}}[- ]?{_PERIOD_PART}|{_PERIOD_PART}[- ]?\d{{4}}|\d{{4}}-\d\d"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_DATE = rf"\d+[-/.]\d+[-/.]\d+|\d+[- ]{_MONTH}[- ]\d+|{_MONTH} \d+,? \d+"
_MARKS_REMEDY = "if the text beside the value is a footnote mark or a sign such as $, list it in marks"


def report_unreadable(
    where: pa.Array, texts: pa.Array, field: Field, context: ParseContext, rule: str, remedy: str
) -> None:
    """`remedy` is for the texts that have no likelier one."""
    for pattern, likely in _likely_remedies(field):
        if not where.true_count:
            return
        fits = matches(without(texts, pc.invert(where)), f"(?is)^(?:{pattern})$")
        context.fault(fits, texts, "parse", rule, likely)
        where = pc.and_not(where, fits)
    context.fault(where, texts, "parse", rule, remedy)


def _likely_remedies(field: Field) -> Iterator[tuple[str, str]]:
    """Patterns of whole texts, each with its remedy. The first that fits is taken."""
    options = type_of(field).spec.options
    # A text without digits is more likely a placeholder than a misspelling.
    yield r"\D*", MISSING_REMEDY + (", or add it to marks" if field.marks else "")
    if "negative" in options:
        yield r"\D*\([^\d-]*\d[\d.,' ]*\)\D*", "if it is a negative number, add negative: parentheses"
        yield r"[\d.,' ]+[-−]", "if it is a negative number, add negative: trailing"
    if "date_format" in options:
        needed = "date_format: excel" + (" and a frequency" if "frequency" in options else "")
        yield r"[1-7]\d{4}(?:[.,]\d+)?", f"if it is a spreadsheet's serial number, add {needed}"
    if "frequency" not in options:
        yield _PERIOD, "if it is a period, use type: period"
    elif field.frequency:
        yield (
            rf"(?:{_DATE}).*",
            f"only the first day of a {field.frequency} stands for it: check date_format, or use type: date",
        )
        yield rf"{_MONTH}\W*\d\d", "add a date_format such as '%b-%y'"
    else:
        yield rf"\d{{4}}\W?t?\d\d?|t?\d\d?\W\d{{4}}|(?:{_DATE}).*", "say which kind it is, as with frequency: month"
        yield rf"{_MONTH}\W*\d\d", "add frequency: month and a date_format such as '%b-%y'"
    if field.type != "time":
        yield _CLOCK, "if it is a time of day, use type: time"
    if "marks" in options:
        value = r"[-+−]?[\d.,' ]+" if "negative" in options else rf"{_DATE}|{_PERIOD}|\d{{4}}"
        yield rf"-?{_MARK}\D*(?:{value})\D*|(?:{value})\s*{_MARK}\D*", _MARKS_REMEDY
