"""The files of a pipeline's sources, which can be looked at before they are read."""

from collections.abc import Iterator, Mapping

from esker.sources.chunks import Reading
from esker.sources.fetch.files import fetch
from esker.sources.inputs import Fetched
from esker.sources.reader import SourceReader
from esker.support.events import Events


class SourceFiles:
    """Fetches each file once, when it is first asked for. `events` gets the messages of fetching."""

    def __init__(self, readings: Mapping[str, Reading], events: Events) -> None:
        self.readings = readings
        self._pending = {name: fetch(reading, events) for name, reading in readings.items()}
        self._fetched: dict[str, list[Fetched]] = {name: [] for name in readings}

    def files(self, name: str) -> Iterator[Fetched]:
        yield from list(self._fetched[name])
        for file in self._pending[name]:
            self._fetched[name].append(file)
            yield file

    def __iter__(self) -> Iterator[Fetched]:
        return (file for name in self.readings for file in self.files(name))

    def readers(self, events: Events) -> dict[str, SourceReader]:
        return {name: SourceReader(reading, events, self.files(name)) for name, reading in self.readings.items()}
