"""Pipelines do not affect each other, sources hold still, and values stay text."""

import gzip
import io
import random
import shutil
import sqlite3
from contextlib import closing
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import declared
from harness.sources import workbook, zipped
from hypothesis import given
from hypothesis import strategies as st

from esker.config.escaping import SqlDialect
from esker.config.templating import Scope
from esker.sources.fetch.archives import OPENERS
from esker.support.stamps import Stamp

pytestmark = pytest.mark.slow

K = {"k": "integer"}
IMPORTS = [
    "from helpers import RATE\ndef f(r):\n    return {'k': RATE}\n",
    "def f(r):\n    import helpers\n    return {'k': helpers.RATE}\n",
    "import kit.rates\ndef f(r):\n    return {'k': kit.rates.RATE}\n",
    "from kit import rates\ndef f(r):\n    return {'k': rates.RATE}\n",
    "import importlib\ndef f(r):\n    return {'k': importlib.import_module('helpers').RATE}\n",
    "import pickle\ndef f(r):\n    return {'k': pickle.loads(b'chelpers\\nRATE\\n.')}\n",
    "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/lib')\n"
    "def f(r):\n    from deep import RATE\n    return {'k': RATE}\n",
]


def with_neighbours(esker, id, rate, code, **keys):
    esker.dataset(K, "k\n1\n", id=id, source={"transform": "t.py:f"}, **keys)
    files = {"t.py": code, "helpers.py": f"RATE = {rate}\n", "lib/deep.py": f"RATE = {rate}\n"}
    files |= {"kit/rates.py": "from .base import RATE\n", "kit/base.py": "from helpers import RATE\n"}
    for name, text in files.items():
        esker.write(f"pipelines/{id}/{name}", text)


@pytest.mark.parametrize("code", IMPORTS)
def test_neighbours_are_a_pipelines_own(esker, code):
    with_neighbours(esker, "t.a", 1, code)
    with_neighbours(esker, "t.b", 2, code)
    esker("run", "--all", "--jobs", 2)
    assert [declared(esker.table(id)) for id in ("t.a", "t.b")] == [[(1,)], [(2,)]]


def test_anothers_neighbour_is_not_found(esker):
    for id in ("t.a", "t.b"):
        with_neighbours(esker, id, 1, IMPORTS[0])
    (esker.root / "pipelines/t.b/helpers.py").unlink()
    assert "No module named 'helpers'" in esker("run", "--all", code=1).text


@pytest.mark.parametrize(
    ("seed", "command"), [(0, ["run", "--all"]), (1, ["run", "--all", "--jobs", 3]), (2, ["tick"])]
)
def test_together_in_any_order_equals_alone(esker, seed, command):
    ids = random.Random(seed).sample([f"t.{letter}" for letter in "abcdef"], 6)
    keys = {"cadence": "daily"}
    esker.env |= {"FIRST": "2023", "LAST": "2024"}
    esker.write("shared.py", "import itertools\nnumbers = itertools.count()\n")
    counting = f"import sys\nsys.path.append({str(esker.root)!r})\nfrom shared import numbers\n"
    counting += "def f(r):\n    return {'k': next(numbers)}\n"
    for rate, code in enumerate([counting, counting, IMPORTS[seed], IMPORTS[seed]]):
        with_neighbours(esker, ids[rate], rate, code, **keys)
    for id, file in ((ids[4], "in_*.csv"), (ids[5], ["in_{{ env.FIRST }}.csv", "in_{{ env.LAST }}.csv"])):
        esker.dataset(K, id=id, file=file, **keys)
        for year in (2023, 2024):
            esker.write(f"pipelines/{id}/in_{year}.csv", f"k\n{year}\n")

    def outputs():
        found = {id: (esker.root / f"output/{id}.parquet").read_bytes() for id in ids}
        for folder in ("output", ".esker"):
            shutil.rmtree(esker.root / folder)
        return found

    for id in ids:
        esker("run", id)
    alone = outputs()
    esker(*command)
    assert outputs() == alone


def test_files_that_look_alike_when_masked(esker):
    esker.env |= {"FIRST": "2023", "LAST": "2024"}
    esker.dataset(K, file="in_*.csv", source={"null_values": ["{{ env.FIRST }}", "{{ env.LAST }}"]})
    esker.write("pipelines/t.x/in_2023.csv", "k\n1\n")
    esker.write("pipelines/t.x/in_2024.csv", "k\n2\n")
    assert esker.build() == [(1,), (2,)]
    assert {batch["source_url"] for batch in esker.lineage()["batches"]} == {"pipelines/t.x/in_***.csv"}


@pytest.mark.parametrize(
    "change",
    [
        "path.write_bytes(old.replace(b'1', b'2')); os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))",
        "os.truncate(path, 2)",
        "path.write_bytes(old + old)",
        "new = path.with_name('new'); new.write_bytes(old + old); new.replace(path)",
    ],
)
@pytest.mark.parametrize("file", ["in.csv", "in.jsonl"])
def test_a_file_that_changes_while_it_is_read(esker, change, file):
    esker.dataset(K, "k\n1\n" if file == "in.csv" else '{"k":1}\n', file=file, source={"transform": "t.py:f"})
    start = f"import os, pathlib\npath = pathlib.Path(__file__).with_name({file!r})\n"
    esker.write("pipelines/t.x/t.py", f"{start}old, was = path.read_bytes(), os.stat(path)\n{change}\nf = dict\n")
    assert f"{file} changed while it was being read" in esker.fails()
    assert not (esker.root / "output/t.x.parquet").exists()


