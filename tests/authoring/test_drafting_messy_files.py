"""`new` on odd dialects, uneven rows, blocks of metadata, and files that differ from their first."""

import re

import pytest
import yaml
from harness.sources import workbook


def draft(esker, content, file="in.csv"):
    esker("new", "t.x", "--source", esker.write(file, content))
    return yaml.safe_load((esker.root / "pipelines/t.x/pipeline.yaml").read_text())


def refusal(esker, content):
    return esker("new", "t.x", "--source", esker.write("in.csv", content), code=1).err


ROWS = {
    "escaped quotes": ('k,t\n1,"a \\"b\\", c"\n2,"d"\n', [(1, 'a "b", c'), (2, "d")]),
    "escaped commas": ("t,n\nAyr\\, N,1\nUig\\, S,2\nOban,3\n", [("Ayr, N", 1), ("Uig, S", 2), ("Oban", 3)]),
    "backslashes as text": ('k,t\n1,"C:\\a\\"\n2,"D:\\"\n', [(1, "C:\\a\\"), (2, "D:\\")]),
    "stray quotes": (
        'k,t,u\n1,"a "b" c",x\n2,"12" pipe, long",y\n3,"Big" Joe,"z"\n4,"d\ne",w\n',
        [(1, 'a "b" c', "x"), (2, '12" pipe, long', "y"), (3, '"Big" Joe', "z"), (4, "d\ne", "w")],
    ),
    "a hash in comments and records": ("k,n\n#1,4\n# checked\n#2,5\n# end\n", [("#1", 4), ("#2", 5)]),
    "a short last row": ("k,n,t\na,1,x\nb,2,y\nc,3\n", [("a", 1, "x"), ("b", 2, "y"), ("c", 3, None)]),
    "a short row of words": ("name,t,u\na,x,\nb,y\nc,z,w\n", [("a", "x", None), ("b", "y", None), ("c", "z", "w")]),
    "a delimiter after each record": ("k,cost\n1,free,\n2,ask,\n", [(1, "free"), (2, "ask")]),
    "remarks after an empty column": (
        "name,n,,note,ok\na,4,,,1\nb,5,,left,1\nc,6,,,1\n,,,,0\n",
        [("a", 4, None, 1), ("b", 5, "left", 1), ("c", 6, None, 1), (None, None, None, 0)],
    ),
    "four decimals": (
        "t;a;b\n5;0.17;0.1\n10;0.8;0.32\n20;6.7989;2.2215\n25;7.5;3.5\n",
        [(5, 0.17, 0.1), (10, 0.8, 0.32), (20, 6.7989, 2.2215), (25, 7.5, 3.5)],
    ),
    "apostrophes": ("k,t\n1,'a, 5\" b'\n2,'c'\n", [(1, 'a, 5" b'), (2, "c")]),
    "spaces": ('k t u\n1 "a, b" x\n2 "c, d" y\n3  z\n', [(1, "a, b", "x"), (2, "c, d", "y"), (3, None, "z")]),
    "tabs without quoting": ('k\tt\n1\t"a" b\n2\t"c\n', [(1, '"a" b'), (2, '"c')]),
    "two colons": ("1::a|b\n2::c|d\n3::e\n", [(1, "a|b"), (2, "c|d"), (3, "e")]),
    "short rows": ("k,n,t\na,1,x\nb,2\nc,3\n", [("a", 1, "x"), ("b", 2, None), ("c", 3, None)]),
    "a short row of figures": (
        "a,b,t\n1,2,x\n3,4,y\n5,6\n7,8,z\n",
        [(1, 2, "x"), (3, 4, "y"), (5, 6, None), (7, 8, "z")],
    ),
    "one short row": ("k,n,t\na,1,x\nb,2\nc,3,y\n", [("a", 1, "x"), ("b", 2, None), ("c", 3, "y")]),
    "a name that starts with a line break": ('"\nk",n\na,1\nb,2\n', [("a", 1), ("b", 2)]),
    "a first record of missing values": ("NA,NA\n4,7\n5,8\n", [(None, None), (4, 7), (5, 8)]),
    "a first record that counts": ("a,b,c\n1,2,3\nAyr,5,6\n", [("1", 2, 3), ("Ayr", 5, 6)]),
    "dashes for units": ("k,n,m\n,-,-\na,4,1\nb,7,2\n", [("a", 4, 1), ("b", 7, 2)]),
    "a fence": ("```csv\nk,n\na,4\nb,7\n```\n", [("a", 4), ("b", 7)]),
    "a table on its side": (
        "Ports\nname,Ayr,Uig,Oban\nberths,4,7,2\nowner,Town,Trust,Crown\ndepth,4.5,3.25,6\nSource: log\n",
        [("Ayr", 4, "Town", 4.5), ("Uig", 7, "Trust", 3.25), ("Oban", 2, "Crown", 6)],
    ),
    "a table on its side whose last field is sparse": (
        "name,Ayr,Uig,Oban\nberths,4,7,2\nowner,Town,Trust,Crown\ndepth,4,3,6\ncranes,3,,\n",
        [("Ayr", 4, "Town", 4, 3), ("Uig", 7, "Trust", 3, None), ("Oban", 2, "Crown", 6, None)],
    ),
    "a remark after the last period": (
        "port,2023,2024,\nAyr,4,5,old\nUig,6,,new\n",
        [("Ayr", "old", "2023", 4), ("Ayr", "old", "2024", 5), ("Uig", "new", "2023", 6)],
    ),
    "padded figures beside codes": (
        "class,n\n004.67,000879.5\n010.9,-00012.25\n",
        [("004.67", 879.5), ("010.9", -12.25)],
    ),
    "a last period of another kind, with a footnote": (
        "port,2022 Actual,2023 Actual,2024 Plan (1)\nAyr,4,5,6\n",
        [("Ayr", "2022", "Actual", None, 4), ("Ayr", "2023", "Actual", None, 5), ("Ayr", "2024", "Plan", "(1)", 6)],
    ),
    "asterisks that touch figures, and a header that comes again": (
        "             Mean\nYear   Jan  Feb   All  Year\n2020    11   12    13  2020\n2021    21   22    23  2021\n"
        "Year   Jan  Feb   All  Year\n2022    31   32    33  2022\n2023    41*****  ****  2023\n"
        "2024    51   52    53  2024\nYear   Jan  Feb   All  Year\n"
        "\nAdd  14 to get the absolute\nas in  :  40 is then 54\n",
        [
            (2020, 11, 12, 13, 2020),
            (2021, 21, 22, 23, 2021),
            (2022, 31, 32, 33, 2022),
            (2023, 41, None, None, 2023),
            (2024, 51, 52, 53, 2024),
        ],
    ),
    "a title in a box": (
        "***********\n*** May 2004     ***\n***********\n\npier  day  tide\nAyr   1    4\nUig   2    5\nWick  3    6\n",
        [("Ayr", 1, 4), ("Uig", 2, 5), ("Wick", 3, 6)],
    ),
    "a word for most figures": (
        "k,n\na,ND\nb,ND\nc,1.5\nd,1.25\n",
        [("a", None, "ND"), ("b", None, "ND"), ("c", 1.5, None), ("d", 1.25, None)],
    ),
    "a range of years": (
        "2021 2023\n2021 1 2 3 4\n2022 5 6 7 8\n2023 9 8 7 6\n-99\n",
        [(2021, 1, 2, 3, 4), (2022, 5, 6, 7, 8), (2023, 9, 8, 7, 6)],
    ),
}


