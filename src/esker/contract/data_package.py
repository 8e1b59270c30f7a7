"""datapackage.json: a release described as a Frictionless Data Package."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from esker.contract.fields import Shape
from esker.contract.manifest import Artifact, Manifest
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.values import bounds, enum_values

DATA_FILE = "data.csv"


def data_package(
    manifest: Manifest, shape: Shape, columns: Mapping[str, Field], csv: Artifact, inexact: Collection[str]
) -> dict[str, Any]:
    """The descriptor. It states no constraints for the `inexact` columns, in which CSV changes some values."""
    schema = {
        "fields": [_field(name, field, name not in inexact) for name, field in columns.items()],
        "primaryKey": None if set(shape.key) & set(inexact) else list(shape.key) or None,
    }
    resource = {
        "name": manifest.domain_id,
        "path": DATA_FILE,
        "profile": "tabular-data-resource",
        "format": "csv",
        "mediatype": "text/csv",
        "encoding": "utf-8",
        "bytes": csv.bytes,
        "hash": f"sha256:{csv.sha256}",
        "dialect": {"delimiter": ",", "quoteChar": '"', "doubleQuote": True, "skipInitialSpace": False},
        "schema": _without_nulls(schema),
    }
    license, homepage = manifest.license, manifest.homepage or ""
    package = {
        "profile": "tabular-data-package",
        "name": manifest.domain_id,
        "id": manifest.reference,
        "version": manifest.schema_version,
        "title": manifest.title,
        "description": manifest.description,
        "homepage": homepage if homepage.startswith(("http://", "https://")) else None,
        "created": manifest.published_at.isoformat(timespec="seconds"),
        "licenses": [{"name": re.sub(r"[^-A-Za-z0-9._]+", "-", license), "title": license}] if license else None,
        "sources": [{"title": manifest.attribution}] if manifest.attribution else None,
        "resources": [resource],
    }
    return _without_nulls(package)


def _field(name: str, field: Field, is_exact: bool) -> dict[str, Any]:
    constraints = {
        "required": field.required or None,
        "unique": field.unique or None,
        "minLength": field.min_length or field.min_items,
        "maxLength": field.max_items if field.items else field.max_length,
        "pattern": field.pattern and _anchored(field.pattern),
        "enum": enum_values(field) or None,
        # Table Schema has no order for strings.
        **({} if type_of(field).spec.frictionless == "string" else bounds(field)),
    }
    described = {
        "name": name,
        "type": type_of(field).spec.frictionless,
        "description": field.description,
        "unit": field.unit,
        "constraints": (_without_nulls(constraints) or None) if is_exact else None,
    }
    return _without_nulls(described)


def _anchored(pattern: str) -> str | None:
    """The pattern made to match whole values, as Table Schema needs. None if it uses syntax that its readers lack."""
    if re.search(r"\(\?<|\\[pP]|\\x\{", pattern):
        return None
    is_anchored = re.fullmatch(r"\^[^|]*(?<!\\)\$", pattern)
    return pattern if is_anchored else rf"[\s\S]*(?:{pattern})[\s\S]*"


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
