"""Input past the default limits is refused by a process whose memory and processor time are capped."""

import gzip
import sys
import zipfile

import pyarrow as pa
import pytest

GIB = 2**30
# Arrow's allocator reserves a GiB at the start, and that counts.
CAPPED = f"""
import os, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({3 * GIB}, {3 * GIB}))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
# Each thread's stack counts as memory, so the number of cores must not matter.
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
os.execvp("esker", ["esker", *sys.argv[1:]])
"""

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the caps are those of Linux")]


def long_cell(start, end):
    return lambda path: path.write_bytes(start + b"x" * (2**26 + 1) + end)


def text(content):
    return lambda path: path.write_text(content)


def large_document(path):
    """Its length is a hole in the file, which takes no disk."""
    with path.open("wb") as file:
        file.write(b'{"k": {"a": 1}}'.ljust(2**20))
        file.truncate(2 * GIB + 1)


def large_workbook(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("[Content_Types].xml", "")
        archive.writestr("xl/sharedStrings.xml", "")
        archive.getinfo("xl/sharedStrings.xml").file_size = 2 * GIB + 1


def many_members(path):
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(100_001):
            archive.writestr(f"{number}.csv", "")


def bomb(path):
    path.write_bytes(pa.compress(b"a\n" * 2**24, "zstd", asbytes=True) * 34)


def three_layers(path):
    path.write_bytes(gzip.compress(gzip.compress(gzip.compress(b"a\n1\n"))))


SOURCES = {
    "csv cell": ("cell_bytes", "in.csv", long_cell(b"a\n", b"\n")),
    "json cell": ("cell_bytes", "in.json", long_cell(b'[{"a": "', b'"}]')),
    "columns": ("columns", "in.csv", text("a" + "".join(f",c{n}" for n in range(20_000)) + "\n")),
    "json depth": ("nesting", "in.json", text("[" * 10**6)),
    "xml depth": ("nesting", "in.xml", text("<a>" * 10**6)),
    "document": ("document_bytes", "in.json", large_document),
    "workbook": ("document_bytes", "in.xlsx", large_workbook),
    "members": ("archive_members", "in.zip", many_members),
    "ratio": ("compression_ratio", "in.csv.zst", bomb),
    "layers": ("compression_layers", "in.csv.gz", three_layers),
}
PIPELINES = {
    "yaml_bytes": "#" * (2**24 + 1),
    "yaml_depth": "x-a: " + "[" * 10**5,
    "yaml_nodes": "x-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40)),
}


def run_capped(esker, code):
    return esker.spawn("-c", CAPPED, "run", "t.x", program=sys.executable, code=code)


@pytest.mark.parametrize("case", SOURCES)
def test_a_source_past_a_limit(esker, case):
    key, file, make = SOURCES[case]
    esker.dataset({"a": "string"}, file=file)
    make(path := esker.root / "pipelines/t.x" / file)
    assert f"limits: {{{key}: " in run_capped(esker, 1).err
    path.unlink()


@pytest.mark.parametrize("key", PIPELINES)
def test_a_pipeline_past_a_limit(esker, key):
    esker.write("pipelines/t.x/pipeline.yaml", f"id: t.x\n{PIPELINES[key]}")
    assert f"limits: {{{key}: " in run_capped(esker, 1).err


def test_entities_are_not_expanded(esker):
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 12))
    content = f'<!DOCTYPE all [<!ENTITY e0 "x">{entities}]><all><r><a>&e11;</a></r></all>'
    esker.dataset({"a": "string"}, content, file="in.xml")
    assert "does not expand XML entities" in run_capped(esker, 1).err


def test_the_longest_cell_is_built_under_the_same_caps(esker):
    esker.dataset({"a": "string"}, b"a\n" + b"x" * 2**26 + b"\n")
    run_capped(esker, 0)
    assert len(esker.table()["a"][0].as_py()) == 2**26
