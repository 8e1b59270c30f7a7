"""hub.serve and hub.site."""

import os
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal

from esker.api._document import Document, Folder
from esker.config.credentials import is_loopback
from esker.config.project import find_project
from esker.support.errors import MissingExtra
from esker.support.events import DEFAULT_EVENTS, Events


class ServeDocument(Document):
    """A hub server that has stopped."""

    document: Literal["esker/hub-serve/1"] = "esker/hub-serve/1"
    url: str
    store: str


class SiteDocument(Document):
    """A static site that was written. `unreadable` names the datasets left out of it."""

    document: Literal["esker/hub-site/1"] = "esker/hub-site/1"
    folder: Path
    datasets: int
    pages: int
    unreadable: tuple[str, ...]

    @property
    def exit_code(self) -> int:
        return 1 if self.unreadable else 0


def hub_serve(
    *,
    store: str | None = None,
    accounts: str | None = None,
    host: str = "127.0.0.1",
    port: int = 8750,
    private: bool = False,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> ServeDocument:
    """Serve a store until the process is interrupted. A note gives the address."""
    from esker.server.accounts.registry import Accounts
    from esker.server.storage import Store, accounts_address

    try:
        from esker.server.web.startup import hub_server, listen
    except ModuleNotFoundError as error:
        raise MissingExtra("hub.serve", "hub") from error

    found = find_project(project, required=False)
    opened = Store.open(found, store)
    # A store that cannot be read is an error now, and not at the first request.
    count = len(opened.hub.datasets())
    with closing(Accounts(accounts_address(found, store, accounts))) as known:
        server = hub_server(found, opened, known, private, events)
        with listen(host, port) as listener, suppress(KeyboardInterrupt):
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            events.note(f"serving {count:,} dataset{'s' * (count != 1)} from {opened.hub.url} at {url}")
            if not is_loopback(url):
                events.note("clients send tokens over https or loopback only: put a TLS proxy in front")
            server.run([listener])
    return ServeDocument(url=url, store=opened.hub.url)


def hub_site(
    folder: str | os.PathLike[str],
    *,
    store: str | None = None,
    pages_only: bool = False,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> SiteDocument:
    """Write the catalog as a static site, with a copy of the hub's files unless `pages_only`."""
    from esker.server.catalog.site import write_site
    from esker.server.storage import Store

    found, target = find_project(project, required=False), Path(folder).expanduser().resolve()
    site = write_site(found, Store.open(found, store), target, pages_only, events)
    return SiteDocument(folder=target, datasets=site.datasets, pages=site.pages, unreadable=tuple(site.unreadable))
