"""Works out where the records of an unknown JSON document are."""

from collections import Counter
from typing import Any

from esker.formats.file import ChoiceNeeded, SourceFile
from esker.formats.json.reader import read_document, record_paths
from esker.formats.text import Text

# A longer top-level array is taken for the records without being parsed whole.
_PARSED_BYTES = 16 * 2**20


def survey(file: SourceFile) -> dict[str, Any]:
    if file.options.records:
        return {}
    if file.path.stat().st_size > _PARSED_BYTES and next(iter(Text(file))).lstrip().startswith(b"["):
        return {}
    document = read_document(file)
    if _holds_records(document):
        return {}
    paths = list(record_paths(document))
    if not paths and isinstance(document, dict):
        paths = [key for key, value in document.items() if isinstance(value, dict) and _holds_records(value)]
    if len(paths) > 1:
        raise ChoiceNeeded(file, "lists of records", paths, "--records")
    if not paths and isinstance(document, list) and document and not any(isinstance(item, dict) for item in document):
        raise file.error("its items are not objects", "for lists of cells, write a pipeline with column_names")
    return {"records": paths[0]} if paths else {}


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
