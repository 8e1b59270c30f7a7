"""The fast readers must give what the exact ones give: values, row numbers, lines and errors."""

import json
import random
import re
import threading
from unittest import mock

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from harness.sources import Cells

from esker.formats import text
from esker.formats.csv import fast as csv_fast
from esker.formats.csv import groups as csv_runs
from esker.formats.csv import reader as csv_file
from esker.formats.json import reader as json_file
from esker.formats.jsonl import fast as json_fast
from esker.formats.jsonl import reader as json_lines
from esker.formats.tabular import header as header_search
from esker.sources.reader import open_source
from esker.support.errors import EskerError
from esker.support.events import SILENT

PLAIN_CELLS = [
    "",
    "1",
    "é",
    " x ",
    "\u00a0",
    '"a,b"',
    '"q""q"',
    '""',
    '"two\nlines"',
    '"cr\r\nlf"',
    '"\n\n"',
    "#",
    "\ufeff",
]
ODD_CELLS = ['5" nail', ' "padded" ', '"open', '"a"b', "\0", '"#\n#"']
SCALARS = ["1", "-0", "1.10", "1e3", "12345678901234567890", "true", "null", '""', '" x "', '"null"', '"é"', '"a, b"']
SCALARS += [r'"\u00e9\n"', r'"q\"\\"', r'"\",\"b\":"', '"}"', r'"\ud83d\ude00"', '":"']
ODD_VALUES = ['"a,"', '"a, "', "NaN", "01", "{}", "[[1]]", '{"z":1}', '[{"z":1}]', '"\t"', "[1]", "tru"]
ODD_VALUES += ["[1 2]", "[1,]", "[,1]", "[1:2]", '{"z"}', '{"z":1,}', "{1:2}", "[}", "[ ]", '{ "z" : [ 1 , {} ] }']
ODD_VALUES += ['[{"z":1,"z":2}]', '{"z":1,"z":1}', r'{"z":1,"\u007a":2}', r'{"\":":1}', '{"":1}', '{",":1}', "1.", "-"]
ODD_VALUES += ['"a,  "', '"a,   "', '"},{"', '"a\nb"', "1\n2", '"\x01"', r'"\u0000"', '"a\\\n"']
ODD_VALUES += ["[" * 6 + "]" * 6, '{"z":1"y":2}', '{"z":"y":2}', r'["\/"]', '"{"', '{"x":{"y":[]}}']


def outcome(reading):
    reader = open_source(reading, SILENT)
    try:
        cells = Cells(reader, list(reader.chunks()))
    except EskerError as error:
        return str(error)
    batches = [batch for chunk in cells.chunks for batch in chunk.batches.to_pylist()]
    counts, columns = zip(*((batch.record_count, set(batch.source_columns)) for batch in cells.batches), strict=True)
    return cells.rows, cells.numbers, cells.lines, cells.bad, (batches, counts, reader.opened), columns


