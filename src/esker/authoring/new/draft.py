"""A pipeline file drafted from a whole source, and proved by building it."""

import os
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import combinations, count
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import yaml

from esker.authoring.capture import capture_fixtures
from esker.authoring.new.survey import survey
from esker.authoring.preview import Trial, trial
from esker.build.dataset import read_here
from esker.build.keys import count_repeated
from esker.build.parts import ROWS, BuiltPart
from esker.build.rejects import refuse_bad_rows
from esker.build.sql.engine import RowEngine
from esker.config.pipeline import LONE_SOURCE, Pipeline
from esker.config.project import Project
from esker.config.registry import Broken, pipeline_from
from esker.config.yaml_file import read_yaml
from esker.fieldtypes.base import FieldKeys, type_of
from esker.fieldtypes.inference import TypeInference
from esker.formats.names import fold
from esker.publishing.doubts import DoubtCollector
from esker.publishing.job import Doubt
from esker.sources.fetch.files import fetch
from esker.sources.reader import SourceReader
from esker.support.errors import PermanentError
from esker.support.events import SILENT, Events
from esker.support.files import replace_text
from esker.support.templates import TemplateFiles

_WIDE_TABLE_COLUMNS, _FIXTURES = 5, 2
# How many of the first fields are tried, for keys of one, two and three fields.
_KEY_CANDIDATES = {1: 30, 2: 6, 3: 6}


class EmptySource(PermanentError):
    pass


@dataclass
class DraftField:
    column: str
    keys: FieldKeys
    remark: str | None = None


@dataclass
class Draft:
    project: Project
    path: Path
    id: str
    source: dict[str, Any]
    fields: dict[str, DraftField] = field(
        default_factory=lambda: {"unknown": DraftField("unknown", {"type": "string"})}
    )
    key: Sequence[str] = ()
    rows: int = 0
    doubts: tuple[Doubt, ...] = ()

    def save(self) -> Pipeline:
        """Writes the file, and reads it back as any other command would."""
        schema = self.project.root / "schemas" / "pipeline.json"
        has_schema = schema.exists() and self.path.is_relative_to(self.project.root)
        text = TemplateFiles(self.project.root).render(
            "scaffold/pipeline.yaml",
            draft=self,
            yaml=_inline_yaml,
            unpivot=self._unpivot(),
            schema=Path(os.path.relpath(schema, self.path.parent)).as_posix() if has_schema else None,
        )
        replace_text(self.path, text)
        file = read_yaml(self.path, self.project.shown(self.path), self.project.settings.limits)
        if isinstance(pipeline := pipeline_from(file, self.project), Broken):
            raise pipeline.error
        return pipeline

    def _unpivot(self) -> FieldKeys | None:
        """A table is wide when many columns are named like years, dates or amounts."""
        wide = [one.column for one in self.fields.values() if re.match(r"\W?(FY|Q)?\d", one.column)]
        keep = [one.column for one in self.fields.values() if one.column not in wide]
        name = "year" if all(re.fullmatch(r"\d{4}", column) for column in wide) else "name"
        return {"keep": keep, "name": name, "value": "value"} if len(wide) >= _WIDE_TABLE_COLUMNS and keep else None


def complete(draft: Draft, events: Events) -> tuple[Pipeline, list[Path]]:
    """Finds the source's options, its fields and a key, saving the draft as it goes. Then adds fixtures."""
    # The survey's options may settle a doubt, so only those raised after it count.
    surveying = Events(lambda event: None if event.doubt else events.callback(event))
    with trial(draft.project, draft.save(), {}, events) as first:
        draft.source |= survey(replace(first.readings[LONE_SOURCE], columns=None), surveying)
    collector = DoubtCollector(draft.save(), events)
    # The trial builds would repeat every note, but some doubts need the fields.
    doubts_only = Events(lambda event: collector.events.callback(event) if event.doubt else None)
    with trial(draft.project, draft.save(), {}, events) as fetching:
        everything = replace(fetching.readings[LONE_SOURCE], columns=None)
        files = list(fetch(everything, collector.events, None))
        draft.fields = _infer_fields(fetching, SourceReader(everything, collector.events, files))
        while True:
            with trial(draft.project, draft.save(), {}, events) as attempt:
                readers = {LONE_SOURCE: SourceReader(attempt.readings[LONE_SOURCE], doubts_only, files)}
                (part,) = read_here(attempt.plan, readers, attempt.scratch, doubts_only)
                if not _widen_refused_fields(draft, part):
                    refuse_bad_rows(attempt.plan, part.tally, len(part.labels))
                    draft.key, draft.rows = _find_key(attempt, part), part.tally.kept
                    draft.doubts = collector.warn_if_strict()
                    return draft.save(), capture_fixtures(attempt, readers, _FIXTURES, SILENT)


