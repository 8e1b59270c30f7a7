import pytest

from esker.formats import text

CLEAN = 'town,depth\nMålø,12\n"Ré, Île de",7\n'
ROWS = [("Målø", "12"), ("Ré, Île de", "7")]
SAME = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-32": CLEAN.encode("utf-32"),
    "cp1252": CLEAN.encode("cp1252"),
    "titles": 'Harbours\n"Survey" of 2020, town by town\n\n' + CLEAN,
    "excel's hint": "sep=;\ntown;depth\nMålø;12\nRé, Île de;7\n",
    "pipes": "depth|town\n12|Målø\n7|Ré, Île de\n",
    "blank rows": CLEAN.replace("12\n", '12\n\n , \n,,,\n"",""\n') + "\n\n",
    "commas after rows": CLEAN.replace("12\n", "12,\n").replace("7\n", "7,,\n"),
    "commas after the header": CLEAN.replace("depth", "depth,,"),
    "spaces": 'town , depth\n\u00a0Målø ,\t12\n "Ré, Île de" , 7\n',
    "spelling": CLEAN.replace("town,depth", "T_O-W N,ＤEPTH"),
    "index column": ',town,depth\n0,Målø,12\n1,"Ré, Île de",7\n',
    "dos end of file": CLEAN + "\x1a",
}


@pytest.mark.parametrize("name", SAME)
def test_ordinary_files_give_the_same_cells(read, name):
    cells = read("town,depth", SAME[name])
    assert (cells.rows, cells.numbers, cells.bad) == (ROWS, [1, 2], [])
    assert len(read.said) == (name == "cp1252")


def test_short_and_long_rows_are_bad_and_keep_their_numbers(read):
    cells = read("a,b", 'a,b\n"1\n1",2\n\n3\n4,5,6\n7,8\n')
    assert (cells.rows, cells.numbers, cells.lines) == ([("1\n1", "2"), ("7", "8")], [1, 4], [2, 7])
    assert [(row.row, row.line, row.text) for row in cells.bad] == [(2, 5, "3"), (3, 6, "4,5,6")]
    assert cells.batches[0].record_count == 4


@pytest.mark.parametrize("options", [{}, {"comment_prefix": "#"}], ids=["fast", "exact"])
def test_a_quoted_nothing_is_a_null_in_a_table_of_one_column(read, options):
    cells = read("a", 'a\n""\n"x\ny"\n\n \n""\n' + "#\n" * len(options), **options)
    assert (cells.rows, cells.numbers, cells.lines) == ([(None,), ("x\ny",), (None,)], [1, 2, 3], [2, 3, 7])
    assert read("a", 'a,b\n""\n1,2\n', **options).rows == [("1",)]


@pytest.mark.parametrize("word", ["Ã©ÿ€€§§¶¶", "\x01\x02é\x03", "中国", "😀" * 50, "Ærø"])
def test_valid_utf_8_is_never_taken_for_anything_else(read, word):
    assert (read("a", f"a\n{word}\n").rows, read.said) == ([(word,)], [])


def test_a_guessed_encoding_shows_a_word_as_it_was_read(read):
    read("a", "a,b\n5 €,in Łódź now\n".encode("cp1250"))
    assert "'£ódŸ' [guessed_encoding]" in read.said[0]


def test_the_headers_of_files_joined_end_to_end_are_not_rows(read):
    cells = read("id,to", "id,to\n1,2\nid,to\n3,4\n\ufeffid,to\nid,5\n")
    assert (cells.rows, cells.numbers) == ([("1", "2"), ("3", "4"), ("id", "5")], [1, 2, 3])
    assert read("0,1", "0,1\n0,1\n").rows == [("0", "1")]
    assert read.said == ["in.csv repeats its header, which is not read as a row"]


