"""Removes thousands marks and normalises decimal marks. An ambiguous number is a fault, never a guess."""

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import ParseContext, matches, raw_bytes, without
from esker.fieldtypes.parsing.remedies import report_unreadable

_GROUP_MARKS = {",": ",", ".": r"\.", " ": r"[ \x{a0}\x{202f}\x{2009}]", "'": "['’]"}
_ONE_DOT_THREE_DIGITS = r"^[+−-]?[1-9]\d{0,2}\.\d{3}$"
_NEGATIVES = {"parentheses": r"^\( *([\d.,].*?) *\)$", "trailing": r"^([\d.,].*?) ?[-−]$"}
_PIN = "add decimal_mark: '.' or decimal_mark: ',' (or a thousands_mark)"


def _number_pattern(decimal: str, thousands: str | None) -> str:
    groups = [pattern for mark, pattern in _GROUP_MARKS.items() if mark != decimal and thousands in (None, mark)]
    wholes = [r"\d+", *(rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+" for group in groups)]
    if "," in groups:
        wholes.append(r"[1-9]\d?(?:,\d\d)+,\d{3}")  # lakh and crore
    point = _GROUP_MARKS[decimal]
    return rf"^[+−-]?(?:(?:{'|'.join(wholes)})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d{{1,4}})?$"


def _pinned_mark(field: Field) -> str | None:
    return field.decimal_mark or {".": ",", ",": "."}.get(field.thousands_mark or "")


def _dot_is_doubtful(batch: int, context: ParseContext) -> bool:
    opened = context.opened[batch]
    if opened.delimiter == ";":
        return True
    # A format's own numbers have a dot, which cannot be told from a text cell with a thousands dot.
    return context.knows(batch, "comma", whole_file=not opened.native_numbers)


def reads_plainly(field: Field, context: ParseContext) -> bool:
    """Whether texts that are all plain numbers can be taken as they are, with nothing to learn from them."""
    if context.plain or _pinned_mark(field):
        return context.plain or _pinned_mark(field) == "."
    return not any(_dot_is_doubtful(b, context) or context.knows(b, "doubt") for b in context.present_batches)


def plain_numbers(texts: pa.Array, field: Field, context: ParseContext, *, whole: bool = False) -> pa.Array:
    """The texts as `-1234.5`, and null where one is no number or has two readings. `whole` expects integers."""
    if field.negative:
        texts = pc.replace_substring_regex(texts, _NEGATIVES[field.negative], r"-\1")
    pinned = "." if context.plain else _pinned_mark(field)
    dot = matches(texts, _number_pattern(".", field.thousands_mark))
    comma = matches(texts, _number_pattern(",", field.thousands_mark))
    if pinned == ".":
        as_dot, as_comma, doubtful = dot, pc.and_not(dot, dot), pc.and_not(dot, dot)
    elif pinned == ",":
        as_dot, as_comma, doubtful = _with_decimal_comma(texts, comma, field, context)
    else:
        as_dot, as_comma, doubtful = _by_evidence(texts, dot, comma, context, whole)
    readable = pc.or_(as_dot, as_comma)
    remedy = "check decimal_mark and thousands_mark; marks takes off units and signs such as $ and %"
    rule = "is not an integer" if whole else "is not a number"
    report_unreadable(pc.and_not(texts.is_valid(), pc.or_(readable, doubtful)), texts, field, context, rule, remedy)

    plain = without(texts, pc.invert(readable))
    content = raw_bytes(plain)
    for mark in (" ", "\xa0", "\u202f", "\u2009", "'", "’", "−"):
        if mark.encode() in content:
            plain = pc.replace_substring(plain, mark, "-" if mark == "−" else "")
    from_dot = pc.replace_substring(plain, ",", "") if b"," in content and as_dot.true_count else plain
    if not as_comma.true_count:
        return from_dot
    from_comma = pc.replace_substring(pc.replace_substring(plain, ".", "") if b"." in content else plain, ",", ".")
    return pc.if_else(as_comma, from_comma, from_dot)


def holds_any(texts: pa.Array, characters: bytes) -> bool:
    """A quick test on the raw bytes, which may also see text outside a slice."""
    content = raw_bytes(texts)
    return any(character in content for character in characters)


def _with_decimal_comma(texts: pa.Array, comma: pa.Array, field: Field, context: ParseContext) -> tuple[pa.Array, ...]:
    """Where a text has a decimal point, a decimal comma or two readings, given that the field says comma."""
    native = context.rows_where(lambda origin: origin.native_numbers)
    if field.thousands_mark == "." or not native.true_count:
        nothing = pc.and_not(comma, comma)
        return nothing, comma, nothing
    own_number = pc.and_(native, matches(texts, r"^-?\d+\.\d+(?:[eE][+-]?\d{1,4})?$"))
    doubtful = pc.and_(own_number, comma)
    remedy = "add thousands_mark: '.' if the dot marks thousands, or thousands_mark: '' if it is a decimal point"
    context.fault(doubtful, texts, "doubt", "has two readings", remedy)
    return pc.and_not(own_number, comma), pc.and_not(comma, own_number), doubtful


def _by_evidence(
    texts: pa.Array, dot: pa.Array, comma: pa.Array, context: ParseContext, whole: bool
) -> tuple[pa.Array, ...]:
    """Where a text has a decimal point, a decimal comma or two readings, judged by the other values."""
    only_dot, only_comma, both = pc.and_not(dot, comma), pc.and_not(comma, dot), pc.and_(dot, comma)
    context.learn(only_dot, "dot")
    context.learn(only_comma, "comma")
    context.learn(only_comma, "comma", whole_file=True)
    marked = matches(without(texts, pc.invert(both)), "[.,]")
    as_dot = pc.or_(only_dot, pc.and_not(both, marked))
    if not marked.true_count:
        return as_dot, only_comma, marked

    dotted = pc.and_(marked, matches(texts, _ONE_DOT_THREE_DIGITS))
    plain = pc.and_(dotted, context.rows_in(b for b in context.batches_of(dotted) if not _dot_is_doubtful(b, context)))
    doubtful = pc.and_not(marked, plain)
    context.learn(doubtful, "doubt")
    proven_dot, proven_comma = context.proven(doubtful, "dot", "comma")
    native = context.rows_where(lambda origin: origin.native_numbers)
    proven_comma = pc.and_not(proven_comma, pc.and_(dotted, native))
    for proven, mark in ((proven_dot, "."), (proven_comma, ",")):
        if proven.true_count:
            context.note(f"other values prove that '{mark}' is the decimal mark; decimal_mark: '{mark}' pins that")
    unproven = pc.and_not(doubtful, pc.or_(proven_dot, proven_comma))
    context.fault(unproven, texts, "doubt", "has two readings, and its column does not prove one", _PIN)

    taken_as_dot = pc.or_(plain, proven_dot)
    if whole:
        # Nobody writes the whole number 1 as 1.000 unless asked to; a thousand is likelier, but not proven.
        suspect = pc.and_(taken_as_dot, dotted)
        context.fault(suspect, texts, "parse", "is not an integer, unless the dot marks thousands", _PIN)
        taken_as_dot, unproven = pc.and_not(taken_as_dot, suspect), pc.or_(unproven, suspect)
    return pc.or_(as_dot, taken_as_dot), pc.or_(only_comma, proven_comma), unproven
