"""PROVISIONAL: `from esker.api._x import f as f` for each public function, for the type checker."""

from esker.api._checking import check as check
