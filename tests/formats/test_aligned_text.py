import pytest

from esker.formats.csv import aligned

SPANS = {"port": "1-12", "kind": 13, "n": "14-"}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_cells_between_blanks(read, end, monkeypatch):
    monkeypatch.setattr(aligned, "_BLOCK_BYTES", 7)
    lines = ["Ports", " port \t n  note", "# a b", "Målø 1\xa0200", "", '"Fort William" 7 12"', "a b c d", "Ré"]
    cells = read("port,n,note", end.join(lines), "in.txt", delimiter="whitespace", comment_prefix="#")
    assert cells.rows == [("Målø", "1\xa0200", None), ("Fort William", "7", '12"'), ("Ré", None, None)]
    assert (cells.numbers, cells.lines, [row.line for row in cells.bad]) == ([1, 2, 4], [4, 6, 8], [7])


def test_a_title_that_has_the_names_is_not_the_header(read):
    content = "Rain by year\n\nyear sun rain\n2023 5 8\n2024 6 7\nRain this year too\n"
    assert read("year,rain", content, delimiter="whitespace", skip_footer=1).rows == [("2023", "8"), ("2024", "7")]


def test_spans_count_characters(read):
    body = "Målø        a 8\nFort Williamb1200\nRé\n"
    rows = [("Målø", "a", "8"), ("Fort William", "b", "1200"), ("Ré", None, None)]
    assert read("port,kind,n", body, column_spans=SPANS, header_rows=0).rows == rows
    assert read("port,kind,n", f"Ports\nName        K Count\n{body}", column_spans=SPANS, skip_lines=1).rows == rows
    assert not read.said


def test_a_first_record_is_not_silently_taken_for_the_header(read):
    read("n", "Oban        a 8\nWick        a 7\n", column_spans=SPANS)
    assert "[dropped_data]" in read.said[0]


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_gap_that_moves_cells_is_a_doubt(read, place):
    lines = ["2021    11    12", "2022   121     2"]
    read("year,a,b", "\n".join(["year a b", *lines, "2024    41"]), delimiter="whitespace")
    assert not read.said
    lines.insert(place, "2023          32")
    read("year,a,b", "\n".join(["year a b", *lines]), delimiter="whitespace")
    assert "[misaligned_row]" in read.said[0]


@pytest.mark.parametrize("line", ["2021 112.5", "2021 -12.5", "2021  12.55"])
def test_a_figure_that_outgrows_its_span_is_a_doubt(read, line):
    options = {"column_spans": {"century": "1-2", "rain": "7-10"}, "header_rows": 0}
    read("rain", "2020  12.5\n2021  13.5*\n", **options)
    assert not read.said
    read("rain", f"2020  12.5\n{line}\n", **options)
    assert "line 2 has a figure that runs over the edge of rain" in read.said[0]


def test_many_small_files(read):
    for name in "ab":
        read.write(f"{name}.txt", f"port n\n{name} 1,5\n")
    assert read("port,n", url="*.txt", delimiter="whitespace").rows == [("a", "1,5"), ("b", "1,5")]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        *[({"column_spans": {"a": span}}, "is not a span") for span in ("0-3", "4-2", "x")],
        ({"column_spans": {}}, "needs a column"),
        ({"column_spans": SPANS, "delimiter": ";"}, "does not go with column_spans"),
    ],
)
def test_wrong_spans(read, options, said):
    assert said in read.error("a", "a\n", **options)
