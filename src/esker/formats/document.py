"""A JSON or XML reply that was parsed whole, and the total that it announces."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from esker.formats.file import SourceFile
from esker.formats.json_values import dump
from esker.formats.names import shortened
from esker.formats.paths import ABSENT, path_steps, value_at, values_along
from esker.formats.signals import Signal


@dataclass
class ParsedPage:
    """A parsed page of an API. `body` is its `value` without XML's root element."""

    value: Any
    body: Any
    records: Sequence[Any] = ()
    signals: Sequence[Signal] = ()

    @property
    def members(self) -> dict[str, Any]:
        return self.body if isinstance(self.body, dict) else {}

    def at(self, path: str) -> Any:
        """The value at a path, which may leave out the root element; or ABSENT."""
        value = value_at(self.value, path)
        return value_at(self.members, path) if value is ABSENT else value

    def lacks(self, path: str) -> bool:
        """Whether an object on the way to a path has no key for the next step."""
        *above, last = values_along(self.value, path_steps(path))
        return last is ABSENT and all(value is ABSENT or isinstance(value, dict) for value in above)

    def new_keys(self, first: "ParsedPage", path: str) -> list[str]:
        """The keys that the first page lacked, at the top and in the objects on the way to `path`."""
        own, old = ([page.members, *values_along(page.value, path_steps(path))] for page in (self, first))
        objects = (pair for pair in zip(own, old, strict=True) if all(isinstance(value, dict) for value in pair))
        return sorted({key for now, before in objects for key in now.keys() - before})


def announced_total(file: SourceFile, document: Any) -> int:
    path = file.options.total or ""
    value = value_at(document, path)
    if not isinstance(value, str) or not re.fullmatch(r"[0-9]{1,18}(\.0+)?", value.strip()):
        found = "is not in it" if value is ABSENT else f"is {shortened(dump(value))}, not a count"
        raise file.error(f"the total at {path!r} {found}", "check `total`", "total")
    return int(value.partition(".")[0])


def check_total(file: SourceFile, total: int, count: int) -> None:
    if count < total:
        remedy = "check `paginate`" if file.paged else "add `paginate` to get the other pages"
        raise file.error(f"the total announced is {total:,} records, but only {count:,} came", remedy, "total")
