"""A hub server's users, organisations and tokens, and signing in to it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Literal

from esker.api._document import Document
from esker.api._requests import record_request
from esker.api._types import Folder
from esker.config import credentials
from esker.config.addresses import is_http
from esker.config.amounts import parse_duration
from esker.config.project import Project, find_project
from esker.hub.errors import HubUnreachable, NotSignedIn
from esker.server.accounts.records import HandleCheck, Token
from esker.support.errors import PermanentError, UsageError
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.masking import mask_address

if TYPE_CHECKING:
    from esker.server.accounts.registry import Accounts


class AddUserDocument(Document):
    """A new user."""

    document: Literal["esker/hub-add-user/1"] = "esker/hub-add-user/1"
    handle: str
    email: str


class AddMemberDocument(Document):
    """A user who is now a member. `created` says that the organisation is new."""

    document: Literal["esker/hub-add-member/1"] = "esker/hub-add-member/1"
    organisation: str
    handle: str
    created: bool


class RemoveMemberDocument(Document):
    """A user who is no longer a member."""

    document: Literal["esker/hub-remove-member/1"] = "esker/hub-remove-member/1"
    organisation: str
    handle: str


class CreateTokenDocument(Document):
    """A new token. `secret` is what its user signs in with, and cannot be shown again."""

    document: Literal["esker/hub-create-token/1"] = "esker/hub-create-token/1"
    secret: str
    token: Token


class TokensDocument(Document):
    """The tokens of one user or of all, without their secrets."""

    document: Literal["esker/hub-tokens/1"] = "esker/hub-tokens/1"
    tokens: tuple[Token, ...]


class RevokeTokenDocument(Document):
    """A token that no longer works."""

    document: Literal["esker/hub-revoke-token/1"] = "esker/hub-revoke-token/1"
    token: Token


def hub_add_user(
    handle: str,
    *,
    email: str,
    claim: bool = False,
    store: str | None = None,
    accounts: str | None = None,
    project: Folder = None,
) -> AddUserDocument:
    """`claim` hands the user the datasets that the store already has under this handle."""
    with _open_accounts(project, store, accounts, "hub.add-user", handle=handle, claim=claim) as registry:
        registry.add_user(handle, email, _refuse_unless_claimed(project, store, claim))
    return AddUserDocument(handle=handle, email=email)


def hub_add_member(
    organisation: str,
    handle: str,
    *,
    claim: bool = False,
    store: str | None = None,
    accounts: str | None = None,
    project: Folder = None,
) -> AddMemberDocument:
    """Creates the organisation if it is new."""
    with _open_accounts(
        project, store, accounts, "hub.add-member", org=organisation, handle=handle, claim=claim
    ) as registry:
        created = registry.add_member(organisation, handle, _refuse_unless_claimed(project, store, claim))
    return AddMemberDocument(organisation=organisation, handle=handle, created=created)


def hub_remove_member(
    organisation: str, handle: str, *, store: str | None = None, accounts: str | None = None, project: Folder = None
) -> RemoveMemberDocument:
    """The user's tokens stop working for the organisation at once."""
    with _open_accounts(project, store, accounts, "hub.remove-member", org=organisation, handle=handle) as registry:
        registry.remove_member(organisation, handle)
    return RemoveMemberDocument(organisation=organisation, handle=handle)


def hub_create_token(
    handle: str,
    *,
    owner: str | None = None,
    expires: str = "90d",
    store: str | None = None,
    accounts: str | None = None,
    project: Folder = None,
) -> CreateTokenDocument:
    """`owner` limits the token to publishing under that handle. `expires` is a duration, or "never"."""
    lifetime = _lifetime(expires)
    with _open_accounts(project, store, accounts, "hub.create-token", handle=handle, owner=owner) as registry:
        secret, token = registry.create_token(handle, owner, lifetime)
    return CreateTokenDocument(secret=secret, token=token)


def hub_tokens(
    handle: str | None = None, *, store: str | None = None, accounts: str | None = None, project: Folder = None
) -> TokensDocument:
    """Every token, or one user's."""
    with _open_accounts(project, store, accounts) as registry:
        return TokensDocument(tokens=tuple(registry.tokens(handle)))


def hub_revoke_token(
    token: str, *, store: str | None = None, accounts: str | None = None, project: Folder = None
) -> RevokeTokenDocument:
    """`token` is a token's id, or its secret."""
    with _open_accounts(project, store, accounts, "hub.revoke-token") as registry:
        return RevokeTokenDocument(token=registry.revoke_token(token))


