"""login, whoami and logout."""

from collections.abc import Callable
from typing import Literal

from esker.api._document import Document, Folder
from esker.config import credentials
from esker.config.addresses import is_http
from esker.config.project import Project, find_project
from esker.hub.backends.server import ServerHub
from esker.hub.errors import HubUnreachable, NotSignedIn
from esker.support.errors import PermanentError
from esker.support.events import DEFAULT_EVENTS, Events
from esker.support.masking import mask_address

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
