"""A release described in Croissant 1.1, the JSON-LD vocabulary that machine-learning tools load datasets from."""

from collections.abc import Mapping, Sequence
from typing import Any

from esker.contract.fields import Shape
from esker.contract.manifest import DATA, Artifact, Manifest
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field

_RECORDS = "records"
# The standard asks for its whole context in every document, whether or not a term is used.
_TERMS = """
    arrayShape citeAs column containedIn equivalentProperty extract field fileObject fileProperty fileSet format
    includes isArray isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace
    samplingRate separator source subField transform
""".split()  # noqa: SIM905
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: {"@id": f"cr:{term}", "@type": "@json"} for term in ("data", "examples")},
    **{term: {"@container": "@language"} for term in ("name", "description")},
    **{term: f"cr:{term}" for term in _TERMS},
}


def croissant(
    manifest: Manifest, shape: Shape, columns: Mapping[str, Field], address: str, parquet: Artifact
) -> dict[str, Any]:
    """The metadata of these columns of the Parquet file at `address`."""
    file = {
        "@type": "cr:FileObject",
        "@id": DATA,
        "name": DATA,
        "contentUrl": address,
        "contentSize": f"{parquet.bytes} B",
        "encodingFormat": "application/x-parquet",
        "sha256": parquet.sha256,
    }
    records = {
        "@type": "cr:RecordSet",
        "@id": _RECORDS,
        "name": _RECORDS,
        "key": [{"@id": f"{_RECORDS}/{name}"} for name in shape.key],
        "field": [_field([name], field) for name, field in columns.items()],
    }
    dataset = {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": manifest.domain_id,
        "alternateName": manifest.title,
        "identifier": manifest.reference,
        "description": manifest.description or manifest.title or manifest.reference,
        "version": manifest.schema_version,
        "datePublished": manifest.published_at.isoformat(timespec="seconds"),
        "creator": {"@type": "sc:Organization", "name": manifest.owner},
        "license": manifest.license,
        "creditText": manifest.attribution,
        "creativeWorkStatus": manifest.deprecated and f"Deprecated: {manifest.deprecated}",
        "url": manifest.homepage or address,
        "distribution": [file],
        "recordSet": [_stated(records)],
    }
    return _stated(dataset)


def _field(path: Sequence[str], field: Field) -> dict[str, Any]:
    """Croissant has no list type: a field is an array, of any depth, of its innermost values."""
    value, depth = field, 0
    while value.items:
        value, depth = value.items, depth + 1
    source = {
        "fileObject": {"@id": DATA},
        "extract": {"column": path[0]},
        "transform": [{"jsonPath": f"$['{name}']"} for name in path[1:]],
    }
    described = {
        "@type": "cr:Field",
        "@id": "/".join([_RECORDS, *path]),
        "name": path[-1],
        "description": field.description or value.description,
        "unitText": field.unit or value.unit,
        "dataType": type_of(value).spec.croissant,
        "isArray": depth > 0,
        "arrayShape": ",".join(["-1"] * depth),
        "subField": [_field([*path, name], member) for name, member in (value.fields or {}).items()],
        "source": None if value.fields else _stated(source),
    }
    return _stated(described)


def _stated(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}
