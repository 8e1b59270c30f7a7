"""Where this machine may still have the files of a release that the hub has lost."""

from pathlib import Path

from esker.config.project import Project
from esker.contract.manifest import DATA, LINEAGE
from esker.hub.client.cache import Cache
from esker.hub.releases import Release
from esker.publishing.outputs import LocalOutput


def local_copies(project: Project, release: Release, output_folder: Path) -> dict[str, list[Path]]:
    """The reader's cache and the local output, by the file's name. Nothing here is known to exist."""
    cache, output = Cache(project.consumer_cache), LocalOutput(output_folder, release.dataset.id)
    places = {name: [cache.path(artifact.sha256, name)] for name, artifact in release.manifest.artifacts.items()}
    for name, file in ((DATA, output.parquet), (LINEAGE, output.lineage_path)):
        places.setdefault(name, []).append(file)
    return places