@contextmanager
def _open_accounts(
    project: Folder, store: str | None, accounts: str | None, change: str | None = None, **arguments: object
) -> Iterator["Accounts"]:
    """`change` names the command for the audit trail."""
    from esker.server.accounts.registry import Accounts
    from esker.server.storage import accounts_address

    found = find_project(project, required=False)
    with closing(Accounts(accounts_address(found, store, accounts))) as registry:
        if change:
            record_request(found, change, None, **arguments)
        yield registry


def _refuse_unless_claimed(project: Folder, store: str | None, claim: bool) -> HandleCheck:
    from esker.server.accounts.registry import AccountError
    from esker.server.storage import ServerStorage

    def check(handle: str) -> None:
        if claim:
            return
        datasets = ServerStorage.open(find_project(project, required=False), store).hub.datasets()
        if owned := [str(dataset) for dataset in datasets if dataset.owner == handle]:
            remedy = "to hand them to this account, add --claim"
            raise AccountError(f"the store already has datasets under {handle!r}", details=owned[:5], remedy=remedy)

    return check


def _lifetime(text: str) -> timedelta | None:
    try:
        return None if text == "never" else parse_duration(text)
    except ValueError as error:
        raise UsageError(f"--expires: {error}", remedy="a token that lasts until revoked is --expires never") from None


_NO_ACCOUNTS = "give --hub the address of a hub server; on any other hub, set owner in esker.yaml"


class NotAServer(PermanentError):
    pass


class _SignedIn(Document):
    hub: str
    email: str
    handle: str
    owners: tuple[str, ...]


class LoginDocument(_SignedIn):
    """Who the saved token signs in as. `handle` is the default owner, and `owners` are all that it may use."""

    document: Literal["esker/login/1"] = "esker/login/1"


class WhoamiDocument(_SignedIn):
    """Who the hub server says is signed in. `handle` is the default owner, and `owners` are all that it may use."""

    document: Literal["esker/whoami/1"] = "esker/whoami/1"


class LogoutDocument(Document):
    """`forgotten` is false if no token was saved for the hub."""

    document: Literal["esker/logout/1"] = "esker/logout/1"
    hub: str
    forgotten: bool


def login(
    token: str | Callable[[str], str],
    *,
    hub: str | None = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> LoginDocument:
    """Check a token with the hub server, and save it. A function is called with the server's address to get it."""
    from esker.hub.backends.server import ServerHub

    found = find_project(project, required=False)
    url = found.hub_url(hub)
    if is_http(url):
        credentials.require_private_channel(url)
    if not is_http(url) or not ServerHub(url, found, token="").is_server():
        raise NotAServer(f"{mask_address(url)} is not a hub server, so it has no accounts", remedy=_NO_ACCOUNTS)
    text = token if isinstance(token, str) else token(mask_address(url))
    secret = credentials.checked_token(text.strip(), "what was given")
    server = ServerHub(url, found, secret)
    identity = server.identity
    credentials.save_credential(url, credentials.Credential(token=secret, email=identity.email, handle=identity.handle))
    _warn_of_variable(url, found, events)
    return LoginDocument(hub=server.url, email=identity.email, handle=identity.handle, owners=identity.owners)


def whoami(*, hub: str | None = None, project: Folder = None, events: Events = DEFAULT_EVENTS) -> WhoamiDocument:
    """Asks the hub server, so a revoked or expired token is an error. If it is down, tells what `login` saved."""
    from esker.hub.backends.server import ServerHub

    found = find_project(project, required=False)
    if not is_http(url := found.hub_url(hub)):
        raise NotSignedIn(f"this hub has no accounts: {_NO_ACCOUNTS}")
    server = ServerHub(url, found)
    try:
        identity = server.identity
    except HubUnreachable as error:
        saved = credentials.credential_for(url, found)
        if not saved or not saved.email or not saved.handle:
            raise
        events.warn(f"the token was not checked: {error.message}")
        return WhoamiDocument(hub=server.url, email=saved.email, handle=saved.handle, owners=(saved.handle,))
    return WhoamiDocument(hub=server.url, email=identity.email, handle=identity.handle, owners=identity.owners)


def logout(*, hub: str | None = None, project: Folder = None, events: Events = DEFAULT_EVENTS) -> LogoutDocument:
    """Forget the saved token. It stays valid until it is revoked."""
    found = find_project(project, required=False)
    url = found.hub_url(hub)
    forgotten = credentials.forget_credential(url)
    _warn_of_variable(url, found, events)
    return LogoutDocument(hub=mask_address(url), forgotten=forgotten)


def _warn_of_variable(url: str, project: Project, events: Events) -> None:
    if is_http(url) and credentials.environment_token(url, project):
        events.warn("ESKER_TOKEN is set, and is used in place of any saved token")
