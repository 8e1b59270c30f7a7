"""Validates YAML against a pydantic model, and turns pydantic's errors into messages with line numbers."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, get_args

from pydantic import ValidationError

from esker.support.errors import ConfigError, Finding, Location, close_matches
from esker.support.models import Written

W = TypeVar("W", bound=Written)
Keys = tuple[str | int, ...]
Problems = Iterator[tuple[Keys, str]]

_EXPECTED = {
    "string_type": "expected text",
    "bool_type": "expected true or false",
    "bool_parsing": "expected true or false",
    "int_type": "expected a whole number",
    "int_parsing": "expected a whole number",
    "float_parsing": "expected a number",
    "tuple_type": "expected a list",
    "list_type": "expected a list",
    "dict_type": "expected keys and values",
    "model_type": "expected keys and values",
}


def validated(model: type[W], data: Mapping[str, Any], at: Callable[..., Location], found: list[Finding]) -> W:
    """The model of this data, with its faults added to `found`.

    Faulty values are left out, so that the rest can still be checked. Without them there may be no model at all, and
    that raises a ConfigError with everything found.
    """
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = error.errors()
    found += [Finding(at(*fault["loc"]), _message(model, fault)) for fault in faults]
    for fault in faults:
        data = _without(data, fault["loc"], fault["type"] == "extra_forbidden")
    try:
        return model.model_validate(data)
    except ValidationError:
        raise ConfigError.of(sorted(found, key=lambda finding: finding.where)) from None


def _without(data: Any, keys: Keys, unknown: bool) -> Any:
    """A copy without one value. A field whose type is at fault becomes a string, since others refer to it."""
    first, *rest = keys
    if isinstance(data, list) and isinstance(first, int) and rest:
        return [_without(item, tuple(rest), unknown) if n == first else item for n, item in enumerate(data)]
    if not isinstance(data, dict):
        return "string" if keys == ("type",) else data
    if (rest and isinstance(data.get(first), dict | list)) or rest == ["type"]:
        return {**data, first: _without(data[first], tuple(rest), unknown)}
    placeholder = {"type": "string", "schema_version": "0.0.0"}.get(str(first)) if not unknown else None
    others = {name: value for name, value in data.items() if name != first}
    return others | {first: placeholder} if placeholder else others


def dotted(keys: Keys) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys if key != "[key]").lstrip(".")


def _message(model: type[Written], fault: Mapping[str, Any]) -> str:
    keys, kind, written = fault["loc"], fault["type"], fault["input"]
    inside = f" in {dotted(keys[:-1])}" if keys[:-1] else ""
    if kind == "extra_forbidden":
        known = _keys_at(model, keys[:-1])
        nearest = close_matches(keys[-1], known)
        if nearest:
            return f"unknown key {keys[-1]!r}{inside}; did you mean {nearest[0]!r}?"
        if written is None:
            return f"unknown key {keys[-1]!r}{inside}; inside {{ }}, a text that holds a comma needs quotes"
        return f"unknown key {keys[-1]!r}{inside}; the keys are {', '.join(known)}"
    if kind == "missing":
        return f"missing key {keys[-1]!r}{inside}"
    if kind == "value_error":
        problem = str(fault["ctx"]["error"])
    elif kind == "literal_error":
        problem = f"{written!r} is not one of {fault['ctx']['expected']}"
    else:
        problem = _EXPECTED.get(kind) or fault["msg"].replace("Input should be", "expected")
        problem += f", not {written!r}" if isinstance(written, str) else ""
    return f"{dotted(keys)}: {problem}" if keys else problem


def _keys_at(model: type[Written], keys: Keys) -> list[str]:
    """The valid keys of the mapping at this path. Steps that name no model key are a user's names or positions."""
    steps = list(keys)
    while steps:
        step = steps.pop(0)
        for name, info in model.model_fields.items():
            if step == (info.alias or name):
                if "dict[" in str(info.annotation) and steps:
                    steps.pop(0)
                model = next(_models_in(info.annotation), model)
                break
    return model.key_names()


def _models_in(annotation: Any) -> Iterator[type[Written]]:
    if isinstance(annotation, type) and issubclass(annotation, Written):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
