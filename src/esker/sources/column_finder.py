"""Looks up columns in the parts of one file, and reports at its end those that no part had."""

from collections.abc import Iterable

from esker.formats.errors import AmbiguousColumn
from esker.formats.file import Column, missing_columns
from esker.formats.names import listed
from esker.formats.nodes import KeyPath, Node
from esker.formats.paths import Match, dotted, exact_match, loose_matches


class ColumnFinder:
    def __init__(self, label: str) -> None:
        self.label = label
        self.read: set[KeyPath] = set()
        self._asked: dict[Column, bool] = {}
        self._bound: dict[str, KeyPath] = {}

    def find(self, node: Node, column: Column, first_only: bool = True) -> list[Match]:
        """The column under each of its names that is there, exact matches first."""
        exact = {name: exact_match(node, name) for name in column.names}
        matches = []
        for name in sorted(exact, key=lambda name: exact[name] is None):
            if match := self._match(node, column, name, exact[name]):
                matches.append(match)
                if first_only:
                    break
        self.read.update(match.path for match in matches)
        self._asked[column] = self._asked.get(column, False) or bool(matches)
        return matches

    def _match(self, node: Node, column: Column, name: str, exact: Match | None) -> Match | None:
        bound = self._bound.get(name)
        if not exact and bound and dotted(bound) == name:
            return None
        found = [exact] if exact else loose_matches(node, name)
        # Records may spell a key in one way here, and in another further on.
        paths = dict.fromkeys([*([bound] if bound else []), *(match.path for match in found)])
        if len(set(map(dotted, paths))) > 1:
            raise AmbiguousColumn(
                f"{name!r} matches {len(paths)} columns of {self.label}: {listed(map(dotted, paths))}",
                remedy="write the name of one exactly (a field's `from`), or list both there",
                where=column.where,
            )
        if found:
            self._bound[name] = found[0].path
        return found[0] if found else None

    def skip_missing_check(self, column: Column) -> None:
        """Every exploded list was empty, so the column is not reported as missing."""
        if not self._asked.get(column):
            self._asked.pop(column, None)

    def check(self, known: Iterable[KeyPath], *notes: str) -> None:
        if missing := [column for column, found in self._asked.items() if not found and not column.allow_absent]:
            raise missing_columns(missing, self.label, list(map(dotted, known)), *notes)
