"""`new --query`: a pipeline over other pipelines, whose fields and fixture come from the query's result."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from esker.authoring.capture import capture_fixtures
from esker.authoring.new.draft import Draft
from esker.authoring.new.fields import DraftField, field_name
from esker.authoring.preview import Trial, first_table, trial
from esker.build.dataset import read_here
from esker.build.keys import count_repeated
from esker.build.parts import ROWS
from esker.build.query import QueryResult
from esker.build.rejects import refuse_bad_rows
from esker.build.sql.provenance import PROVENANCE
from esker.config.pipeline import Pipeline
from esker.contract.names import IDENTIFIER
from esker.fieldtypes.base import infer_from_arrow, type_of
from esker.publishing.doubts import DoubtCollector
from esker.support.errors import UsageError
from esker.support.events import SILENT, Events

_FIXTURE_ROWS, _PREVIEWED_ROWS, _KEY_CANDIDATES, _LONGEST_KEY = 3, 5, 5, 3


@dataclass
class QueryDraft(Draft):
    """`inputs` has the pipeline behind each table that the query names."""

    inputs: Mapping[str, str] = field(default_factory=dict)
    query_file: str = ""


def complete_query(draft: QueryDraft, query: Path, events: Events) -> tuple[Pipeline, list[Path]]:
    """Finds the fields and a key, saving the draft as it goes. Then adds a fixture."""
    _check_arguments(draft.inputs, query)
    draft.query_file = _query_file(draft, Path(os.path.normpath(query.absolute())))
    collector = DoubtCollector(draft.save(), events)
    with trial(draft.project, draft.save(), {}, collector.events) as first:
        assert first.plan.query
        schema = QueryResult(first.plan, first.plan.query, first.readers(SILENT), first.scratch, False).schema()
    draft.fields = _optional_fields(schema)
    with trial(draft.project, draft.save(), {}, SILENT) as attempt:
        readers = attempt.readers(collector.events)
        (part,) = read_here(attempt.plan, readers, attempt.scratch, collector.events)
        refuse_bad_rows(attempt.plan, part.tally, len(part.labels))
        path, draft.rows = part.folder / ROWS, part.tally.kept
        for name, one in draft.fields.items():
            if draft.rows and not pq.read_table(path, columns=[name])[name].null_count:
                del one.keys["required"]
        draft.key = _first_unique(draft, attempt, path)
        draft.preview = first_table(attempt.plan.pipeline, path, _PREVIEWED_ROWS)
    draft.doubts = collector.warn_if_strict()
    with trial(draft.project, draft.save(), {}, SILENT) as last:
        return last.plan.pipeline, capture_fixtures(last, last.readers(SILENT), _FIXTURE_ROWS, events)


def _check_arguments(inputs: Mapping[str, str], query: Path) -> None:
    if not query.is_file():
        raise UsageError(f"--query takes a file with a SELECT, and {query} is none")
    for name in inputs:
        if not IDENTIFIER.fullmatch(name):
            raise UsageError(f"--input takes NAME=PIPELINE, where NAME is a table's name in the query, not {name!r}")


def _query_file(draft: QueryDraft, query: Path) -> str:
    """A file in the project stays where it is. Any other is copied in, so that every machine has it."""
    folder = draft.path.parent
    if not query.is_relative_to(draft.project.root):
        folder.mkdir(parents=True, exist_ok=True)
        query = Path(shutil.copyfile(query, folder / query.name))
    return Path(os.path.relpath(query, folder)).as_posix()


def _optional_fields(schema: pa.Schema) -> dict[str, DraftField]:
    fields: dict[str, DraftField] = {}
    for column in schema:
        if column.name not in PROVENANCE:
            # A sum of integers is a HUGEINT, which arrives as this decimal.
            kind = pa.int64() if column.type == pa.decimal128(38, 0) else column.type
            name = field_name(column.name, fields)
            source = {} if name == column.name else {"from": column.name}
            fields[name] = DraftField({**infer_from_arrow(kind), **source, "required": False})
    return fields


def _first_unique(draft: QueryDraft, attempt: Trial, path: Path) -> tuple[str, ...]:
    """The fewest of the leading fields that tell all rows apart. The last of several is taken for a measure."""
    fields = list(attempt.plan.pipeline.fields.items())
    names = [
        name
        for name, one in fields[: min(_KEY_CANDIDATES, max(len(fields) - 1, 1))]
        if "required" not in draft.fields[name].keys and type_of(one).spec.key == "suggested"
    ]
    options = (option for size in range(_LONGEST_KEY) for option in combinations(names, size + 1) if draft.rows > 1)
    return next((option for option in options if not count_repeated(attempt.plan, path, option, attempt.scratch)), ())
