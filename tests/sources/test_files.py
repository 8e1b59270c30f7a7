"""Paths, globs, stores and archives."""

import bz2
import gzip
import hashlib
import lzma
import pickle

import fsspec
import pyarrow as pa
import pytest
from harness.sources import workbook, zipped

from esker.sources.reader import addresses, open_source
from esker.support.events import SILENT

CSV = b"a\n1\n"
PACKED = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zipped({"in/data.csv": data, "__MACOSX/in/._data.csv": "x"}),
}


def test_files_are_read_in_name_order_and_combined_by_name(read):
    read.write("d/2.csv", "B;A\n4;3\n")
    read.write("d/1.csv", "a,b\n1,2\n")
    read.write("[x].json", '[{"a": 5, "b": 6}]')
    cells = read("a,b", url=["d/*.csv", "[x].json"])
    assert cells.rows == [("1", "2"), ("3", "4"), ("5", "6")]
    (chunk,) = cells.chunks
    assert (chunk.batches.to_pylist(), cells.numbers) == ([0, 1, 2], [1, 1, 1])
    first = cells.batches[0]
    assert (first.source_url, first.bytes, first.source_columns) == ("pipelines/t.x/d/1.csv", 8, ("a", "b"))
    assert first.sha256 == hashlib.sha256(b"a,b\n1,2\n").hexdigest()
    assert [chunk.names for chunk in read(None, url="d/*.csv").chunks] == [("a", "b"), ("b", "a")]


def test_no_match_is_an_error(read):
    read.write("data.csv", CSV)
    assert "did you mean 'data.csv'" in read.error("a", url="dta.csv")
    assert "no file matches *.tsv" in read.error("a", url=["data.csv", "*.tsv"])


def test_for_each_is_a_column_and_null_under_an_override(read, tmp_path):
    for name in ("n2023", "n2024", "s2023", "s2024"):
        read.write(f"{name}.csv", f"k,x\n{name},1\n")
    source = {
        "url": "{{ side }}{{ year }}.csv",
        "for_each": {"side": ["n", "s"], "year": {"from": 2023, "to": "{{ 2024 }}"}},
    }
    cells = read("year,side,k,name", unpivot={"keep": ["k"]}, **source)
    assert cells.rows == [(year, side, side + year, "x") for side in "ns" for year in ("2023", "2024")]
    (outside := tmp_path / "other.csv").write_text("k\nz\n")
    cells = read("year,k", options={"override": str(outside)}, **source)
    assert (cells.rows, cells.batches[0].source_url) == ([(None, "z")], "other.csv")


def test_any_option_may_be_a_template(read):
    content = workbook(y1=[["a"], [1]], y2=[["a"], [2]])
    assert read("n,a", content, "in.xlsx", sheet="y{{ n }}", for_each={"n": [1, 2]}).rows == [("1", "1"), ("2", "2")]


def test_addresses_travel_without_secrets(read):
    read.esker.env["FOLDER"] = "hush-hush"
    read.write("hush-hush/1.csv", "a\n1\n")
    read.write("hush-hush/2.csv", "a\n2\n")
    with read.esker.inside():
        reading = read.reading("a", url="{{ env.FOLDER }}/*.csv")
        sent = pickle.dumps(addresses(reading)[1:])
        reader = open_source(pickle.loads(pickle.dumps(reading)), SILENT, pickle.loads(sent))
        assert [chunk.cells[0].to_pylist() for chunk in reader.chunks()] == [["2"]]
    assert b"hush" not in sent
    assert reader.batches()[0].source_url == "pipelines/t.x/***/2.csv"


def test_an_fsspec_glob(read, tmp_path):
    root = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe({f"{root}/b.csv.gz": gzip.compress(b"a\n2\n"), f"{root}/a.csv": CSV})
    cells = read("a", url=f"{root}/*.csv*")
    assert (cells.rows, cells.batches[1].source_url) == ([("1",), ("2",)], f"{root}/b.csv.gz")
    assert "no file matches" in read.error("a", url=f"{root}/c.csv")
    assert "cannot read nowhere://" in read.error("a", url="nowhere://x/c.csv")


@pytest.mark.parametrize("kind", PACKED)
def test_compression_opens_by_itself_and_must_be_whole(read, kind):
    content = PACKED[kind](b"a\n" + b"".join(b"%d\n" % n for n in range(3000)))
    assert len(read("a", content, "unnamed").rows) == 3000
    assert "cut short" in read.error("a", content[:-12], f"in.csv.{kind}")


def test_members(read):
    files = {"x/2.csv": "a\n2\n", "../1.csv": CSV, "notes.txt": "hello", "more.jsonl.gz": gzip.compress(b'{"a": 3}')}
    cells = read("a", zipped(files), "in.zip", member="*.csv")
    assert cells.rows == [("1",), ("2",)]
    assert cells.batches[1].source_url == "pipelines/t.x/in.zip!x/2.csv"
    assert not list(read.esker.root.parent.rglob("1.csv"))
    assert read("a", file="in.zip", member="more*").rows == [("3",)]
    assert "'notes.txt'" in read.error("a", file="in.zip")
    assert "no member '2.csv'" in read.error("a", file="in.zip", member="2.csv")
    assert "not a zip" in read.error("a", CSV, member="*.csv")
    assert read("a", zipped({"book.xlsx": workbook(S=[["a"], [4]])}), "in.zip").rows == [("4",)]


def test_an_option_for_another_format_is_refused_once_the_format_is_known(read):
    assert "delimiter: applies only to csv, and data is json" in read.error("a", '[{"a": 1}]', "data", delimiter=";")
