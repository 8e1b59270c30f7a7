"""PROVISIONAL: `from esker.api._x import f as f` for each public function, for the type checker."""

from esker.api._accounts import hub_add_member as hub_add_member
from esker.api._accounts import hub_add_user as hub_add_user
from esker.api._accounts import hub_create_token as hub_create_token
from esker.api._accounts import hub_remove_member as hub_remove_member
from esker.api._accounts import hub_revoke_token as hub_revoke_token
from esker.api._accounts import hub_tokens as hub_tokens
from esker.api._serving import hub_serve as hub_serve
from esker.api._serving import hub_site as hub_site
from esker.api._signing_in import login as login
from esker.api._signing_in import logout as logout
from esker.api._signing_in import whoami as whoami
