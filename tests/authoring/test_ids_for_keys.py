"""`new` on JSON whose keys are data."""

import json

import yaml


def test_an_object_with_ids_for_keys_is_one_field(esker):
    records = [{"id": n, "at": {"port": "Oban"}, "by": {f"u{n}": n}} for n in range(600)]
    esker.write("in.json", json.dumps(records))
    esker("new", "t.x", "--source", "in.json")
    fields = yaml.safe_load((esker.root / "pipelines/t.x/pipeline.yaml").read_text())["fields"]
    assert list(fields) == ["id", "at_port", "by"]


def test_records_with_ids_for_keys_are_refused(esker):
    esker.write("in.json", json.dumps([{"id": n, f"u{n}": n} for n in range(600)]))
    assert "601 keys or more, which look like data" in esker("new", "t.x", "--source", "in.json", code=1).err
