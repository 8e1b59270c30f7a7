"""`new` on tables as they are published: the rows that its draft gives, today and next month."""

import csv
import io
import json
import random
from dataclasses import dataclass, replace
from decimal import Decimal

import pytest
import yaml
from harness import declared
from harness.sources import workbook

PORTS = ["Oban", "Wick", "Fort William", "Ayr", "Uig", "St. Abbs", "Kyle of Lochalsh", "Leith", "Troon"]
TITLES = [
    ["Table 4. Landings by port, 2019 to 2024"],
    ["Harbour Board"],
    ["Last updated", "2025-03-01"],
    ["Coverage:", "All ports"],
    ["Figures marked p are provisional."],
]
NOTES = ["Source: harbour masters", "Note: rounded", "* estimated", "1) Without ferries", "Totals are not given"]


def draft(esker, content, *flags, file="in.csv"):
    esker("new", "t.x", "--source", esker.write(file, content), *flags)
    return yaml.safe_load((esker.root / "pipelines/t.x/pipeline.yaml").read_text())


@dataclass(frozen=True)
class Report:
    """A clean table, and how a publisher dresses it."""

    labels: list
    columns: list
    titles: list
    notes: list
    units: bool
    named: bool
    gap: bool
    kind: str

    @classmethod
    def drawn(cls, seed):
        draw = random.Random(seed)
        by_year, by_month = seed % 3 == 0, seed % 3 == 1
        return cls(
            labels=[f"2024M{month:02}" for month in range(1, 8)] if by_month else draw.sample(PORTS[:-1], 7),
            columns=["2021", "2022", "2023"] if by_year else ["Cod", "Hake", "Ling"],
            titles=draw.sample(TITLES, draw.randint(1, 4)),
            notes=draw.sample(NOTES, draw.randint(0, 3)),
            units=draw.random() < 0.5,
            named=draw.random() < 0.7,
            gap=draw.random() < 0.5,
            kind=draw.choice([",", ";", "\t", "xlsx"]),
        )

    def next_month(self, seed):
        """Another row, another year or two columns swapped, a title fewer, and other notes."""
        draw = random.Random(-seed)
        is_wide, is_monthly = self.columns[0].isdecimal(), self.labels[0][0].isdecimal()
        return replace(
            self,
            labels=[*self.labels, "2024M08"] if is_monthly else [PORTS[-1], *self.labels],
            columns=[*self.columns, "2024"] if is_wide else self.columns[::-1],
            titles=self.titles[1:],
            notes=draw.sample(NOTES, draw.randint(0, 4)),
        )

    def cell(self, label, column):
        """Its value and its text. Each column has a missing figure and a marked one."""
        value = random.Random(label + column).randint(10, 900) + 0.5
        place = sorted(self.labels, key=lambda other: other in (PORTS[-1], "2024M08")).index(label)
        return {1: (None, ".."), 4: (value, f"{value} p")}.get(place, (value, value))

    def content(self):
        rows = [
            *self.titles,
            *[[]] * self.gap,
            ["Item" if self.named else "", *self.columns],
            *[["", *["tonnes"] * len(self.columns)]] * self.units,
            *([label, *(self.cell(label, column)[1] for column in self.columns)] for label in self.labels),
            *[[]] * self.gap,
            *([note] for note in self.notes),
        ]
        if self.kind == "xlsx":
            return workbook(Landings=[[cell or None for cell in row] for row in rows])
        csv.writer(text := io.StringIO(), delimiter=self.kind).writerows(rows)
        return text.getvalue()

    @property
    def clean(self):
        return {
            (label.replace("2024M", "2024-"), column.lower()): self.cell(label, column)[0]
            for label in self.labels
            for column in self.columns
        }


def figures(table):
    """By label and column, whether the table is wide or long."""
    rows, label = table.to_pylist(), table.column_names[0]
    if "year" in table.column_names:
        found = [((row[label], row["year"]), row["value"]) for row in rows]
    else:
        found = [((row[label], name), row[name]) for row in rows for name in ("cod", "hake", "ling")]
    assert len(dict(found)) == len(found)
    return dict(found)


@pytest.mark.parametrize("seed", range(9))
def test_a_dressed_table_gives_its_clean_rows_today_and_next_month(esker, seed):
    report = Report.drawn(seed)
    file = "in.xlsx" if report.kind == "xlsx" else "in.csv"
    pipeline = draft(esker, report.content(), file=file)
    assert not pipeline["source"].keys() & {"skip_lines", "skip_footer", "column_names"}
    assert ("tonnes" in json.dumps(pipeline["fields"])) == report.units
    for month in (report, report.next_month(seed)):
        esker.write(file, month.content())
        esker("run", "t.x")
        assert figures(esker.table()) == month.clean


def test_it_prints_what_it_took_each_row_for_and_pushes_without_the_total(esker):
    file = esker.write("in.csv", "Calls\nport,n\n,number\nOban,8\nWick,7\nTotal,15\n\nSource: log\n")
    assert [line.split() for line in esker("new", "t.x", "--source", file).lines[2:-1] if line] == [
        ["row", "1", "titles", "Calls"],
        ["row", "2", "header", "port,", "n"],
        ["row", "3", "units", "number"],
        ["rows", "4-5", "data", "Oban,", "8"],
        ["row", "6", "total", "Total,", "15"],
        ["row", "8", "notes", "Source:", "log"],
        ["port", "n"],
        ["Oban", "8"],
        ["Wick", "7"],
    ]
    esker("push", "t.x")


