"""schema.json, schema.d.ts and the compatibility rules."""

import json
import subprocess
import uuid
from datetime import date
from pathlib import Path

import jsonschema
import pytest
from harness.every_kind import EVERY_KIND, push_every_kind
from harness.releases import shape
from hypothesis import given, settings
from hypothesis import strategies as st

from esker.config.project import find_project
from esker.config.registry import Registry
from esker.contract.arrow import arrow_schema
from esker.contract.compatibility import changes, required_bump
from esker.contract.references import BadReference, Reference
from esker.contract.schema_json import BadSchema, schema_json, shape_of
from esker.fieldtypes.values import json_value
from esker.publishing.build import build
from esker.publishing.job import Job
from esker.publishing.options import RunOptions
from esker.support.errors import ConfigError
from esker.support.events import SILENT

GOLDEN = Path(__file__).parent / "golden"


def document(fields, **keys):
    return json.loads(schema_json(shape(fields, **keys)))


@pytest.mark.parametrize("name", ["schema.json", "schema.d.ts"])
def test_the_bytes_never_change(esker, name):
    assert (push_every_kind(esker) / name).read_bytes() == (GOLDEN / name).read_bytes()


def test_a_schema_reads_back_as_what_it_was_made_from():
    original = shape(EVERY_KIND, key=("code",), entity_type="thing")
    read = shape_of(json.loads(schema_json(original)))
    jsonschema.Draft202012Validator.check_schema(json.loads(schema_json(original)))
    assert schema_json(read) == schema_json(original)
    assert arrow_schema(read).equals(arrow_schema(original), check_metadata=True)


def test_objects_whose_names_collide_stay_apart():
    fields = {name: {"type": "object", "fields": {name: "date"}} for name in ("a_b", "aB")}
    assert [list(field.fields) for field in shape_of(document(fields)).fields.values()] == [["a_b"], ["aB"]]


LOOP = {"properties": {"a": {"$ref": "#/$defs/A"}}}


@pytest.mark.parametrize(
    "schema",
    [[], {}, {"properties": {"a": {"type": "blob"}}}, LOOP | {"$defs": {"A": LOOP}},
     {"properties": {"a": {"type": "integer", "minimum": "x"}}}, {"properties": {}, "x-esker": {"key": ["a"]}}],
)  # fmt: skip
def test_a_foreign_schema_is_refused(schema):
    with pytest.raises(BadSchema):
        shape_of(schema)


def test_typescript_accepts_the_rows_and_no_others(esker, tsc):
    folder = push_every_kind(esker)
    rows = json.dumps(esker.json("view", "acme/t.x")["rows"])
    wrong = ["kind = 'other'", "price = 1", "code = null", "tags = ['z']", "place = {}"]
    lines = ['import type { TX } from "./schema";', f"const rows: TX[] = {rows};"]
    (folder / "use.ts").write_text("\n".join([*lines, *(f"// @ts-expect-error\nrows[0].{line};" for line in wrong)]))
    command = [tsc, "--strict", "--noEmit", "--lib", "es5", "use.ts", "schema.d.ts"]
    checked = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def text(**keys):
    return {"type": "string", **keys}


def integer(**keys):
    return {"type": "integer", **keys}


def nested(**fields):
    return {"type": "list", "items": {"type": "object", "fields": fields}}


@pytest.mark.parametrize(
    ("old", "new", "level", "message"),
    [
        (text(), text(required=False), "major", "field 'x' is now optional"),
        (text(required=False), text(), "minor", "field 'x' is now required"),
        (text(), integer(), "major", "field 'x': string → integer"),
        (text(), "json", "major", "field 'x': string → json"),
        ("date", "datetime", "major", "field 'x': date → datetime"),
        ({"type": "decimal", "scale": 2}, {"type": "decimal", "scale": 2, "precision": 20}, "major",
         "field 'x': decimal(18,2) → decimal(20,2)"),
        (text(pattern=r"^\d{10}$"), text(pattern=r"^\d{8}$"), "major", r"field 'x': pattern '^\d{10}$' → '^\d{8}$'"),
        (text(pattern="a"), text(), "major", "field 'x': pattern 'a' removed"),
        (text(), text(pattern="a"), "minor", "field 'x': pattern 'a' added"),
        (text(enum=["a", "b"]), text(enum=["b"]), "major", "field 'x': enum value 'a' removed"),
        (text(enum=["a"]), text(), "major", "field 'x': enum removed"),
        (text(enum=["a"]), text(enum=["c", "a"]), "minor", "field 'x': enum value 'c' added"),
        (text(), text(enum=["a"]), "minor", "field 'x': enum added"),
        (text(enum=["a", "b"]), text(enum=["b", "a"]), "patch", "field 'x': enum order changed"),
        (integer(maximum=10), integer(maximum=20), "major", "field 'x': maximum 10 → 20"),
        (integer(maximum=10), integer(maximum=5), "minor", "field 'x': maximum 10 → 5"),
        (integer(minimum=0), integer(), "major", "field 'x': minimum 0 removed"),
        ({"type": "number", "minimum": 1}, {"type": "number", "minimum": 0.5}, "major", "field 'x': minimum 1 → 0.5"),
        ({"type": "decimal", "scale": 1, "maximum": 9}, {"type": "decimal", "scale": 1, "maximum": 10}, "major",
         "field 'x': maximum 9.0 → 10.0"),
        ({"type": "date", "minimum": "2020-01-01"}, {"type": "date", "minimum": "2021-01-01"}, "minor",
         "field 'x': minimum 2020-01-01 → 2021-01-01"),
        (text(min_length=2), text(min_length=1), "major", "field 'x': min_length 2 → 1"),
        (nested(a="date"), nested(a="date") | {"max_items": 2}, "minor", "field 'x': max_items 2 added"),
        (text(unique=True), text(), "major", "field 'x': unique removed"),
        (text(), text(unique=True), "minor", "field 'x': unique added"),
        (text(unit="m"), text(unit="km"), "major", "field 'x': unit 'm' → 'km'"),
        (text(), text(unit="m"), "patch", "field 'x': unit 'm' added"),
        (text(), text(description="New."), "patch", "field 'x': description changed"),
        (nested(a="date"), nested(a="date", b="date"), "minor", "field 'x[].b' added"),
        (nested(a="date", b="date"), nested(a="date"), "major", "field 'x[].b' removed"),
        (nested(a="date", b="date"), nested(b="date", a="date"), "patch", "field 'x[]': field order changed"),
    ],
)  # fmt: skip
def test_each_change_of_a_field(old, new, level, message):
    (change,) = changes(document({"x": old}), document({"x": new}))
    assert (change.level, change.message) == (level, message)


