"""A small file that decodes to a great deal is read in chunks of bounded size, or refused by a limit."""

import io
import json
import re
import zipfile
from datetime import date
from unittest import mock

import openpyxl
import pytest
import xlsxwriter
import xlwt
from harness.sources import workbook, zipped

from esker.formats import parts
from esker.formats.csv import fast
from esker.formats.jsonstat import reader as jsonstat
from esker.formats.workbook import packed, xlsx_markup

BUDGET, LONG, COUNT = 20_000, "x" * 2_000, 200


def with_shared_texts(rows):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return content.getvalue()


def cube(**keys):
    categories = {"a": {"index": ["c"], "label": {"c": LONG}}, "n": {"index": list(map(str, range(COUNT)))}}
    dimensions = {name: {"category": category} for name, category in categories.items()}
    return json.dumps({"id": ["a", "n"], "size": [1, COUNT], "dimension": dimensions, "value": {}, **keys})


NAMES, ITEMS = ",".join(f"c{n}" for n in range(COUNT)), ";".join("1" * COUNT)
BELOW = f"a,b\n{LONG},1;2\n" + ",1;2\n" * (COUNT - 1)
REPEATS = {
    "shared text": ("a", with_shared_texts([["a"], *[[LONG]] * COUNT]), "in.xlsx", {}),
    "rowspan": ("a", f"<table><tr><td>a<tr><td rowspan=0>{LONG}{'<tr>' * (COUNT - 1)}</table>", "in.html", {}),
    "label": ("a.label", cube(), "in.json", {"format": "jsonstat"}),
    "status": ("status", cube(status=LONG), "in.json", {"format": "jsonstat"}),
    "attribute": ("../@a", f'<all a="{LONG}">{"<r><b/></r>" * COUNT}</all>', "in.xml", {}),
    "fill_down": ("a", BELOW, "in.csv", {"fill_down": ["a"]}),
    "sections": ("s", f"a,b\n{LONG},\n" + "1,2\n" * COUNT, "in.csv", {"sections": "s"}),
    "explode": ("a", f"a,b\n{LONG},{ITEMS}\n", "in.csv", {"explode": {"path": "b", "separator": ";"}}),
    "kept": ("a", f"a,{NAMES}\n{LONG},{ITEMS.replace(';', ',')}\n", "in.csv", {"unpivot": {"keep": ["a"]}}),
    "name": ("name", f"a,{LONG}\n" + "1,2\n" * COUNT, "in.csv", {"unpivot": {"keep": ["a"]}}),
    "filled, then moved": ("value", BELOW, "in.csv", {"fill_down": ["a"], "unpivot": {"keep": ["b"]}}),
}


@pytest.mark.parametrize(("column", "content", "file", "options"), REPEATS.values(), ids=REPEATS)
def test_a_repeated_text_comes_in_small_chunks(read, monkeypatch, column, content, file, options):
    for module, name in ((parts, "PART_BYTES"), (parts, "BATCH_BYTES"), (jsonstat, "BATCH_BYTES")):
        monkeypatch.setattr(module, name, BUDGET)
    monkeypatch.setattr("esker.sources.reader.evened", iter)
    cells = read(column, content, file, **options)
    assert cells.rows == [(LONG,)] * COUNT
    assert cells.numbers == sorted(cells.numbers)
    assert max(chunk.cells[0].nbytes for chunk in cells.chunks) < 2 * BUDGET


def test_a_bad_row_is_reported_once_when_its_part_is_cut(read, monkeypatch):
    monkeypatch.setattr(parts, "BATCH_BYTES", BUDGET)
    assert [row.line for row in read("a", BELOW + "short\n", fill_down=["a"]).bad] == [COUNT + 2]


def test_lines_are_worked_out_once_for_all_the_bad_rows_of_a_block(read):
    lines = mock.Mock(return_value=parts.integers(range(2, 53)))
    with mock.patch.object(fast.Block, "lines", return_value=lines):
        cells = read("a", "a,b\n1,2\n" + "1,2,3\n" * 50)
    assert [(row.row, row.line) for row in cells.bad] == [(n, n + 1) for n in range(2, 52)]
    assert lines.call_count == 1


@pytest.fixture
def packing():
    with mock.patch.object(xlsx_markup, "PackedSheet", side_effect=packed.PackedSheet) as spy:
        yield spy


