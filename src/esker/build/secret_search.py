"""Looks for a pipeline's secrets in the rows that it is about to publish."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from esker.build.plan import Plan
from esker.config.secrets import secrets_in_records
from esker.support.batches import read_batches
from esker.support.events import Event, Events


def holds_secret(plan: Plan, path: Path) -> bool:
    """Whether the published fields of a built Parquet file hold one."""
    found: list[Event] = []
    search = SecretSearch(plan, Events(found.append))
    for batch in read_batches(path, search.fields) if search.fields else ():
        search.look_in(pa.table(batch))
    return bool(found)


class SecretSearch:
    """Raises the doubt `secret_in_data`, once for each field. A pipeline with no long secret pays nothing."""

    def __init__(self, plan: Plan, events: Events) -> None:
        self._pattern = secrets_in_records(plan.project, plan.pipeline, plan.scope).pattern.encode(errors="replace")
        self.fields = list(plan.pipeline.shape.fields) if self._pattern else []
        self._events = events

    def look_in(self, rows: pa.Table) -> None:
        for name in [name for name in self.fields if self._holds_secret(rows[name])]:
            self.fields.remove(name)
            remedy = "leave the field out, or cut the secret from it with `expr`"
            self._events.doubt("secret_in_data", f"the field {name} holds one of the pipeline's secrets", remedy)

    def _holds_secret(self, values: pa.ChunkedArray) -> bool:
        if pa.types.is_struct(values.type):
            return any(map(self._holds_secret, values.flatten()))
        if pa.types.is_list(values.type):
            return self._holds_secret(pc.list_flatten(values))
        if not pa.types.is_string(values.type):
            return False
        return bool(pc.any(pc.match_substring_regex(values, self._pattern)).as_py())
