import json
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness.every_kind import push_every_kind
from harness.releases import FIELDS, shape

import esker as library
from esker.config.project import find_project
from esker.contract.arrow import arrow_schema
from esker.contract.schema_json import parse_schema, schema_json
from esker.reading.changes import read_changes
from esker.reading.diff import Operand

BOTH = ("acme/t.x@1.0.0+r1", "acme/t.x")


def optional(type, **keys):
    return {"type": type, "required": False, **keys}


def random_side(dice, path):
    """A file with a random choice of fields, members and key, whose few values often repeat."""
    members = {name: optional("integer") for name in dice.sample("xy", dice.randint(1, 2))}
    inner = optional("object", fields=members)
    choices = {"n": optional("integer"), "long": optional("string"), "o": inner, "l": optional("list", items=inner)}
    fields = {"k": "string"} | {name: choices[name] for name in dice.sample(list(choices), dice.randint(1, 3))}

    def value(name):
        number, member = dice.choice([None, 1]), {name: dice.choice([None, 1]) for name in members}
        return dice.choice([None, {"n": number, "long": "x" * 99 + str(number), "o": member, "l": [member]}[name]])

    key = dice.choice([(), ("k",), ("k",)])
    keys = dice.sample("abcdefg", dice.randint(0, 7)) if key else dice.choices("ab", k=dice.randint(0, 12))
    rows = [{"k": k} | {name: value(name) for name in list(fields)[1:]} for k in keys]
    own = shape({name: {"type": f} if isinstance(f, str) else f for name, f in fields.items()}, key=key)
    lineage = {"esker_lineage_id": path.name}
    pq.write_table(pa.Table.from_pylist([row | lineage for row in rows], arrow_schema(own)), path)
    return Operand(path.name, path, parse_schema(schema_json(own).encode())), rows


def seen_as(operand, rows):
    """The rows with the operand's fields and members only, in a form that can be counted."""
    schema = pa.schema(field for field in pq.read_schema(operand.data) if not field.name.startswith("esker_"))
    return Counter(map(json.dumps, pa.Table.from_pylist(list(rows), schema).to_pylist()))


@pytest.mark.slow
def test_applying_the_changes_to_a_gives_b(tmp_path):
    dice, project, kinds = random.Random(7), find_project(tmp_path, required=False), Counter()
    for _ in range(40):
        (a, old), (b, new) = random_side(dice, tmp_path / "a"), random_side(dice, tmp_path / "b")
        table = read_changes(project, a, b)
        key, rows = json.loads(table.schema.metadata[b"esker:key"]), table.to_pylist()
        added, changed, removed = ([r for r in rows if r["esker_change"] == k] for k in ("added", "changed", "removed"))
        replaced = [row for row in old if row["k"] in {other["k"] for other in changed}]
        assert seen_as(b, old) - seen_as(b, removed + replaced) + seen_as(b, added + changed) == seen_as(b, new)
        assert seen_as(a, removed) <= seen_as(a, old)
        assert len(replaced) == len(changed)
        assert not seen_as(b, removed + replaced) & seen_as(b, added + changed)
        kinds.update((bool(key), row["esker_change"]) for row in rows)
    assert len(kinds) == 5


def test_each_form_of_the_file(esker):
    fields = {"k": "string", "text": "string"}
    esker.dataset(fields, "k,text\na,x\nb,y\nc,=1+1\n", key=["k"])
    esker.push()
    esker.dataset(fields, "k,text\nd,@d\na,x\nb,007\n", key=["k"])
    esker.push()
    rows = [("c", "=1+1", "removed"), ("d", "@d", "added"), ("b", "007", "changed")]
    rows = [dict(zip(("k", "text", "esker_change"), row, strict=True)) for row in rows]
    assert "  wrote 3 rows to out/c.parquet" in esker("diff", *BOTH, "-o", "out/c.parquet").lines
    with esker.inside():
        assert library.changes(*BOTH).to_pylist() == pq.read_table("out/c.parquet").to_pylist() == rows
    esker("diff", *BOTH, "-o", "c.jsonl")
    assert list(map(json.loads, (esker.root / "c.jsonl").read_text().splitlines())) == rows
    assert esker.json("diff", *BOTH, "-o", "c.CSV")["output"]["guarded_cells"] == 2
    assert (esker.root / "c.CSV").read_text() == "k,text,esker_change\nc,'=1+1,removed\nd,'@d,added\nb,007,changed\n"
    esker("diff", "t.x", "-o", "c.CSV")
    assert (esker.root / "c.CSV").read_text() == "k,text,esker_change\n"
    assert ".parquet, .csv or .jsonl" in esker("diff", *BOTH, "-o", "c.xlsx", code=2).err
    esker("--dry", "diff", *BOTH, "-o", "dry.csv")
    assert not (esker.root / "dry.csv").exists()


def test_every_type_is_written_as_export_writes_it(esker):
    push_every_kind(esker)
    esker.write("pipelines/t.x/in.json", (esker.root / "pipelines/t.x/in.json").read_text().replace("10.250", "10.251"))
    esker.push()
    esker("diff", *BOTH, "-o", "c.csv")
    row = (esker.root / "c.csv").read_text().partition("\n")[2].removesuffix("changed\n")
    assert "10.251" in row
    assert row in esker("export", "acme/t.x", "--as", "csv").out


@pytest.mark.parametrize(("gone", "values"), [("7", [7, 5]), ("007", ["007", "5"]), ("=x", ["=x", "5"])])
def test_a_field_keeps_its_new_type_if_that_holds_the_removed_values(esker, gone, values):
    esker.dataset(FIELDS | {"n": "string"}, f"k,n\na,1\nb,2\nc,{gone}\n", key=["k"])
    esker.push()
    esker.dataset(FIELDS, "k,n\na,1\nb,5\n", key=["k"], version="2.0.0")
    esker.push("--force-major")
    with esker.inside():
        assert library.changes(*BOTH)["n"].to_pylist() == values
