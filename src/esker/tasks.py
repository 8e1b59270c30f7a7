"""The commands as an Invoke collection. A project's tasks.py is `from esker.tasks import namespace`."""

from esker.cli.program import namespace

__all__ = ["namespace"]
