import pytest
from harness.releases import FIELDS


def push(esker, content, fields=FIELDS, key=("k",), version="1.0.0", **keys):
    esker.dataset(
        fields, f"{','.join(fields)}\n{content}\n", version=version, **({"key": list(key)} if key else {}), **keys
    )
    esker.push("--force-major")


def history(esker, *keys, ref="acme/t.x"):
    return esker.json("trace", ref, "--history", *(f"--key={key}" for key in keys))["history"]


def values(found, name="n"):
    return [(one["release"], one["row"] and one["row"][name]) for one in found]


@pytest.mark.slow
def test_a_row_through_removal_yanks_and_purges_whole_and_archived(esker):
    others = "".join(f"\n{n:x},{n * 7919 % 1009}" for n in range(100, 400))
    for content in ("z,0", "z,0\na,1", "a,1", "a,2", "a,3", "z,1", "a,3\ny,1"):
        push(esker, content + others)
    esker("yank", "acme/t.x@1.0.0+r4", "--reason", "typo")
    whole = history(esker, "a")
    assert values(whole) == [(2, 1), (4, 2), (5, 3), (6, None), (7, 3)]
    assert [one["change"] for one in whole] == ["added", "changed", "changed", "removed", "added"]
    assert [(one["changed"], one["yanked"]) for one in whole[:3]] == [([], None), (["n"], "typo"), (["n"], None)]
    assert [one["origin"] and one["origin"]["record"] for one in whole] == [2, 1, 1, None, 1]
    assert whole[0]["published_at"] == esker.json("manifest", "acme/t.x@1.0.0+r2")["manifest"]["published_at"]

    esker("hub.compact", "acme/t.x", "--keep", 1)
    assert len(list((esker.root / "hub/acme/t.x/_releases").glob("*/data.parquet"))) <= 2
    assert history(esker, "a") == whole
    assert history(esker, "a", ref="acme/t.x@1.0.0+r5") == whole[:3]
    gone = esker.json("trace", "acme/t.x", "--key", "z", "--history")
    assert (gone["row"], values(gone["history"])) == (None, [(1, 0), (3, None), (6, 1), (7, None)])
    assert "or of a release before it" in esker("trace", "acme/t.x", "--key", "q", "--history", code=1).err
    assert "history" not in esker.json("trace", "acme/t.x", "--key", "a")

    esker("yank", "acme/t.x@1.0.0+r4", "--reason", "typo", "--purge")
    shown = esker("trace", "acme/t.x", "--key", "a", "--history")
    assert "leaves out r4: purged" in shown.err
    assert [line for line in shown.lines if line[:5] in ("    +", "    -", "    ~")] == [
        '    + k "a" · n 1',
        "    ~ n 1 → 3",
        "    - absent",
        '    + k "a" · n 3',
    ]


@pytest.mark.slow
def test_a_row_across_versions_and_keys(esker):
    optional = {"type": "integer", "required": False}
    push(esker, "a,1", {"code": "string", "n": "integer"}, key=["code"])
    push(esker, "a,2", version="2.0.0")
    push(esker, "a,2,", FIELDS | {"m": optional}, version="2.1.0")
    push(esker, "a,9", version="2.0.0")
    push(esker, "b,0,0,6\na,2,5,7", FIELDS | {"m": optional, "id": "integer"}, key=["id"], version="3.0.0")
    found = history(esker, "7")
    assert values(found) == [(1, 1), (2, 2), (5, 2)]
    assert [one["changed"] for one in found] == [[], ["k", "n", "code"], ["m", "id"]]
    assert history(esker, "m=5") == found
    assert "the one with code = 'a'" in esker("trace", "acme/t.x", "--key", "7", "--history").err
    assert values(history(esker, "a", ref="acme/t.x@2.0.0")) == [(1, 1), (2, 2), (4, 9)]


def test_a_release_where_several_rows_match_is_left_out(esker):
    for content in ("a,1", "a,2\na,3", "a,4"):
        push(esker, content, key=())
    assert values(history(esker, "k=a")) == [(1, 1), (3, 4)]
    assert "leaves out r2: the key picks no" in esker("trace", "acme/t.x", "--key", "k=a", "--history").err