def random_csv(chance, header=None, ragged=None):
    odd, ragged = chance.choice([0, 0, 0.02]), chance.choice([0, 0.2]) if ragged is None else ragged
    ends = chance.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]])
    usual = chance.choice([3, 3, 3, 4])
    lines = [header or chance.choice(["a,b,c", "a,b,c,"])]
    for _ in range(chance.randrange(40)):
        width = chance.randrange(6) if chance.random() < ragged else usual
        cells = [chance.choice(ODD_CELLS if chance.random() < odd else PLAIN_CELLS) for _ in range(width)]
        lines.append(",".join(cell if place < 3 or chance.random() < 0.05 else "" for place, cell in enumerate(cells)))
    return "".join(line + chance.choice(ends) for line in lines)[: chance.choice([None, -1])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ("a,b,c", {}),
        ("c", {"trim": False}),
        ("b,a", {"comment_prefix": "#", "skip_footer": 2}),
        ("a", {"quote": ""}),
        ("a,c", {"allow_short_rows": True}),
    ],
)
def test_csv(read, monkeypatch, columns, options):
    monkeypatch.setattr(csv_fast, "_TIDY_BYTES", 1)
    reading, chance = read.reading(columns, delimiter=",", **options), random.Random(columns)
    with mock.patch.object(csv_fast.Block, "parse", autospec=True, side_effect=csv_fast.Block.parse) as parse:
        for _ in range(120):
            read.write("in.csv", content := random_csv(chance))
            with mock.patch.object(csv_fast.Block, "is_plain", return_value=False):
                exact = outcome(reading)
            assert outcome(reading) == exact, repr(content)
            with (
                mock.patch.object(text, "BLOCK_BYTES", chance.randrange(8, 90)),
                mock.patch.object(header_search, "SEARCHED_LINES", 1),
            ):
                assert outcome(reading) == exact, repr(content)
    assert parse.call_count > 120


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"data_until": "^#"}, {"quote": "", "skip_footer": 1}])
def test_csv_blocks_parsed_ahead(read, monkeypatch, options):
    monkeypatch.setattr(csv_fast, "_TIDY_BYTES", 1)
    monkeypatch.setattr(text, "_LINES_PER_BLOCK", 1)
    monkeypatch.setattr(header_search, "SEARCHED_LINES", 1)
    reading, chance = read.reading("a,c", delimiter=",", encoding="utf-8", **options), random.Random(str(options))
    threads, parse = set(), csv_fast.Block.parse

    def watched(*arguments):
        threads.add(threading.current_thread().name.partition("_")[0])
        return parse(*arguments)

    monkeypatch.setattr(csv_fast.Block, "parse", watched)
    for _ in range(80):
        content = random_csv(chance).encode()
        read.write("in.csv", content := content + chance.choice([b"", b"", b"", b"\n1,\xff,3\n"]))
        monkeypatch.setattr(text, "BLOCK_BYTES", chance.randrange(8, 60))
        with mock.patch.object(pa, "cpu_count", return_value=1):
            alone = outcome(reading)
        with mock.patch.object(pa, "cpu_count", return_value=8):
            assert outcome(reading) == alone, repr(content)
    assert "esker-parsing" in threads


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "options"), [("c,a", {"skip_lines": 1}), ("a,value", {"unpivot": {"keep": ["a"]}})]
)
def test_small_files_parsed_together(read, columns, options):
    reading, chance = read.reading(columns, url="*.csv", **options), random.Random(columns)
    with mock.patch.object(
        csv_runs.JoinedFiles, "origins", autospec=True, side_effect=csv_runs.JoinedFiles.origins
    ) as origins:
        for _ in range(60):
            for number in range(3):
                read.write(f"{number}.csv", random_csv(chance, "Title\na,b,c\n", chance.choice([0, 0, 0.02])))
            with mock.patch.object(csv_runs, "_joined", return_value=None):
                apart = outcome(reading)
            assert outcome(reading) == apart
    assert origins.call_count > 5


def test_a_quote_does_not_run_on_into_the_next_file(read):
    read.write("1.csv", 'a\n"x\n')
    read.write("2.csv", 'a\ny"\n')
    assert "1.csv: broken quoting" in read.error("a", url="*.csv")


def test_a_tidy_block_has_nothing_to_trim():
    characters = pa.array([chr(code) for code in range(0x10000) if not 0xD800 <= code < 0xE000])
    trimmed = pc.equal(pc.utf8_trim_whitespace(characters), "")
    assert pc.match_substring_regex(characters, f"[{csv_fast._SPACES}]") == trimmed


def random_records(chance, indents=("  ",), broken=0.05):
    comma, colon = chance.choice([(",", ":"), (", ", ": "), (",", ": "), (" , ", " : ")])
    odd, keys = chance.choice([0, 0.02, 0.2]), chance.choice(["ab", "abnl", "abnl"])
    indent = chance.choice(["", "", *indents])

    def scalar():
        return chance.choice(ODD_VALUES if chance.random() < odd else SCALARS)

    def record(keys):
        members = (f'{indent}"{key}"{colon}{makers.get(key, scalar)()}' for key in keys)
        return "{" + comma.join(members) + indent[:1] + "}"

    makers = {
        "n": lambda: record("xy") if chance.random() < 0.9 else "null",
        "l": lambda: "[" + comma.join(chance.choice([scalar, makers["n"]])() for _ in range(chance.randrange(3))) + "]",
    }
    shapes = [chance.sample(keys, chance.randint(1, len(keys))) for _ in range(chance.randrange(1, 4))]
    lines = [record(chance.choice(shapes)) for _ in range(chance.randrange(1, 40))]
    return [
        chance.choice(["", "5", line[:-2], f" {line} ", record("aa")]) if chance.random() < broken else line
        for line in lines
    ]


