"""Dates, datetimes and times of day from text."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import ParseContext, cast_all, lost, matches, per_distinct, without
from esker.fieldtypes.parsing.convert import parse_text_of
from esker.fieldtypes.parsing.date_spellings import readings, spelt_like
from esker.fieldtypes.parsing.full_width import narrow
from esker.fieldtypes.parsing.remedies import report_unreadable
from esker.support.sql import sql_text

_WALL, _INSTANT, _TIME = pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.time64("us")
_PARTS = (
    r"(?is)^(?P<day>.+?)(?:(?:T|,? +(?:at )?)(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,6})0*)?)?[ \x{202f}]?(?:(?P<half>[ap])\.?m\.?)? ?"
    r"(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?(?P<sign>[+-])(?P<zone_hours>[01]\d|2[0-3])(?::?(?P<zone_minutes>[0-5]\d))?)?)?$"
)
# Arrow's cast of a whole column reads an ISO time without minutes, so the patterns must too.
_HOUR_ALONE = r"^(\d{4}-\d\d-\d\d[T ]\d\d)($|[Z+-])"
_DIRECTIVES = {
    **dict.fromkeys("YG", r"\d{4}"),
    **dict.fromkeys("aAbBp", "[a-z]+"),
    "y": r"\d\d",
    "j": r"\d{1,3}",
    "f": r"\d{1,6}",
    "u": r"\d",
    "w": r"\d",
    "%": "%",
    "z": r"[+-]\d\d(?::?\d\d)?",
    "Z": r"(?:UTC|GMT|\w+/[\w/-]+)",
}
_INSTANT_RANGE = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
# The most digits before and after the point.
_UNIX = {"unix": (11, 6), "unix_ms": (14, 3)}
# Excel counts a 29 February 1900, which never was. A serial is a float, exact to about a millisecond.
_SERIAL, _SERIAL_TEXT = "replace(x, ',', '.')::DOUBLE", r"^\d{1,7}(?:[.,]\d+)?(?:e-\d\d?)?$"
_SERIAL_SQL = f"""CASE WHEN {_SERIAL} >= 61 THEN TIMESTAMP '1899-12-30' WHEN floor({_SERIAL}) BETWEEN 1 AND 59
    THEN TIMESTAMP '1899-12-31' END + to_microseconds(round({_SERIAL} * 86400000)::BIGINT * 1000)"""
_DAY_FRACTION_SQL = f"CASE WHEN {_SERIAL} < 1 THEN make_timestamp(round({_SERIAL} * 86400000)::BIGINT * 1000) END"


@dataclass(frozen=True)
class _Moments:
    """Wall-clock times, with the offset from UTC of those that state one."""

    wall: pa.Array
    offsets: pa.Array

    def take(self, indices: pa.Array) -> "_Moments":
        return _Moments(self.wall.take(indices), self.offsets.take(indices))

    def or_else(self, other: "_Moments") -> "_Moments":
        ours = self.wall.is_valid()
        return _Moments(pc.if_else(ours, self.wall, other.wall), pc.if_else(ours, self.offsets, other.offsets))


def parse_dates(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    if not _formats(field, context) and (dates := cast_all(texts, pa.date32())) is not None:
        return within_calendar(dates, texts, context)
    wall = _parse_moments(texts, field, context).wall
    dates = wall.cast(pa.date32())
    timed = pc.not_equal(dates.cast(_WALL), wall).fill_null(False)
    context.fault(timed, texts, "parse", "has a time of day", "use type: datetime, or cut the time off in an expr")
    return within_calendar(without(dates, timed), texts, context)


def parse_datetimes(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    if not _formats(field, context):
        if (instants := cast_all(texts, _INSTANT)) is not None:
            return within_calendar(instants, texts, context)
        if (wall := cast_all(texts, _WALL)) is not None:
            return within_calendar(_instants_of(wall, texts, field, context), texts, context)
    moments = _parse_moments(texts, field, context)
    stated = pc.subtract(moments.wall, moments.offsets).cast(_INSTANT)
    assumed = _instants_of(without(moments.wall, moments.offsets.is_valid()), texts, field, context)
    return within_calendar(pc.coalesce(stated, assumed), texts, context)


def parse_times(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    encoded = texts.dictionary_encode()
    distinct, formats = encoded.dictionary, _formats(field, context)
    # A time is read as one on a given day, without the offset that a datetime may have.
    clocks = pc.replace_substring_regex(distinct, r"(?i)^(\d\d?) ?([ap]\.?m\.?)$", r"\1:00 \2")
    moments = _free_form(pc.binary_join_element_wise("1970-01-01", clocks, "T"))[0]
    plain = without(moments.wall, pc.or_(moments.offsets.is_valid(), pc.invert(matches(clocks, r"^\d\d?:"))))
    wall = pc.coalesce(_by_formats(distinct, formats, context, _DAY_FRACTION_SQL).wall, plain)
    # Midnight of the next day, from a fraction that was rounded up, becomes 00:00.
    times = wall.cast(_TIME).take(encoded.indices)
    remedy = "add a date_format such as '%H%M', or excel for a fraction of a day; a time has no date or offset"
    report_unreadable(lost(texts, times), texts, field, context, "is not a time of day", remedy)
    return times


def cast_times(values: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    """Typed values as times. They go through their text unless all are exact and before 24:00."""
    times = cast_all(values, _TIME) if pa.types.is_time(values.type) else None
    if times is not None and not pc.greater_equal(times.cast(pa.int64()), 86_400 * 10**6).true_count:
        return times
    return parse_by_format(values, field, context)


def dates_in_format(texts: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    """The dates that are in ISO form or fit `date_format`, and null for other texts. Reports no faults."""
    encoded = texts.dictionary_encode()
    distinct = encoded.dictionary
    iso = _free_form(without(distinct, pc.invert(matches(distinct, r"^\d{4}-\d\d-\d\d"))))[0]
    wall = _by_formats(distinct, _formats(field, context), context).or_else(iso).wall
    dates = wall.cast(pa.date32())
    unfit = pc.or_(pc.not_equal(dates.cast(_WALL), wall), pc.greater(dates, date.max)).fill_null(False)
    return without(dates, pc.or_(unfit, pc.less(dates, date.min).fill_null(False))).take(encoded.indices)


def cast_timestamps(values: pa.Array, field: Field, context: ParseContext) -> pa.Array | None:
    """Timestamps of any unit and zone as instants, or None if one does not fit microseconds."""
    if (cast := cast_all(values, _INSTANT if values.type.tz else _WALL)) is None:
        return None
    return within_calendar(cast if values.type.tz else _instants_of(cast, values, field, context), values, context)


def parse_by_format(values: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    """Typed values through their text. A number can be a date only by its `date_format`, as with unix or %Y."""
    return parse_text_of(values, field, context, plain=pa.types.is_temporal(values.type))


def _formats(field: Field, context: ParseContext) -> tuple[str, ...]:
    return () if context.plain else tuple(map(narrow, field.date_format or ()))


def _parse_moments(texts: pa.Array, field: Field, context: ParseContext) -> _Moments:
    encoded = texts.dictionary_encode()
    if not (formats := _formats(field, context)):
        return _by_evidence(texts, encoded, field, context)
    moments = _by_formats(encoded.dictionary, formats, context).take(encoded.indices)
    moments = _with_own_dates(moments, texts, field, context)
    rule = f"does not fit date_format {' or '.join(formats)}"
    report_unreadable(lost(texts, moments.wall), texts, field, context, rule, "correct date_format, or list several")
    return moments


def within_calendar(values: pa.Array, shown: pa.Array, context: ParseContext) -> pa.Array:
    """Years beyond 1 to 9999 have no JSON form."""
    first, last = (date.min, date.max) if values.type == pa.date32() else _INSTANT_RANGE
    outside = pc.or_(pc.less(values, first), pc.greater(values, last)).fill_null(False)
    context.fault(outside, shown, "parse", "is outside the years 1 to 9999")
    return without(values, outside)


def _instants_of(wall: pa.Array, shown: pa.Array, field: Field, context: ParseContext) -> pa.Array:
    """Wall-clock times in the field's `assume_timezone`. A time that the clocks skipped or repeated is a fault."""
    if field.assume_timezone == "UTC" or wall.null_count == len(wall):
        return wall.cast(_INSTANT)
    zone = sql_text(field.assume_timezone)
    instant = f"timezone({zone}, x)"
    shifts = [f"timezone({zone}, {instant} + INTERVAL ({minutes}) MINUTE) = x" for minutes in (0, -60, -30, 30, 60)]
    single = f"CASE WHEN {shifts[0]} AND NOT ({' OR '.join(shifts[1:])}) THEN {instant} END"
    instants = context.engine.apply(single, wall).cast(_INSTANT)
    rule = f"does not exist, or occurs twice, in {field.assume_timezone}"
    remedy = f"to take the later one, use expr: raw.COLUMN::timestamp AT TIME ZONE {zone}"
    context.fault(lost(wall, instants), shown, "parse", rule, remedy)
    return instants


