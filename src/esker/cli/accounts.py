"""A hub server's users, organisations and tokens, and signing in to it."""

import sys
from typing import TYPE_CHECKING, Annotated, TypedDict, Unpack

from esker import api
from esker.cli._command import command
from esker.cli._output import Output, Shown, joined, table, utc

if TYPE_CHECKING:
    from esker.api.accounts import LoginDocument, WhoamiDocument

StoreFlag = Annotated[str | None, "The storage hub: a folder or an fsspec URL. Default: the project's hub."]
AccountsFlag = Annotated[str | None, "The accounts: a SQLite file or a postgresql:// URL. Default: .esker/accounts.db."]
Claim = Annotated[bool, "Take over the datasets that the store already has under the new handle."]
User = Annotated[str, "The user's handle."]
Organisation = Annotated[str, "The organisation's handle."]


class ServerFlags(TypedDict, total=False):
    store: StoreFlag
    accounts: AccountsFlag


@command("hub.add-user", changes=True)
def add_user(
    out: Output,
    handle: User,
    *,
    email: Annotated[str, "The user's address, recorded in what they publish."],
    claim: Claim = False,
    **where: Unpack[ServerFlags],
) -> None:
    """Add a user to a hub server."""
    document = api.hub_add_user(handle, email=email, claim=claim, **where)
    out.show(document, lambda added: [joined(f"added user {added.handle}", added.email)])


@command("hub.add-member", changes=True)
def add_member(
    out: Output, org: Organisation, handle: User, *, claim: Claim = False, **where: Unpack[ServerFlags]
) -> None:
    """Let a user publish under an organisation, which is created if it is new."""
    document = api.hub_add_member(org, handle, claim=claim, **where)
    out.show(document, lambda added: [joined(added.created and f"created {org}", f"{handle} is a member of {org}")])


@command("hub.remove-member", changes=True)
def remove_member(out: Output, org: Organisation, handle: User, **where: Unpack[ServerFlags]) -> None:
    """Stop a user from publishing under an organisation."""
    document = api.hub_remove_member(org, handle, **where)
    out.show(document, lambda removed: [f"{handle} is no longer a member of {org}"])


@command("hub.create-token", changes=True)
def create_token(
    out: Output,
    handle: User,
    *,
    owner: Annotated[str | None, "Let the token publish only under this organisation."] = None,
    expires: Annotated[str, "How long it lasts, such as 12h or 90d, or never."] = "90d",
    **where: Unpack[ServerFlags],
) -> None:
    """Print a new token for a user. It cannot be shown again."""
    document = api.hub_create_token(handle, owner=owner, expires=expires, **where)
    out.show(document, lambda created: [created.secret], indent=False)


@command("hub.tokens", changes=False)
def tokens(
    out: Output, handle: Annotated[str | None, "The user. Default: all."] = None, **where: Unpack[ServerFlags]
) -> Shown:
    """List the tokens, without their secrets."""
    document = api.hub_tokens(handle, **where)
    yield document
    rows = [
        (t.id, t.handle, t.owner or "—", utc(t.created_at), utc(t.expires_at) or "never", t.state)
        for t in document.tokens
    ]
    yield from table(("id", "user", "owner", "created", "expires", "state"), rows, tabs=False) if rows else []


@command("hub.revoke-token", changes=True)
def revoke_token(
    out: Output,
    token: Annotated[str, "The token's id from hub.tokens, or the token itself."],
    **where: Unpack[ServerFlags],
) -> None:
    """Make a token stop working, at once."""
    document = api.hub_revoke_token(token, **where)
    out.show(document, lambda done: [f"revoked token {done.token.id} of {done.token.handle}"])


Server = Annotated[str | None, "The hub server's address. Default: the project's hub."]


@command("login", changes=True)
def login(out: Output, *, hub: Server = None) -> None:
    """Save a token for a hub server. It is asked for, or read from stdin."""
    out.show(api.login(_read_token, hub=hub, events=out.events), _signed_in_lines)


@command("whoami", changes=False)
def whoami(out: Output, *, hub: Server = None) -> None:
    """Show who the hub server takes you for."""
    out.show(api.whoami(hub=hub, events=out.events), _signed_in_lines)


@command("logout", changes=True)
def logout(out: Output, *, hub: Server = None) -> None:
    """Forget the saved token of a hub server."""
    document = api.logout(hub=hub, events=out.events)
    out.show(document, lambda done: [f"signed out of {done.hub}" if done.forgotten else f"not signed in to {done.hub}"])


def _read_token(url: str) -> str:
    from getpass import getpass

    return getpass(f"  token for {url}: ") if sys.stdin.isatty() else sys.stdin.readline()


def _signed_in_lines(document: "LoginDocument | WhoamiDocument") -> list[str]:
    return [joined(f"signed in as {document.email}", f"publishing as {document.handle}")]