def test_a_row_that_is_empty_only_in_the_columns_read_is_kept(read):
    assert read("a", "a,b\n,x\n,\n1,\n").rows == [(None,), ("1",)]


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ('a,b\n12" pipe,x"y"\n', {}, [('12" pipe', 'x"y"')]),
        ('a,b\n"x,y\n', {"quote": ""}, [('"x', "y")]),
        ("a,b\n'x,''y',2\n", {"quote": "'"}, [("x,'y", "2")]),
        ("a§b\n1§2\n", {"delimiter": "§"}, [("1", "2")]),
        ("a\tb\n1\t2\n", {"delimiter": "\\t"}, [("1", "2")]),
        ('# a,b\na,b\n# it"s\n"1\n#2",3\n', {"comment_prefix": "#"}, [("1\n#2", "3")]),
        ("a,b\n\na,b\n1,2\n", {"skip_lines": 2}, [("1", "2")]),
        ('a,b\n1,2\ntotal,3\n\n"Source": us\n\n', {"skip_footer": 2}, [("1", "2")]),
        ("1;2\n3;4\n", {"header_rows": 0, "column_names": ["a", "b"]}, [("1", "2"), ("3", "4")]),
        ("x,y,z\n1,2,3\n", {"column_names": ["b", "", "a"]}, [("3", "1")]),
        ("a,b\n 1 ,\n", {"trim": False}, [(" 1 ", None)]),
        ("a,b\nŁ,ż\n".encode("cp1250"), {"encoding": "cp1250"}, [("Ł", "ż")]),
        ("\ufeffa,b\né,2\n", {"encoding": "cp1252"}, [("é", "2")]),
        ("In tonnes\na,b\n1,2\n", {"expect_text": ["tonnes"]}, [("1", "2")]),
    ],
)
def test_options(read, content, options, rows):
    cells = read("a,b", content, **options)
    assert (cells.rows, cells.bad) == (rows, [])


def test_header_rows_are_joined_and_filled_from_the_left(read):
    cells = read(None, "Port,2023,,,2024\n,In,Out,,In\nOban,1,2,x,3\n", header_rows=2)
    assert cells.names == ("Port", "2023 In", "2023 Out", "2024 In")
    assert cells.rows == [("Oban", "1", "2", "3")]


def test_an_exact_name_wins_and_alternatives_go_in_order(read):
    assert read("ID,new|old,gone?", "id,ID,old\n1,2,3\n").rows == [("2", "3", None)]


@pytest.mark.parametrize(
    ("columns", "content", "options", "said"),
    [
        ("a,b", 'a,b\n1,2\n3,"x\n4,y\n', {}, ["line 3", "never closed"]),
        ("a,b", 'a,b\n1,"x\n2,y\n3,"z"\n', {}, ["line 2", "quote: ''"]),
        ("a,width", "Title\na,widht\n1,2\n", {}, ["no column 'width'", "did you mean 'widht'", "line 2"]),
        ("a", "x\n" * 100 + "a\n1\n", {}, ["no column 'a'", "skip_lines"]),
        ("a", "a,a\n1,2\n", {}, ["2 columns called 'a'", "column_names"]),
        ("unit_price", "Unit Price,UnitPrice\n1,2\n", {}, ["'Unit Price', 'UnitPrice'"]),
        ("a", "", {}, ["empty"]),
        ("a", "<!DOCTYPE html>\n<p>Sign in</p>", {}, ["web page"]),
        ("a", "a\né\n".encode() + b"x\n\xe9\n", {}, ["line 4", "line 2", "encoding"]),
        ("a", b"a\n\x81\n", {}, ["line 2", "encoding"]),
        ("a", b"a\nx\n\xe9", {"encoding": "utf-8"}, ["line 3", "not utf-8"]),
        ("a", "a\n1\n".encode("utf-16-le"), {}, ["encoding: utf-16-le"]),
        ("a", "In kg\na\n1\n", {"expect_text": "tonnes"}, ["'tonnes'", "expect_text"]),
        ("a", "x,y,z\n1,2,3\n", {"column_names": ["a", "b"]}, ["3 columns", "column_names has 2"]),
        ("a", "a,b,c\n1,2,3\n", {"extra_columns": "fail"}, ["'b', 'c'", "extra_columns"]),
    ],
)
def test_errors_name_the_place_and_the_remedy(read, columns, content, options, said):
    error = read.error(columns, content, **options)
    assert [part for part in said if part not in error] == []