def _by_evidence(texts: pa.Array, encoded: pa.Array, field: Field, context: ParseContext) -> _Moments:
    day_first, month_first = (moments.take(encoded.indices) for moments in _free_form(encoded.dictionary))
    context.learn(lost(day_first.wall, month_first.wall), "day first")
    context.learn(lost(month_first.wall, day_first.wall), "month first")
    moments = day_first.or_else(month_first)
    unread = lost(texts, moments.wall)
    too_fine = pc.and_(unread, matches(without(texts, pc.invert(unread)), r":\d\d\.\d{7}"))
    remedy = "to cut it to microseconds, use expr: raw.COLUMN::timestamptz"
    context.fault(too_fine, texts, "parse", "is finer than a microsecond", remedy)
    remedy = "add a date_format such as '%d/%m/%y'; two-digit years always need one"
    report_unreadable(pc.and_not(unread, too_fine), texts, field, context, f"is not a {field.type}", remedy)

    doubtful = pc.not_equal(day_first.wall, month_first.wall).fill_null(False)
    if not doubtful.true_count:
        return moments
    by_day, by_month = context.proven(doubtful, "day first", "month first")
    for proven, order, form in ((by_day, "day", "%d/%m/%Y"), (by_month, "month", "%m/%d/%Y")):
        if proven.true_count:
            pin = spelt_like(form, texts.filter(proven)[0].as_py())
            context.note(f"other values prove that the {order} comes first; date_format: '{pin}' pins that")
    unproven = pc.and_not(doubtful, pc.or_(by_day, by_month))
    if unproven.true_count:
        example = texts.filter(unproven)[0].as_py()
        remedy = " or ".join(f"date_format: '{spelt_like(form, example)}'" for form in ("%d/%m/%Y", "%m/%d/%Y"))
        context.fault(unproven, texts, "doubt", "has two readings, and its column does not prove one", f"add {remedy}")
    return _Moments(without(pc.if_else(by_month, month_first.wall, moments.wall), unproven), moments.offsets)


