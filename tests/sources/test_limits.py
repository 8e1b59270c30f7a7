"""Each limit refuses what is above it, names its key, and lets through what is below."""

import gzip
import json

import pytest
from harness.sources import workbook, zipped
from openpyxl.utils import get_column_letter

from esker.formats import text
from esker.formats.json import reader as json_file
from esker.formats.xml import reader as xml_file


def nested_json(depth):
    return '{"a":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


def nested_xml(depth):
    return "<all><r>" + "<a>" * (depth - 2) + "x" + "</a>" * (depth - 2) + "</r></all>"


def wide(count):
    return ["a", *(f"c{n}" for n in range(count - 1))]


def layered(count):
    return gzip.compress(layered(count - 1)) if count else b"a\n1\n"


CASES = [
    ("cell_bytes", 100, "in.csv", lambda n: f"a\n{'x' * n}\n"),
    ("cell_bytes", 100, "in.json", lambda n: json.dumps([{"a": "x" * n}])),
    ("cell_bytes", 100, "in.jsonl", lambda n: json.dumps({"a": "x" * n})),
    ("cell_bytes", 100, "in.xml", lambda n: f"<all><r><a>{'x' * n}</a></r></all>"),
    ("cell_bytes", 100, "in.xlsx", lambda n: workbook(S=[["a"], ["x" * n]])),
    ("columns", None, "in.csv", lambda n: (",".join(wide(n)) + "\n") * 2),
    ("columns", None, "in.json", lambda n: json.dumps([dict.fromkeys(wide(n), 1)])),
    ("nesting", None, "in.json", lambda n: f"[{nested_json(n - 1)}]"),
    ("nesting", None, "in.jsonl", nested_json),
    ("nesting", None, "in.xml", nested_xml),
    ("nesting", 1200, "in.jsonl", nested_json),
    ("document_bytes", 100, "in.json", lambda n: '{"k": {"a": 1}}'.ljust(n)),
    ("compression_layers", None, "in.csv", layered),
    ("archive_members", 5, "in.zip", lambda n: zipped({"a.csv": "a\n1\n"} | {f"{i}/": "" for i in range(n - 1)})),
]
DEFAULTS = {"columns": 20_000, "nesting": 256, "compression_layers": 2}


@pytest.mark.parametrize(("key", "limit", "file", "make"), CASES)
def test_at_and_past_a_limit(read, key, limit, file, make):
    if limit:
        read.limits(**{key: limit})
    limit = limit or DEFAULTS[key]
    assert len(read("a", make(limit), file).rows) == 1
    assert f"limits: {{{key}: " in read.error("a", make(limit + 1), file)


@pytest.mark.parametrize(
    ("file", "content"),
    [("in.json", "[" * 10**5), ("in.jsonl", "[" * 10**5), ("in.xml", nested_xml(10**4))],
    ids=["json", "jsonl", "xml"],
)
def test_extreme_nesting(read, file, content):
    assert "limits: {nesting" in read.error("a", content, file)


@pytest.mark.parametrize(
    ("file", "start", "more", "key"),
    [
        ("in.csv", b"a\n", b"x", "cell_bytes"),
        ("in.csv", b"a\n" + b"1\n" * 300 + b'"', b"x\n", "cell_bytes"),
        ("in.csv", b"a", b",x", "columns"),
        ("in.json", b'[{"a": "', b"x", "cell_bytes"),
        ("in.xml", b"<all><r>", b"x", "cell_bytes"),
    ],
    ids=["cell", "open quote", "columns", "json", "xml"],
)
def test_an_endless_value_is_refused_before_its_end(read, monkeypatch, file, start, more, key):
    for module, name in ((text, "BLOCK_BYTES"), (json_file, "_BLOCK_BYTES"), (xml_file, "_BLOCK_BYTES")):
        monkeypatch.setattr(module, name, 256)
    read.limits(cell_bytes=1000, columns=100)
    # Reaching the last byte would be another error.
    assert f"limits: {{{key}" in read.error("a", start + more * 300_000 + b"\x81", file)


def test_a_streamed_array_has_no_document_limit(read):
    read.limits(document_bytes=100)
    assert len(read("a", json.dumps([{"a": 1}] * 100), "in.json").rows) == 100


def test_an_object_with_a_key_for_each_record_is_one_column(read):
    read.limits(columns=10)
    assert len(read("a", json.dumps([{"a": {f"k{n}": 1}} for n in range(50)]), "in.json").rows) == 50


def test_a_workbook_s_size(read):
    sparse = {"A1": "a", "XFD1048576": 1} | {f"{get_column_letter(column)}2": 1 for column in range(1, 600)}
    assert "limits: {document_bytes" in read.error("a", workbook(S=sparse), "in.xlsx")
    read.limits(document_bytes="10kB")
    assert "unzipped size" in read.error("a", workbook(S=[["a"], [1]]), "in.xlsx")


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"a.csv": data})])
def test_the_ratio_applies_only_past_a_size(read, pack):
    content = pack(b"a\n" + b"1\n" * 50_000)
    for limits in ({"compression_ratio": 10}, {"compression_bytes": 1000}):
        read.limits(**limits)
        assert len(read("a", content, "in").numbers) == 50_000
    read.limits(compression_ratio=10, compression_bytes=1000)
    assert "limits: {compression_ratio" in read.error("a", content, "in")


def test_pages(read, web):
    source = {"url": web.url, "paginate": {"by": "page", "param": "p"}}
    web.reply = lambda request: [{"a": request.path}] if request.path <= "/?p=3" else []
    read.limits(pages=3)
    assert len(read("a", **source).rows) == 3
    read.limits(pages=2)
    assert "limits: {pages" in read.error("a", **source)


def test_redirects(read, web):
    web.reply = lambda r: (302, {"Location": f"/{int(r.path[1:]) - 1}"}, b"") if r.path != "/0" else [{"a": 1}]
    assert len(read("a", url=f"{web.url}/20").rows) == 1
    assert "limits: {redirects" in read.error("a", url=f"{web.url}/21")


def test_retry_after(read, web):
    web.reply = lambda request: (429, {"Retry-After": 901}, b"")
    assert "limits: {retry_after" in read.error("a", url=web.url)
    assert len(web.requests) == 1