@pytest.mark.parametrize("name", ROWS)
def test_the_rows(esker, name):
    draft(esker, ROWS[name][0])
    assert esker.build() == ROWS[name][1]


DAYS = "2024-01-01,4,\n2024-01-02,.,shut\n2024-01-03,6,\n2024-01-04,7,\n"
NAMES = {
    "in a comment": ("# Tides\n# day,high,note\n" + DAYS, ["day", "high", "note"]),
    "with another delimiter": ("day;high;note\n" + DAYS, ["day", "high", "note"]),
    "with spaces": ("day high note\n" + DAYS, ["day", "high", "note"]),
    "but not a title": ("Tides by day\n" + DAYS, ["column_1", "column_2", "column_3"]),
    "above formats": ("port,high,note\n5s,4n,9s\nAyr,4,x\nUig,5,y\n", ["port", "high", "note"]),
    "above metadata": (",high,flag\nUnit,m,\nCategory,sea,\n" + DAYS, ["period", "high", "flag"]),
    "on a row of its own": (",high,note\nday,,\n" + DAYS, ["day", "high", "note"]),
    "under settings": ("Cube,tides\nPublishingDate,2024-03-01\n\nday,high,note\n" + DAYS, ["day", "high", "note"]),
}


@pytest.mark.parametrize("name", NAMES)
def test_the_header(esker, name):
    assert [field for field in draft(esker, NAMES[name][0])["fields"] if "_mark" not in field] == NAMES[name][1]


