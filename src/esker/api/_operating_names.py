"""PROVISIONAL: `from esker.api._x import f as f` for each public function, for the type checker."""
