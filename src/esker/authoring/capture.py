"""Fixtures made from real source records, chosen to differ from one another."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from esker.authoring.preview import Trial
from esker.build.fixtures import fixture_plan, fixture_text, rows_of
from esker.build.plan import Plan
from esker.config.secrets import secrets_to_withhold
from esker.contract.fields import LINEAGE_COLUMN, ROW_COLUMN
from esker.fieldtypes.base import type_of
from esker.sources.reader import SourceReader, dump_records
from esker.support.errors import EskerError, PermanentError
from esker.support.events import Events
from esker.support.files import replace_text
from esker.support.masking import Secrets

SourceRecord = dict[str, Any]
Records = list[SourceRecord]
Sample = dict[str, Records]
# How many records of each source are searched, in one try after another.
_WINDOWS = (2_000, 20_000, 200_000, 1_000_000)
_SCANNED_RECORDS, _CANDIDATES, _MOST_RECORDS = 20_000, 300, 2_000
# Values such as 1,234 and 01/02/2024, which are ambiguous when they are alone in a fixture.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}|(0?[1-9]|1[0-2])([-/.])(0?[1-9]|1[0-2])\2\d{4}.*")
_FORMS = ((r"\b(1[3-9]|2\d|3[01])(?=[-/.]\d{1,2}[-/.]|[-/.]\d{4})", "#"), (r"\b0(?=\d)", "o"), (r"\d+", "9"))


class NothingToCapture(PermanentError):
    pass


@dataclass(frozen=True)
class _ProfiledRecord:
    record: SourceRecord
    traits: frozenset[tuple[str, str]]
    values: frozenset[str]


def capture_fixtures(trial: Trial, readers: Mapping[str, SourceReader], rows: int, events: Events) -> list[Path]:
    """Writes up to `rows` new fixtures, and returns their raw files. A query gets one, of about `rows` per source."""
    pipeline = trial.plan.pipeline
    plan = fixture_plan(trial.plan.project, pipeline)
    unread = {LINEAGE_COLUMN, ROW_COLUMN} - {name for column in plan.columns for name in column.names}
    sources = {name: partial(_records, reader, unread) for name, reader in readers.items()}
    candidates = {name: _most_different(islice(records(), _SCANNED_RECORDS), rows) for name, records in sources.items()}
    if not any(candidates.values()):
        raise NothingToCapture("the source has no records", where=pipeline.at("source"))

    def first(size: int) -> Sample:
        return {name: [one.record for one in found[:size]] for name, found in candidates.items()}

    def varied_first(name: str) -> Iterator[SourceRecord]:
        """Shrinking a sample keeps its earliest records."""
        varied = first(rows)[name]
        return chain(varied, (record for record in sources[name]() if record not in varied))

    writer = _FixtureWriter(plan, trial.scratch, partial(secrets_to_withhold, plan.project, pipeline, trial.plan.scope))
    if not pipeline.has_query:
        (found,) = candidates.values()
        writer.add_each(found[: 5 * rows + 10], rows)
    if pipeline.has_query or (writer.gave_no_rows and len(writer.written) < rows):
        sample = _productive_sample({name: partial(varied_first, name) for name in sources}, writer.rows_from, rows)
        if sample and not pipeline.has_query:
            writer.add_each(_most_different(chain(*sample.values()), rows), rows)
        if sample and not writer.has_case and sum(map(len, sample.values())) <= _MOST_RECORDS:
            writer.add_sample(sample)
    for size, even_empty in ((rows, False), (_CANDIDATES, False), (rows, True)):
        if not writer.has_case:
            writer.add_sample(first(size), even_empty)
    if writer.error and not writer.has_case:
        raise writer.error
    if writer.error:
        events.warn(f"records that the pipeline refuses were left out; 'esker preview {pipeline.id}' shows such rows")
    if writer.masked:
        events.warn("the source repeats a secret, which is masked in the fixtures; publish no field that holds it")
    if writer.expects_nothing:
        events.warn(
            "no small set of records gives a row, so the fixture expects none\n"
            f"write one by hand, or check fixture_date ({pipeline.fixture_date}) if rows are filtered by the run date"
        )
    return writer.written


def _records(reader: SourceReader, unread: set[str]) -> Iterator[SourceRecord]:
    return ({key: value for key, value in record.items() if key not in unread} for record in reader.records())


class _FixtureWriter:
    """Writes fixtures, leaving out those that exist, that fail, or that give no rows."""

    def __init__(self, plan: Plan, scratch: Path, secrets: Callable[[], Secrets]) -> None:
        self._plan, self._folder, self._draft = plan, plan.pipeline.fixtures_folder, scratch / "raw_draft.json"
        self._existing = {path.read_bytes().strip() for path in self._folder.glob("raw_*.json")}
        # Reading more records may bring a new access token.
        self._secrets = secrets
        self.written: list[Path] = []
        # `has_case` is whether a fixture was written, or found to be there already.
        self.has_case = self.gave_no_rows = self.expects_nothing = self.masked = False
        self.error: EskerError | None = None

    def rows_from(self, sample: Sample) -> list[SourceRecord]:
        rows = self._expected(dump_records(self._raw_form(sample)))
        return rows if isinstance(rows, list) else [rows]

    def add_each(self, candidates: Iterable[_ProfiledRecord], most: int) -> None:
        fields = self._plan.fields.values()
        ambiguous = [field for field in fields if {"date_format", "decimal_mark"} & set(type_of(field).spec.options)]
        pinned = all(field.date_format or field.decimal_mark for field in ambiguous)
        for one in candidates:
            if len(self.written) < most and (pinned or not any(map(_AMBIGUOUS.fullmatch, one.values))):
                self._add(one.record, even_empty=False)

    def add_sample(self, sample: Sample, even_empty: bool = False) -> None:
        self._add(self._raw_form(sample), even_empty)

    def _raw_form(self, sample: Sample) -> Any:
        return sample if self._plan.pipeline.sources else next(iter(sample.values()))

    def _expected(self, text: str) -> Any:
        self._draft.write_bytes(text.encode())
        return rows_of(self._plan, self._draft)

    def _add(self, records: Any, even_empty: bool) -> None:
        masked = secrets.mask_all(records) if (secrets := self._secrets()).forms else records
        text = dump_records(masked).strip()
        try:
            expected = self._expected(text)
        except EskerError as error:
            self.error = error
            return
        if not expected and not even_empty:
            self.gave_no_rows = True
            return
        self.has_case, self.expects_nothing = True, not expected
        if text.encode() in self._existing:
            return
        label = next(f"captured_{n}" for n in count(1) if not any(self._folder.glob(f"*_captured_{n}.*")))
        replace_text(self._folder / f"expected_{label}.json", fixture_text(expected))
        replace_text(path := self._folder / f"raw_{label}.json", text + "\n")
        self._existing.add(text.encode())
        self.written.append(path)
        self.masked |= masked is not records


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


def _most_different(records: Iterable[SourceRecord], rows: int) -> list[_ProfiledRecord]:
    """Records in the order in which each adds the most that the earlier ones lack."""
    pool: list[_ProfiledRecord] = []
    seen: set[tuple[str, str]] = set()
    forms: dict[str, str] = {}
    for record in records:
        cells = list(_cells(record))
        traits = {(path, forms.get(text) or forms.setdefault(text, _form(text))) for path, text in cells}
        if len(pool) < 3 * rows or not traits <= seen:
            pool.append(_ProfiledRecord(record, frozenset(traits), frozenset(text for _, text in cells)))
            seen |= traits
        if len(pool) >= max(_CANDIDATES, 3 * rows):
            break
    ordered: list[_ProfiledRecord] = []
    seen = set()
    while pool:
        best = max(range(len(pool)), key=lambda n: len(pool[n].traits - seen))
        ordered.append(pool.pop(best))
        seen |= ordered[-1].traits
    return ordered


def _productive_sample(
    sources: Mapping[str, Callable[[], Iterable[SourceRecord]]], run: Callable[[Sample], Records], size: int
) -> Sample | None:
    """About `size` records of each source, from which `run` makes rows. None if no window gives any.

    A filter or a join may drop most records. The pipeline is treated as a black box: records are taken away for as
    long as it still gives equally useful rows.
    """
    best: _Shrinker | None = None
    for window in _WINDOWS:
        sample = {name: list(islice(records(), window)) for name, records in sources.items()}
        with suppress(EskerError):
            best = _Shrinker(sample, run, size) if run(sample) else best
        if (best and best.uses_every_source) or all(len(records) < window for records in sample.values()):
            break
    return best.shrunk() if best else None


class _Shrinker:
    """Delta debugging. A smaller sample must give as many rows, fill the same fields and use the same sources."""

    def __init__(self, sample: Sample, run: Callable[[Sample], Records], size: int) -> None:
        self._sample, self._run, self._size = sample, run, size
        rows = run(sample)
        self._count, self._filled = min(size, len(rows)), _filled_fields(rows)
        self._joined = [name for name in sample if len(sample) > 1 and self._uses(sample, name, rows)]
        self.uses_every_source = len(sample) in (1, len(self._joined))

    def shrunk(self) -> Sample:
        # One source may be needed whole until the one that joins to it has shrunk.
        pending = list(self._sample)
        while pending:
            name = pending.pop(0)
            before = len(self._sample[name])
            self._shrink(name)
            if len(self._sample[name]) < before:
                pending += [other for other in self._sample if other != name and other not in pending]
        return self._sample

    def _shrink(self, name: str) -> None:
        """Drops ever shorter runs of records, and stops when many runs prove needed."""
        step = len(self._sample[name])
        while step > 1 and self._size < len(self._sample[name]) <= step * (self._size + len(self._filled)):
            step = -(-step // 2)
            for start in reversed(range(0, len(self._sample[name]), step)):
                rest = self._sample[name][:start] + self._sample[name][start + step :]
                if len(rest) >= self._size and self._is_enough(smaller := self._sample | {name: rest}):
                    self._sample = smaller

    def _is_enough(self, sample: Sample) -> bool:
        try:
            rows = self._run(sample)
        except EskerError:
            return False
        if len(rows) < self._count or not _filled_fields(rows) >= self._filled:
            return False
        return all(self._uses(sample, name, rows) for name in self._joined)

    def _uses(self, sample: Sample, name: str, rows: Records) -> bool:
        try:
            return self._run(sample | {name: []}) != rows
        except EskerError:
            return True


def _filled_fields(rows: Records) -> set[str]:
    return {name for row in rows for name, value in row.items() if value is not None}
