"""The files on this machine that a pipeline's sources read, found without reading them."""

import glob
import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.config.source import Source
from esker.config.templating import Scope, names_used
from esker.support.errors import ConfigError
from esker.support.files import sha256_of

_LOCAL_ADDRESS = re.compile(r"file://(?P<quoted>.*)|sqlite[+\w]*:///(?P<database>[^?]*).*|(?!.*://).*")
_LARGE_BYTES = 2**24


def local_files_digest(project: Project, pipeline: Pipeline) -> str:
    files = sorted(local_source_files(project, pipeline).items())
    listing = "".join(f"{sha256_of(path)} {name}\n" for name, path in files)
    return f"sha256:{hashlib.sha256(os.fsencode(listing)).hexdigest()}"


def local_source_files(project: Project, pipeline: Pipeline) -> dict[str, Path]:
    """The local files that the pipeline reads on any day, by the paths that it knows them by."""
    files = {}
    for name, source in pipeline.named_sources.items():
        folder = pipeline.folder_of(pipeline.source_keys(name)[0])
        for template in _addresses(source):
            if pattern := _local_pattern(project.scope(), template):
                for found in (pattern, *glob.glob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
                    if (path := Path(os.path.normpath(folder / found))).is_file():
                        files[found] = path
    return files


def large_named_files(project: Project, pipeline: Pipeline) -> list[Path]:
    """The local files that are slow to hash, and that the pipeline names without a glob or a day."""
    files = []
    for name, source in pipeline.named_sources.items():
        folder = pipeline.folder_of(pipeline.source_keys(name)[0])
        for address in filter(None, (_local_pattern(project.scope(), url) for url in source.url or ())):
            with suppress(OSError, ValueError):
                if (path := Path(os.path.normpath(folder / address))).stat().st_size >= _LARGE_BYTES:
                    files.append(path)
    return files


def has_remote_source(project: Project, pipeline: Pipeline) -> bool:
    """Whether a source can change while all local files stay the same. A Python source may read anything."""
    return any(
        source.python or not all(_local_pattern(project.scope(), template) for template in _addresses(source))
        for source in pipeline.named_sources.values()
    )


def _addresses(source: Source) -> list[str]:
    return list(source.url or ([source.database.url] if source.database else []))


def _local_pattern(scope: Scope, template: str) -> str | None:
    """An address as a glob, with a `*` for each part that differs between fetches. None if it is not local."""
    steady = re.sub(
        r"\{\{.*?\}\}", lambda part: part[0] if {*names_used(part[0])} <= {"vars", "env"} else "*", template
    )
    try:
        local = _LOCAL_ADDRESS.fullmatch(scope.render(steady).strip())
    except ConfigError:
        return None  # the build reports it
    # An address that starts with a `for_each` value may be of any kind.
    if not local or (steady.startswith("*/") and not template.startswith("*")):
        return None
    return os.path.expanduser(unquote(local["quoted"] or "") or local["database"] or local[0])  # noqa: PTH111