@pytest.mark.parametrize(("stray", "line"), [("XFD4000", 4000), ("XFD100000", 100_000)])
def test_a_sheet_with_a_stray_cell_is_read(read, packing, stray, line):
    cells = read("k", workbook(S={"A1": "k", "A2": 1, stray: "x"}), "in.xlsx")
    assert (cells.rows, cells.lines) == ([("1",), (None,)], [2, line])
    assert packing.called


def test_a_sheet_that_repeats_a_shared_text_is_packed(read, monkeypatch, packing):
    monkeypatch.setattr(xlsx_markup, "_MOST_WASTED_BYTES", BUDGET)
    monkeypatch.setattr(xlsx_markup, "_BLOCK_BYTES", 300)
    rows = [["a"], [LONG], *([f"t{n}"] for n in range(COUNT))]
    assert len(read("a", with_shared_texts(rows), "in.xlsx").rows) == COUNT + 1
    assert not packing.called
    assert read("a", with_shared_texts(rows + [[LONG]] * COUNT), "in.xlsx").rows[-COUNT:] == [(LONG,)] * COUNT
    assert packing.called


def test_cells_that_do_not_say_where_they_are(read, packing):
    with zipfile.ZipFile(io.BytesIO(workbook(S=[["a", "b"], [1, "x"]]))) as book:
        content = zipped({name: re.sub(rb' r="\w+"', b"", book.read(name)) for name in book.namelist()})
    assert read("a,b", content, "in.xlsx").rows == [("1", "x")]
    assert packing.called


def test_a_packed_sheet_reads_like_any_other(read, monkeypatch):
    book = openpyxl.Workbook()
    for row in ([], [None, "a", "b", "c"], [None, "é <&>", date(2024, 2, 29), True], [None, None, "#N/A", 0.5]):
        book.active.append(row)
    book.active.append([None, " x ", "=1+1", 7])
    book.active.merge_cells("B3:B4")
    book.active["D5"].number_format = "000"
    book.save(content := io.BytesIO())
    plain = read("a,b,c", content.getvalue(), "in.xlsx")
    monkeypatch.setattr(xlsx_markup, "_CELL_WITHOUT_PLACE", re.compile(b""))
    monkeypatch.setattr(packed, "_PACKED_WIDTH", 4)
    cells = read("a,b,c", file="in.xlsx")
    assert cells.rows == plain.rows == [("é <&>", "2024-02-29", "true"), ("é <&>", "#N/A", "0.5"), ("x", "=1+1", "007")]
    assert cells.lines == plain.lines


def xls(*sheets):
    book = xlwt.Workbook()
    for number, cells in enumerate(sheets):
        sheet = book.add_sheet(str(number))
        for (row, column), value in {(0, 0): "a", **cells}.items():
            sheet.write(row, column, value)
    book.save(content := io.BytesIO())
    return content.getvalue()


def ods(row="", cell="", text="x"):
    names = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    template = '<table:table-row {}><table:table-cell {} office:value-type="string"><text:p>{}</text:p>'
    rows = (
        template.format(*each) + "</table:table-cell></table:table-row>" for each in (("", "", "a"), (row, cell, text))
    )
    table = f'<table:table table:name="S">{"".join(rows)}</table:table>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {names}>{table}</office:document-content>",
        }
    )


EXPANDING = {
    "xls, text": ("in.xls", xls({(row, 0): LONG for row in range(1, COUNT)})),
    "xls, a stray cell in another sheet": ("in.xls", xls({(1, 0): 1}, {(100, 255): 1})),
    "ods, rows": ("in.ods", ods(row=f'table:number-rows-repeated="{COUNT}"', text=LONG)),
    "ods, columns": ("in.ods", ods(cell='table:number-columns-repeated="5000"')),
    "ods, spaces": ("in.ods", ods(text='x<text:s text:c="200000"/>y')),
    "html": ("in.html", f"<table><tr><td>a<tr><td rowspan=0>1<td colspan=1000 rowspan=0>{'<tr>' * 9}</table>"),
}


@pytest.mark.parametrize(("file", "content"), EXPANDING.values(), ids=EXPANDING)
def test_expansion_is_limited(read, file, content):
    assert read("a", content, file).rows
    read.limits(expansion_bytes=100_000)
    assert "limits: {expansion_bytes" in read.error("a", content, file)


def test_a_row_that_spans_make_huge_is_refused(read):
    page = f"<table><tr><td>a<tr><td>1<td colspan=1000>{'x' * 100_000}</table>"
    assert "the size of row 2 is over the limit" in read.error("a", page, "in.html")
