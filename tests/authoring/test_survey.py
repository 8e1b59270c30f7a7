import pytest
from harness.sources import workbook, zipped

from esker.authoring.new.survey import survey
from esker.support.errors import EskerError

BODY = "Oban,12,1.5\nWick,7,2.5\nAyr,9,3.5\n"
TABLE = "port,ships,depth\n" + BODY


def surveyed(read, content, file="in.csv", **source):
    with read.esker.inside():
        return survey(read.reading(None, content, file, **source), read.events)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (TABLE, {}),
        ("port,2023,2024\n" + BODY, {}),
        ("port,note\nOban,\nWick,\n", {}),
        ("port\nOban\nWick\n", {}),
        ("a,b,c\n", {}),
        ("port,ships,depth\nMull,n/a,n/a\n" + BODY, {}),
        ("Harbours\n\n" + TABLE, {"skip_lines": 2}),
        ("Harbours,,\n,,\n" + TABLE, {"skip_lines": 2}),
        ('"Source","Survey",\n\n"Updated","2020-03-18",\n\n' + TABLE, {"skip_lines": 4}),
        ("Source,Survey\n\nport,ships\nOban,12\nWick,7\n", {"skip_lines": 2}),
        ("Column no.,,1,2\nland," + TABLE.replace("\n", "\nUK,").removesuffix("UK,"), {"skip_lines": 1}),
        ("# Harbours\n" + TABLE + "# end\n", {"skip_lines": 1, "comment_prefix": "#"}),
        ("# Harbours\n" + TABLE + "#1,2,3\n", {"skip_lines": 1}),
        (TABLE + "\nSurvey, 2020\nAll rights reserved\n", {"skip_footer": 2}),
        (TABLE + "Source: survey,,\n", {"skip_footer": 1}),
        (TABLE + "Mull,3", {}),
        (BODY, {"header_rows": 0, "column_names": ["column_1", "column_2", "column_3"]}),
        (",n,n\n" + BODY, {"column_names": ["column_1", "n", "n_2"]}),
        ("Port,2023,,2024,\n,In,Out,In,Out\nOban,1,2,3,4\nWick,5,6,7,8\n", {"header_rows": 2}),
        (
            "Häfen, 2020\nport;depth\nOban;1,5\nWick;2,5\n".encode("cp1252"),
            {"encoding": "cp1252", "delimiter": ";", "skip_lines": 1},
        ),
        ("depth\n1,5\n2,5\n", {"delimiter": ";"}),
    ],
)
def test_csv(read, content, options):
    assert surveyed(read, content) == {"format": "csv", "delimiter": ","} | options


@pytest.mark.parametrize(
    ("file", "content", "records"),
    [
        ("in.json", '[{"a": [{"b": 1}]}]', None),
        ("in.json", '{"0": {"a": 1}, "1": {"a": 2}}', None),
        ("in.json", '{"meta": {"n": 1}, "result": {"rows": [{"a": 1}]}}', "result.rows"),
        ("in.json", '{"data": {"x": {"a": 1}, "y": {"a": 2}}}', "data"),
        ("in.json", '[{"page": 1}, [{"a": 1}]]', "1"),
        ("in.xml", "<all><title/><r><a>1</a><t>x</t><t>y</t></r><r><a>2</a></r></all>", "r"),
        ("in.xml", "<all><r><a>1</a></r></all>", "r"),
        ("in.xml", "<all><C t='1'><C a='1'/><C a='2'/></C><C t='2'><C a='3'/></C></all>", "C/C"),
    ],
)
def test_the_path_of_the_records(read, file, content, records):
    assert surveyed(read, content, file).get("records") == records
    assert read(None, file=file, records=records).rows


def test_a_workbook(read):
    content = workbook(About=[["Read me"]], Data=[["Harbours"], [], ["port", "ships"], ["Oban", 1], ["Wick", 2]])
    assert surveyed(read, content, "in.xlsx") == {"format": "xlsx", "sheet": "Data", "skip_lines": 2}


@pytest.mark.parametrize(
    ("file", "content", "option"),
    [
        ("in.zip", zipped({"one": TABLE, "two": TABLE}), "member"),
        ("in.json", '{"one": [{"a": 1}], "two": [{"a": 1}]}', "records"),
        ("in.xml", "<all>" + "<one><a/></one><two><a/></two>" * 2 + "</all>", "records"),
        ("in.xlsx", workbook(one=[["a", "b"], [1, 2]], two=[["a", "b"], [1, 2]]), "sheet"),
    ],
    ids=["zip", "json", "xml", "xlsx"],
)
def test_a_real_choice_is_left_to_the_user(read, file, content, option):
    with pytest.raises(EskerError, match=f"(?s)'one', 'two'.*--{option}"):
        surveyed(read, content, file)
    assert surveyed(read, content, file, **{option: "two"})[option] == "two"
