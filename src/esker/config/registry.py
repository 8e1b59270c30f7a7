"""Finds and loads a project's pipelines. A broken file stops only its own pipeline."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from esker.config.dataset_rules import dataset_problems
from esker.config.model_errors import dotted, validated
from esker.config.pipeline import Pipeline, locate
from esker.config.project import Project
from esker.config.task_rules import task_problems
from esker.config.yaml_file import YamlFile, read_yaml
from esker.support.encoding import decode
from esker.support.errors import ConfigError, Finding, UnknownName, did_you_mean

_ID_LINE = re.compile(r"""^["']?id["']?\s*:\s*["']?([A-Za-z][A-Za-z0-9_.]*)""", re.MULTILINE)


@dataclass(frozen=True)
class Broken:
    """A pipeline file that cannot be used, with its id if that much can be made out."""

    path: Path
    id: str | None
    error: ConfigError
    # The file without its faulty values, for finding further faults. It is never run.
    remainder: Pipeline | None = None

    @property
    def name(self) -> str:
        return self.id or str(self.path)


class Registry:
    """A project's pipelines. Each file is read once at most, and `get` parses only the files that could hold the id."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._loaded: dict[Path, Pipeline | Broken] = {}

    @cached_property
    def paths(self) -> list[Path]:
        return sorted(_pipeline_files(self.project.pipelines_folder))

    def get(self, id: str) -> Pipeline:
        """Raises UnknownName, or the ConfigError of that pipeline's file."""
        folded = id.lower()
        entries = [self.load(path) for path in self.paths if self._may_hold(path, folded)]
        for entry in _without_duplicates([entry for entry in entries if (entry.id or "").lower() == folded]):
            if entry.id == id:
                if isinstance(entry, Broken):
                    raise entry.error
                return entry
        unreadable = [f"{self.project.shown(b.path)} is invalid and may hold it" for b in self.broken if not b.id]
        raise UnknownName(
            f"No pipeline registered for domain '{id}'",
            details=unreadable + (["run 'esker validate' to see why"] if unreadable else []),
            remedy=did_you_mean(id, [entry.id for entry in self._all if entry.id]),
        )

    @property
    def pipelines(self) -> list[Pipeline]:
        """The valid pipelines, inactive ones too, by id."""
        return sorted((entry for entry in self._all if isinstance(entry, Pipeline)), key=lambda p: (p.id.lower(), p.id))

    @property
    def broken(self) -> list[Broken]:
        return [entry for entry in self._all if isinstance(entry, Broken)]

    @cached_property
    def _all(self) -> list[Pipeline | Broken]:
        return _without_duplicates([self.load(path) for path in self.paths])

    def _may_hold(self, path: Path, folded_id: str) -> bool:
        text = self._text(path)
        written = _ID_LINE.findall(text)
        return folded_id in map(str.lower, written) if written else folded_id in f"{text}{path}".lower()

    def _text(self, path: Path) -> str:
        try:
            with path.open("rb") as file:
                content = file.read(min(os.fstat(file.fileno()).st_size, self.project.settings.limits.yaml_bytes))
            return decode(content).replace("\r", "\n")
        except UnicodeDecodeError:
            return content.decode(errors="replace")
        except OSError:
            return ""

    def load(self, path: Path) -> Pipeline | Broken:
        if path not in self._loaded:
            try:
                file = read_yaml(path, self.project.shown(path), self.project.settings.limits)
                self._loaded[path] = pipeline_from(file, self.project)
            except ConfigError as error:
                self._loaded[path] = Broken(path, next(iter(_ID_LINE.findall(self._text(path))), None), error)
        return self._loaded[path]


def pipeline_from(file: YamlFile, project: Project) -> Pipeline | Broken:
    findings = list(file.findings)
    at = partial(locate, file, project.file)
    pipeline = validated(Pipeline, {**project.settings.defaults, **file.data}, at, findings)
    pipeline.attach(file, project.file)
    problems = [*dataset_problems(pipeline), *task_problems(pipeline)]
    for name, handle in (("owner", pipeline.owner), ("maintainer", pipeline.maintainer)):
        if handle and (problem := project.unlisted(handle)):
            problems.append(((name,), problem))
    # A line that failed the model was checked without its value, so further findings on it would mislead.
    invalid_lines = {finding.where for finding in findings}
    findings += [
        Finding(at(*keys), f"{dotted(keys)}: {message}" if keys else message)
        for keys, message in problems
        if at(*keys) not in invalid_lines
    ]
    if findings:
        return Broken(file.path, pipeline.id, ConfigError.of(sorted(findings, key=lambda one: one.where)), pipeline)
    return pipeline


def _pipeline_files(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        top = parent == str(folder)
        for name in names:
            if name in ("pipeline.yaml", "pipeline.yml") or (
                top and name.endswith((".yaml", ".yml")) and name[0] != "."
            ):
                yield Path(parent, name)


def _without_duplicates(entries: list[Pipeline | Broken]) -> list[Pipeline | Broken]:
    """Pipelines that share an id, ignoring case, are all broken: neither may be published for the other."""
    holders = defaultdict(list)
    for entry in entries:
        if isinstance(entry, Pipeline):
            holders[entry.id.lower()].append(entry)

    def checked(entry: Pipeline | Broken) -> Pipeline | Broken:
        if isinstance(entry, Broken) or len(holders[entry.id.lower()]) == 1:
            return entry
        other = next(other for other in holders[entry.id.lower()] if other is not entry)
        finding = Finding(entry.at("id"), f"id {entry.id!r} is also used by {other.at('id')}")
        return Broken(entry.file.path, entry.id, ConfigError.of([finding]))

    return [checked(entry) for entry in entries]
