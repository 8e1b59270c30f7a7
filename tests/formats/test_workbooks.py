"""xlsx, xls and ods give the same cells, whatever the file is called."""

import io
import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest
import xlwt
from harness.sources import workbook, zipped

NAMESPACES = {
    **{name: f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0" for name in ("office", "table", "text", "manifest")},
    "calcext": "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0",
}
XMLNS = " ".join(f'xmlns:{name}="{address}"' for name, address in NAMESPACES.items())


def ods_cell(shown="", kind="string", **attributes):
    """An attribute such as `office_date_value` is written as office:date-value."""
    attributes |= {"office_value_type": kind} if kind else {}
    written = " ".join(f'{key.replace("_", ":", 1).replace("_", "-")}="{value}"' for key, value in attributes.items())
    return f"<table:table-cell {written}>{shown and f'<text:p>{shown}</text:p>'}</table:table-cell>"


def ods(**sheets):
    """A row is a list of texts and cells, or its own XML."""

    def row(cells):
        xml = "".join(cell if cell.startswith("<") else ods_cell(cell, cell and "string") for cell in cells)
        return cells if isinstance(cells, str) else f"<table:table-row>{xml}</table:table-row>"

    tables = "".join(
        f'<table:table table:name="{name}">{"".join(map(row, rows))}</table:table>' for name, rows in sheets.items()
    )
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f"<manifest:manifest {XMLNS}/>")
        archive.writestr("content.xml", f"<office:document-content {XMLNS}>{body}</office:document-content>")
    return content.getvalue()


def saved(book):
    book.save(content := io.BytesIO())
    return content.getvalue()


def xls(**sheets):
    book = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for number, row in enumerate(rows):
            for column, value in enumerate(row):
                sheet.write(number, column, value)
    return saved(book)


WRITERS = {"xlsx": workbook, "xls": xls, "ods": ods}
SHEETS = {"Notes": [["About"]], "Data": [["", "Ports"], [], ["", "port", "n"], ["", "Målø", "8"], [], ["", "Ré", "7"]]}
ROWS = [("Målø", "8"), ("Ré", "7")]


@pytest.mark.parametrize("name", ["in.xlsx", "in.xls", "in.ods", "in.csv", "download"])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_workbook_is_known_by_its_content(read, kind, name):
    cells = read("port,n", WRITERS[kind](**SHEETS), name)
    assert (cells.rows, cells.numbers, cells.lines) == (ROWS, [1, 2], [4, 6])


