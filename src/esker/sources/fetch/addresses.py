"""What a `url` stands for: `for_each` values, and the files that a path or glob matches."""

# pathlib is slow for thousands of files.
# ruff: noqa: PTH111, PTH113, PTH118, PTH119, PTH207
import glob
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from esker.config.addresses import is_http
from esker.config.secrets import own_secrets
from esker.config.source import Span
from esker.config.templating import Scope
from esker.fieldtypes.text import json_form
from esker.formats.errors import FetchError
from esker.sources.chunks import Reading
from esker.sources.fetch import stores
from esker.support.batches import ParquetBatches
from esker.support.errors import ConfigError, LimitExceeded, did_you_mean
from esker.support.masking import MASK


@dataclass(frozen=True)
class Address:
    """One file, or the first page of an API. Its templates are filled in only where it is read."""

    position: int
    values: dict[str, Any] = field(default_factory=dict)
    # The file that a path or glob matched, with the pipeline's secrets masked, since it may be sent to a cluster.
    match: str | None = None
    # Files may look alike once masked: which of them this is, and how many there are.
    alike: tuple[int, int] = (0, 1)

    def template(self, reading: Reading) -> str:
        return reading.override or (reading.source.url or ())[self.position]

    def scope(self, reading: Reading) -> Scope:
        return reading.scope.with_values(**self.values)

    def url(self, reading: Reading) -> str:
        if reading.override:
            return reading.override
        return (
            self.scope(reading).render_address(self.template(reading), reading.at("url"), self._data(reading)).strip()
        )

    def recorded(self, reading: Reading) -> str:
        """The address as lineage has it, without secrets."""
        return self.scope(reading).recorded(self.template(reading), data=self._data(reading))

    def _data(self, reading: Reading) -> list[str]:
        return [self.values[name] for name in reading.source.for_each_pipelines]

    def file(self, reading: Reading) -> str:
        if self.match and MASK not in self.match:
            return self.match
        secrets, (place, count) = own_secrets(reading.project, reading.pipeline, reading.scope), self.alike
        names = [name for name in _matches(reading, self.url(reading)) if secrets.mask(name) == self.match]
        if len(names) != count:
            raise FetchError(f"the files called {self.match} changed during the build", where=reading.at("url"))
        return names[place]


def each_values(reading: Reading) -> Iterator[dict[str, Any]]:
    """Every combination of the `for_each` values; the last name changes fastest."""
    spans = reading.source.for_each
    if reading.override:
        return iter([dict.fromkeys(spans)])
    lists = [_span_values(reading, name, span) for name, span in spans.items()]
    return (dict(zip(spans, values, strict=True)) for values in product(*lists))


def _span_values(reading: Reading, name: str, span: Span) -> list[str] | range:
    where = reading.at("for_each", name)
    if span.pipeline:
        return _field_values(reading, name, reading.scope.render(span.field or "", where, env=False))
    if span.values is not None:
        return [reading.scope.render(value, where, env=False) for value in span.values]
    first, last = (reading.scope.render(end or "", where, env=False).strip() for end in (span.from_, span.to))
    if not all(re.fullmatch(r"-?[0-9]{1,18}", end) for end in (first, last)) or int(first) > int(last):
        raise ConfigError(f"for_each.{name}: from {first!r} to {last!r} is not a range of whole numbers", where=where)
    numbers = range(int(first), int(last) + 1)
    if len(numbers) > (limit := reading.project.settings.limits.pages):
        raise LimitExceeded(f"for_each.{name} has more than {limit:,} values", "pages", where=where)
    # from: 01 asks for 01, 02 and so on.
    return [str(number).zfill(len(first)) for number in numbers] if re.match(r"0[0-9]", first) else numbers


def _field_values(reading: Reading, name: str, field_name: str) -> list[str]:
    """The distinct values of another pipeline's field as text, in the order of its rows, without null."""
    dataset, where = reading.for_each_datasets[name], reading.at("for_each", name)
    id, limit = dataset.upstream.id, reading.project.settings.limits.pages
    values: dict[str, None] = {}
    with ParquetBatches(dataset.path) as file:
        names = [column.name for column in file.schema_arrow if not pa.types.is_nested(column.type)]
        if field_name not in names:
            remedy = did_you_mean(field_name, names) or f"choose one of {', '.join(names)}"
            what = f"for_each.{name}: the output of {id} has no field {field_name!r} of single values"
            raise ConfigError(what, remedy=remedy, where=where)
        for rows in file.batches([field_name]):
            values |= dict.fromkeys(filter(None, json_form(rows[field_name].unique()).cast(pa.string()).to_pylist()))
            if len(values) > limit:
                raise LimitExceeded(f"for_each.{name} has more than {limit:,} values", "pages", where=where)
    return list(values)


def addresses(reading: Reading) -> list[Address]:
    """The files of a `url` source, in the order in which they are read."""
    found, secrets = [], own_secrets(reading.project, reading.pipeline, reading.scope)
    for values in each_values(reading):
        for position in range(1 if reading.override else len(reading.source.url or ())):
            address = Address(position, values)
            url = address.url(reading)
            if is_http(url):
                found.append(address)
            else:
                names = [secrets.mask(name) for name in _matches(reading, url)]
                counts, seen = Counter(names), Counter[str]()
                for name in names:
                    found.append(Address(position, values, name, (seen[name], counts[name])))
                    seen[name] += 1
    return found


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def _matches(reading: Reading, url: str) -> list[str]:
    if not is_local(url):
        return reading.once((url, reading.source.storage_options), lambda: stores.matches(reading, url))
    base = Path.cwd() if reading.override else reading.folder
    pattern = os.path.expanduser(unquote(url[len("file://") :]) if "://" in url else url)
    literal = Path(os.path.normpath(base / pattern))
    if literal.is_file():
        return [str(literal)]
    names = glob.glob(pattern, root_dir=base, recursive=True)
    paths = {os.path.normpath(os.path.join(base, name)) for name in names}
    # Excel keeps a lock file called ~$name beside an open workbook.
    if files := sorted(path for path in paths if os.path.isfile(path) and not os.path.basename(path).startswith("~$")):
        return files
    if literal.is_dir():
        remedy: str | None = f"it is a folder; for the files in it, use a glob such as {url.rstrip('/')}/*.csv"
    else:
        neighbours = [path.name for path in literal.parent.iterdir()] if literal.parent.is_dir() else []
        start = "the working directory" if reading.override else f"{reading.project.shown(base)}/"
        remedy = did_you_mean(literal.name, neighbours) or f"a relative path starts from {start}"
    raise FetchError(f"no file matches {url}", remedy=remedy, where=reading.at("url"))
