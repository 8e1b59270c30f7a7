"""The files that make particular web hosts serve a static site rightly."""

import json
from collections.abc import Iterable

from esker.contract.references import Dataset
from esker.hub.layout import PAGE

# It is served at any depth, so it can have no relative links.
_NOT_FOUND_PAGE = '<!doctype html>\n<html lang="en">\n<title>Not found</title>\n<h1>Not found</h1>\n</html>\n'
_VERSION = "/:owner/:id([a-z0-9_.]+)@:version([0-9.]+)"


def host_files(datasets: Iterable[Dataset]) -> dict[str, str]:
    return {
        # Without it, GitHub Pages leaves out every name that starts with an underscore.
        ".nojekyll": "",
        # Without it, Cloudflare Pages answers every missing path with the index, and readers cannot find a log's end.
        "404.html": _NOT_FOUND_PAGE,
        "serve.json": _serve_settings(datasets),
    }


def _serve_settings(datasets: Iterable[Dataset]) -> str:
    """Left alone, `npx serve` drops index.html from an address, and then lists any folder whose name has a dot."""
    folders = {
        _VERSION: "/:owner/:id@:version",
        _VERSION + r"\+r:release([0-9]+)": r"/:owner/:id@:version\+r:release",
        **{f"/{dataset}": f"/{dataset}" for dataset in datasets},
    }
    redirects = [{"source": source, "destination": f"{to}/{PAGE}", "type": 302} for source, to in folders.items()]
    return json.dumps({"cleanUrls": ["!**/*.html"], "redirects": redirects}, indent=2) + "\n"
