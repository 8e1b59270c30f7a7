"""Fixtures made from real source records, chosen to differ from one another."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

from esker.build.fixtures import fixture_plan, fixture_text, rows_of
from esker.build.plan import Plan
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.errors import EskerError, PermanentError
from esker.events import Events
from esker.files import replace_text
from esker.sources.reader import SourceReader, dump_records
from esker.steps.preview import Trial

Record = dict[str, Any]
_PLAIN = ("string", "boolean", "json", "list", "object")
_LOOKED_AT, _CANDIDATES = 20_000, 300
# Alone in a fixture, such a value has no other value to prove its reading.
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}|(0?[1-9]|1[0-2])([-/.])(0?[1-9]|1[0-2])\2\d{4}.*")
_FORMS = ((r"\b(1[3-9]|2\d|3[01])(?=[-/.]\d{1,2}[-/.]|[-/.]\d{4})", "#"), (r"\b0(?=\d)", "o"), (r"\d+", "9"))


class NothingToCapture(PermanentError):
    pass


@dataclass(frozen=True)
class _Candidate:
    record: Record
    traits: frozenset[tuple[str, str]]
    values: frozenset[str]


def capture(trial: Trial, readers: Mapping[str, SourceReader], rows: int, events: Events) -> list[Path]:
    """Writes up to `rows` new cases, and returns their raw files. With a query, one case has `rows` of each source."""
    pipeline = trial.plan.pipeline
    plan = fixture_plan(trial.plan.project, pipeline)
    candidates: dict[str, list[_Candidate]] = {}
    unread = {LINEAGE_COLUMN, ROW_COLUMN} - {name for column in plan.columns for name in column.names}
    for name, reader in readers.items():
        # For a join to give rows, later sources should share values with the first.
        wanted = {value for found in candidates.values() for one in found[:rows] for value in one.values}
        own = ({key: value for key, value in record.items() if key not in unread} for record in reader.records())
        candidates[name] = _most_different(islice(own, _LOOKED_AT), rows, wanted)
    if not any(candidates.values()):
        raise NothingToCapture("the source has no records", where=pipeline.at("source"))

    def together(size: int) -> Any:
        records = {name: [one.record for one in found[:size]] for name, found in candidates.items()}
        return records if pipeline.sources else next(iter(records.values()))

    cases = _Cases(plan, trial.scratch)
    if not pipeline.query:
        (found,) = candidates.values()
        pinned = all(
            field.date_format or field.decimal_mark for field in plan.fields.values() if field.type not in _PLAIN
        )
        clear = [one for one in found if pinned or not any(map(_TWO_READINGS.fullmatch, one.values))]
        for one in clear[: 5 * rows + 10]:
            if len(cases.written) < rows:
                cases.add(one.record)
    for size in (rows, _CANDIDATES):
        if not cases.written and not cases.repeated:
            cases.add(together(size))
    if cases.error and not cases.written and not cases.repeated:
        raise cases.error
    if cases.error:
        events.warn(f"records that the pipeline refuses were left out; 'esker preview {pipeline.id}' shows such rows")
    return cases.written


class _Cases:
    def __init__(self, plan: Plan, scratch: Path) -> None:
        self._plan, self._folder, self._draft = plan, plan.pipeline.fixtures_folder, scratch / "raw_draft.json"
        self._existing = {path.read_bytes().strip() for path in self._folder.glob("raw_*.json")}
        self.written: list[Path] = []
        self.repeated = False
        self.error: EskerError | None = None

    def add(self, records: Any) -> None:
        text = dump_records(records).strip()
        if text.encode() in self._existing:
            self.repeated = True
            return
        self._draft.write_bytes(text.encode())
        try:
            expected = rows_of(self._plan, self._draft)
        except EskerError as error:
            self.error = error
            return
        label = next(f"captured_{n}" for n in count(1) if not any(self._folder.glob(f"*_captured_{n}.*")))
        replace_text(self._folder / f"expected_{label}.json", fixture_text(expected))
        replace_text(path := self._folder / f"raw_{label}.json", text + "\n")
        self._existing.add(text.encode())
        self.written.append(path)


def _cells(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _cells(item, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value[:3] or [None]:
            yield from _cells(item, f"{path}[]")
    else:
        yield path, "" if value is None else str(value)[:40]


def _form(text: str) -> str:
    """What a value looks like: 'BRK-B' and 'AB-C' have one form, and '007' and '7' have two."""
    text = re.sub(r"[A-Za-z]+( [A-Za-z]+)*", "a", re.sub(r"[^\x00-\x7f]+", "~", text))
    for pattern, mark in _FORMS:
        text = re.sub(pattern, mark, text)
    return text[:12]


def _most_different(records: Iterable[Record], rows: int, wanted: set[str]) -> list[_Candidate]:
    """Records in the order in which each adds the most that the earlier ones lack."""
    pool: list[_Candidate] = []
    seen: set[tuple[str, str]] = set()
    forms: dict[str, str] = {}
    for record in records:
        cells = list(_cells(record))
        traits = {(path, forms.get(text) or forms.setdefault(text, _form(text))) for path, text in cells}
        traits |= {("shared", text) for _, text in cells if text and text in wanted}
        if len(pool) < 3 * rows or not traits <= seen:
            pool.append(_Candidate(record, frozenset(traits), frozenset(text for _, text in cells)))
            seen |= traits
        if len(pool) >= max(_CANDIDATES, 3 * rows):
            break
    ordered: list[_Candidate] = []
    seen = set()
    while pool:
        best = max(range(len(pool)), key=lambda n: (len(pool[n].values & wanted - {""}), len(pool[n].traits - seen)))
        ordered.append(pool.pop(best))
        seen |= ordered[-1].traits
        wanted = wanted - ordered[-1].values
    return ordered