@pytest.mark.parametrize(("first", "second", "line"), [("utf-8", "cp1252", 103), ("cp1252", "utf-8", 2)])
def test_mixed_encodings_are_found_across_blocks(read, monkeypatch, first, second, line):
    monkeypatch.setattr(text, "BLOCK_BYTES", 16)
    content = "a\né\n".encode(first) + b"x\r\n" * 100 + "é\n".encode(second)
    assert f"line {line} is not UTF-8" in read.error("a", content)


def test_without_names_the_delimiter_is_the_one_that_splits_evenly(read):
    cells = read(None, "\nItem;Price, net, EUR\nrope;1,5\nsail;20\n")
    assert (cells.names, cells.reader.opened[0].delimiter) == (("Item", "Price, net, EUR"), ";")


def test_a_query_s_names_find_the_header_and_lend_their_spelling(read):
    cells = read(None, "Ports\nPort Name;Depth\nOban;4\n", options={"hints": ("port_name", "total")})
    assert (cells.names, cells.rows) == (("port_name", "Depth"), [("Oban", "4")])


def test_reading_again_repeats_no_warning(read):
    cells = read("a", b"a,b\n\xe9,1\n", extra_columns="warn")
    assert [chunk.cells for chunk in cells.reader.chunks()] == [chunk.cells for chunk in cells.chunks]
    assert [("Windows-1252" in line, "'b'" in line) for line in read.said] == [(True, False), (False, True)]


def test_a_long_file_comes_in_even_chunks(read):
    cells = read("a", "a\n" + "1\n" * 400_000)
    assert [len(chunk) for chunk in cells.chunks] == [133_334, 133_334, 133_332]
    assert cells.chunks[-1].lines()[-1].as_py() == 400_001


@pytest.mark.parametrize(
    ("row", "options", "cells"),
    [
        (r'"say \"hi\", then",2', {}, ('say "hi", then', "2")),
        (r'"C:\\dir\\","a""b"', {}, ("C:\\dir\\", 'a"b')),
        (r"Ayr\, North,\N", {}, ("Ayr, North", r"\N")),
        (r'"Ayr\,,x""y', {"quote": ""}, ('"Ayr,', 'x""y')),
    ],
)
def test_an_escape_makes_a_quote_a_delimiter_or_itself_text(read, row, options, cells):
    assert read("a,b", f"a,b\n{row}\nx,y\n", escape="\\", **options).rows == [cells, ("x", "y")]


@pytest.mark.parametrize("comment", ["", "# a comment, which takes the exact reader\n"])
def test_short_rows_can_be_allowed_but_not_long_ones(read, comment):
    cells = read("a,c", f"a,b,c\n1,2,3\n{comment}4,5\n6\n7,8,9,0\n", allow_short_rows=True, comment_prefix="#")
    assert (cells.rows, [row.text for row in cells.bad]) == ([("1", "3"), ("4", None), ("6", None)], ["7,8,9,0"])


@pytest.mark.parametrize(
    ("file", "content", "key"),
    [
        ("in.csv", 'a,b\n"say \\"hi\\"",2\n', "escape: '\\'"),
        ("in.csv", "a,b\n1\n2,3\n", "allow_short_rows"),
        ("in.json", " \n", "allow_empty"),
    ],
)
def test_a_refusal_names_the_key_that_accepts_the_file(esker, file, content, key):
    source = {"url": str(esker.write(file, content))}
    esker.pipeline("t.x", schema_version="1.0.0", source=source, fields={"a": "string", "b": "string"})
    assert key in esker("run", "t.x", code=1).err