def _free_form(texts: pa.Array) -> tuple[_Moments, _Moments]:
    """Each text read day first and month first. Only the distinct calendar dates pass through Python."""
    parts = pc.extract_regex(pc.replace_substring_regex(texts, _HOUR_ALONE, r"\1:00\2"), _PARTS)

    def part(name: str) -> pa.Array:
        return pc.struct_field(parts, name)

    def number(text: pa.Array) -> pa.Array:
        return pc.utf8_lpad(text, 1, "0").cast(pa.int64())

    hour, half = number(part("hour")), pc.utf8_lower(part("half"))
    twelve_hours = pc.not_equal(half, "")
    impossible = pc.if_else(twelve_hours, pc.or_(pc.equal(hour, 0), pc.greater(hour, 12)), pc.greater(hour, 23))
    hour = pc.if_else(pc.and_(twelve_hours, pc.equal(hour, 12)), 0, hour)
    hour = without(pc.if_else(pc.equal(half, "p"), pc.add(hour, 12), hour), impossible)
    seconds = pc.add(pc.multiply(pc.add(pc.multiply(hour, 60), number(part("minute"))), 60), number(part("second")))
    clock = pc.add(pc.multiply(seconds, 10**6), number(pc.utf8_rpad(part("fraction"), 6, "0"))).cast(pa.duration("us"))
    minutes = pc.add(pc.multiply(number(part("zone_hours")), 60), number(part("zone_minutes")))
    offsets = pc.multiply(minutes, pc.if_else(pc.equal(part("sign"), "-"), -60 * 10**6, 60 * 10**6))
    offsets = without(offsets, pc.equal(part("zone"), "")).cast(pa.duration("us"))

    def moments(order: int) -> _Moments:
        days = per_distinct(part("day"), lambda text: readings(text)[order], pa.date32())
        return _Moments(pc.add(days.cast(_WALL), clock), offsets)

    return moments(0), moments(1)


