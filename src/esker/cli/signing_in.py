"""The `login`, `whoami` and `logout` commands."""

import sys
from typing import TYPE_CHECKING, Annotated

from esker import api
from esker.cli.command import command
from esker.cli.output import Output, joined

if TYPE_CHECKING:
    from esker.api._signing_in import LoginDocument, WhoamiDocument

Server = Annotated[str | None, "The hub server's address. Default: the project's hub."]


@command("login", changes=True)
def login(out: Output, *, hub: Server = None) -> None:
    """Save a token for a hub server. It is asked for, or read from stdin."""
    out.show(api.login(_ask, hub=hub, events=out.events), _signed_in)


@command("whoami", changes=False)
def whoami(out: Output, *, hub: Server = None) -> None:
    """Show who the hub server takes you for."""
    out.show(api.whoami(hub=hub, events=out.events), _signed_in)


@command("logout", changes=True)
def logout(out: Output, *, hub: Server = None) -> None:
    """Forget the saved token of a hub server."""
    document = api.logout(hub=hub, events=out.events)
    out.show(document, lambda done: [f"signed out of {done.hub}" if done.forgotten else f"not signed in to {done.hub}"])


def _ask(url: str) -> str:
    from getpass import getpass

    return getpass(f"  token for {url}: ") if sys.stdin.isatty() else sys.stdin.readline()


def _signed_in(document: "LoginDocument | WhoamiDocument") -> list[str]:
    return [joined(f"signed in as {document.email}", f"publishing as {document.handle}")]
