"""A release described as a data contract, in the Open Data Contract Standard 3.2."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from esker.contract.fields import Shape
from esker.contract.manifest import Manifest
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.values import bounds, enum_values


def data_contract(
    manifest: Manifest, shape: Shape, columns: Mapping[str, Field], address: str | None
) -> dict[str, Any]:
    """The contract of these columns. `address` is that of the Parquet file, if it has one."""
    table = {
        "name": manifest.domain_id.replace(".", "_"),
        "businessName": manifest.title,
        "logicalType": "object",
        "physicalType": "table",
        "properties": [{"name": name, **_property(field), **_key(name, shape.key)} for name, field in columns.items()],
    }
    description = {"purpose": manifest.description, "limitations": manifest.deprecated}
    contract = {
        "apiVersion": "v3.2.0",
        "kind": "DataContract",
        "id": f"{manifest.owner}/{manifest.domain_id}",
        "name": manifest.title or manifest.domain_id,
        "version": manifest.schema_version,
        "status": "deprecated" if manifest.deprecated else "active",
        "description": _stated(description),
        "team": _stated(
            {"name": manifest.owner, "members": manifest.maintainer and [{"username": manifest.maintainer}]}
        ),
        "servers": address and [_server(address)],
        "schema": [_stated(table)],
        "customProperties": _custom(
            release=manifest.reference,
            contentHash=manifest.content_hash,
            license=manifest.license,
            attribution=manifest.attribution,
            homepage=manifest.homepage,
            cadence=manifest.cadence,
            entityType=shape.entity_type,
        ),
        "contractCreatedTs": manifest.published_at.isoformat(timespec="seconds"),
    }
    return _stated(contract)


def _server(address: str) -> dict[str, str]:
    if "://" not in address:
        return {"server": "hub", "type": "local", "path": address, "format": "parquet"}
    kind = "s3" if address.startswith("s3://") else "custom"
    return {"server": "hub", "type": kind, "location": address, "format": "parquet"}


def _key(name: str, key: Sequence[str]) -> dict[str, Any]:
    return {"primaryKey": True, "primaryKeyPosition": key.index(name) + 1} if name in key else {}


def _property(field: Field) -> dict[str, Any]:
    kind, stated = type_of(field), bounds(field)
    limits = _stated({name: _bound(field, value) for name, value in stated.items()})
    options = {
        **limits,
        "pattern": field.pattern,
        "minLength": field.min_length,
        "maxLength": field.max_length,
        "minItems": field.min_items,
        "maxItems": field.max_items,
    }
    described = {
        "description": field.description,
        "logicalType": kind.spec.odcs,
        "physicalType": _physical_type(field),
        "required": field.required,
        "unique": field.unique or None,
        "logicalTypeOptions": {**kind.spec.odcs_options, **_stated(options)},
        "enum": [{"value": value} for value in enum_values(field)],
        "items": field.items and _property(field.items),
        "properties": [{"name": name, **_property(member)} for name, member in (field.fields or {}).items()],
        "customProperties": _custom(
            unit=field.unit, frequency=field.frequency, **{name: stated[name] for name in stated if name not in limits}
        ),
    }
    return _stated(described)


def _physical_type(field: Field) -> str:
    """The type in the Parquet file, as Arrow names it. The parts of a nested type have their own."""
    return "list" if field.items else "struct" if field.fields else str(type_of(field).arrow_type())


def _bound(field: Field, value: Any) -> Any:
    """None if the standard cannot state it exactly: it has no order for strings, and only floats for decimals."""
    spec = type_of(field).spec
    if spec.numeric and isinstance(value, str):
        return float(value) if Decimal(repr(float(value))) == Decimal(value) else None
    return None if spec.odcs == "string" else value


def _custom(**values: Any) -> list[dict[str, Any]]:
    return [{"property": name, "value": value} for name, value in _stated(values).items()]


def _stated(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "", [], {})}