@pytest.mark.parametrize(
    ("old", "new", "level", "message"),
    [
        ({"key": ("a",)}, {"key": ("a", "b")}, "major", "key [a] → [a, b]"),
        ({"key": ("a",)}, {}, "major", "key [a] removed"),
        ({}, {"key": ("a",)}, "minor", "key [a] added"),
        ({}, {"entity_type": "corp"}, "minor", "entity_type 'corp' added"),
        ({"entity_type": "corp"}, {"entity_type": "firm"}, "major", "entity_type 'corp' → 'firm'"),
    ],
)
def test_each_change_of_the_key(old, new, level, message):
    fields = {"a": "string", "b": "string"}
    (change,) = changes(document(fields, **old), document(fields, **new))
    assert (change.level, change.message) == (level, message)


def test_how_a_value_is_read_or_spelled_is_not_part_of_the_schema():
    assert document({"x": integer(maximum="010", default=1, **{"from": "y"})}) == document({"x": integer(maximum=10)})


NUMBERS = st.sampled_from([0, 2, 10])
CHOICES = {
    "string": {"pattern": st.sampled_from(["^1", "0$"]), "min_length": NUMBERS, "max_length": st.just(1) | NUMBERS},
    "integer": {"minimum": NUMBERS, "maximum": NUMBERS, "enum": st.sampled_from([[0], [0, 2], [2, 10]])},
    "decimal": {"scale": st.sampled_from([0, 1]), "minimum": NUMBERS, "maximum": NUMBERS},
}


@st.composite
def field_and_edit(draw):
    kind = draw(st.sampled_from(list(CHOICES)))
    optional = CHOICES[kind] | {"required": st.booleans()}
    old = {"type": kind, **({"scale": 1} if kind == "decimal" else {})}
    old |= draw(st.fixed_dictionaries({}, optional=optional))
    name = draw(st.sampled_from(sorted(optional)))
    new = old | {name: draw(optional[name])}
    return old, draw(st.sampled_from([new, {k: v for k, v in new.items() if k != name or k == "scale"}]))


def test_rows_of_a_compatible_version_still_serve_a_reader_of_the_old_one(esker):
    served = []

    @settings(max_examples=40)
    @given(field_and_edit(), st.booleans())
    def check(edit, adds_field):
        old, new = {"x": edit[0]}, {"x": edit[1]} | ({"y": {"type": "string", "from": "other"}} if adds_field else {})
        found = changes(document(old), document(new))
        if required_bump(found) == "major" or any("enum value" in change.message for change in found):
            return
        rows = "".join(f"{value},z\n" for value in ("", 0, 1, 2, 10, 11, 100, -3))
        esker.dataset(new, f"x,other\n{rows}", max_bad_rows="100%", checks=[{"min_rows": 0}])
        with esker.inside():
            try:
                pipeline = Registry(project := find_project()).get("t.x")
            except ConfigError:
                return
            build(Job(project, pipeline, RunOptions(), str(uuid.uuid4()), date.today()), SILENT)
        for row in json_value(esker.table().to_pylist()):
            jsonschema.validate(row, document(new))
            jsonschema.validate(row, document(old))
            if row["x"] is not None and old["x"]["type"] == "decimal":
                assert old["x"].get("minimum", -9) <= float(row["x"]) <= old["x"].get("maximum", 999)
            served.append(row)

    check()
    assert len(served) > 20


@pytest.mark.parametrize(
    "text",
    ["t.x", "acme/", "../t.x", "acme/../t.x", "acme/t.x/..", "acme/t.x\n", "Acme/t.x", "acme/t.x@", "acme/t.x@1.0",
     "acme/t.x@01.0.0", "acme/t.x@1.0.0+r0", "acme/t.x@^1.0+r1", "acme/t.x@1.0.0/..", "acme/index.html",
     "acme/data.parquet", "acme/t." + "x" * 300],
)  # fmt: skip
def test_what_is_not_a_reference(text):
    with pytest.raises(BadReference):
        Reference.parse(text)


def test_a_range_below_one_follows_the_same_rules():
    admitted = [v for v in ("0.1.9", "0.2.0", "0.10.0", "1.0.0") if Reference.parse("a/t.x@^0.2").admits(v)]
    assert admitted == ["0.2.0", "0.10.0"]