def _by_formats(
    texts: pa.Array, formats: tuple[str, ...], context: ParseContext, serial_sql: str = _SERIAL_SQL
) -> _Moments:
    moments = _Moments(pa.nulls(len(texts), _WALL), pa.nulls(len(texts), pa.duration("us")))
    for form in formats:
        if form in _UNIX:
            whole, fraction = _UNIX[form]
            cells, guard = texts, rf"^-?\d{{1,{whole}}}(?:\.\d{{1,{fraction}}}0*)?$"
            sql = f"make_timestamp((x::DECIMAL(30, {fraction}) * {10**fraction})::BIGINT)"
        elif form == "excel":
            cells, guard, sql = texts, f"(?i){_SERIAL_TEXT}", serial_sql
        else:
            cells = pc.replace_substring_regex(texts, "Z$", "+00:00") if "%z" in form else texts
            guard, sql = _strict_pattern(form), f"try_strptime(x, {sql_text(form)})::TIMESTAMP"
        wall = context.engine.apply(sql, without(cells, pc.invert(matches(cells, guard)))).cast(_WALL)
        in_utc = form in _UNIX or "%z" in form.lower()
        offsets = pa.repeat(pa.scalar(0 if in_utc else None, pa.duration("us")), len(texts))
        moments = moments.or_else(_Moments(wall, offsets))
    return moments


def _strict_pattern(form: str) -> str:
    """A regular expression for the texts that fit a format."""
    # DuckDB's strptime takes 24 for a %Y, `infinity` for anything, and 2024111 for %Y%m%d.
    pieces = re.findall(r"%-?.|\s+|.", form, re.DOTALL)
    numeric = [piece.startswith("%") and _DIRECTIVES.get(piece[-1], r"\d").startswith(r"\d") for piece in pieces]
    pattern = ""
    for position, piece in enumerate(pieces):
        if not piece.startswith("%"):
            pattern += r"\s+" if piece.isspace() else rf"\x{{{ord(piece):x}}}"
        elif piece[-1] in _DIRECTIVES:
            pattern += _DIRECTIVES[piece[-1]]
        else:
            crowded = any(numeric[max(position - 1, 0) : position] + numeric[position + 1 : position + 2])
            pattern += r"\d\d" if crowded and "-" not in piece else r"\d\d?"
    return f"(?i)^{pattern}$"


def _with_own_dates(moments: _Moments, texts: pa.Array, field: Field, context: ParseContext) -> _Moments:
    """A sheet's date cells and the values of `map` are ISO, whatever format the text cells have."""
    if not (unread := lost(texts, moments.wall)).true_count:
        return moments
    sheets = context.rows_where(lambda origin: origin.serial_dates)
    mapped = pc.is_in(texts, pa.array(list(field.map.values()), pa.string()))
    own = pc.and_(pc.and_(unread, pc.or_(sheets, mapped)), matches(texts, r"^\d{4}-\d\d-\d\d"))
    encoded = without(texts, pc.invert(own)).dictionary_encode()
    return moments.or_else(_free_form(encoded.dictionary)[0].take(encoded.indices))
