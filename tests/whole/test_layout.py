"""The source stays easy to find one's way in: unique class names, small folders, and no import circles."""

import ast
from collections import Counter, defaultdict
from graphlib import TopologicalSorter

import grimp
from harness import ROOT

SOURCE = ROOT / "src/esker"
MOST_FILES = 22


def modules_in(folder):
    return [path for path in folder.rglob("*.py") if path.name != "__init__.py"]


def test_no_class_name_is_used_twice():
    files = defaultdict(list)
    for path in SOURCE.rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                files[node.name].append(path.relative_to(SOURCE).as_posix())
    assert files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


def test_no_folder_has_many_more_than_twenty_files():
    counts = Counter(path.parent for path in [*modules_in(SOURCE), *modules_in(ROOT / "tests")])
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = grimp.build_graph("esker", cache_dir=None)
    # Any layer may read the version from the package, which also re-exports part of the API.
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules - {"esker"}}
    assert any(imports.values())
    TopologicalSorter(imports).prepare()


def test_the_test_folders_mirror_the_source():
    def folders(root):
        return {path.relative_to(root).parts[0] for path in modules_in(root) if path.parent != root}

    assert folders(ROOT / "tests") - {"harness", "whole"} == folders(SOURCE)
