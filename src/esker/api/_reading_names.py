"""PROVISIONAL: `from esker.api._x import f as f` for each public function, for the type checker."""

from esker.api._checking import check as check
from esker.api._comparing import diff as diff
from esker.api._comparing import trace as trace
from esker.api._exporting import export as export
from esker.api._locking import add as add
from esker.api._locking import remove as remove
from esker.api._locking import sync as sync
from esker.api._locking import upgrade as upgrade
from esker.api._reading import get as get
from esker.api._reading import path as path
from esker.api._reading import pull as pull
from esker.api._showing import manifest as manifest
from esker.api._showing import releases as releases
from esker.api._showing import schema as schema
from esker.api._showing import search as search
from esker.api._showing import view as view
from esker.api._upkeep import hub_gc as hub_gc
from esker.api._upkeep import hub_repair as hub_repair
from esker.api._upkeep import hub_verify as hub_verify
from esker.api._upkeep import yank as yank