@pytest.mark.parametrize("kind", WRITERS)
def test_the_options_of_a_sheet(read, kind):
    content = WRITERS[kind](**SHEETS)
    assert read("port,n", content, "in", format="xls", sheet="data", expect_text="About").rows == ROWS
    assert read("a", content, "in", sheet_number=2, skip_lines=2, column_names=["a", "b"]).rows == [("Målø",), ("Ré",)]
    assert "its sheets are 'Notes', 'Data'" in read.error("port", content, "in", sheet="Other")
    assert "cannot open" in read.error("port", content[: len(content) // 3], "in", format=kind)


@pytest.mark.parametrize("name", ["in.xls", "in.xlsx", "in.ods"])
@pytest.mark.parametrize(
    "content",
    [
        "Ports\nport\tn\nMålø\t8\nRé\t7\n".encode("utf-16"),
        "<meta charset=utf-8><table><tr><td>port<td>n<tr><td>Målø<td>8<tr><td>Ré<td>7</table>",
    ],
    ids=["tabs", "html"],
)
def test_text_under_the_name_of_a_workbook(read, content, name):
    assert read("port,n", content, name).rows == ROWS
    assert read("port,n", content, name, format="xls").rows == ROWS


def test_a_page_without_a_table_is_no_workbook(read):
    assert "not a workbook" in read.error("port,n", "<html><body>Sign in</body></html>", "in.xls", format="xls")


def test_what_was_read_under_these_names_is_read_as_before(read):
    assert read("a", "a:b\n1:2\n", "in.xls", delimiter=":").rows == [("1",)]
    assert read("td", "<table><tr><td>1</td></tr></table>", "in.xls", records="tr").rows == [("1",)]
    assert read("p", ods(A=[["x"]]), "in.ods", member="content.xml", records="table-cell").rows == [("x",)]


def test_an_xlsx_whose_parts_are_elsewhere(read):
    book = openpyxl.Workbook()
    for row in (["zip", "n"], [501, "#N/A"]):
        book.active.append(row)
    book.active["A2"].number_format = "00000"
    with zipfile.ZipFile(io.BytesIO(saved(book))) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for folder in ("", "book/"):
        moved = {name.replace("xl/", folder): data.replace(b"xl/", folder.encode()) for name, data in parts.items()}
        assert read("zip,n", zipped(moved), "in.xlsx").rows == [("00501", "#N/A")]


def test_xls_cells(read):
    book = xlwt.Workbook()
    sheet = book.add_sheet("A")
    formatted = [
        *[("v", "General"), (75, "General"), (0.1 + 0.2, "0%"), (True, "General"), (501, "00000")],
        *[(date(2024, 1, 31), "yyyy-mm-dd"), (datetime(2024, 1, 31, 8, 5), "d/m/yy h:mm"), (time(9, 30), "h:mm")],
        *[(1.5, "[h]:mm"), (60, "yyyy-mm-dd")],
    ]
    for row, (value, code) in enumerate(formatted):
        sheet.write(row, 1, value, xlwt.easyxf(num_format_str=code))
    sheet.row(10).set_cell_error(1, "#DIV/0!")
    sheet.write(0, 0, "area")
    sheet.write_merge(1, 2, 0, 0, "West")
    areas, values = zip(*read("area,v", saved(book), "in.xls").rows, strict=True)
    assert areas[:3] == ("West", "West", None)
    assert values == (
        *("75", "0.3", "true", "00501", "2024-01-31", "2024-01-31T08:05:00", "09:30:00", "36:00:00", "60", "#DIV/0!"),
    )


def test_ods_cells(read):
    noted = ods_cell("Oban").replace("<text:p>", "<office:annotation><text:p>a</text:p></office:annotation><text:p>")
    cells = {
        "0.05": ods_cell("5%", "percentage", office_value=0.05),
        "true": ods_cell("TRUE", "boolean", office_boolean_value="true"),
        "00501": ods_cell("00501", "float", office_value=501),
        "2024-01-31": ods_cell("31/01/24", "date", office_date_value="2024-01-31"),
        "2024-01-31T08:05:00": ods_cell("x", "date", office_date_value="2024-01-31T08:05:00"),
        "09:30:00": ods_cell("09:30", "time", office_time_value="PT09H30M00S"),
        "36:00:00": ods_cell("36:00", "time", office_time_value="PT36H00M00S"),
        "#DIV/0!": ods_cell("#DIV/0!", office_string_value="", calcext_value_type="error", table_formula="of:=1/0"),
        "3": ods_cell("3", "float", office_value=3, table_formula="of:=1+2"),
        "Oban": noted,
    }
    rows = read("v", ods(A=[["v"], *([cell] for cell in cells.values())]), "in.ods").rows
    assert (rows, read.said) == ([(text,) for text in cells], [])


def test_ods_merged_repeated_and_uncalculated_cells(read):
    twice = ods_cell("007", "float", office_value=7, table_number_columns_repeated=2)
    rows = [
        ["area", "n"],
        [ods_cell("West", table_number_rows_spanned=2), "1"],
        ["<table:covered-table-cell/>", ods_cell(kind=None, table_formula="of:=1+2")],
        f'<table:table-row table:number-rows-repeated="2">{twice}</table:table-row>',
        '<table:table-row table:number-rows-repeated="1048000"><table:table-cell/></table:table-row>',
    ]
    assert read("area,n", ods(A=rows), "in.ods").rows == [("West", "1"), ("West", "=1+2"), *[("007", "007")] * 2]
    assert "row 3 of the sheet 'A', under 'n' [uncalculated_formulas]" in read.said[0]


def test_an_ods_sheet_that_repeats_itself_past_the_limit_is_not_loaded(read):
    wide = ods_cell("x", table_number_columns_repeated=16000)
    content = ods(A=[f'<table:table-row table:number-rows-repeated="1000000">{wide}</table:table-row>'])
    assert "document_bytes" in read.error("x", content, "in.ods")
