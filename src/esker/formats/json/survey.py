"""Works out where the records of an unknown JSON document are."""

import re
from collections import Counter
from typing import Any

from esker.formats.file import ChoiceNeeded, SourceFile
from esker.formats.json.reader import ListRows, is_list_of_lists, read_document, record_paths
from esker.formats.names import unique
from esker.formats.tabular.grid import filled_rows
from esker.formats.tabular.survey import GridSample, sampled
from esker.formats.text import Text

# A longer top-level array is taken for the records without being parsed whole.
_PARSED_BYTES = 16 * 2**20
# Lists that describe a reply, beside its records: CKAN and ArcGIS have `fields`, and OGC has `links`.
_NOT_RECORDS = re.compile(r"(^|\.)_?(fields|columns|links?|(search_)?facets|warnings|messages|meta(data)?)(\.|$)")
_NAMES_KEY = re.compile("col|field|head|name", re.IGNORECASE)


def survey(file: SourceFile) -> dict[str, Any]:
    if file.options.records:
        return {}
    if file.path.stat().st_size > _PARSED_BYTES and next(iter(Text(file))).lstrip().startswith(b"["):
        return {}
    document = read_document(file)
    if _holds_records(document):
        return {}
    paths = list(record_paths(document))
    # Only in a server's reply: in a saved file, `links` may be a table of its own.
    if file.content_type and len(candidates := [path for path in paths if not _NOT_RECORDS.search(path)]) == 1:
        paths = candidates
    if not paths and isinstance(document, dict):
        paths = [key for key, value in document.items() if isinstance(value, dict) and _holds_records(value)]
    if not paths and isinstance(document, dict):
        paths = list(_row_paths(document))
    if len(paths) > 1:
        raise ChoiceNeeded(file, "lists of records", paths, "--records")
    if not paths and isinstance(document, list) and not any(isinstance(item, dict | list) for item in document):
        raise file.error("its items are neither objects nor lists", "make it a file of lines, under a header")
    if paths and isinstance(document, dict) and (names := _row_paths(document).get(paths[0])):
        return {"records": paths[0], "column_names": names}
    return {"records": paths[0]} if paths else {}


def sample(file: SourceFile) -> list[GridSample]:
    """The rows of a list of lists whose columns have no names yet."""
    if file.options.column_names or not is_list_of_lists(file):
        return []
    return [sampled({"header_rows": 1}, filled_rows(file, ListRows(file), ""))]


def _row_paths(value: dict[str, Any], prefix: str = "", depth: int = 3) -> dict[str, list[str]]:
    """The paths of the lists of lists, each with the names that a list beside it gives its columns, if one does."""
    paths = {}
    for key, item in value.items():
        if isinstance(item, list) and item and all(isinstance(row, list) for row in item):
            beside = [other for name, other in value.items() if _NAMES_KEY.search(name) and isinstance(other, list)]
            fitting = [
                other for other in beside if len(other) == len(item[0]) and all(isinstance(n, str) for n in other)
            ]
            paths[f"{prefix}{key}"] = unique(map(str, fitting[0])) if len(fitting) == 1 else []
        elif isinstance(item, dict) and depth:
            paths |= _row_paths(item, f"{prefix}{key}.", depth - 1)
    return paths


def _holds_records(value: Any) -> bool:
    """Whether the items or values are objects; and, for values, whether they look alike."""
    if isinstance(value, list):
        return all(isinstance(item, dict) for item in value)
    if not isinstance(value, dict) or not value or not all(isinstance(item, dict) for item in value.values()):
        return False
    shared = Counter(key for item in value.values() for key in item).most_common(1)
    if len(value) == 1:
        return not record_paths(value) and not _holds_records(next(iter(value.values())))
    return bool(shared) and shared[0][1] > len(value) / 2
