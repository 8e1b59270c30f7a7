import pytest
from harness.sources import workbook, zipped

from esker.authoring.new.survey import survey
from esker.sources.fetch.files import fetch
from esker.support.errors import EskerError

BODY = "Oban,12,1.5\nWick,7,2.5\nAyr,9,3.5\n"
TABLE = "port,ships,depth\n" + BODY


def surveyed(read, content, file="in.csv", **source):
    with read.esker.inside():
        reading = read.reading(None, content, file, **source)
        return survey(reading, read.events, next(fetch(reading, read.events)))


def roles(found):
    """A letter for each line: t titles, h header, u units, m metadata, d data, n notes, s headings and so on."""
    letters = {"headings": "s", "total": "Σ", "another table": "o"}
    by_line = {n: letters.get(run.role, run.role[0]) for run in found.account for n in range(run.first, run.last + 1)}
    return "".join(by_line.get(line, ".") for line in range(1, max(by_line) + 1))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (TABLE, "hddd"),
        ("port,2023,2024\n" + BODY, "hddd"),
        ("port,note\nOban,\nWick,\n", "hdd"),
        ("port\nOban\nWick\n", "hdd"),
        ("port,ships,depth\nMull,n/a,n/a\n" + BODY, "hdddd"),
        ("port,ships,depth\nMull,shut,shut\n" + BODY, "hdddd"),
        ("port,ships,depth\nMull,1950,2010\n" + BODY, "hdddd"),
        ("Harbours\n\n" + TABLE, "t.hddd"),
        ("Harbours,,\n,,\n" + TABLE, "t.hddd"),
        ('"Source","Survey",\n\n"Updated","2020-03-18",\n\n' + TABLE, "ttt.hddd"),
        ("Source,Survey\n\nport,ships\nOban,12\nWick,7\n", "t.hdd"),
        ("Column no.,,1,2\nland," + TABLE.replace("\n", "\nUK,").removesuffix("UK,"), "thddd"),
        ("Gauge,K2\nKeeper,Ann\nPoints,3\nStep,0.1\n\nt,v\n0.1,5\n0.2,6\n0.3,7\n", "tttt.hddd"),
        ("Tide, run 3, north pier\ns,h\n1,5,2\n2,6,3\n3,7,1\n", "thddd"),
        ("Name,Landings\nSeries,LND\nUnit,t\nRelease date,2024-02-01\nNotes,\n2022,5\n2023,6\n", "thummdd"),
        ("port,ships,depth\n,number,metres\n" + BODY, "huddd"),
        ("port,ships,depth\n(1),(2),(3)\n" + BODY, "hmddd"),
        ("Port,2023,,2024,\n,In,Out,In,Out\nOban,1,2,3,4\nWick,5,6,7,8\n", "hhdd"),
        ("Day,Came,Came\n,Ship,Flag\n2024-01-01,Isla,UK\n2024-01-02,Mona,IE\n", "hhdd"),
        ("size,400,410,420\n1,0.5,0.6,0.7\n2,0.1,0.2,0.3\n", "hdd"),
        (",0,1,2\n0,1.5,2,3\n1,4.5,5,6\n", "hdd"),
        (BODY, "ddd"),
        ("a,b,c\n1,2,3\n4,5,six\n", "hdd"),
        ("port,ships,depth\n1,2,3\n" + BODY, "hmddd"),
        ("x\n1.5\n2.5\n", "hdd"),
        ("port,missing\nOban,1\nWick,2\n", "hdd"),
        ("7,,,\n8,2,3,4\n9,5,6,7\n", "ddd"),
        ("1,2,3\n4,5,6\n7,8,9\n", "ddd"),
        ("ann@x.org,Ann\nbo@y.org,Bo\ncy@z.org,Cy\n", "ddd"),
        ("# Harbours\n" + TABLE + "# end\n", "chdddc"),
        ("# Harbours\n" + TABLE + "#1,2,3\n", "chdddd"),
        ("# port,ships,depth\n" + BODY, "hddd"),
        (TABLE + "\nSurvey, 2020\nAll rights reserved\n", "hddd.nn"),
        (TABLE + "Source: survey,,\n", "hdddn"),
        (TABLE + '\nSigns:\n..,not known\n\n1,"Counted in May."\n', "hddd.nnnn"),
        (TABLE + "Mull,3", "hdddd"),
        (TABLE + "Kyle of Lochalsh and Raasay,,\n", "hdddd"),
        (TABLE + "\nMull,3,0.5\nSource: survey\n", "hdddddn"),
        ("age,n\n1,5\n2,6\n3,7\nNot stated,2\n", "hdddd"),
        (TABLE + "All ports,28,7.5\n", "hdddΣ"),
        (TABLE + ",28,7.5\n", "hdddΣ"),
        (TABLE + "Total Marine,5,1.5\n", "hdddd"),
        (TABLE + TABLE, "hdddhddd"),
        ("name,town\nAnn,Oban\nBo,Wick\n\nCy,Ayr\nDi,Uig\n", "hddddd"),
        ("10.2015,11.1999\n10.3127,11.2456\n10.4,11.31\n", "ddd"),
        ("port,10.2015,11.2015\nOban,1.5,2\nWick,3,4.5\n", "hdd"),
        ("Depth,10,20,30\nOban,4,7,2\nWick,5,1,9\n", "hdd"),
        ("Oban,10,20,30\nWick,20,30,40\nUig,5,10,15\n", "ddd"),
        ("name,n\n*Al,4\nBo,5\n*Cy,\n", "hddd"),
        ("name,n\nAl*,4\nBo,5\n*Guess,\n", "hddn"),
        ("name,n\nAl,4\nBo,5\n*Provisional,\n", "hddn"),
        ("port,n\n#loc+name,#count\nOban,4\nWick,7\n", "hmdd"),
        ("Name,n,m\nUnits,kg,kg\n[0],x_n,x_m\nOban,4,1\nWick,7,2\n", "humdd"),
        ("Tides\n\n# port,ships,depth\n" + BODY, "t.hddd"),
        ("Survey\nzone,pier,\nWest,11,4\n,12,5\n,13,6\n", "thddd"),
        ("Libellé;Marée;Codes\nMise à jour;05/04/2022;\n2022-01;4.5;A\n2022-02;5.5;A\n", "hmdd"),
        ("id,label\ncod,Cod landed\nling,Ling landed\n\nday,cod,ling\n2024-01-01,1,2\n2024-01-02,3,4\n", "ttt.hdd"),
        ("a,b,c,d\n1,2,3,4\n5,6,7,8\n9,1,2,3\n\nb: wind (0 = N, 90 = E)\nc: tide\nSea Board, 2020\n", "hddd.nnn"),
        ("Serie,Marea,Viento\nUnidades,Metro,Metro\nENE 1999,3.2,1\nFEB 1999,3.1,2\nABR 1999,2.7,3\n", "huddd"),
        ("port,ships,depth\nMull,closed,not recorded\n" + BODY, "hdddd"),
        ("TIMESTAMP,RECORD,Tide\nTS,RN,Mtr\n,,Avg\n2024-01-01,1,4.5\n2024-01-02,2,5.5\n", "hmmdd"),
        ('port,n\n"{""id"":1}","{""id"":2}"\nOban,4\nWick,7\n', "hmdd"),
        ("| port | n |\n|---|---:|\n| Oban | 4 |\n| Wick | 7 |\n", "hcdd"),
        ("port,Ships,Late,\n,,Number,Percent\nOban,4,1,25.5\nWick,7,2,28.5\n", "hhdd"),
        ("lat,lon,zone\n56.4,-5.5,GMT\n\nhour,tide\n" + "1,4.5\n" * 21, "tt.h" + "d" * 21),
        ("a\tb\n16N\t1S\n2.5\t4\n3.5\t5\n", "hmdd"),
        ("Ann,Ayr,418-Y11-41\nBo,Uig,319-Z19-43\nCy,Wick,219-532-c3\n", "ddd"),
        (" Oban\n   56.41 -5.4 m\n" + " 2019  56  2 25  0  0.5  94.2 1\n" * 4, "ttdddd"),
        ("D1 N1   D2 N2\n2024-01-01   4\n2024-01-02   5  2024-01-09   7\n2024-01-03   6\n", "hddd"),
        ("Ann,Ayr,red\nBo,Uig,blue\nCy,Wick,red\n", "ddd"),
        ("who,Ferry,Bus\nAnn,Ferry,\nBo,,Tram\n", "hdd"),
        ("Col1,Col2\nA11,A12\nA21,A22\nA31,A32\n", "hddd"),
        ("series,month,n\n" + '"Ships, total",3,500\n' * 9, "h" + "d" * 9),
        ("town,n,m\nWest,,\nOban,8,1\nUig,2,2\nNorth,,\nWick,7,3\nThurso,1,1\n", "hsddsdd"),
    ],
)
def test_every_row_gets_its_role(read, content, expected):
    assert roles(surveyed(read, content)) == expected


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (TABLE, {}),
        (",n,n\n" + BODY, {}),
        ("# Harbours\n" + TABLE + "# end\n", {"comment_prefix": "#"}),
        (BODY, {"header_rows": 0, "column_names": ["column_1", "column_2", "column_3"]}),
        ("Port,2023,,2024,\n,In,Out,In,Out\nOban,1,2,3,4\nWick,5,6,7,8\n", {"header_rows": 2}),
        ("port;depth\nObän;1,5\nWick;2,5\n".encode("cp1252"), {"encoding": "cp1252", "delimiter": ";"}),
        ("depth\n1,5\n2,5\n", {"delimiter": ";"}),
        ("'port','n'\n'Oban, pier',1\n'Wick',2\n", {"quote": "'"}),
        ("port^n\nOban^1\nWick^2\n", {"delimiter": "^"}),
        ("name\nAnn Lee\nBo Ray\n", {}),
        ("at\n2024-01-01 10:00\n2024-01-02 11:00\n", {}),
        ("x y\n1 2.5\n2 3.5\n", {"delimiter": "whitespace"}),
        ("first last port boat\nAnn Lee Ayr Isla\nBo Ray Uig Mona\n", {"delimiter": "whitespace"}),
        ("port\tn m\tk\nAyr 1\t2\t\t3\nUig\t4\t5 6\n", {"delimiter": "whitespace"}),
        ('k\tt\n1\t"?" or, "so"\n2\thttp://x\n', {"delimiter": "\t", "quote": ""}),
        ("# a, b\n" * 400 + "k\tn, all\nx\t1\ny\t2\n", {"delimiter": "\t", "comment_prefix": "#"}),
        ("year,part,n\n2020,Q1,1\n,Q2,2\n2021,Q1,3\n,Q2,4\n", {"fill_down": ["year"]}),
    ],
)
def test_the_options_of_a_csv_file(read, content, options):
    assert surveyed(read, content).options == {"format": "csv", "delimiter": ","} | options


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("May\n" + TABLE + "\nJune\n" + TABLE, "has 2 tables"),
        (TABLE + "\nday,tide\n2024-01-01,4\n2024-01-02,5\n", "has 2 tables"),
        ("a,b,,a,b\nx,1,,p,3\ny,2,,q,4\nz,3,,,\n", "has 2 tables"),
        ("Oban,10,20,30\nWick,4,7,2\nUig,5,1,9\n", "row 1 may or may not be a record"),
        ("name,n\nAl,4\nBo,5\n*Cy,\n", "row 4 may or may not be a record"),
        ("dayport,ships,tons\n2024-01-01,Ayr,4,1.5\n2024-01-02,Uig,5,2.5\n", "a cell fewer than its records"),
        ("port,shipstons,crew\nAyr,4,1.5,7\nUig,5,2.5,8\n", "a cell fewer than its records"),
        ("AD,Andorra\nAL,Albania\nBE,Belgium\nBG,Bulgaria\n", "row 1 may or may not be a record"),
        ("name,town,town\n,Ayr,Oban\nBo,Uig,Mull\nCy,Wick,Ayr\n", "row 2 may or may not be a record"),
        ("9425,2018,0\n" + "1,5,12\n" * 20, "row 1 may or may not be a record"),
        ("day,n\n2023-12-31,9\n\ndate,ships\n" + "2024-01-01,4\n" * 21, "has 2 tables"),
        (TABLE + "\npier,owner\n" + "".join(f"Pier {n},Town\n" for n in range(21)), "has 2 tables"),
        ("port,kind,n\nAyr,a,4\nUig,b,5\nSee,,\n,the log,\n", "row 4 may or may not be a record"),
        ("Gauge,Oban\npier,rain\nJan,7\nFeb,8\nMar,9\n", "row 2 may or may not be a record"),
    ],
)
def test_several_readings_are_refused_and_listed(read, content, said):
    with pytest.raises(EskerError, match=f"(?s){said}.*--table 1 .*--table 2 "):
        surveyed(read, content)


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
    assert surveyed(read, content, file).options.get("records") == records
    assert read(None, file=file, records=records).rows


def test_sheets_that_only_introduce_the_data_are_passed_over(read):
    pairs = [["name", "text"], ["a", "b"]]
    content = workbook(Cover_sheet=pairs, Contents=pairs, Notes=pairs, T1=[["port", "ships"], ["Oban", 1]])
    assert surveyed(read, content, "in.xlsx").options["sheet"] == "T1"
    with pytest.raises(EskerError, match="'Index', 'T1'"):
        surveyed(read, workbook(Index=[["year", "n"], [2024, 101.5]], T1=pairs), "in.xlsx")
    with pytest.raises(EskerError, match="'Notes', 'T1'"):
        surveyed(read, workbook(Notes=pairs * 30, T1=[["port", "ships"], ["Oban", 1]]), "in.xlsx")


def test_a_workbook(read):
    content = workbook(About=[["Read me"]], Data=[["Harbours"], [], ["port", "ships"], ["Oban", 1], ["Wick", 2]])
    found = surveyed(read, content, "in.xlsx")
    assert (found.options["sheet"], roles(found)) == ("Data", "t.hdd")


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
    assert surveyed(read, content, file, **{option: "two"}).options["format"]
