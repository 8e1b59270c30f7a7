"""A pipeline's `checks` and `incremental`."""

from typing import Literal

from pydantic import NonNegativeInt

from esker.config.amounts import Duration, Share
from esker.support.models import Text, Written, key

RULES = ("min_rows", "max_shrink", "max_changed", "max_nulls", "max_age", "references", "assert_", "sql")
FIELD_RULES = ("max_nulls", "max_age", "references")


class References(Written):
    pipeline: Text | None = key("The pipeline whose local output holds the values.")
    dataset: Text | None = key("The hub reference that holds the values.")
    field: Text = key("The field there.", ...)


class Check(Written):
    """A test of the whole dataset. It has one rule, and never affects the version."""

    name: Text | None = key("What messages call this check.")
    severity: Literal["error", "warn"] = key("With warn, a failure is only reported.", "error")
    field: Text | None = key("The field that max_nulls, max_age or references looks at.")
    min_rows: NonNegativeInt | None = key("The fewest rows. Replaces the implicit min_rows: 1.")
    max_shrink: Share | None = key("On push: how far the row count may fall below the last release's.")
    max_changed: Share | None = key("On push: how many of the last release's rows may change or go, by key.")
    max_nulls: Share | None = key("How many values of the field may be null.")
    max_age: Duration | None = key("How far the field's newest value may lie before the run date.")
    references: References | None = key("Every value of the field occurs in another dataset.")
    assert_: Text | None = key("An expression that no row makes false.", alias="assert")
    sql: Text | None = key("A SELECT over `this` that returns no rows.")

    @property
    def rules(self) -> list[str]:
        return [name.rstrip("_") for name in RULES if getattr(self, name) is not None]


class Incremental(Written):
    field: Text = key("The integer, date or datetime field whose maximum gives {{ since }}.", ...)
    start: Text | None = key("The value of {{ since }} when there is nothing to build on.")
    lookback: Text | None = key("How far {{ since }} is set back: a duration, or a number for an integer field.")
