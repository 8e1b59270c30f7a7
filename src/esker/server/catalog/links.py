"""The addresses on the catalog's pages."""

import os
from dataclasses import dataclass, replace

from esker.contract.manifest import MANIFEST, Manifest
from esker.contract.references import Reference
from esker.hub import layout
from esker.server.catalog.view import ReleaseView

ASSETS = "_assets"
CSV = "data.csv"
FEED = "_feed.atom"


def web_url() -> str | None:
    return os.environ.get("ESKER_WEB_URL", "").rstrip("/") or None


@dataclass(frozen=True)
class Links:
    """A page's addresses are relative, so that the catalog works under any path.

    `depth` is the number of folders between the page and the root, and `address` the root's, if it is known.
    """

    depth: int
    address: str | None
    static: bool = False
    private: bool = False
    # On a static site, the folder that holds the files of the page's release.
    stored: str | None = None
    is_absolute: bool = False

    def absolute(self) -> "Links":
        """For what is read elsewhere, such as a feed. If the root's address is unknown, they stay relative."""
        return replace(self, is_absolute=self.address is not None)

    def of(self, view: ReleaseView) -> "Links":
        """The links of a release's page. A static site resolves no references, so they name the files themselves."""
        release = view.release
        if not self.static:
            return self
        if not view.archived:
            return replace(self, stored=layout.upload_folder(release.dataset, release.upload_id))
        return replace(self, stored=layout.copies_folder(release.dataset, release.version) if view.is_live else None)

    @property
    def has_files(self) -> bool:
        """False for an archived release on a static site, where nothing can restore it."""
        return not self.static or self.stored is not None

    @property
    def root(self) -> str:
        return f"{self.address}/" if self.is_absolute else "../" * self.depth or "./"

    def page(self, owner: str | None = None, id: str | None = None, version: str | None = None) -> str:
        return self._page(owner, f"{id}@{version}" if version else id)

    def release(self, manifest: Manifest) -> str:
        """The page of exactly this release."""
        return self._page(self.folder(manifest))

    def exact(self, reference: Reference) -> str:
        return self._page(self._escaped(str(reference)))

    def feed(self, *names: str | None) -> str:
        """The feed of the hub, an owner, or an owner's dataset."""
        return self.root + "/".join(filter(None, (*names, FEED)))

    def folder(self, manifest: Manifest) -> str:
        """A release's own folder, from the root."""
        return self._escaped(manifest.reference)

    def rows(self, manifest: Manifest) -> str:
        """The live server's pages of a release's rows."""
        return f"{self.root}{self.folder(manifest)}/rows"

    def csv(self, manifest: Manifest) -> str:
        return f"{self.root}{self.folder(manifest)}/{CSV}"

    def asset(self, name: str) -> str:
        return f"{self.root}{ASSETS}/{name}"

    def file(self, manifest: Manifest, name: str) -> str:
        return self.root + self.file_path(manifest, name)

    def file_path(self, manifest: Manifest, name: str) -> str:
        """A file of the page's release, from the root. No later push changes it."""
        return f"{self.stored if self.stored and name != MANIFEST else self.folder(manifest)}/{name}"

    def _escaped(self, reference: str) -> str:
        """S3 reads a plus in a path as a space."""
        return reference.replace("+", "%2B") if self.static else reference

    def _page(self, *parts: str | None) -> str:
        return self.root + "/".join(filter(None, (*parts, layout.PAGE if self.static else None)))
