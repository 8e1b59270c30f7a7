"""Runs a pipeline's fixtures: builds each small input offline, and compares the rows with the expected file."""

import difflib
import json
import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from glob import escape
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from esker.build.dataset import assemble, read_here, reading_of
from esker.build.incremental import since
from esker.build.parts import CellSource
from esker.build.plan import Plan, make_plan
from esker.config.pipeline import Pipeline
from esker.config.project import Project
from esker.contract.fixtures import Case
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field
from esker.fieldtypes.text import json_rows
from esker.fieldtypes.values import literal
from esker.sources.reader import open_records, open_source, parse_records
from esker.support.encoding import decode
from esker.support.errors import EskerError, Location, PermanentError
from esker.support.events import SILENT
from esker.support.files import replace_text

_FILE = re.compile(r"(raw|expected)_(.+)\.json|(source)_(.+?)(?:\.[^.]+)(?:\.(?:gz|bz2|xz|zst|zip))?")


class BadFixture(PermanentError):
    pass


def fixture_plan(project: Project, pipeline: Pipeline) -> Plan:
    scope = project.scope(pipeline.fixture_date)
    return make_plan(
        project, pipeline, scope.with_values(since=since(pipeline, None)) if pipeline.incremental else scope
    )


def run_fixtures(project: Project, pipeline: Pipeline, *, update: bool = False) -> list[Case]:
    """With `update`, expected files that are missing or differ are written."""
    if not pipeline.is_dataset:
        return []
    plan, folder = fixture_plan(project, pipeline), pipeline.fixtures_folder
    inputs: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if match := _FILE.fullmatch(path.name):
            inputs.setdefault(match[2] or match[4], []).extend([] if match[1] == "expected" else [path])
    return [_run_case(plan, label, inputs[label], update) for label in sorted(inputs)]


def fixture_text(value: Any) -> str:
    return json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False) + "\n"


def _run_case(plan: Plan, label: str, inputs: list[Path], update: bool) -> Case:
    path = plan.pipeline.fixtures_folder / f"expected_{label}.json"
    if not inputs:
        return Case(label, "missing raw", (f"add raw_{label}.json or source_{label}.<ext>, or delete {path.name}",))
    if len(inputs) > 1:
        return Case(label, "error", (f"{inputs[0].name} and {inputs[1].name} have the same label; rename one",))
    text = decode(path.read_bytes()) if path.exists() else None
    try:
        expected = json.loads(text or "", parse_float=Decimal)
    except ValueError:
        expected = None
    wanted_error = expected.get("$error") if isinstance(expected, dict) else None
    try:
        actual = rows_of(plan, inputs[0])
        if expected is not None and _comparable(expected, plan) == _comparable(actual, plan):
            return Case(label, "passed")
    except EskerError as error:
        if wanted_error is None or isinstance(error, BadFixture):
            return Case(label, "error", tuple(error.lines()))
        if str(wanted_error) in "\n".join(error.lines()):
            return Case(label, "passed")
        actual = {"$error": error.details[0] if error.details else error.message}
    if update:
        replace_text(path, fixture_text(actual))
        return Case(label, "updated")
    if text is None:
        return Case(label, "missing expected", (f"to write {path.name}, run: esker test {plan.pipeline.id} --update",))
    before = text if expected is None else fixture_text(json.loads(text))
    lines = difflib.unified_diff(
        before.splitlines(), fixture_text(actual).splitlines(), "expected", "actual", lineterm=""
    )
    return Case(label, "mismatch", tuple(lines))


def rows_of(plan: Plan, path: Path) -> Any:
    """What a `raw_` or `source_` file gives, in the form of its expected file."""
    with tempfile.TemporaryDirectory(prefix="esker-") as folder:
        scratch = Path(folder)
        parts = read_here(plan, _sources(plan, path, scratch), scratch, SILENT, sparse=path.name.startswith("raw_"))
        dataset = assemble(plan, parts, scratch, SILENT.note)
        rows = json_rows(pq.read_table(dataset.path, columns=list(plan.pipeline.shape.fields)))
    records = sum(batch.record_count for batch in dataset.batches if not batch.inputs)
    return rows[0] if records == len(rows) == 1 else rows


def _sources(plan: Plan, path: Path, scratch: Path) -> dict[str, CellSource]:
    pipeline = plan.pipeline
    where = Location(plan.project.shown(path))
    readings = {name: replace(reading_of(plan, name, scratch), caching=False) for name in pipeline.named_sources}
    if path.name.startswith("source_"):
        if len(readings) > 1:
            raise BadFixture("a whole file fits only a pipeline with one source", remedy="use a raw_ file", where=where)
        return {name: open_source(replace(one, override=escape(str(path))), SILENT) for name, one in readings.items()}
    try:
        content = parse_records(decode(path.read_bytes()))
    except ValueError as error:
        raise BadFixture(
            f"not valid JSON: {error}", where=replace(where, line=getattr(error, "lineno", None))
        ) from error
    by_name = content if pipeline.sources else dict.fromkeys(readings, content)
    if not isinstance(by_name, dict) or not set(by_name) <= set(readings):
        raise BadFixture(f"expected records by source name: {', '.join(readings)}", where=where)
    sources: dict[str, CellSource] = {}
    for name, reading in readings.items():
        written = by_name.get(name, [])
        records = written if isinstance(written, list) else [written]
        if not all(isinstance(record, dict) for record in records):
            raise BadFixture("expected one record, which is a JSON object, or a list of them", where=where)
        sources[name] = open_records(reading, records, SILENT)
    return sources


def _comparable(rows: Any, plan: Plan) -> list[Any]:
    return [_by_value(row, plan.pipeline.shape.fields) for row in (rows if isinstance(rows, list) else [rows])]


def _by_value(value: Any, kind: Mapping[str, Field] | Field | None) -> Any:
    """A form in which 1.5, 1.50 and "1.50" are the same decimal, but true is not 1 and "7" is not 7."""
    if isinstance(value, dict):
        fields = (kind.fields if isinstance(kind, Field) else kind) or {}
        return {name: _by_value(item, fields.get(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_by_value(item, kind.items if isinstance(kind, Field) else None) for item in value]
    if isinstance(value, bool) or value is None or not isinstance(kind, Field):
        return (repr(value),)
    try:
        spec = type_of(kind).spec
        if spec.compared_by_value and not (spec.is_json_number and isinstance(value, str)):
            return literal(kind, str(value))
    except ValueError:
        pass
    return value
