"""PROVISIONAL: `from esker.api._x import f as f` for each public function, for the type checker."""

from esker.api._doctor import doctor as doctor
from esker.api._lineage import lineage as lineage
from esker.api._preview import capture as capture
from esker.api._preview import preview as preview
from esker.api._scaffolds import init as init
from esker.api._scaffolds import new as new
from esker.api._testing import test as test
from esker.api._validation import validate as validate