def _infer_fields(trial: Trial, reader: SourceReader) -> dict[str, DraftField]:
    profiles: dict[str, TypeInference] = defaultdict(TypeInference)
    rows = 0
    with closing(RowEngine(trial.plan.project, trial.scratch)) as engine:
        for chunk in reader.chunks():
            rows += len(chunk)
            for name, cells in zip(chunk.names, chunk.cells, strict=True):
                profiles[name].add(cells, engine)
    if not rows or not profiles:
        raise EmptySource("the source has no records", remedy="check the address; for JSON or XML, try --records")
    present = [{fold(column) for column in batch.source_columns} for batch in reader.batches() if batch.record_count]
    in_doubt = any(batch.delimiter == ";" for batch in reader.opened) or any(
        p.has_decimal_commas for p in profiles.values()
    )
    fields: dict[str, DraftField] = {}
    for column, profile in profiles.items():
        # An object's members are columns of their own.
        if not column or (any(other.startswith(f"{column}.") for other in profiles) and not profile.values):
            continue
        keys, remark = profile.reading(dots_in_doubt=in_doubt)
        name = _field_name(column, fields)
        keys |= {"from": column} if name != column else {}
        keys |= {"required": False} if profile.values < rows or "null_values" in keys else {}
        keys |= {"allow_absent": True} if any(fold(column) not in columns for columns in present) else {}
        fields[name] = DraftField(column, keys, remark)
    return fields


def _field_name(column: str, taken: dict[str, DraftField]) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", column).replace("%", " pct ").casefold()
    letters = unicodedata.normalize("NFKD", spaced).encode("ascii", "ignore").decode()
    stem = "_".join(re.findall(r"[a-z0-9]+", letters))[:60].rstrip("_") or "column"
    stem = f"c_{stem}" if re.match(r"\d|raw$|esker_", stem) else stem
    return next(name for n in count(1) if (name := stem if n == 1 else f"{stem}_{n}") not in taken)


def _widen_refused_fields(draft: Draft, part: BuiltPart) -> bool:
    """Widens the fields that the real build refused. False if there was nothing to widen."""
    changed = False
    for path, rule in part.tally.by_rule:
        if one := draft.fields.get(re.split(r"\W", path)[0]):
            before = one.keys
            if rule == "is missing" and path in draft.fields:
                one.keys = before | {"required": False}
            else:
                one.keys = {"type": "string"} | {
                    k: before[k] for k in ("from", "required", "allow_absent") if k in before
                }
                one.remark = f"as a {before['type']}, a value {rule}"
            changed |= one.keys != before
    return changed


def _find_key(trial: Trial, part: BuiltPart) -> tuple[str, ...]:
    path = part.folder / ROWS
    fields = trial.plan.pipeline.fields
    names = [name for name, field in fields.items() if field.required and type_of(field).spec.key == "suggested"]
    names.sort(key=lambda name: not re.search(r"(^|_)(id|key|code|no|nr)$", name))
    if pq.read_metadata(path).num_rows < 2:
        return ()
    options = [option for size, tried in _KEY_CANDIDATES.items() for option in combinations(names[:tried], size)]
    return next((option for option in options if not count_repeated(trial.plan, path, option, trial.scratch)), ())


class _InlineDumper(yaml.SafeDumper):
    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, dict) and list(data) == ["type"]:
            data = data["type"]
        if isinstance(data, str) and not data.isprintable():
            # Only double quotes can hold a line break without starting a new line.
            return self.represent_scalar("tag:yaml.org,2002:str", data, style='"')
        return super().represent_data(data)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _inline_yaml(value: Any) -> str:
    """A value on one line. It is dumped inside a list, whose brackets are cut off, to get no document markers."""
    text = yaml.dump(
        [value], Dumper=_InlineDumper, default_flow_style=True, width=sys.maxsize, allow_unicode=True, sort_keys=False
    )
    return text.strip()[1:-1]
