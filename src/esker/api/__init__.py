"""One function per command. Each returns the frozen document that `--format json` prints.

Functions take `project=` (a folder; default: the working directory) and `events=`, and raise `EskerError`. A failure
that is itself a result, such as a failed fixture, is returned: see the document's `exit_code`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from esker.support.errors import EskerError
from esker.support.events import EskerWarning, Event, Events

if TYPE_CHECKING:
    from esker.api._accounts import hub_add_member as hub_add_member
    from esker.api._accounts import hub_add_user as hub_add_user
    from esker.api._accounts import hub_create_token as hub_create_token
    from esker.api._accounts import hub_remove_member as hub_remove_member
    from esker.api._accounts import hub_revoke_token as hub_revoke_token
    from esker.api._accounts import hub_tokens as hub_tokens
    from esker.api._audit import audit as audit
    from esker.api._checking import check as check
    from esker.api._comparing import diff as diff
    from esker.api._comparing import trace as trace
    from esker.api._doctor import doctor as doctor
    from esker.api._exporting import export as export
    from esker.api._graph import graph as graph
    from esker.api._inspecting import explain as explain
    from esker.api._inspecting import history as history
    from esker.api._inspecting import logs as logs
    from esker.api._inspecting import status as status
    from esker.api._inspecting import steps as steps
    from esker.api._lineage import lineage as lineage
    from esker.api._listing import list_pipelines as list_pipelines
    from esker.api._locking import add as add
    from esker.api._locking import remove as remove
    from esker.api._locking import sync as sync
    from esker.api._locking import upgrade as upgrade
    from esker.api._operating import cancel as cancel
    from esker.api._operating import pause as pause
    from esker.api._operating import resume as resume
    from esker.api._operating import retry as retry
    from esker.api._operating import tick as tick
    from esker.api._preview import capture as capture
    from esker.api._preview import preview as preview
    from esker.api._reading import get as get
    from esker.api._reading import path as path
    from esker.api._reading import pull as pull
    from esker.api._running import push as push
    from esker.api._running import run as run
    from esker.api._scaffolds import init as init
    from esker.api._scaffolds import new as new
    from esker.api._serving import hub_serve as hub_serve
    from esker.api._serving import hub_site as hub_site
    from esker.api._showing import manifest as manifest
    from esker.api._showing import releases as releases
    from esker.api._showing import schema as schema
    from esker.api._showing import search as search
    from esker.api._showing import view as view
    from esker.api._signing_in import login as login
    from esker.api._signing_in import logout as logout
    from esker.api._signing_in import whoami as whoami
    from esker.api._testing import test as test
    from esker.api._upkeep import hub_gc as hub_gc
    from esker.api._upkeep import hub_repair as hub_repair
    from esker.api._upkeep import hub_verify as hub_verify
    from esker.api._upkeep import yank as yank
    from esker.api._validation import validate as validate

# A module is imported when one of its functions is first used, so a command loads only the libraries it needs.
_FUNCTIONS = {
    "_accounts": (
        "hub_add_member",
        "hub_add_user",
        "hub_create_token",
        "hub_remove_member",
        "hub_revoke_token",
        "hub_tokens",
    ),
    "_audit": ("audit",),
    "_checking": ("check",),
    "_comparing": ("diff", "trace"),
    "_doctor": ("doctor",),
    "_exporting": ("export",),
    "_graph": ("graph",),
    "_inspecting": ("explain", "history", "logs", "status", "steps"),
    "_lineage": ("lineage",),
    "_listing": ("list_pipelines",),
    "_locking": ("add", "remove", "sync", "upgrade"),
    "_operating": ("cancel", "pause", "resume", "retry", "tick"),
    "_preview": ("capture", "preview"),
    "_reading": ("get", "path", "pull"),
    "_running": ("push", "run"),
    "_scaffolds": ("init", "new"),
    "_serving": ("hub_serve", "hub_site"),
    "_showing": ("manifest", "releases", "schema", "search", "view"),
    "_signing_in": ("login", "logout", "whoami"),
    "_testing": ("test",),
    "_upkeep": ("hub_gc", "hub_repair", "hub_verify", "yank"),
    "_validation": ("validate",),
}
_MODULES = {name: module for module, names in _FUNCTIONS.items() for name in names}

__all__ = ["EskerError", "EskerWarning", "Event", "Events"]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'esker.api' has no attribute {name!r}")
    return getattr(import_module(f"esker.api.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
