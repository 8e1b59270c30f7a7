"""JSON objects whose keys are data, such as ids or dates, and so are not drafted as a column each."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from esker.authoring.new.survey import UnsettledTable
from esker.formats.file import Column
from esker.formats.names import listed
from esker.formats.nodes import KeyPath
from esker.formats.paths import dotted
from esker.sources.chunks import Reading
from esker.sources.inputs import Fetched, Input
from esker.sources.reader import SourceReader
from esker.support.events import SILENT

_SAMPLED_RECORDS = 5_000
# Keys are taken for data if there are more than this many, and the average one is in fewer objects than this.
_MOST_NAMES, _FEWEST_USES = 500, 10


def with_record_columns(reading: Reading, files: Sequence[Fetched]) -> Reading:
    """A reading of every column, in which an object that has ids for keys is one."""
    reading = replace(reading, columns=None)
    if not files or Input.of(reading, SILENT, files[0]).format().record != "object":
        return reading
    reader = SourceReader(reading, SILENT, files)
    records = reader.records()
    if not (keyed := dict(_keyed_by_ids(list(islice(records, _SAMPLED_RECORDS)), ()))):
        return reading
    if () in keyed:
        raise UnsettledTable(
            f"the records have {len(keyed[()]):,} keys or more, which look like data: {listed(keyed[()])}",
            remedy="write the pipeline by hand, with `unpivot` to make a row of each key; or check --records",
        )
    deque(records, maxlen=0)
    objects = list(map(dotted, keyed))
    names = dict.fromkeys(
        next((path for path in objects if name.startswith(f"{path}.")), name)
        for batch in reader.batches()
        for name in batch.source_columns
    )
    return replace(reading, columns=tuple(Column((name,), reading.at("url"), allow_absent=True) for name in names))


def _keyed_by_ids(values: list[Any], path: KeyPath) -> Iterator[tuple[KeyPath, list[str]]]:
    """The outermost places whose objects have ids for keys, each with those keys."""
    objects = [value for value in values if isinstance(value, dict)]
    members: dict[str, list[Any]] = defaultdict(list)
    for each in objects:
        for key, value in each.items():
            members[key].append(value)
    # A few records have few uses of any key.
    if len(members) > _MOST_NAMES and sum(map(len, objects)) < len(members) * min(_FEWEST_USES, len(objects) / 10):
        yield path, list(members)
    else:
        for key, inner in members.items():
            yield from _keyed_by_ids(inner, (*path, key))
