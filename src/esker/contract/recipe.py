"""The recipe of a release under `keep_source`: all that it was made from, with each file named by its hash."""

from collections.abc import Iterator
from datetime import date
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from esker.contract.manifest import Artifact, Sha256
from esker.contract.names import Identifier, matching
from esker.support.models import Record, key

RECIPE = "recipe.json"
LARGEST_RECIPE_BYTES = 256 * 2**20

# Readers write files under these names, so none may lead out of a folder.
_Name = Annotated[str, *matching(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,149}", "a plain file name")]
_Path = Annotated[str, *matching(r"[^./\\:\x00][^/\\:\x00]*(/[^./\\:\x00][^/\\:\x00]*)*", "a path inside a folder")]


class KeptFile(Record):
    """One fetched file, page, query result or input dataset."""

    content: Artifact = key("The bytes that are kept.", ...)
    name: _Name = key("A name for the file. Its extension suggests a format.", ...)
    address: str = key("Its source_url in the lineage.", ...)
    sha256: Sha256 = key("Its sha256 in the lineage.", ...)
    size: NonNegativeInt = key("Its bytes in the lineage.", ...)
    content_type: str = key("As the server gave it.", "")
    format: str | None = key("Set if fetching decided it.")
    values: dict[str, str | int | None] = key("Its for_each values.", {})
    continues: bool = key("A later page.", False)
    folder: str = key("What columns_from_path sees before the address.", "")
    packed: bool = key("An archive or a compressed file.", False)
    pieces: tuple[NonNegativeInt, ...] = key("A query's result: the sizes of the Arrow streams in it.", ())
    masked: bool = key("A secret in it was overwritten with asterisks.", False)
    release: str | None = key("A release on the same hub whose data.parquet this is. It is not stored again.")


class KeptDay(Record):
    run_date: date = key("The date that the sources were read for.", ...)
    files: dict[Identifier, tuple[KeptFile, ...]] = key("Each source's files, in order.", ...)


class Recipe(Record):
    """All that a release was made from."""

    recipe_version: Literal[1] = key("The version of this file's format.", 1)
    run_id: str = key("The run that published the release, so that no two releases have one recipe.", ...)
    pipeline: _Path = key("Which of the files in `code` is the pipeline.", ...)
    code: dict[_Path, Artifact] = key("The pipeline's file, its SQL and its Python.", ...)
    vars: dict[Identifier, str] = key("The vars that the pipeline uses, as templates.", {})
    limits: dict[str, str] = key("The project's limits, as they were written.", {})
    memory_limit: str | None = key("The project's memory_limit, as it was written.")
    days: Annotated[tuple[KeptDay, ...], Field(min_length=1)] = key("One, or each day of a backfill.", ...)
    overridden: tuple[Identifier, ...] = key("The sources that --source replaced.", ())
    since: str | None = key("An incremental pipeline's `since`.")
    base: PositiveInt | None = key("The release of this dataset that the rows were merged into.")

    @property
    def files(self) -> Iterator[KeptFile]:
        return (file for day in self.days for files in day.files.values() for file in files)

    @property
    def stored(self) -> list[Artifact]:
        """The files that the hub holds for it, each once."""
        return list(dict.fromkeys([*self.code.values(), *(file.content for file in self.files if not file.release)]))

    def text(self) -> str:
        fields = self.model_dump_json(indent=2, exclude_defaults=True).removeprefix("{")
        return f'{{\n  "recipe_version": {self.recipe_version},{fields}\n'
