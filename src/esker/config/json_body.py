"""Puts a value into a request's `json_body`, at the path that `paginate.param` names."""

import re
from typing import Any


def with_member(body: Any, path: str, value: Any) -> Any:
    """A copy with the value at a path such as `page.number` or `requests[0].page`. Raises ValueError.

    Objects that are missing on the way are made. A key that holds a dot itself comes before a nested one.
    """
    if isinstance(body, dict) and path in body:
        return body | {path: value}
    step, _, rest = re.sub(r"\[([0-9]+)\]", r".\1", path).lstrip(".").partition(".")
    if isinstance(body, list) and step.isdecimal() and (place := int(step)) < len(body):
        return [*body[:place], with_member(body[place], rest, value) if rest else value, *body[place + 1 :]]
    if not isinstance(body, dict | None):
        raise ValueError(f"json_body has no object in which to put {path!r}")
    members = body or {}
    return members | {step: with_member(members.get(step), rest, value) if rest else value}