def random_lines(chance):
    lines = random_records(chance)
    return chance.choice(["\n", "\r\n"]).join(lines)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "options"), [("a?,B?,n.x?,l?", {}), ("a?,n?,l?,l[1]?,l[-1].x?,b?", {"trim": False})]
)
def test_json_lines(read, columns, options):
    reading, chance = read.reading(columns, file="in.jsonl", **options), random.Random(columns)
    with mock.patch.object(json_fast, "_cut", side_effect=json_fast._cut) as cut:
        for _ in range(200):
            read.write("in.jsonl", content := random_lines(chance))
            exact = outcome(reading)
            with mock.patch.object(json_fast, "_FEWEST_LINES", 1):
                assert outcome(reading) == exact, content
                with mock.patch.object(json_lines, "PART_BYTES", 400):
                    assert outcome(reading)[:5] == exact[:5], content
    assert cut.call_count > 400


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "options", "nesting"),
    [("a?,B?,n.x?,l?", {}, 100), ("a?,n?,l?,l[-1].x?,b?", {"trim": False, "records": "*"}, 3)],
)
def test_json_array(read, monkeypatch, columns, options, nesting):
    monkeypatch.setattr(json_fast, "_FEWEST_LINES", 1)
    read.limits(nesting=nesting)
    reading, chance = read.reading(columns, file="in.json", **options), random.Random(columns)

    def comparable(result):
        """How much an error quotes depends on where a block ends."""
        return re.sub(r", near .*: ", ": ", result) if isinstance(result, str) else result[:5]

    with mock.patch.object(json_file, "typed_part", side_effect=json_file.typed_part) as fast_part:
        for _ in range(50):
            records = random_records(chance, ["\n  ", "\r\n\t"], chance.choice([0, 0, 0.05]))
            items = chance.choice([",", ",\n", " , "]).join(records)
            read.write("in.json", content := f"[{items}{chance.choice([']'] * 12 + [',]', ',', ']]', ''])}")
            exact = comparable(outcome(reading))
            with (
                mock.patch.object(json_file, "_FAST_BYTES", 1),
                mock.patch.object(json_file, "_BLOCK_BYTES", chance.choice([100, 400, 10_000])),
            ):
                assert comparable(outcome(reading)) == exact, content
    assert fast_part.call_count > 30


@pytest.mark.parametrize("indent", [None, 2])
def test_a_clean_array_needs_no_python_for_each_item(read, indent):
    content = json.dumps([{"a": n, "b": f'é "{n}"', "c": [{"z": 1}, {"z": n}]} for n in range(5000)], indent=indent)
    with mock.patch.object(json_file._Stream, "_value", autospec=True, side_effect=json_file._Stream._value) as value:
        assert read("a,b,c[1].z", content, "in.json").rows == [(f"{n}", f'é "{n}"', f"{n}") for n in range(5000)]
    assert value.call_count == 1


def test_half_a_surrogate_pair_is_refused(read):
    assert "half of a surrogate pair" in read.error("a", '{"a":"x\\n"}\n' * 99 + '{"a":"\\udc00"}', "in.jsonl")


def test_clean_files_need_no_python_for_each_row(read):
    sparse = [{key: [{"z": n}] for bit, key in enumerate("defghijk") if n >> bit & 1} for n in range(500)]
    lines = (json.dumps({"a": n, "b": {"c": [f"x{n}", "y"]}, **some}) for n, some in enumerate(sparse))
    with mock.patch.object(json_lines, "_parsed", side_effect=AssertionError):
        assert read("a,b.c,d[0].z", "\n".join(lines), "in.jsonl").rows[-1] == ("499", '["x499","y"]', "499")
    with mock.patch.object(csv_file, "rows_part", side_effect=AssertionError):
        content = "Title\r\na;b\r\n" + '"é;\r\n";12" nail\r\n' * 500 + "short\r\n"
        assert read("a,b", content.encode("cp1252")).bad[0].line == 1003
