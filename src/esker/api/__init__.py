"""One function per command. Each returns the frozen document that `--format json` prints.

Functions take `project=` (a folder; default: the working directory) and `events=`, and raise `EskerError`. A failure
that is itself a result, such as a failed fixture, is returned: see the document's `exit_code`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from esker.support.errors import EskerError
from esker.support.events import EskerWarning, Event, Events

if TYPE_CHECKING:
    from esker.api.accounts import hub_add_member as hub_add_member
    from esker.api.accounts import hub_add_user as hub_add_user
    from esker.api.accounts import hub_create_token as hub_create_token
    from esker.api.accounts import hub_remove_member as hub_remove_member
    from esker.api.accounts import hub_revoke_token as hub_revoke_token
    from esker.api.accounts import hub_tokens as hub_tokens
    from esker.api.accounts import login as login
    from esker.api.accounts import logout as logout
    from esker.api.accounts import whoami as whoami
    from esker.api.author import capture as capture
    from esker.api.author import doctor as doctor
    from esker.api.author import graph as graph
    from esker.api.author import init as init
    from esker.api.author import lineage as lineage
    from esker.api.author import list_pipelines as list_pipelines
    from esker.api.author import new as new
    from esker.api.author import preview as preview
    from esker.api.author import test as test
    from esker.api.author import validate as validate
    from esker.api.hub import hub_gc as hub_gc
    from esker.api.hub import hub_repair as hub_repair
    from esker.api.hub import hub_serve as hub_serve
    from esker.api.hub import hub_site as hub_site
    from esker.api.hub import hub_verify as hub_verify
    from esker.api.hub import yank as yank
    from esker.api.inspect import audit as audit
    from esker.api.inspect import explain as explain
    from esker.api.inspect import history as history
    from esker.api.inspect import logs as logs
    from esker.api.inspect import status as status
    from esker.api.inspect import steps as steps
    from esker.api.lock import add as add
    from esker.api.lock import remove as remove
    from esker.api.lock import sync as sync
    from esker.api.lock import upgrade as upgrade
    from esker.api.operate import cancel as cancel
    from esker.api.operate import pause as pause
    from esker.api.operate import resume as resume
    from esker.api.operate import retry as retry
    from esker.api.operate import tick as tick
    from esker.api.publish import check as check
    from esker.api.publish import push as push
    from esker.api.publish import run as run
    from esker.api.read import diff as diff
    from esker.api.read import export as export
    from esker.api.read import get as get
    from esker.api.read import manifest as manifest
    from esker.api.read import path as path
    from esker.api.read import pull as pull
    from esker.api.read import releases as releases
    from esker.api.read import schema as schema
    from esker.api.read import search as search
    from esker.api.read import trace as trace
    from esker.api.read import view as view

# A module is imported when one of its functions is first used, so a command loads only the libraries it needs.
_FUNCTIONS = {
    "accounts": (
        "hub_add_member",
        "hub_add_user",
        "hub_create_token",
        "hub_remove_member",
        "hub_revoke_token",
        "hub_tokens",
        "login",
        "logout",
        "whoami",
    ),
    "author": ("capture", "doctor", "graph", "init", "lineage", "list_pipelines", "new", "preview", "test", "validate"),
    "hub": ("hub_gc", "hub_repair", "hub_serve", "hub_site", "hub_verify", "yank"),
    "inspect": ("audit", "explain", "history", "logs", "status", "steps"),
    "lock": ("add", "remove", "sync", "upgrade"),
    "operate": ("cancel", "pause", "resume", "retry", "tick"),
    "publish": ("check", "push", "run"),
    "read": ("diff", "export", "get", "manifest", "path", "pull", "releases", "schema", "search", "trace", "view"),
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
