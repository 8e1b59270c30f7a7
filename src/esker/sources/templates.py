"""Fills in the templates of a source's reading options. Those of a request are filled in where it is made."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from esker.config.source_rules import source_problems
from esker.config.templating import is_template, names_used, texts_in
from esker.sources.chunks import Reading
from esker.support.errors import ConfigError

RESHAPING = ("transform", "sections", "fill_down", "split", "explode", "unpivot", "null_values")
_READING = (
    *("member", "encoding", "delimiter", "quote", "escape", "comment_prefix", "column_names", "expect_text"),
    *("sheet", "table", "records", "total", "data_from", "data_until", "columns_from_path", *RESHAPING),
)
_FETCHING = ("python", "method", "rate_limit", "paginate")


def filled(reading: Reading, values: Mapping[str, Any], only: Collection[str] | None = None) -> Reading:
    """The reading for one combination of `for_each` values."""
    source = reading.pipeline.named_sources[reading.name]
    options = only or (_READING if reading.override else (*_READING, *_FETCHING))
    unknown = {name for name in source.for_each if values.get(name) is None}
    scope = reading.scope.with_values(**values)

    def fill(value: Any, option: str) -> Any:
        if isinstance(value, BaseModel):
            return value.model_copy(update={name: fill(item, option) for name, item in value})
        if isinstance(value, tuple):
            return tuple(fill(item, option) for item in value)
        return scope.render(value, reading.at(option)) if isinstance(value, str) else value

    changes = {}
    for option in source.model_fields_set.intersection(options):
        value = getattr(source, option)
        if templates := [text for _, text in texts_in(value, ()) if is_template(text)]:
            # `--source` has no for_each values, so an option that needs one falls back on its default.
            possible = all(unknown.isdisjoint(names_used(text)) for text in templates)
            changes[option] = fill(value, option) if possible else type(source).model_fields[option].default
    if not changes:
        return reading
    source = source.model_copy(update=changes)
    for keys, message in source_problems(source):
        if keys and keys[0] in changes:
            raise ConfigError(f"{keys[0]}: {message}", where=reading.at(*keys))
    return replace(reading, filled=source)
