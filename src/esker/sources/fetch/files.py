"""The batches of any kind of source, in order."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from esker.config.secrets import own_secrets
from esker.formats.parquet import PARQUET
from esker.sources.chunks import Reading
from esker.sources.fetch import stores
from esker.sources.fetch.addresses import Address, addresses, each_values, is_local
from esker.sources.fetch.archives import unpacked
from esker.sources.fetch.local import batch_in_place, batch_of, published_path, scratch_path
from esker.sources.inputs import Fetched, Input
from esker.sources.stamps import SourceChanged
from esker.sources.templates import filled
from esker.support.events import Events
from esker.support.masking import without_credentials


def fetch(reading: Reading, events: Events, only: Sequence[Address] | None = None) -> Iterator[Fetched]:
    """Only the pipeline's own secrets are masked, since a batch's address decides its lineage id."""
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
        if dataset.upstream.content_hash != f"sha256:{file.sha256}":
            raise SourceChanged(f"the output of {file.label}")
        yield replace(file, format=PARQUET, upstream=dataset.upstream)
    elif source.database:
        from esker.sources.fetch.database import query_result

        yield from (query_result(reading, events, source.database, values) for values in each_values(reading))
    else:
        from esker.sources.fetch.python_source import function_results

        yield from (function_results(filled(reading, values), events, values) for values in each_values(reading))


def _from_addresses(reading: Reading, events: Events, wanted: Sequence[Address]) -> Iterator[Fetched]:
    with ExitStack() as stack:
        client = None
        for address in wanted:
            reading = filled(reading, address.values)
            if address.match is None:
                from esker.sources.fetch.http import Client
                from esker.sources.fetch.paging import pages

                client = client or stack.enter_context(Client(reading, events))
                yield from pages(client, reading, address)
            else:
                file = replace(_stored_file(reading, events, address), values=address.values)
                yield from unpacked(Input.of(reading, events, file))


def _stored_file(reading: Reading, events: Events, address: Address) -> Fetched:
    name = address.file(reading)
    if is_local(url := address.url(reading)):
        path = Path(name)
        return batch_in_place(path, path.name, published_path(reading, path))
    target = scratch_path(reading)
    own_url = stores.download(reading, events, url, name, target)
    recorded = (
        address.scope(reading).recorded(address.template(reading)) if own_url == url else without_credentials(own_url)
    )
    return batch_of(target, name.rpartition("/")[2], recorded)
