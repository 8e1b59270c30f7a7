"""The addresses on a page. All are relative, so that the catalog works under any path."""

import os
from dataclasses import dataclass

from esker.contract.manifest import Manifest

ASSETS = "_assets"
PAGE = "index.html"


def web_url() -> str | None:
    return os.environ.get("ESKER_WEB_URL", "").rstrip("/") or None


@dataclass(frozen=True)
class Links:
    """`depth` is the number of folders between the page and the root, and `address` the root's, if it is known."""

    depth: int
    address: str | None
    static: bool = False
    private: bool = False

    @property
    def root(self) -> str:
        return "../" * self.depth or "./"

    def page(self, owner: str | None = None, id: str | None = None, version: str | None = None) -> str:
        parts = [owner, f"{id}@{version}" if version else id, PAGE if self.static else None]
        return self.root + "/".join(part for part in parts if part)

    def asset(self, name: str) -> str:
        return f"{self.root}{ASSETS}/{name}"

    def file(self, manifest: Manifest, name: str) -> str:
        return f"{self.root}{manifest.owner}/{manifest.domain_id}@{manifest.schema_version}/{name}"
