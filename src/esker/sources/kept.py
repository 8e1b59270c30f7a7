"""Under `replay`, the kept files that stand in for all fetching."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from esker.config.project import Project
from esker.contract.recipe import RECIPE, KeptFile, Recipe
from esker.formats.errors import UnreadableSource
from esker.formats.registry import ALL_FORMATS
from esker.sources.chunks import Reading
from esker.sources.fetch.archives import unpacked
from esker.sources.inputs import Fetched, Input, scratch_path
from esker.sources.templates import filled
from esker.support.events import Events

_FORMATS = {spec.name: spec for spec in ALL_FORMATS}


class ReplayFolder:
    """The folder that a project's `replay` names: a recipe, its files, and an incremental release's base."""

    def __init__(self, project: Project) -> None:
        assert project.settings.replay
        self._folder = project.root / project.settings.replay
        self.recipe_path, self.base_folder = self._folder / RECIPE, self._folder / "base"

    def recipe(self) -> Recipe:
        try:
            return Recipe.model_validate_json(self.recipe_path.read_bytes())
        except (OSError, ValueError) as error:
            remedy = "remove `replay` from esker.yaml to read the real sources"
            raise UnreadableSource(f"{self.recipe_path} is missing, or is no recipe", remedy=remedy) from error

    def path_of(self, file: KeptFile) -> Path:
        return self._folder / file.content.sha256[:16] / file.name


def replayed(reading: Reading, events: Events) -> Iterator[Fetched]:
    """A source's files for the reading's date. Any date that was not kept gets the last day's."""
    days = ReplayFolder(reading.project).recipe().days
    day = next((day for day in days if day.run_date == reading.scope.run_date), days[-1])
    for file in day.files.get(reading.name, ()):
        yield from as_fetched(reading, events, file)


def as_fetched(reading: Reading, events: Events, file: KeptFile) -> Iterator[Fetched]:
    """A kept file as it was when it had just been fetched, or the files in it."""
    path, format = ReplayFolder(reading.project).path_of(file), _FORMATS.get(file.format or "")
    if format and format.in_pieces:
        path = _split_streams(path, file, scratch_path(reading))
    facts = file.model_dump(include={"address", "sha256", "size", "content_type", "values", "continues", "folder"})
    fetched = Fetched(path, file.name, file.name, format=format, **facts)
    return unpacked(Input.of(filled(reading, file.values), events, fetched)) if file.packed else iter([fetched])


def _split_streams(path: Path, file: KeptFile, folder: Path) -> Path:
    """A query's result as the folder that its reader takes. Arrow trusts a stream's offsets, so each is validated."""
    folder.mkdir()
    with path.open("rb") as streams:
        for number, size in enumerate(file.pieces):
            content = streams.read(min(size, file.content.bytes))
            try:
                pa.ipc.open_stream(content).read_all().validate(full=True)
            except (pa.ArrowException, OSError) as error:
                raise UnreadableSource(f"the kept result of {file.address} is not valid Arrow: {error}") from error
            (folder / f"{number:09}").write_bytes(content)
    return folder
