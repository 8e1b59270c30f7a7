"""Looks for a pipeline's secrets in the rows that it is about to publish."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from esker.build.plan import Plan
from esker.config.secrets import secrets_to_search_for
from esker.support.batches import read_batches
from esker.support.events import Event, Events
from esker.support.masking import issued_tokens

_TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def holds_secret(plan: Plan, path: Path) -> bool:
    """Whether the published fields of a built Parquet file hold one."""
    found: list[Event] = []
    search = SecretSearch(plan, Events(found.append))
    for batch in read_batches(path, search.fields) if search.fields else ():
        search.look_in(pa.table(batch))
    return bool(found)


def _uses_oauth(plan: Plan) -> bool:
    return any(source.auth and source.auth.oauth2 for source in plan.pipeline.named_sources.values())


class SecretSearch:
    """Raises the doubt `secret_in_data`, once for each field. A pipeline with no long secret pays nothing."""

    def __init__(self, plan: Plan, events: Events) -> None:
        self._plan, self._events = plan, events
        self._collect_secrets()
        self.fields = list(plan.pipeline.shape.fields) if self._pattern or _uses_oauth(plan) else []

    def _collect_secrets(self) -> None:
        plan, self._tokens = self._plan, issued_tokens()
        self._pattern = secrets_to_search_for(plan.project, plan.pipeline, plan.scope).pattern.encode(errors="replace")

    def look_in(self, rows: pa.Table) -> None:
        if self._tokens != issued_tokens():
            self._collect_secrets()
        for name in [name for name in self.fields if self._pattern and matches_anywhere(rows[name], self._pattern)]:
            self.fields.remove(name)
            remedy = "leave the field out, or cut the secret from it with `expr`"
            self._events.doubt("secret_in_data", f"the field {name} holds one of the pipeline's secrets", remedy)


def matches_anywhere(values: pa.Array | pa.ChunkedArray, pattern: bytes) -> bool:
    """Whether any text in a column, however deeply nested, holds a match."""
    kind = values.type
    if pa.types.is_struct(kind):
        return any(matches_anywhere(member, pattern) for member in values.flatten())
    if pa.types.is_map(kind):
        return matches_anywhere(values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))), pattern)
    if pa.types.is_dictionary(kind):
        return matches_anywhere(values.cast(kind.value_type), pattern)
    if pa.types.is_nested(kind):
        return matches_anywhere(pc.list_flatten(values), pattern)
    return kind in _TEXTS and bool(pc.any(pc.match_substring_regex(values, pattern)).as_py())
