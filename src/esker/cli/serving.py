"""The commands that run a hub server, write its catalog and manage its accounts."""

from typing import TYPE_CHECKING, Annotated

from esker import api
from esker.cli.command import command
from esker.cli.output import Output, counted, joined, table, utc

if TYPE_CHECKING:
    from esker.api._accounts import TokensDocument

Store = Annotated[str | None, "The storage hub: a folder or an fsspec URL. Default: the project's hub."]
Database = Annotated[str | None, "The accounts: a SQLite file or a postgresql:// URL. Default: .esker/accounts.db."]
Claim = Annotated[bool, "Take over the datasets that the store already has under the new handle."]
User = Annotated[str, "The user's handle."]
Organisation = Annotated[str, "The organisation's handle."]


@command("hub.serve", changes=True)
def serve(
    out: Output,
    *,
    store: Store = None,
    accounts: Database = None,
    host: Annotated[str, "The address to listen on."] = "127.0.0.1",
    port: Annotated[int, "The port to listen on; 0 takes a free one."] = 8750,
    private: Annotated[bool, "Need a token for every read."] = False,
) -> None:
    """Put accounts and a catalog in front of a storage hub."""
    document = api.hub_serve(store=store, accounts=accounts, host=host, port=port, private=private, events=out.events)
    out.show(document, lambda served: [f"stopped serving {served.url}"])


@command("hub.site", changes=True)
def site(
    out: Output,
    dir: Annotated[str, "The folder to write."],
    *,
    store: Store = None,
    pages_only: Annotated[bool, "Copy no data: the pages will be laid over the store's own files."] = False,
) -> None:
    """Write the catalog, with the datasets, as a static site."""
    document = api.hub_site(dir, store=store, pages_only=pages_only, events=out.events)
    out.show(document, lambda done: [joined(counted(done.datasets, "dataset"), counted(done.pages, "page"), dir)])


@command("hub.add-user", changes=True)
def add_user(
    out: Output,
    handle: User,
    *,
    email: Annotated[str, "The user's address, recorded in what they publish."],
    claim: Claim = False,
    store: Store = None,
    accounts: Database = None,
) -> None:
    """Add a user to a hub server."""
    document = api.hub_add_user(handle, email=email, claim=claim, store=store, accounts=accounts)
    out.show(document, lambda added: [joined(f"added user {added.handle}", added.email)])


@command("hub.add-member", changes=True)
def add_member(
    out: Output,
    org: Organisation,
    handle: User,
    *,
    claim: Claim = False,
    store: Store = None,
    accounts: Database = None,
) -> None:
    """Let a user publish under an organisation, which is created if it is new."""
    document = api.hub_add_member(org, handle, claim=claim, store=store, accounts=accounts)
    out.show(document, lambda added: [joined(added.created and f"created {org}", f"{handle} is a member of {org}")])


@command("hub.remove-member", changes=True)
def remove_member(
    out: Output, org: Organisation, handle: User, *, store: Store = None, accounts: Database = None
) -> None:
    """Stop a user from publishing under an organisation."""
    document = api.hub_remove_member(org, handle, store=store, accounts=accounts)
    out.show(document, lambda removed: [f"{handle} is no longer a member of {org}"])


@command("hub.create-token", changes=True)
def create_token(
    out: Output,
    handle: User,
    *,
    owner: Annotated[str | None, "Let the token publish only under this organisation."] = None,
    expires: Annotated[str, "How long it lasts, such as 12h or 90d, or never."] = "90d",
    store: Store = None,
    accounts: Database = None,
) -> None:
    """Print a new token for a user. It cannot be shown again."""
    document = api.hub_create_token(handle, owner=owner, expires=expires, store=store, accounts=accounts)
    out.show(document, lambda created: [created.secret], indent=False)


@command("hub.tokens", changes=False)
def tokens(
    out: Output,
    handle: Annotated[str | None, "The user. Default: all."] = None,
    *,
    store: Store = None,
    accounts: Database = None,
) -> None:
    """List the tokens, without their secrets."""
    out.show(api.hub_tokens(handle, store=store, accounts=accounts), _token_lines)


@command("hub.revoke-token", changes=True)
def revoke_token(
    out: Output,
    token: Annotated[str, "The token's id from hub.tokens, or the token itself."],
    *,
    store: Store = None,
    accounts: Database = None,
) -> None:
    """Make a token stop working, at once."""
    document = api.hub_revoke_token(token, store=store, accounts=accounts)
    out.show(document, lambda done: [f"revoked token {done.token.id} of {done.token.handle}"])


def _token_lines(document: "TokensDocument") -> list[str]:
    rows = [
        (t.id, t.handle, t.owner or "—", utc(t.created_at), utc(t.expires_at) or "never", t.state)
        for t in document.tokens
    ]
    return table(("id", "user", "owner", "created", "expires", "state"), rows, tabs=False) if rows else []