TWO = "May\nport,n\nOban,4\nWick,7\n\nJune\nport,n\nOban,5\nWick,8\n"
FIXED = "Port            Ships   Depth\n-------------   -----   -----\nFort William       12     1.5\nWick                      2.5\n"  # noqa: E501
PAGE = "<table><tr><th rowspan=2>Port<th colspan=2>Ships<tr><th>In<th>Out<tr><td>Oban<td>1<td>(3)<tr><td>Wick<td>7<td>4"


@pytest.mark.parametrize(
    ("file", "content", "flags", "rows"),
    [
        ("in.csv", TWO, ["--table", "1"], [("Oban", 4), ("Wick", 7)]),
        ("in.csv", TWO, ["--table", "2"], [("Oban", 5), ("Wick", 8)]),
        ("in.csv", "a,b,,a,b\nx,1,,p,3\ny,2,,q,4\nz,3,,,\n", ["--table", "2"], [("p", 3), ("q", 4)]),
        ("in.csv", "port,2023,2024\nOban,1,2\n", ["--keep-wide"], [("Oban", 1, 2)]),
        ("in.csv", "port,2023 Q4,2024 Q1\nOban,1,2\n", [], [("Oban", "2023-Q4", 1), ("Oban", "2024-Q1", 2)]),
        ("in.csv", '"x","y"\n"a",1,2\n"b",3,4\n', [], [("a", 1, 2), ("b", 3, 4)]),
        ("in.csv", "k,n\nWest\nOban,8\nNorth\nWick,7\n", [], [("West", "Oban", 8), ("North", "Wick", 7)]),
        ("in.txt", FIXED, [], [("Fort William", 12, 1.5), ("Wick", None, 2.5)]),
        ("in.html", PAGE, [], [("Oban", 1, -3), ("Wick", 7, 4)]),
        ("in.json", '[["port","n"],["Oban","4"],["Wick","7"]]', [], [("Oban", 4), ("Wick", 7)]),
        ("in.json", '{"columns":["port","n"],"data":[["Oban",4]]}', [], [("Oban", 4)]),
        ("in.json", '[{"k":"a","n":4},{"k":"b","n":7},{"k":"Total","n":11}]', [], [("a", 4), ("b", 7)]),
    ],
    ids=lambda value: value if str(value).startswith("in.") else "",
)
def test_the_rows_of_a_draft(esker, file, content, flags, rows):
    draft(esker, content, *flags, file=file)
    assert esker.build() == rows


def test_the_types_of_columns(esker):
    columns = {
        "month": (["2023", "2024 JAN", "2024 FEB", "2024 MAR"], "period", "2023"),
        "season": (["2009-10", "2010-11", "2011-12", "2011-12"], "string", "2009-10"),
        "section": (["3.1", "3.10", "3.2", "4"], "string", "3.1"),
        "even": (["1.50", "2.25", "[c]", "…"], "decimal", Decimal("1.50")),
        "uneven": (["1.5", "2.25", "NaN", ":"], "number", 1.5),
        "cost": (['"£1,200"', "-£5", "£7", "£9"], "integer", 1200),
        "house_no": (["12", "12 b", "14", "16"], "string", "12"),
        "calls": (["shut", "5 p", "7", "9"], "integer", None),
    }
    lines = [columns, *zip(*(cells for cells, _, _ in columns.values()), strict=True)]
    file = esker.write("in.csv", "".join(",".join(line) + "\n" for line in lines))
    document = esker.json("new", "t.x", "--source", file)
    assert document["fields"] == {name: kind for name, (_, kind, _) in columns.items()} | {"calls_mark": "string"}
    assert esker.build()[0] == (*(first for _, _, first in columns.values()), "shut")


def test_a_measure_is_never_in_the_key(esker):
    assert "key" not in draft(esker, "port,ships\nOban,4\nOban,7\n")


def test_files_whose_rows_are_alike_get_a_column_from_their_names(esker):
    for town in ("oban", "wick"):
        esker.write(f"rain/daily_{town}.csv", "day,mm\n2024-01-01,4\n2024-01-02,7\n")
    assert esker.json("new", "t.x", "--source", "rain/*.csv")["key"] == ["file", "day"]
    esker("run", "t.x")
    assert [row[0] for row in declared(esker.table())] == ["oban", "oban", "wick", "wick"]


@pytest.mark.slow
def test_a_long_file_is_judged_by_its_ends_and_watched_in_between(esker, monkeypatch):
    monkeypatch.setattr("esker.formats.tabular.survey._SAMPLED_CELLS", 3000)
    body = "".join(f"{n},{n % 7},{n % 9}\n" for n in range(80_000))
    file = esker.write("in.csv", f"Log\nid,a,b\n{body}Source: gauges\n")
    assert esker.json("new", "t.x", "--source", file)["records"] == 80_000
    file = esker.write("two.csv", f"id,a,b\n{body}step,wind,tide\n{body}")
    assert "row 80002 looks like the header" in esker("new", "t.y", "--source", file, code=1).err