def test_a_header_does_not_reach_across_a_gap_to_metadata(esker):
    rows = [["Unit of measure", None, "Tonnes"], [], ["TIME", "2022", None, "2023"], ["PORT (Labels)"]]
    draft(esker, workbook(data=[*rows, ["Ayr", 1, "p", 2], ["Uig", 3, None, 4]]), "in.xlsx")
    esker("test", "t.x")
    esker("run", "t.x")
    assert esker.table()["value"].to_pylist() == [1, 2, 3, 4]
    assert esker.table().column_names[:4] == ["time", "year", "value", "flag"]
    assert esker.table()["flag"].to_pylist() == ["p", None, None, None]
    rows[2] = ["TIME", "2023", None, "2024"]
    esker.write("in.xlsx", workbook(data=[*rows, ["Ayr", 2, None, 5, "e"]]))
    assert esker.build() == [("Ayr", "2023", 2, None), ("Ayr", "2024", 5, "e")]


@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize("line", ["2024-01-09,,Ayr,4,1.5", "2024-01-09Ayr,4,1.5", "2024-01-09 Ayr 4 1.5"])
def test_a_damaged_record_is_no_note_and_is_not_shifted(esker, line, place):
    lines = [f"2024-01-0{day},Uig,{day},2.5" for day in range(1, 5)]
    lines.insert(place, line)
    assert f"line {place + 2} of in.csv" in refusal(esker, "\n".join(["day,port,n,depth", *lines, ""]))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("k,n\na,1\nb,2,x\nc,3\n", "has 3 cells, but the header has 2"),
        ("k,n,m\na,1,2\nb,3,4\nc,5", "allow_short_rows"),
        ("k,n,t\na,1,x\nb,2,y\nc,3", "allow_short_rows"),
        ("idport,price,note\n1,Ayr,2.5,x\n2,Uig,3.5,y\n", "'price' is over the wrong column"),
        ("k,portboat,url,note\n1,Ayr,Isla,http://a,\n2,Uig,Mona,http://b,\n", "'url' is over the wrong column"),
        ('k,n,t,u\na,1,x,y\nb,2"big, old",y\nc,3,x,y\nd,4,x,y\n', "line 3 of in.csv lacks a delimiter"),
        ("a,b,c,t\n1,2,3,x y\n4,5,6,x\n7,8,9,y\n2 4 6 big old boat\n", "line 5 of in.csv looks like a record"),
        (
            "pier  day  tide\nAyr   1    4\nUig        5\nWick  3    6\nOban  4    7\nLochinver 2 4\n",
            "line 6 of in.csv does not line up",
        ),
        ("Log\nWind rose\nIt fell\nCalm, then rain\nBoats left, all well\nAll in\nEnd of log\n", "like sentences"),
        (",k,n,m\na,1,2\nb,3,4\n", "the names after its empty one"),
        ('"k,n"\n"a,1"\n"b,2"\n', "is quoted whole"),
        ("remark\ngood\nbad\nSource: none\n", "row 4 may or may not be a record"),
        ("port,cod,ling\nAyr,5,2\nUig,6,3\n\n,10,20\nAyr,4,5\nUig,6,7\n", "has 2 tables"),
        ("port,cod,ling\nAyr,5,2\nUig,6,3\nTable 2\nnet,10,20\nAyr,4,5\nUig,6,7\n", "has 2 tables"),
        ("port,cod,ling\nAyr,5,2\nUig,6,3\n\nnet,10,20\nAyr,4.5,5.5\nUig,6.5,7.5\nWick,1.5,2.5\n", "has 2 tables"),
    ],
)
def test_refusals(esker, content, said):
    assert said in refusal(esker, content)


