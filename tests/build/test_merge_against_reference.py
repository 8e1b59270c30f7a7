"""Merges and diffs of random rows, in many small batches and runs, against dictionaries."""

import json
import random
from collections import Counter

import pytest
from harness import declared

from esker.build import parquet, sorting
from esker.support import batches


def optional(kind):
    return {"type": kind, "required": False}


LONG = "é" * 70
TEXTS = ["a", "A", "a b", "ab", "é", "e\u0301", "z", "\U0001f600", "\uffee", "a\x01", "10", "9", f"{LONG}a", f"{LONG}b"]
FIELDS = {
    "name": "string",
    "n": "integer",
    "at": "integer",
    "amount": optional("number"),
    "tags": {"type": "list", "items": optional("string"), "required": False},
    "place": {"type": "object", "fields": {"x": optional("integer")}, "required": False},
}
VALUES = {
    "amount": [None, 0.0, 1.5, -1e300],
    "tags": [None, [], [None], ["a", "b"], ["ab"]],
    "place": [None, {"x": None}, {"x": 0}],
}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 6000)
    monkeypatch.setattr(sorting, "BATCH_BYTES", 3000)
    monkeypatch.setattr(sorting, "_LONGEST_RUN", 4000)
    monkeypatch.setattr(sorting, "_BLOCKS_PER_RUN", 3)
    monkeypatch.setattr(parquet, "GROUP_ROWS", 23)


def random_rows(chance, cursor, names=TEXTS):
    """Rows by key, in no order. Most values depend on the key alone, so that many rows come again unchanged."""
    rows = {}
    for name, n in chance.sample([(name, n) for name in names for n in range(-4, 5)], 6 * len(names)):
        pick = chance if chance.random() < 0.4 else random.Random(f"{name}{n}")
        values = {field: pick.choice(choices) for field, choices in VALUES.items()}
        rows[name, n] = {"name": name, "n": n, "at": cursor, **values}
    return rows


def write(esker, rows, fields=FIELDS, **keys):
    esker.dataset(fields, json.dumps(list(rows)), file="in.json", **keys)


def provenance(esker):
    return {
        (row["name"], row["n"]): (row["esker_lineage_id"], row["esker_source_row"]) for row in esker.table().to_pylist()
    }


@pytest.mark.parametrize("replace_by", [None, "name"])
def test_merges(esker, replace_by):
    chance, key = random.Random(3), ["name", "n"]
    expected = random_rows(chance, 1)
    # A release from before the pipeline was incremental is in the source's order.
    write(esker, expected.values(), key=key)
    esker.push()
    incremental = {"field": "at", "start": 0} | ({"replace_by": replace_by} if replace_by else {})
    for version, fields in (("1.0.0", FIELDS), ("1.1.0", FIELDS | {"note": optional("string")})):
        before, fetched = provenance(esker), random_rows(chance, 1, chance.sample(TEXTS, 9))
        content = [row | ({"note": None} if "note" in fields else {}) for row in fetched.values()]
        write(
            esker,
            content,
            fields,
            version=version,
            key=key,
            incremental=incremental,
            where="amount IS DISTINCT FROM 1.5",
        )
        esker.push()
        kept = {k: row for k, row in fetched.items() if row["amount"] != 1.5}
        replaced = {name for name, _ in kept} if replace_by else ()
        old, expected = expected, {k: row for k, row in expected.items() if k not in fetched and k[0] not in replaced}
        expected |= kept
        assert declared(esker.table()) == [tuple(map(expected[k].get, fields)) for k in sorted(expected)]
        unmoved = {k for k, origin in provenance(esker).items() if origin == before.get(k)}
        assert unmoved == {k for k in expected if expected[k] == old.get(k)}


@pytest.mark.parametrize(("at", "expected"), [(2, [("a", 2), ("b", 1)]), (-1, [("b", 1)])], ids=["replaced", "removed"])
def test_a_new_key_that_the_base_repeats_across_batches(esker, at, expected):
    fields = {"k": "string", "at": "integer"}
    esker.dataset(fields, "k,at\n" + "a,1\n" * 300 + "b,1\n")
    esker.push()
    keys = {"key": ["k"], "incremental": {"field": "at", "start": 0}, "where": '"at" > 0'}
    esker.dataset(fields, f"k,at\na,{at}\nb,1\n", version="1.1.0", **keys)
    esker.push()
    assert declared(esker.table()) == expected


@pytest.mark.parametrize("keys", [{"key": ["name", "n"]}, {}], ids=["by key", "by whole rows"])
def test_diffs(esker, keys):
    chance = random.Random(4)
    old, new = random_rows(chance, 1), random_rows(chance, 1)
    sides = [[*rows.values(), *([] if keys else chance.choices(list(rows.values()), k=20))] for rows in (old, new)]
    write(esker, sides[0], **keys)
    esker.push()
    write(esker, sides[1], **keys)
    esker.build()
    found = esker.json("diff", "t.x")
    if keys:
        added, removed = [new[k] for k in new.keys() - old.keys()], [old[k] for k in old.keys() - new.keys()]
        changes = Counter(field for k in old.keys() & new.keys() for field in VALUES if old[k][field] != new[k][field])
        assert found["changed_by_field"] == changes
        assert found["samples"]["changed"]
        for sample in found["samples"]["changed"]:
            k = tuple(sample["key"].values())
            differing = [field for field in VALUES if old[k][field] != new[k][field]]
            assert [sample["before"], sample["after"]] == [{f: rows[k][f] for f in differing} for rows in (old, new)]
    else:
        before, after = (Counter(map(json.dumps, side)) for side in sides)
        added, removed = (list(map(json.loads, surplus.elements())) for surplus in (after - before, before - after))
    for kind, rows in (("added", added), ("removed", removed)):
        assert found[kind] == len(rows)
        assert len([row for row in found["samples"][kind] if row in rows]) == 5