@pytest.mark.parametrize("file", ["in.xlsx", "in.parquet", "in.xml", "in.zip", "in*.csv", "upstream"])
def test_any_kind_of_file_that_is_overwritten_once_it_is_hashed(esker, monkeypatch, file):
    def content(kind, k):
        pq.write_table(pa.table({"k": [k]}), table := io.BytesIO())
        texts = {"xml": f"<all><r><k>{k}</k></r></all>".encode(), "csv": f"k\n{k}\n".encode()}
        packed = {"xlsx": workbook(Sheet=[["k"], [k]]), "zip": zipped({"a.csv": texts["csv"]})}
        return (texts | packed).get(kind, table.getvalue())

    def hashed_then_overwritten(path, of=Stamp.of):
        stamp = of(path)
        path.write_bytes(content(path.suffix[1:], 2))
        return stamp

    if file == "upstream":
        esker.dataset(K, "k\n1\n", id="t.up")
        esker("run", "t.up")
        esker.pipeline("t.x", schema_version="1.0.0", source={"pipeline": "t.up"}, fields=K)
    else:
        for number in "12":
            esker.write(f"pipelines/t.x/{file.replace('*', number)}", content(file.rpartition(".")[2], 1))
        esker.dataset(K, file=file)
    monkeypatch.setattr(Stamp, "of", hashed_then_overwritten)
    assert "changed while it was being read" in esker.fails()
    assert not (esker.root / "output/t.x.parquet").exists()


def test_an_archive_that_changes_while_it_is_unpacked(esker, monkeypatch):
    def overwritten(path):
        path.write_bytes(gzip.compress(b"k\n2\n"))
        return gzip.open(path)

    monkeypatch.setitem(OPENERS, "gzip", overwritten)
    esker.dataset(K, gzip.compress(b"k\n1\n"), file="in.csv.gz")
    assert "in.csv.gz changed while it was being read" in esker.fails()


def rendered(template, value, backend=None):
    scope = Scope({"v": value}, date.min, verbatim=frozenset("v"))
    template = template.replace("VALUE", "{{ vars.v }}")
    return scope.render_sql(template, SqlDialect(backend, backend == "mysql")) if backend else scope.render(template)


@given(st.text("a'\"\\%:-/*\n{}", max_size=8))
def test_any_value_stays_in_its_literal(value):
    query = rendered("select /* it's VALUE */ 'a''VALUE' as \"it's\" -- VALUE'\n, 'VALUE'", value, "sqlite")
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(query).fetchall() == [("a'" + value, value)]


@pytest.mark.parametrize(
    ("backend", "template", "value", "expected"),
    [
        ("mysql", r"'\'VALUE' # it's" + '\n"VALUE"', "\\'", r"'\'\\''' # it's" + '\n"\\\\\'"'),
        ("postgresql", "$$'$$, 'VALUE', E'VALUE'", "\\'", r"$$'$$, '\''', E'\\'''"),
        ("sqlite", "in (VALUE)", "'a', 'b'", "in ('a', 'b')"),
        ("sqlite", "'{{ vars.v | replace(\"'\", \"''\") }}'", "a'b", "'a''b'"),
        (None, "https://u:VALUE@h/VALUE", "a@/%2F%", "https://u:a%40%2F%2F%25@h/a@/%2F%"),
        (None, "postgresql://u:{{ vars.v | urlencode }}@h", "a@b", "postgresql://u:a%40b@h"),
        (None, "https://VALUE@h", "u:p", "https://u:p@h"),
        (None, "VALUE", "{{ 7*7 }}", "{{ 7*7 }}"),
    ],
)
def test_escaping(backend, template, value, expected):
    assert rendered(template, value, backend) == expected


@pytest.mark.parametrize("value", ["O'Brien", "x' or '1'='1", "a\\' :b %s {{ 7*7 }}"])
@pytest.mark.parametrize("service", ["sqlite", "postgres", "mysql"])
def test_a_var_in_a_query(esker, request, service, value):
    url = "sqlite://" if service == "sqlite" else request.getfixturevalue(service)
    source = {"database": {"url": url, "query": "select '{{ vars.v }}' as v"}}
    esker.pipeline("t.x", schema_version="1.0.0", source=source, fields={"v": "string"})
    assert esker.build("--var", f"v={value}") == [(value,)]


def test_anothers_secret_stays_in_a_web_address(esker, web):
    web.reply = lambda request: [{"k": 1}]
    url = f"{web.url}/in_2023.json?year=2023"
    esker.env["YEAR"] = "2023"
    esker.dataset(K, "k\n1\n", id="t.a", source={"null_values": ["{{ env.YEAR }}"]})
    esker.dataset(K, file=url)
    esker("run", "--all")
    assert esker.lineage()["batches"][0]["source_url"] == url
