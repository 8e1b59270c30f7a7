"""The functions that Esker adds to users' SQL."""

from esker.fieldtypes.parsing.period_spellings import STORED_PATTERN

# TRY() refuses the built-in error(), so a cast that always fails stands in for it.
ERROR_MACRO = "CREATE MACRO error(why) AS CASE WHEN ('error: ' || why)::BOOLEAN THEN NULL END"

_TEXT = "p::VARCHAR"
_YEAR, _NUMBER = f"({_TEXT})[1:4]::INTEGER", f"ltrim(({_TEXT})[6:], 'SQW')::INTEGER"


def _by_frequency(year: str, half: str, quarter: str, month: str, week: str) -> str:
    return f"""CASE
        WHEN p IS NULL THEN NULL
        WHEN NOT regexp_matches({_TEXT}, '{STORED_PATTERN}') THEN
            CASE WHEN ('error: ' || p || ' is not a stored period; use a field of type period')::BOOLEAN
            THEN NULL END
        ELSE CASE ({_TEXT})[6]
            WHEN '' THEN {year} WHEN 'S' THEN {half} WHEN 'Q' THEN {quarter} WHEN 'W' THEN {week} ELSE {month}
        END
    END"""


def _month(number: str) -> str:
    return f"make_date({_YEAR}, {number}, 1)"


# The fourth of January is always in ISO week 1.
_MONDAY = f"date_trunc('week', make_date({_YEAR}, 1, 4))::DATE + 7 * ({_NUMBER} - 1)"
_STARTS = [*(_month(number) for number in ("1", f"6 * {_NUMBER} - 5", f"3 * {_NUMBER} - 2", _NUMBER)), _MONDAY]
_ENDS = [
    *(f"last_day({_month(number)})" for number in ("12", f"6 * {_NUMBER}", f"3 * {_NUMBER}", _NUMBER)),
    f"{_MONDAY} + 6",
]

PERIOD_MACROS = f"""
    CREATE MACRO period_start(p) AS {_by_frequency(*_STARTS)};
    CREATE MACRO period_end(p) AS {_by_frequency(*_ENDS)};
    CREATE MACRO period_frequency(p) AS {_by_frequency("'year'", "'half'", "'quarter'", "'month'", "'week'")}
"""
