"""The batches of any kind of source, in order."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from esker.config.secrets import own_secrets
from esker.config.user_code import blaming_user_code, load_function
from esker.formats.json_values import dump, from_python
from esker.formats.jsonl import PYTHON_RECORDS
from esker.formats.names import shortened
from esker.formats.parquet import PARQUET
from esker.sources.chunks import Reading
from esker.sources.fetch import stores
from esker.sources.fetch.addresses import Address, addresses, each_values, is_local
from esker.sources.fetch.archives import unpacked
from esker.sources.inputs import (
    Fetched,
    Input,
    SourceChanged,
    batch_in_place,
    batch_of,
    published_path,
    scratch_path,
    with_values_named,
)
from esker.sources.templates import filled
from esker.support.errors import ConfigError
from esker.support.events import Events
from esker.support.masking import without_credentials

_RECORDS_A_STEP = 1_000


def fetch(reading: Reading, events: Events, only: Sequence[Address] | None = None) -> Iterator[Fetched]:
    """The batches of a source. Only its pipeline's own secrets are masked, since addresses decide lineage ids."""
    secrets = own_secrets(reading.project, reading.pipeline, reading.scope)
    for file in _batches(reading, events, only):
        address = file.address if file.upstream else secrets.mask(file.address)
        yield replace(file, address=address, label=secrets.mask(file.label))


def _batches(reading: Reading, events: Events, only: Sequence[Address] | None) -> Iterator[Fetched]:
    source = reading.source
    if reading.override or source.url:
        yield from _from_addresses(reading, events, addresses(reading) if only is None else only)
    elif dataset := reading.dataset:
        file = batch_in_place(dataset.path, dataset.upstream.id, dataset.address)
        if not dataset.is_verified and dataset.upstream.content_hash != f"sha256:{file.sha256}":
            raise SourceChanged(f"the output of {file.label}")
        yield replace(file, format=PARQUET, upstream=dataset.upstream)
    elif source.database:
        from esker.sources.fetch.database import query_result

        yield from (query_result(reading, events, source.database, values) for values in each_values(reading))
    else:
        yield from (_python_batch(filled(reading, values), events, values) for values in each_values(reading))


def _from_addresses(reading: Reading, events: Events, wanted: Sequence[Address]) -> Iterator[Fetched]:
    with ExitStack() as stack:
        client = None
        for address in wanted:
            reading = filled(reading, address.values)
            if address.match is None:
                from esker.sources.fetch.http import Client
                from esker.sources.fetch.paging import pages

                client = client or stack.enter_context(closing(Client(reading, events)))
                yield from pages(client, reading, address)
            else:
                file = replace(_stored_file(reading, events, address), values=address.values)
                yield from unpacked(Input.of(reading, events, file))


def _stored_file(reading: Reading, events: Events, address: Address) -> Fetched:
    name = address.file(reading)
    if is_local(url := address.url(reading)):
        path = Path(name)
        file = batch_in_place(path, path.name, published_path(reading, path))
        return file if path.is_relative_to(reading.project.root) else replace(file, folder=f"{path.parent.as_posix()}/")
    fresh, request = scratch_path(reading), (url, name, reading.source.storage_options)
    target, own_url = reading.once(request, lambda: (fresh, stores.download(reading, events, url, name, fresh)))
    recorded = address.recorded(reading) if own_url == url else without_credentials(own_url)
    return batch_of(target, name.rpartition("/")[2], recorded)


def _python_batch(reading: Reading, events: Events, values: dict[str, Any]) -> Fetched:
    scope, code = reading.scope.with_values(**values), reading.shared.code if reading.shared else ""
    request = (reading.source.python, code, "vars" in code and scope.variables, scope.extra)
    return reading.once(request, lambda: _function_results(reading, events, values))


def _function_results(reading: Reading, events: Events, values: dict[str, Any]) -> Fetched:
    """Runs a `python` source. What it yields is kept as JSON Lines, so that it runs once."""
    reference, where, root = reading.source.python or "", reading.at("python"), reading.project.root
    function = load_function(reference, reading.folder, root, where, reading.scratch)
    path, arguments = scratch_path(reading), reading.scope.with_values(**values).values()
    positional, named = _arguments_for(function, arguments)
    if positional or "since" in named:
        _refuse_partial_replacement(reading)
    with (
        path.open("w", encoding="utf-8") as file,
        events.progress(f"running {reference}", unit="rows") as advance,
        blaming_user_code(root, where),
    ):
        records = function(*positional, **named)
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


def _refuse_partial_replacement(reading: Reading) -> None:
    """The rule that `validate` applies to `{{ since }}`, for a function that is given it."""
    incremental = reading.pipeline.incremental
    if incremental and (name := incremental.replace_by) and name != incremental.field:
        raise ConfigError(
            f"{reading.source.python} is given since, so it may bring only some of the rows of one {name}",
            remedy=f"replace by {incremental.field!r}, or have the function name only the other values that it needs",
            where=reading.pipeline.at("incremental", "replace_by"),
        )


def _arguments_for(function: Callable[..., Any], values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """A function gets the values that it names; or all of them, as keywords or as its one other argument."""
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        named = values
    else:
        named = {parameter.name: values[parameter.name] for parameter in parameters if parameter.name in values}
    others = [p for p in parameters if p.name not in values and p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    return [values] if len(others) == 1 and not named else [], named
