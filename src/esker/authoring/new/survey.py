"""Works out the source options of an unknown file, for `esker new` to write down."""

from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import Any

from esker.formats.detection import format_of
from esker.formats.errors import UnreadableSource
from esker.formats.json import reader as json_file
from esker.formats.names import listed
from esker.formats.nodes import KeyPath
from esker.formats.parts import Input
from esker.formats.tabular import survey as survey_tables
from esker.formats.text import Text
from esker.sources.chunks import Reading
from esker.sources.fetch.files import fetch
from esker.support.events import Events

_KEPT = (
    *("member", "encoding", "delimiter", "quote", "comment_prefix", "skip_lines", "skip_footer", "header_rows"),
    *("column_names", "sheet", "sheet_number", "records"),
)
# A longer top-level array is taken for the records without being parsed whole.
_PARSED_BYTES = 16 * 2**20


class ChoiceNeeded(UnreadableSource):
    def __init__(self, given: Input, what: str, choices: list[str], flag: str) -> None:
        message = f"{given.file.label} has {len(choices)} {what}: {listed(choices)}"
        super().__init__(message, remedy=f"choose one with {flag}")


def survey(reading: Reading, events: Events) -> dict[str, Any]:
    """The options that the source's first file needs, with those that are set already."""
    given = Input(reading, events, next(fetch(reading, events)))
    source, format = reading.source, format_of(given)
    surveys: dict[str, Callable[[Input], dict[str, Any]]] = {
        "csv": survey_tables.survey_csv,
        "xlsx": _survey_workbook,
        "json": _survey_json,
        "xml": _survey_xml,
    }
    found: dict[str, Any] = {"format": format}
    if format in ("csv", "json", "jsonl", "xml"):
        # Quietly: the encoding is about to be written down.
        given.events = Events(lambda event: None if event.kind == "warning" else events.callback(event))
        text = Text(given)
        for _ in text:
            pass
        if text.guess:
            events.note(f"{text.guess}; if that is misspelled, change `encoding`")
        found |= given.found
    if format in surveys and not (source.records and format in ("json", "xml")):
        found |= surveys[format](given)
    return found | {name: getattr(source, name) for name in _KEPT if name in source.model_fields_set}


def _survey_workbook(given: Input) -> dict[str, Any]:
    from esker.formats.workbook.reader import filled_rows, sheets_to_try
    from esker.formats.workbook.sheets import Workbook

    book = Workbook(given)
    named = given.source.sheet is not None or given.source.sheet_number
    names = sheets_to_try(given, book) if named else book.worksheets(hidden=False)
    samples = {name: list(islice(filled_rows(given, book, name), survey_tables.SAMPLE_ROWS)) for name in names}
    tables = [name for name, rows in samples.items() if survey_tables.is_table(rows)]
    choices = tables or [name for name, rows in samples.items() if rows]
    if not choices:
        raise given.error("it has no cells")
    if len(choices) > 1:
        raise ChoiceNeeded(given, "sheets with data", choices, "--sheet")
    found = {} if given.source.sheet_number else {"sheet": choices[0]}
    return survey_tables.with_layout(given, "xlsx", found, samples[choices[0]])


def _survey_json(given: Input) -> dict[str, Any]:
    if given.file.path.stat().st_size > _PARSED_BYTES and next(iter(Text(given))).lstrip().startswith(b"["):
        return {}
    document = json_file.read_document(given)
    if _holds_records(document):
        return {}
    paths = list(json_file.record_paths(document))
    if not paths and isinstance(document, dict):
        paths = [key for key, value in document.items() if isinstance(value, dict) and _holds_records(value)]
    if len(paths) > 1:
        raise ChoiceNeeded(given, "lists of records", paths, "--records")
    if not paths and isinstance(document, list) and document and not any(isinstance(item, dict) for item in document):
        raise given.error("its items are not objects", "for lists of cells, write a pipeline with column_names")
    return {"records": paths[0]} if paths else {}


def _holds_records(value: Any) -> bool:
    """Whether the items or values are objects; and, for values, whether they look alike."""
    if isinstance(value, list):
        return all(isinstance(item, dict) for item in value)
    if not isinstance(value, dict) or not value or not all(isinstance(item, dict) for item in value.values()):
        return False
    shared = Counter(key for item in value.values() for key in item).most_common(1)
    if len(value) == 1:
        return not json_file.record_paths(value) and not _holds_records(next(iter(value.values())))
    return bool(shared) and shared[0][1] > len(value) / 2


def _survey_xml(given: Input) -> dict[str, Any]:
    from esker.formats.xml.reader import XmlFile

    counts, attributed = XmlFile(given).census()
    children: dict[KeyPath, list[KeyPath]] = {}
    for path in counts:
        children.setdefault(path[:-1], []).append(path)
    repeated = [path for path in counts if len(path) > 1 and counts[path] > counts[path[:-1]]]
    outermost = [path for path in repeated if not any(path[:length] in repeated for length in range(len(path)))]
    choices = [path for path in outermost if path in children] or [path for path in outermost if path in attributed]
    choices = choices or [path for path in outermost if len(children[path[:-1]]) == 1] or children[()]
    if len(choices) > 1:
        raise ChoiceNeeded(given, "kinds of records", ["/".join(path[1:]) for path in choices], "--records")
    (path,) = choices
    # A mere wrapper loses nothing, since its attributes are columns of what it wraps.
    while len(inner := children.get(path, [])) == 1 and (inner[0] in children or inner[0] in attributed):
        path = inner[0]
    # An OData feed wraps each record in an Atom entry.
    if (*path, "content", "properties") in counts:
        path = (*path, "content", "properties")
    short = path[1:] or path
    alone = sum(other[-len(short) :] == short for other in counts) == 1
    return {"records": "/".join(short if alone else path)}
