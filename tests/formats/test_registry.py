"""The table of formats is the one place that knows them."""

import ast
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

import esker
from esker.formats.options import ReadOptions
from esker.formats.registry import ALL_FORMATS, FORMATS
from esker.formats.spec import Lazy

SOURCE = Path(esker.__file__).parent
# The forms that `export` writes have some of the same names, and json is also a field type and a form of output.
EXPORTING = ("reading/export", "reading/query.py", "api/read.py")
ABOUT_SOURCES = ("sources/", "config/source", "authoring/new/survey")
# The specs that other layers hand on as a default, and never compare with.
SPECS = {name.upper() for name in FORMATS} | {"PYTHON_RECORDS", "QUERY_RESULT"}


def branches(code, names):
    """The lines that compare with one of the names or specs, look one up, or list several."""
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Compare():
                operands, enough = [node.left, *node.comparators], 1
                operands += [item for operand in operands for item in getattr(operand, "elts", ())]
            case ast.MatchValue():
                operands, enough = [node.value], 1
            case ast.Subscript():
                operands, enough = [node.slice] * (ast.unparse(node.value) == "FORMATS"), 1
            case ast.Tuple() | ast.List() | ast.Set() | ast.Dict():
                operands, enough = getattr(node, "elts", None) or getattr(node, "keys", ()), 2
            case _:
                continue
        if sum(getattr(o, "value", None) in names or getattr(o, "id", None) in SPECS for o in operands) >= enough:
            yield node.lineno


@pytest.mark.parametrize(
    "code", ["f == 'csv'", "f in ('xml',)", "f is CSV", "X = {'csv': 1, 'xlsx': 2}", "match f:\n case 'xml': pass"]
)
def test_a_branch_on_a_format_is_seen(code):
    assert list(branches(code, set(FORMATS)))


def test_no_format_name_is_branched_on_outside_formats():
    found = []
    for path in SOURCE.rglob("*.py"):
        name = path.relative_to(SOURCE).as_posix()
        if not name.startswith(("formats/", *EXPORTING)):
            names = set(FORMATS) if name.startswith(ABOUT_SOURCES) else set(FORMATS) - {"json"}
            found += [f"{name}:{line}" for line in branches(path.read_text(), names)]
    assert not found


def test_specs_name_real_functions_and_options():
    for spec in ALL_FORMATS:
        assert all(callable(resolve_name(value.name)) for value in vars(spec).values() if isinstance(value, Lazy))
    assert set().union(*(spec.options for spec in ALL_FORMATS)) == set(ReadOptions.model_fields)


@pytest.mark.slow
def test_the_table_imports_no_reader():
    code = "import sys, esker.formats.registry; print(*{'pyarrow', 'lxml', 'python_calamine'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
