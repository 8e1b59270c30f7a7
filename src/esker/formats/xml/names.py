"""The column names of XML elements and attributes. A prefix is kept only where it tells two apart, or is asked for."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from esker.formats.file import SourceFile
from esker.formats.names import fold

# Attributes in a namespace that describe the markup and are not data.
_MARKUP = re.compile(r"\{.*\}(type|nil|null|base|space|schemaLocation|noNamespaceSchemaLocation)")
_PREFIX_IN_USE = re.compile(rb"xmlns:(?!xs[id]\b)|xml:")
_XML_NAMESPACE = "{http://www.w3.org/XML/1998/namespace"


@lru_cache(maxsize=4096)
def local(name: str) -> str:
    return name.rpartition("}")[2]


def _namespace(name: str) -> str:
    return name.rpartition("}")[0]


def data_attributes(element: Any) -> list[tuple[str, str]]:
    return [(name, value) for name, value in element.items() if not _MARKUP.fullmatch(name)]


def may_mix_namespaces(blocks: Iterable[bytes]) -> bool:
    """A cheap test for several namespaces, which spares most files a second parse."""
    defaults, tail = 0, b""
    for block in blocks:
        block, tail = tail + block, block[-5:]
        defaults += block.count(b"xmlns=")
        if defaults > 1 or _PREFIX_IN_USE.search(block):
            return True
    return False


def _attribute_prefix(element: Any, name: str) -> str | None:
    known = {f"{{{uri}": prefix for prefix, uri in element.nsmap.items() if prefix} | {_XML_NAMESPACE: "xml"}
    return known.get(_namespace(name))


class XmlNames:
    """The column name of each element and attribute, chosen over the whole file so that record order has no effect.

    A prefix that one file or page needed is kept in those after it.
    """

    def __init__(self, file: SourceFile, elements: Iterable[Any]) -> None:
        # By the parent's local name and the bare column name: each full name, with its prefix and whether it is in
        # its parent's namespace.
        uses: dict[tuple[str, str], dict[str, tuple[str | None, bool]]] = defaultdict(dict)
        for element in elements:
            tag, parent = element.tag, element.getparent()
            if parent is not None:
                rivals = uses[local(parent.tag), local(tag)]
                if tag not in rivals or (rivals[tag][0] and not element.prefix):
                    rivals[tag] = element.prefix, _namespace(tag) == _namespace(parent.tag)
            for name, _ in data_attributes(element):
                if name not in (rivals := uses[local(tag), f"@{local(name)}"]):
                    rivals[name] = _attribute_prefix(element, name), _namespace(name) == _namespace(tag)
        asked = {step for name in file.wanted.written for step in re.findall(r"[^./\[]+", name)}
        self._prefixed: dict[tuple[str, str, str], str] = {}
        for (owner, bare), rivals in uses.items():
            mark = "@" * bare.startswith("@")
            claims = {name: (not prefix, at_home) for name, (prefix, at_home) in rivals.items()}
            for name, (prefix, _) in rivals.items():
                column = mark + (f"{prefix}:{local(name)}" if prefix else name)
                keeps_bare = len(rivals) == 1 or (any(claims[name]) and claims[name] == max(claims.values()))
                key = owner, mark, name
                if not keeps_bare or (prefix and column in asked):
                    if file.remembered.get(key) == bare and fold(bare) in map(fold, asked):
                        what = f"it has both {bare!r} and {column!r}, but earlier {column!r} was read as {bare!r}"
                        raise file.error(what, f"to keep them apart, add a field with from: '{column}'")
                    file.remembered[key] = column
                if file.remembered.setdefault(key, bare) != bare:
                    self._prefixed[key] = file.remembered[key]

    def of(self, owner: Any, name: str, mark: str = "") -> str:
        """The column for a child of `owner`, or with the mark `@` for an attribute."""
        return (self._prefixed and self._prefixed.get((local(owner.tag), mark, name))) or mark + local(name)

    def attributes(self, element: Any, above: str = "") -> dict[str, str]:
        return {above + self.of(element, name, "@"): value for name, value in data_attributes(element)}
