"""The targets by name, each with the texts that the fuzzer starts from."""

from collections.abc import Callable
from typing import NamedTuple

from fuzz import files, texts


class Target(NamedTuple):
    check: Callable[[str], None]
    longest: int
    seeds: list[str]


_ROWS = ['1,"a,b", é\r\n"q""q","two\nlines",\n\nshort\n1,2,3,4\n', "a\t\"b\"\n'c d' e\n", '""\n12" nail\n \n']
_DATES = ["2024-02-29", "2024-01-31T23:59:59.123456+05:30", "2024-01-31 10:00Z", "20240131", "13/1/2024 1:05 pm"]
_TABLES = [
    "Ports\nin tonnes\n\nport,2023,2024\n,t,t\nOban,1,2\nWick,3,4\nAyr,5,6\nTotal,9,12\n\n1) Source: a survey\n",
    "# note\n,North,,South,\nday,a,b,a,b\n2024-01-01,1,2,3,4\nInland\n2024-01-02,5,6,7,8\nday,a,b,a,b\n2024,1,1,1,1\n",
    "name,n,,code,share\nx,1,,A,5%\ny,2,,B,6%\nz,3,,C,..\n\nkey,meaning\nA,first kind\nB,second kind\n",
]

TARGETS = {
    "csv": Target(files.csv, 100, [f"{setting}{rows}" for setting in range(6) for rows in _ROWS]),
    "json": Target(
        files.json_stream,
        200,
        [r'[{"a": -1.50e+10, "b": [true, null, "\ud83d\ude00é\\"]}, -Infinity, 12345678901234567890.5]', '{"k": {}} '],
    ),
    "paths": Target(texts.paths, 80, ["a.b\na\tb\na.b\nA b\tc", "l[0].id\nx\ny/z\nl", "$.l.-1.*\n0\t1\n\nl"]),
    "references": Target(texts.references, 60, ["acme/t.x", "a-1/us.sec.co@^1.2", "acme/t.x@1.20.0+r7"]),
    "dates": Target(texts.dates, 48, [*_DATES, *(f"{text}0" for text in _DATES), "Mon, 3rd Sept. 2001", "1.2.2024"]),
    "periods": Target(texts.periods, 30, ["2024", "2024-Q1", "2020W53", "1st half of 1999", "Sept. 2024", "2024年1月"]),
    "tables": Target(files.tables, 400, _TABLES),
}