@pytest.mark.parametrize(("table", "last"), [(1, "Source: none"), (2, "bad")])
def test_the_end_of_a_list_is_chosen(esker, table, last):
    esker("new", "t.x", "--source", esker.write("in.csv", "remark\ngood\nbad\nSource: none\n"), "--table", str(table))
    assert esker.build()[-1] == (last,)


def test_numbers_that_may_be_dates_are_pointed_out(esker):
    said = esker("new", "t.x", "--source", esker.write("in.csv", "date,n\n45322,45001\n45323,45002\n")).text
    assert "date is drafted as a number" in said
    assert "n is drafted" not in said


def test_an_unnamed_count_is_no_key(esker):
    assert not esker.json("new", "t.x", "--source", esker.write("in.csv", "0.5,12\n1.5,40\n2.5,33\n"))["key"]


def test_a_later_gap_among_aligned_columns_moves_no_cell(esker):
    text = "year   jan   feb   mar\n2021    11    12    13\n2022    21    22    23\n2023    31    32\n"
    draft(esker, text, "in.txt")
    esker.write("in.txt", text + "2024    41          43\n")
    assert "feb" in esker("run", "t.x", code=1).err


def test_a_note_in_a_later_file_is_no_record(esker):
    esker.write("in/a.xlsx", workbook(data=[["port", "n"], ["Ayr", 1], ["Uig", 2]]))
    esker.write("in/b.xlsx", workbook(data=[["port", "n"], ["Oban", 3], ["Wick", 4], ["Source: the log"]]))
    esker("new", "t.x", "--source", "in/*.xlsx")
    assert esker.build() == [("Ayr", 1), ("Uig", 2), ("Oban", 3), ("Wick", 4)]


@pytest.mark.parametrize(("table", "fields"), [("1", ["x", "y", "column_3"]), ("2", ["column_1", "x", "y"])])
def test_the_names_of_a_short_header_are_placed_by_choice(esker, table, fields):
    file = esker.write("in.csv", "x,y\na,1,2\nb,3,4\n")
    assert list(esker.json("new", "t.x", "--source", file, "--table", table)["fields"]) == fields


def test_a_guessed_encoding_is_written_down_and_shown(esker):
    file = esker.write("in.csv", "name,n\nŁódź,1\nPłock,2\n".encode("cp1250"))
    said = esker("new", "t.x", "--source", file).err
    assert "read as Windows-1252, which gives '£ódŸ'; if that is misspelled, draft it again with --encoding" in said
    assert "encoding: cp1252" in (esker.root / "pipelines/t.x/pipeline.yaml").read_text()


@pytest.mark.parametrize("encoding", ["cp1250", "utf-16-le"])
def test_an_encoding_is_chosen(esker, encoding):
    esker(
        "new",
        "t.x",
        "--source",
        esker.write("in.csv", "name,n\nŁódź,1\nPłock,2\n".encode(encoding)),
        "--encoding",
        encoding,
    )
    assert esker.build() == [("Łódź", 1), ("Płock", 2)]


def test_utf_16_without_a_mark_is_refused_by_name(esker):
    assert re.search("encoding: utf-16-le.*--encoding", refusal(esker, "name,n\nOban,1\n".encode("utf-16-le")))


def test_a_draft_explains_where_its_data_ends_and_points_out_a_sentinel(esker):
    said = esker("new", "t.x", "--source", esker.write("in.csv", "year,n\n2023,-999\n2024,4\nSource: log\n")).text
    assert "if -999 stands for a missing value" in said
    assert re.search(
        r"\n    - \^\\D +# words in place of a date\n", (esker.root / "pipelines/t.x/pipeline.yaml").read_text()
    )
