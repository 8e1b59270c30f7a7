import pytest

HEAD = "<tr><th>port<th>n"


def page(*tables):
    return "<!DOCTYPE html><title>Ports</title>" + "".join(f"<table>{rows}</table>" for rows in tables)


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (' 1&nbsp;200<sup class="reference"><a href="#note-1">[1]</a></sup>\n', "1 200"),
        ('12<a href="#n1"><sup>3</sup></a>4', "124"),
        ('12 <a href="#n1">[note 1]</a>', "12"),
        ('12<a href="#fn1" role="doc-noteref">1</a>', "12"),
        ('<a href="#oban">Oban</a> <a href="/x">[sic]</a> <a href="#r">7</a>', "Oban [sic] 7"),
        ("12<sup>1</sup> m<sup>2</sup>", "12¹ m²"),
        ('<span style="display: none">0012 !</span><span class="sortkey">9</span><i hidden>0</i>12', "12"),
        ("<style>a {}</style>Fort<br>William<!-- x --><script>1</script>, <b>U</b>K", "Fort William, UK"),
        ("<table><tr><td>a<td>b</table>", "a b"),
        ('<img src="x.png">', None),
    ],
)
def test_a_cell_is_the_text_that_a_reader_sees(read, cell, text):
    assert read("port,n", page(f"{HEAD}<tr><td>{cell}</td><td>8"), "in.html").rows == [(text, "8")]


def test_spans_are_filled_in_within_their_group_of_rows(read):
    body = "<tbody><tr><td rowspan=0>Oban<td rowspan=2>8<tr></tr><tr><td>7</tbody><tbody><tr><td colspan=2>n/a</tbody>"
    cells = read("port,n", page(f"<thead>{HEAD}</thead><tfoot><tr><td>Last<td>1</tfoot>{body}"), "in.html")
    assert cells.rows == [("Oban", "8"), ("Oban", "8"), ("Oban", "7"), ("n/a", "n/a"), ("Last", "1")]
    assert (cells.numbers, cells.lines) == ([1, 2, 3, 4, 5], [2, 3, 4, 5, 6])


def test_a_row_that_has_only_a_label_of_its_own(read):
    content = page(f"{HEAD}<tr><th colspan=2>West<tr><th>Oban<td rowspan=2>8<tr><th>Wick")
    rows = read("coast,port,n", content, "in.html", sections="coast").rows
    assert rows == [("West", "Oban", "8"), ("West", "Wick", "8")]


@pytest.mark.parametrize("tag", ["th", "td"])
def test_a_header_of_two_rows(read, tag):
    rows = "<tr><th rowspan=2>port<th colspan=2>2024<tr><th>In<th>Out".replace("th", tag) + "<tr><th>Oban<td>8<td>7"
    assert read(None, page(rows), "in.html", header_rows=2).names == ("port", "2024 In", "2024 Out")


def test_the_choice_of_table(read):
    nested = f"<tr><td>menu<td><table id=old><form>{HEAD}<tr><td>Oban<td>8</form></table>"
    content = page(nested, f"{HEAD}<tr><td>Wick<td>7")
    for options, row in [({}, "Oban"), ({"table": "old"}, "Oban"), ({"table": 2}, "Oban"), ({"table": 3}, "Wick")]:
        assert read("port", content, "in.html", **options).rows == [(row,)]
    assert "its tables are '1', 'old', '3'" in read.error("port", content, "in.html", table="new")
    assert "no column 'port'" in read.error("port", content, "in.html", table=1)


@pytest.mark.parametrize(
    ("meta", "encoding"),
    [
        ("", "utf-8"),
        ("", "utf-16"),
        ("<meta charset=iso-8859-1>", "utf-8"),
        ("<!--" + "x" * 2000 + '--><meta charset="cp1250">', "cp1250"),
        ('<meta http-equiv="Content-Type" content="text/html; charset=iso-8859-2">', "iso-8859-2"),
    ],
    ids=["undeclared", "marked", "wrong default", "late", "http-equiv"],
)
def test_encodings(read, meta, encoding):
    content = f"<html>{meta}<table>{HEAD}<tr><td>Łódź<td>8</table>".encode(encoding)
    assert (read("port", content, "in.html").rows, read.said) == ([("Łódź",)], [])


def test_a_page_is_a_table_only_where_something_says_so(read):
    content = page(f"{HEAD}<tr><td>Oban<td>8")
    assert "add format: html" in read.error("port", content, "download")
    assert read("port", content, "download", table=1).rows == [("Oban",)]
    assert read("port", "port\nOban\n", "in.html").rows == [("Oban",)]
    assert "with no table" in read.error("port", page(), "in.html")


def test_a_page_is_never_read_in_part(read):
    assert "cannot read the page" in read.error("port", page(f"{HEAD}<tr><td>{'<div>' * 3000}"), "in.html")
    assert "limits: {columns" in read.error("port", page(f"<tr>{'<td colspan=1000>' * 21}"), "in.html")
    read.limits(document_bytes=20)
    assert "document_bytes" in read.error("port", page(HEAD), "in.html")
