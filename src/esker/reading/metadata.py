"""A release's Croissant metadata and ODCS contract as text, with the address of its Parquet file filled in."""

import re
from collections.abc import Mapping

import yaml

from esker.contract.croissant import croissant
from esker.contract.fields import Shape
from esker.contract.manifest import DATA, Artifact
from esker.contract.odcs import data_contract
from esker.fieldtypes.field import Field
from esker.hub.archive.archives import is_archived
from esker.hub.client.cache import CachedRelease
from esker.support.errors import PermanentError
from esker.support.models import json_text


class NoAddress(PermanentError):
    pass


class _Yaml(yaml.SafeDumper):
    """PyYAML writes YAML 1.1, and would leave bare what 1.2 reads as a number, such as 08 or 1e3."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        is_plain = re.fullmatch(r"(?![-+.0-9]|[yYnN]$)[^\x85\u2028\u2029]*", text)
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style=None if is_plain else '"')


_Yaml.add_representer(str, _Yaml.represent_text)
# A period is a subclass of str.
_Yaml.add_multi_representer(str, _Yaml.represent_text)


def croissant_text(release: CachedRelease, shape: Shape, columns: Mapping[str, Field], copy: Artifact | None) -> str:
    """It points to a `copy` of the data beside it, or else to the hub."""
    if not (address := DATA if copy else _address(release)):
        message = f"{release.manifest.reference} is in an archive, so its data has no address for Croissant to give"
        raise NoAddress(message, remedy="give -o a folder, which gets a copy of the data too")
    return json_text(croissant(release.manifest, shape, columns, address, copy or release.manifest.artifacts[DATA]))


def odcs_text(release: CachedRelease, shape: Shape, columns: Mapping[str, Field], as_json: bool) -> str:
    contract = data_contract(release.manifest, shape, columns, _address(release))
    return json_text(contract) if as_json else yaml.dump(contract, Dumper=_Yaml, sort_keys=False, allow_unicode=True)


def _address(release: CachedRelease) -> str | None:
    """The release's own file on its hub. Unlike the plain copies, no push replaces it."""
    hub = release.connect()
    return None if is_archived(hub, release.release) else f"{hub.url.rstrip('/')}/{release.release.path(DATA)}"
