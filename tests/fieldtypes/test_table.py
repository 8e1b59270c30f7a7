"""The table of field types is the only place that knows them."""

import ast
import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

import esker
from esker.fieldtypes.base import field_types
from esker.fieldtypes.field import Field
from esker.fieldtypes.table import FIELD_TYPES
from esker.fieldtypes.text import json_form
from esker.fieldtypes.values import json_value

SOURCE = Path(esker.__file__).parent
# These also name a file format, a JSON type or a kind of cell.
COMMON_WORDS = {"json", "string", "integer", "number", "boolean", "object", "list", "date", "time"}


def names_in(*nodes):
    found = (inner for node in nodes if node for inner in ast.walk(node))
    return {node.value for node in found if isinstance(node, ast.Constant) and node.value in FIELD_TYPES}


def is_a_type(node):
    """As in `field.type` and `keys["type"]`."""
    return getattr(node, "attr", None) == "type" or getattr(getattr(node, "slice", None), "value", None) == "type"


def branches_on_a_type(node, constants):
    def names_behind(*nodes):
        return names_in(*(constants.get(getattr(node, "id", None), node) for node in nodes))

    match node:
        case ast.Compare(left=left, comparators=others):
            return any(map(is_a_type, [left, *others])) and names_behind(left, *others)
        case ast.Match(subject=subject, cases=cases):
            return is_a_type(subject) and names_in(*(case.pattern for case in cases))
        case (
            ast.Subscript(value=table, slice=key)
            | ast.Call(func=ast.Attribute(value=table, attr="get"), args=[key, *_])
        ):
            return is_a_type(key) and names_behind(table)
        case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items) | ast.Dict(keys=items):
            names = names_in(*(item for item in items if isinstance(item, ast.Constant)))
            return len(names) > 1 and names - COMMON_WORDS
    return False


def branches(text):
    tree = ast.parse(text)
    constants = {ast.unparse(node.targets[0]): node.value for node in tree.body if isinstance(node, ast.Assign)}
    return [node.lineno for node in ast.walk(tree) if branches_on_a_type(node, constants)]


@pytest.mark.parametrize(
    "code",
    [
        'field.type == "json"',
        'keys["type"] in ("list", "object")',
        'match field.type:\n case "date": pass',
        'TEXT = ("string", "json"); field.type in TEXT',
        'FORMS = {"list": "array"}; FORMS.get(field.type)',
        'FORMS = {"decimal": 1, "list": 2, "other": 3}',
    ],
)
def test_a_branch_on_a_type_is_recognised(code):
    assert branches(code)


def test_no_code_outside_fieldtypes_branches_on_the_name_of_a_type():
    files = [path for path in SOURCE.rglob("*.py") if SOURCE / "fieldtypes" not in path.parents]
    assert files
    assert [f"{path}:{line}" for path in files for line in branches(path.read_text("utf-8"))] == []


@pytest.mark.parametrize("name", FIELD_TYPES)
def test_a_type_is_complete_and_its_options_are_keys(name):
    spec = field_types()[name](Field(type=name)).spec
    assert set(spec.options) <= set(Field.model_fields)
    assert {*spec.parameters, spec.needs} - {None} <= set(spec.options)


def test_the_types_import_nothing_heavy():
    code = "import sys; from esker.fieldtypes.base import field_types; field_types(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"pyarrow", "duckdb"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Decimal("-0.50"), "-0.50"),
        (Decimal("0.000001"), "0.000001"),
        (Decimal("0E-10"), "0.0000000000"),
        (Decimal("-1.2E-9"), "-0.0000000012"),
        (Decimal("9" * 20 + "." + "9" * 18), "9" * 20 + "." + "9" * 18),
        (Decimal("1E+3"), "1000"),
        (date(987, 6, 5), "0987-06-05"),
        (datetime(2024, 1, 31, 9, 30, tzinfo=UTC), "2024-01-31T09:30:00Z"),
        (datetime(9999, 12, 31, 9, 30, 10, 120_000, tzinfo=UTC), "9999-12-31T09:30:10.12Z"),
        (time(9, 30), "09:30:00"),
    ],
)
def test_a_value_has_one_text_at_any_depth(value, text):
    assert json_value(value) == text
    column = pa.array([None, [{"x": value}, None, {"x": None}], None]).slice(1)
    assert json_form(column).to_pylist() == [[{"x": text}, None, {"x": None}], None]
