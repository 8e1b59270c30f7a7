"""PROVISIONAL: `from esker.api._x import f as f` for each public function, for the type checker."""

from esker.api._audit import audit as audit
from esker.api._graph import graph as graph
from esker.api._inspecting import explain as explain
from esker.api._inspecting import history as history
from esker.api._inspecting import logs as logs
from esker.api._inspecting import status as status
from esker.api._inspecting import steps as steps
from esker.api._listing import list_pipelines as list_pipelines
from esker.api._operating import cancel as cancel
from esker.api._operating import pause as pause
from esker.api._operating import resume as resume
from esker.api._operating import retry as retry
from esker.api._operating import tick as tick
from esker.api._running import push as push
from esker.api._running import run as run
