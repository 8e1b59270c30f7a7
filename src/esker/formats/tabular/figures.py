"""What a cell looks like before it has a type: a number, a date, the label of a total, or other text."""

import re
from typing import Literal

CellKind = Literal["empty", "number", "date", "text"]

_TOTAL_WORDS = (
    r"(?:sub-?)?total(?:s|e|es|en|i|t)?|totaux|totaal|(?:zwischen|gesamt)?summe|sum|summa|suma|soma|(?:ins)?gesamt"
    r"|zusammen|ensemble|overall|i alt|razem|ogółem|celkem|yhteensä|toplam|итого|всего|合计|合計|总计|総計"
)
# The same pattern for Arrow and for Python, which spell "not a letter" differently.
TOTAL_PATTERN = rf"(?i)(?:^|\PL)(?:{_TOTAL_WORDS})(?:\PL|$)|^all(?-i:$| [a-z])"
_TOTAL = re.compile(TOTAL_PATTERN.replace(r"\PL", r"[\W\d_]"))
_LONGEST_LABEL = 60
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2})(?:[T ]\d[\d:.+\-Z APM]*)?|\d{4}[- ]?[QMW]\d\d?"
    rf"|\d{{4}}[-/]\d\d|Q\d[- ]\d{{4}}|(?:\d\d?[- ])?{_MONTH}[- ](?:\d\d?,? )?\d{{2,4}}|\d{{4}} {_MONTH}",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+−(]?[$€£¥]?\s?-?[.,]?\d[\d.,'\s:]*(?:[eE][-+]?\d+)?[%$€£]?\)?")


def kind_of(cell: str) -> CellKind:
    if not (cell := cell.strip()):
        return "empty"
    return "date" if _DATE.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def is_total_label(cell: str) -> bool:
    return len(cell) <= _LONGEST_LABEL and bool(_TOTAL.search(cell.strip()))
