"""A dataset with every type and constraint, and awkward text."""

import json

AWKWARD = "Ends */ here, \"quoted\" 'twice' \\ `${x}` é\u2028\ufffd"
EVERY_KIND = {
    "code": {"type": "string", "pattern": r"^\d{3}$", "min_length": 3, "max_length": 3, "description": AWKWARD},
    "kind": {"type": "string", "enum": ['a"b', "*/", "c\\"], "required": False, "description": "@ts-expect-error"},
    "row_count": {"type": "integer", "minimum": -1, "maximum": 10, "unique": True, "unit": "rows"},
    "ratio": {"type": "number", "enum": [-0.5, 1], "description": "Two\nlines"},
    "price": {"type": "decimal", "scale": 2, "minimum": 0, "required": False},
    "share": {"type": "decimal", "scale": 3, "precision": 3},
    "flag": "boolean",
    "day": {"type": "date", "minimum": "2020-01-01"},
    "at": {"type": "datetime", "maximum": "2100-01-01T01:00:00+01:00"},
    "blob": "json",
    "tags": {"type": "list", "items": {"type": "string", "enum": ["x", "y"], "required": False}, "max_items": 3},
    "parts": {
        "type": "list",
        "required": False,
        "items": {"type": "object", "fields": {"class": "datetime", "size": {"type": "decimal", "scale": 0}}},
    },
    "place": {"type": "object", "required": False, "fields": {"name": {"type": "string", "description": "*/"}}},
}
RECORDS = [
    {"code": "007", "kind": "*/", "row_count": -1, "ratio": -0.5, "price": "1.5", "share": "-0.05", "flag": True}
    | {"day": "2024-02-29", "at": "2024-01-01T00:00:10.250Z", "blob": {"a": [1]}, "tags": ["x", None]}
    | {"parts": [{"class": "2020-01-01T00:00:00Z", "size": 100}], "place": {"name": 'Öl, "crude";\nheavy'}},
    {"code": "100", "row_count": 10, "ratio": 1, "share": 0, "flag": False}
    | {"day": "2020-01-01", "at": "1969-12-31T23:59:50Z", "blob": 1, "tags": []},
]


def push_every_kind(esker, **keys):
    keys = {"key": ["code"], "entity_type": "thing", "title": "All */ kinds", "description": AWKWARD} | keys
    esker.dataset(EVERY_KIND, json.dumps(RECORDS), file="in.json", **keys)
    esker.push()
    return esker.root / "hub/acme/t.x"
