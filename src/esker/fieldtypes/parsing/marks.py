"""Takes footnote marks, units and currency signs off the ends of cells. What is left is the value as it was written."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.parsing.context import matches, raw_bytes, without
from esker.fieldtypes.parsing.date_spellings import MONTH_NUMBERS
from esker.fieldtypes.parsing.full_width import narrow

_DASHES = "-−‐‑‒–—"
_BLANKS = r"[\s\pZ]"
# Beside a number these would be its sign or its point: the - of -5, the . of .5. "Rs." is safe.
_NOT_BEFORE = re.compile(rf".*[{_DASHES}]|(?:.*[\W\d])?[.,]")
_NOT_AFTER = re.compile(rf"[{_DASHES}]+|[.,]")
# A month's name and the Q of "Q1 2024" are fenced in, or the mark b would be taken off "Feb".
_FENCE = "\x01"
_CALENDAR_WORDS = rf"(?i)(^|\PL)({'|'.join(MONTH_NUMBERS)})(\PL|$)"
_LEADING_PART = r"(?i)\b([hkmqstw]\d\d?\D*\d{4})"


@dataclass(frozen=True)
class Unmarked:
    """Each cell's value, null if it is marks alone, and its marks, null if it has none."""

    values: pa.Array
    marks: pa.Array


def take_marks_off(texts: pa.Array, marks: Sequence[str], *, calendar: bool = False) -> Unmarked:
    """`calendar` says that the values are dates or periods, which have letters of their own."""
    content = raw_bytes(texts)
    present = sorted((mark for mark in map(narrow, marks) if mark.encode() in content), key=len, reverse=True)
    if not present:
        return Unmarked(texts, pa.nulls(len(texts), pa.string()))
    encoded = texts.dictionary_encode()
    values, found = _split(_fenced(encoded.dictionary) if calendar else encoded.dictionary, present)
    values = pc.replace_substring(values, _FENCE, "") if calendar else values
    return Unmarked(values.take(encoded.indices), found.take(encoded.indices))


def _fenced(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring_regex(texts, _CALENDAR_WORDS, rf"\1{_FENCE}\2{_FENCE}\3")
    return pc.replace_substring_regex(texts, _LEADING_PART, rf"{_FENCE}\1")


def _split(texts: pa.Array, marks: Sequence[str]) -> tuple[pa.Array, pa.Array]:
    # A digit of a mark such as "1/" needs a blank between it and the value.
    before = _any_of(
        _escaped(mark) + _BLANKS + ("+" if mark[-1].isdigit() else "*")
        for mark in marks
        if not _NOT_BEFORE.fullmatch(mark)
    )
    after = _any_of(
        _BLANKS + ("+" if re.match(r"[.,]?\d", mark) else "*") + _escaped(mark)
        for mark in marks
        if not _NOT_AFTER.fullmatch(mark)
    )
    after = f"(?:{after}(?:,?{after})*)?"
    # Marks may stand inside a sign or outside it: -$5, $-5, ($5), (5)b.
    pattern = (
        rf"(?s)^(?P<a>{before}*)(?P<open>[-+−(]?)(?P<b>{before}*)(?P<value>.+?)"
        rf"(?P<c>{after})(?P<close>[-−)]?)(?P<d>{after})$"
    )
    parts = pc.extract_regex(texts, pattern)

    def joined(names: Iterable[str], separator: str) -> pa.Array:
        return pc.binary_join_element_wise(*(pc.struct_field(parts, name) for name in names), separator)

    # The dot of "c.500" ends an abbreviation, and is no decimal point.
    abbreviated = pc.and_(matches(joined("ab", ""), r"\pL$"), matches(pc.struct_field(parts, "value"), "^[.,]"))
    values = pc.coalesce(without(joined(("open", "value", "close"), ""), abbreviated), texts)
    any_mark = "|".join(map(_escaped, marks))
    alone = matches(texts, rf"^(?:{any_mark})(?:,?{_BLANKS}*(?:{any_mark}))*$")
    found = pc.if_else(alone, texts, joined("abcd", " "))
    found = pc.utf8_trim_whitespace(pc.replace_substring_regex(found, f"{_BLANKS}+", " "))
    return without(values, alone), without(found, pc.equal(found, "").fill_null(False))


def _any_of(patterns: Iterable[str]) -> str:
    return f"(?:{'|'.join(patterns)})"


def _escaped(mark: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in mark)
