"""Finds datasets by the words that describe them, for `search` and for the catalog."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from esker.contract.manifest import SCHEMA
from esker.contract.references import Reference
from esker.contract.schema_json import BadSchema, parse_schema, shape_of
from esker.fieldtypes.field import Field
from esker.hub.archive.archives import read_file
from esker.hub.errors import DamagedHub
from esker.hub.protocol import Hub
from esker.hub.releases import Release, resolve
from esker.reading.results import FoundDataset

# The accents of Latin, Greek and Cyrillic, and the optional vowel points of Hebrew and Arabic. The marks of other
# scripts, such as Devanagari's vowels, spell the word.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670]")
# Letters that Unicode does not take apart.
_PLAIN_LETTERS = str.maketrans(
    {"ß": "ss", "æ": "ae", "œ": "oe", "þ": "th", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "ς": "σ"}
    | {"’": "'"}
)


def fold(text: str) -> str:
    """Text without case or accents. The catalog's script has the same function, step for step."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).lower())
    return unicodedata.normalize("NFC", bare.translate(_PLAIN_LETTERS))


def searchable_text(release: Release, fields: Mapping[str, Field]) -> str:
    """What a search looks in, folded."""
    texts = (str(release.dataset), release.manifest.title, release.manifest.description, *_field_paths(fields))
    return fold(" ".join(filter(None, texts)))


def _field_paths(fields: Mapping[str, Field], prefix: str = "") -> Iterator[str]:
    for name, field in fields.items():
        while field.items:
            field = field.items
        yield from _field_paths(field.fields, f"{prefix}{name}.") if field.fields else [prefix + name]


def matches(text: str, query: str) -> bool:
    """Whether every word of the query occurs in a `searchable_text`."""
    return all(word in text for word in fold(query).split())


def search_hub(hub: Hub, query: str) -> tuple[list[FoundDataset], list[DamagedHub]]:
    """The latest release of each dataset that matches, and the errors of the datasets that are damaged."""
    found, errors = [], []
    for dataset in hub.datasets():
        try:
            if not (head := hub.state(dataset)) or not head.summary.live:
                continue
            release = resolve(hub, Reference(dataset), head)
            # The schema is one more request, which a match in the manifest saves.
            if matches(searchable_text(release, {}), query) or _matches_with_fields(hub, release, query):
                facts = release.manifest.model_dump(include=set(FoundDataset.model_fields))
                found.append(FoundDataset(dataset=str(dataset), version=release.version, **facts))
        except DamagedHub as error:
            errors.append(error)
        except BadSchema as error:
            errors.append(DamagedHub(f"{dataset}: {error.message}", details=error.details))
    return found, errors


def _matches_with_fields(hub: Hub, release: Release, query: str) -> bool:
    fields = shape_of(parse_schema(read_file(hub, release, SCHEMA))).fields
    return matches(searchable_text(release, fields), query)
