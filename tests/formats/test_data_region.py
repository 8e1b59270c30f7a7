"""`data_from`, `data_until`, columns by position and `transpose`, in CSV files and in sheets."""

import csv
import io
import random

import pytest
from harness.sources import workbook

from esker.formats import text

YEARS = {"data_from": r"^\d{4}$", "data_until": "^(Note|Total)"}


@pytest.fixture(params=["csv", "xlsx"])
def table(request, read):
    """Reads the same cells from either kind of file."""

    def reading(columns, content, failing=False, **source):
        if request.param == "xlsx":
            content = workbook(data=list(csv.reader(content.splitlines())))
        return (read.error if failing else read)(columns, content, f"in.{request.param}", **source)

    return reading


def test_the_data_lies_between_units_and_notes(table, read):
    content = "2024\nyear,n\n,tonnes\nBase year,1974\n(1),(2)\n2023,8\n\n2024,7\nNote: rounded\n1,See the annex\n"
    cells = table("year,n", content, **YEARS)
    assert (cells.rows, cells.numbers, cells.lines) == ([("2023", "8"), ("2024", "7")], [1, 2], [6, 8])
    assert (cells.bad, read.said) == ([], [])


def test_only_data_from_must_fit_a_row(table):
    assert table("n", "year,n\n2023,8\n", **YEARS).rows == [("8",)]
    error = table("n", "year,n\nFY23,8\n", failing=True, **YEARS)
    assert "no row's first cell fits data_from" in error
    assert "'FY23'" in error


def test_the_first_row_of_data_does_not_end_it(table):
    assert table("n", "k,n\nA,1\nB,2\nA,x\n", data_from="A", data_until="A").rows == [("1",), ("2",)]
    assert table("n", "k,n\nA,x\n", data_until="A").rows == []


@pytest.mark.parametrize("header_rows", [0, 1])
def test_column_names_need_no_header_above_data_from(table, read, header_rows):
    content = "Title,Prices,monthly\nReleased,18-02-2026\n2023,8\n2024,7\n"
    cells = table("year,n", content, column_names=["year", "n"], header_rows=header_rows, **YEARS)
    assert (cells.rows, read.said) == ([("2023", "8"), ("2024", "7")], [])


def test_the_nearest_header_names_the_columns(table, read):
    content = "port,a,b\nOban,1,2\n\nport,b,a\nWick,3,4\n"
    assert (table("a,b", content, data_from="Wick").rows, read.said) == ([("4", "3")], [])
    assert (table("a,b", content, data_until="^port$").rows, read.said) == ([("1", "2")], [])


def test_a_table_far_down_is_found(table):
    content = "year,x\n" + "1999,1\n" * 300 + "year,n\n2023,8\n"
    assert table("n", content, **YEARS).rows == [("8",)]


@pytest.mark.parametrize(
    ("rows", "option"),
    [
        ("2021 (p),5\n2022,1\n2023,2\n", "data_from"),
        (",tonnes\n2021 (p),5\n2022,1\n2023,2\n", "data_from"),
        ("2022,1\n2023,2\nNote: a break\n2024,9\n", "data_until"),
        ("2022,1\n2023,2\nTotal,3\n", None),
        ("2022,1\n2023,2\nNote\nyear,tonnes\n2024,9\n", None),
    ],
)
def test_dropping_a_record_is_a_doubt(table, read, rows, option):
    assert table("n", "year,n\n" + rows, **YEARS).rows == [("1",), ("2",)]
    assert [f"{option} drops line" in said and "[dropped_data]" in said for said in read.said] == [True] * bool(option)


@pytest.mark.parametrize(("figure", "doubts"), [(7, 0), (9, 1)])
def test_a_total_without_a_label_is_added_up(table, read, figure, doubts):
    table("n", f"port,n\nOban,1\nWick,2\nAyr,4\nScotland,{figure}\n", data_until="Scotland")
    assert len(read.said) == doubts


