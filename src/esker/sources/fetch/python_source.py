"""A `python` source. What the function yields is kept as JSON Lines, so that it runs once."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from esker.config.user_code import blaming_user_code, load_function
from esker.formats.json_values import dump, from_python
from esker.formats.jsonl import PYTHON_RECORDS
from esker.formats.names import shortened
from esker.sources.chunks import Reading
from esker.sources.fetch.local import batch_of, published_path, scratch_path, with_values_named
from esker.sources.inputs import Fetched
from esker.support.events import Events

_RECORDS_A_STEP = 1_000


def function_results(reading: Reading, events: Events, values: dict[str, Any]) -> Fetched:
    reference, where, root = reading.source.python or "", reading.at("python"), reading.project.root
    function = load_function(reference, reading.folder, root, where, reading.scratch)
    path, arguments = scratch_path(reading), reading.scope.with_values(**values).values()
    with (
        path.open("w", encoding="utf-8") as file,
        events.progress(f"running {reference}", unit="rows") as advance,
        blaming_user_code(root, where),
    ):
        records = _call(function, arguments)
        if records is None or isinstance(records, Mapping | str):
            raise TypeError(f"{reference} must yield dicts, or return a list of them")
        for number, record in enumerate(records, 1):
            if not isinstance(record, Mapping):
                raise TypeError(f"record {number} of {reference} is {shortened(repr(record))}, not a dict")
            file.write(dump(from_python(record)) + "\n")
            if number % _RECORDS_A_STEP == 0:
                advance(_RECORDS_A_STEP)
    file_name, _, name = reference.rpartition(":")
    batch = batch_of(path, reference, f"{published_path(reading, reading.folder / file_name)}:{name}")
    return replace(batch, format=PYTHON_RECORDS, label=with_values_named(reference, values), values=values)


def _call(function: Callable[..., Any], values: dict[str, Any]) -> Any:
    """Gives the function the values that it names; or all of them, as keywords or as its one other argument."""
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        named = values
    else:
        named = {parameter.name: values[parameter.name] for parameter in parameters if parameter.name in values}
    others = [p for p in parameters if p.name not in values and p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    return function(values) if len(others) == 1 and not named else function(**named)
