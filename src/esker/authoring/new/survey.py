"""Works out the source options of an unknown file, for `esker new` to write down."""

from typing import Any

from esker.formats.text import Text
from esker.sources.chunks import Reading
from esker.sources.fetch.files import fetch
from esker.sources.inputs import Input
from esker.support.events import Events

_KEPT = (
    *("member", "encoding", "delimiter", "quote", "comment_prefix", "skip_lines", "skip_footer", "header_rows"),
    *("column_names", "sheet", "sheet_number", "records"),
)


def survey(reading: Reading, events: Events) -> dict[str, Any]:
    """The options that the source's first file needs, with those that are set already."""
    file = Input.of(reading, events, next(fetch(reading, events)))
    source, format = reading.source, file.format()
    found: dict[str, Any] = {"format": format.name}
    if format.is_text:
        # Quietly: the encoding is about to be written down.
        file.events = Events(lambda event: None if event.kind == "warning" else events.callback(event))
        text = Text(file)
        for _ in text:
            pass
        if text.guess:
            events.note(f"{text.guess}; if that is misspelled, change `encoding`")
        found |= file.found
    if format.survey:
        found |= format.survey(file)
    return found | {name: getattr(source, name) for name in _KEPT if name in source.model_fields_set}