@pytest.mark.parametrize("block", [7, 16, 61, 2**20])
def test_the_region_does_not_depend_on_blocks(read, monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    body = "".join(f'{year};"a\nNote";{year}\n' for year in range(1500, 1900))
    cells = read("n", f'year;x;n\n"unit" t;;\n{body}"Note" 1: "open\nmore;words\n', **YEARS)
    assert (cells.rows, cells.lines) == ([(str(n),) for n in range(1500, 1900)], list(range(3, 803, 2)))
    assert (cells.bad, read.said) == ([], [])


def test_each_of_many_files_is_cut(read):
    for name in "ab":
        read.write(f"{name}.csv", "year,n\n,t\n2023,8\nNote,x\n")
    assert read("n", url="*.csv", **YEARS).rows == [("8",), ("8",)]


def test_a_column_without_a_name_is_read_by_position(table):
    assert table("#1,gold", "Prices\n,tin,gold\n2024,1,2\n,tin,gold\n2025,3,4\n").rows == [("2024", "2"), ("2025", "4")]
    assert table("#1,gold", ",gold,tin\n2024,2,1\n").rows == [("2024", "2")]
    assert table("#3,#2", "k,a,a\n1,2,3\n").rows == [("3", "2")]
    assert table("k,#3", "k,a\n1,2,3\n").rows == [("1", "3")]
    assert table("#1,name,value", ",2023\nOban,8\n", unpivot={"keep": "#1"}).rows == [("Oban", "2023", "8")]
    assert "that one is called 'tin'" in table("#1,gold", "tin,,gold\n1,2024,2\n", failing=True)


def test_transpose(table):
    content = "Ferries\nport,,Oban,Wick,Notes\n\nn,ships,8,7\nm,,1\n"
    cells = table("port,n,m", content, transpose=True, skip_lines=1, data_from=".", data_until="Notes")
    assert (cells.rows, cells.lines) == ([("Oban", "8", "1"), ("Wick", "7", None)], [3, 4])
    assert "does not hold" in table("n", content, failing=True, transpose=True, expect_text="Buses")


def test_transpose_finds_the_delimiter_and_refuses_broken_quotes(read):
    assert read("port,n", "Ferries, 2024\nport;Oban\nn;8\n", transpose=True).rows == [("Oban", "8")]
    assert read("port,n", "sep=;\nport;Oban\nn;8\n", transpose=True, data_from="Oban").rows == [("Oban", "8")]
    assert "broken quoting" in read.error("port,n", 'port,"Oban\nn,8\n', transpose=True)


def test_transpose_has_a_limit(table, read):
    read.limits(transposed_cells=5)
    assert "transposed_cells" in table("n", "port,Oban,Wick\nn,8,7\n", failing=True, transpose=True)


def test_a_record_without_a_label_is_data_under_the_table_and_units_above_it(table, read):
    assert table("n", "year,n,m\n,1000,1000\n2023,8,1\n,5,2\n", data_from=r"^\d", data_until="^$").rows == [("8",)]
    assert ["data_until drops line 4" in said for said in read.said] == [True]


def test_a_title_over_an_unnamed_column_is_no_header(table):
    assert table("#1,gold", ",Gold\n,tin,gold\n2024,1,2\n").rows == [("2024", "2")]


def test_a_dressed_table_gives_its_rows_back_whatever_the_blocks(read, monkeypatch):
    chance = random.Random(1)
    for _ in range(40):
        monkeypatch.setattr(text, "BLOCK_BYTES", chance.choice([5, 23, 200, 2**20]))
        rows = [(str(1900 + n), chance.choice(["a", "b\nNote", 'c "d"', None])) for n in range(chance.randint(1, 260))]
        titles, units, notes = (
            chance.sample(kind, chance.randint(0, 2))
            for kind in ([["Ferries"], [], ["2024"]], [["", "t"], [], ["Unit", "a\n1999"]], [[], ["1", "a\nb", "c"]])
        )
        end = [["Note: 1"], *notes] if notes else []
        dialect = {"delimiter": chance.choice(",;\t"), "lineterminator": chance.choice(["\n", "\r\n"])}
        csv.writer(content := io.StringIO(), **dialect).writerows([*titles, ["", "x"], *units, *rows, *end])
        cells = read("#1,x", content.getvalue().encode(), **YEARS)
        assert (cells.rows, cells.bad, read.said) == (rows, [], [])


def test_a_formula_with_no_result_is_doubted_under_transpose(read):
    read("n", workbook(data=[["port", "Oban"], ["m", 1], ["n", "=B2*2"]]), "in.xlsx", transpose=True)
    assert "[uncalculated_formulas]" in read.said[0]
