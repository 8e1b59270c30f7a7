"""Completes a draft from the whole source, and proves it by building it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pyarrow.parquet as pq

from esker.authoring.capture import capture_fixtures
from esker.authoring.new.draft import Draft
from esker.authoring.new.fields import CODE_NAME, DraftField, field_name, profile_columns, text_fields, typed_fields
from esker.authoring.new.id_keys import with_record_columns
from esker.authoring.new.path_columns import path_pattern
from esker.authoring.new.survey import EmptySource, Survey, UnsettledTable, survey_files
from esker.authoring.new.table_source import SourceColumn
from esker.authoring.new.wide import wide_columns
from esker.authoring.preview import Trial, first_table, trial
from esker.build.dataset import read_here
from esker.build.keys import count_repeated
from esker.build.parts import ROWS, BuiltPart
from esker.build.rejects import refuse_bad_rows
from esker.config.pipeline import LONE_SOURCE, Pipeline
from esker.fieldtypes.base import FieldKeys, field_types, type_of
from esker.formats.names import fold
from esker.publishing.doubts import DoubtCollector
from esker.sources.fetch.files import fetch
from esker.sources.inputs import Fetched
from esker.sources.reader import SourceReader
from esker.support.events import SILENT, Event, Events

_FIXTURES, _PREVIEWED_ROWS = 2, 5
# How many of the first labels are tried, for keys of one, two and three fields; and the most that a key may have.
_KEY_CANDIDATES, _LONGEST_KEY = {1: 30, 2: 6, 3: 6}, 10


def complete(draft: Draft, events: Events) -> tuple[Pipeline, list[Path]]:
    """Finds the source's options, its fields and a key, saving the draft as it goes. Then adds fixtures."""
    # The survey's options may settle a doubt, so only those raised after it count.
    undoubting = Events(lambda event: None if event.doubt else events.callback(event))
    collector = DoubtCollector(draft.save(), events)
    with trial(draft.project, draft.save(), {}, events) as fetching:
        reading = replace(fetching.readings[LONE_SOURCE], columns=None, drafting=True)
        files = list(fetch(reading, collector.events, None))
        found = survey_files(reading, undoubting, files, draft.table)
        draft.source, draft.account = draft.source | found.options, found.account
        _draft_fields(draft, found, files, undoubting)
        while True:
            # A build that leads to a change may have doubts that the next has not.
            doubts: list[Event] = []
            quiet = Events(doubts.append)
            with trial(draft.project, draft.save(), {}, events) as attempt:
                reader = SourceReader(attempt.readings[LONE_SOURCE], quiet, files)
                (part,) = read_here(attempt.plan, {LONE_SOURCE: reader}, attempt.scratch, quiet)
                if _widen_refused_fields(draft, part) or _drop_total(draft, reader, attempt, part):
                    continue
                refuse_bad_rows(attempt.plan, part.tally, len(part.labels))
                draft.key, draft.rows = _find_key(draft, attempt, part), part.tally.kept
                if not draft.key and _add_path_columns(draft, files):
                    continue
                _check_account(draft, found, reader, doubts)
                for event in doubts:
                    if event.doubt and event.doubt not in draft.accept:
                        collector.events.callback(event)
                for name, field in draft.fields.items():
                    if field.remark:
                        kind = "a number" if field_types()[field.keys["type"]].spec.numeric else "text"
                        events.warn(f"{name} is drafted as {kind}\n{field.remark}")
                draft.doubts = collector.warn_if_strict()
                draft.preview = first_table(attempt.plan.pipeline, part.folder / ROWS, _PREVIEWED_ROWS)
                return draft.save(), capture_fixtures(attempt, {LONE_SOURCE: reader}, _FIXTURES, SILENT)


def _draft_fields(draft: Draft, found: Survey, files: Sequence[Fetched], events: Events) -> None:
    """Reads every cell as text to infer the types, and again if another file has more columns, or to unpivot."""
    columns, settled, may_unpivot = found.columns, dict[str, FieldKeys](), not draft.keep_wide
    watched = [column.name for column in columns or () if column.holds_figures and 0 not in found.records]
    while True:
        if columns and may_unpivot:
            columns, settled = _unpivoted(draft, columns, stacked=found.header_rows > 1)
            may_unpivot = "unpivot" not in draft.source
        draft.fields = text_fields(columns, may_be_absent=len(files) > 1) if columns else draft.fields
        with trial(draft.project, draft.save(), {}, events) as attempt:
            reading = attempt.readings[LONE_SOURCE]
            reader = SourceReader(reading if columns else with_record_columns(reading, files), events, files)
            profiles = profile_columns(attempt, reader, watched)
        batches = [batch for batch in reader.batches() if batch.record_count]
        if not batches or not profiles.by_name:
            raise EmptySource("the source has no records", remedy="check the address; for JSON or XML, try --records")
        if columns:
            known = {fold(name) for name in (*batches[0].source_columns, *(column.name for column in columns))}
            moved = re.compile(draft.source.get("unpivot", {}).get("match", "$^"))
            others = {
                fold(name): name for batch in batches for name in batch.source_columns if not moved.fullmatch(name)
            }
            if not (new := [SourceColumn(name, name) for folded, name in others.items() if folded not in known]):
                break
            columns = [*columns, *new]
        else:
            # An object's members are columns of their own.
            names = profiles.by_name
            parents = {
                name for name in names if not names[name].values and any(o.startswith(f"{name}.") for o in names)
            }
            columns = [SourceColumn(name, name) for name in names if name and name not in parents]
            break
    present = [set(map(fold, batch.source_columns)) for batch in batches]
    somewhere = set().union(*present)
    absent = {c.name for c in columns if fold(c.name) in somewhere and any(fold(c.name) not in own for own in present)}
    draft.fields = typed_fields(columns, profiles, absent, settled)
    if found.is_beside:
        draft.where = f'"{next(iter(draft.fields))}" is not null'


def _unpivoted(
    draft: Draft, columns: list[SourceColumn], stacked: bool
) -> tuple[list[SourceColumn], dict[str, FieldKeys]]:
    """The columns after an unpivot, if the table is wide, with the type of those that their cells would not give."""
    taken = {field_name(text, ()) for column in columns for text in (column.name, column.title)}
    wide = wide_columns([column.name for column in columns], stacked, lambda name: field_name(name, taken))
    if not wide:
        return columns, {}
    draft.source["unpivot"] = wide.unpivot
    units = {column.unit for column in columns if column.name in wide.moved}
    *labels, value = wide.made
    flags = _flag_columns(columns, wide.moved)
    kept = [column for column in columns if column.name not in wide.moved and column not in flags]
    made = [
        *(SourceColumn(name, name) for name in labels),
        SourceColumn(value, value, units.pop() if len(units) == 1 else None),
    ]
    # A footnote's (1) is not a negative number.
    settled: dict[str, FieldKeys] = {name: {"type": "string"} for name in labels[1:]}
    if flags:
        name = field_name("beside" if any(column.holds_figures for column in flags) else "flag", taken)
        draft.source["unpivot"]["beside"] = name
        made.append(SourceColumn(name, name))
    return [*kept, *made], settled | ({labels[0]: {"type": "period"}} if wide.has_years else {})


def _flag_columns(columns: Sequence[SourceColumn], moved: set[str]) -> list[SourceColumn]:
    """The unnamed columns that each say something about the period on their left."""
    periods = {column.place for column in columns if column.name in moved}
    flags = [
        column for column in columns if column.place - 1 in periods and column.title == f"column_{column.place + 1}"
    ]
    # One after a run of periods is about the whole row, as a total or a remark is.
    is_after_run = len(flags) == 1 and flags[0].place > max(periods) and max(periods) - 1 in periods
    return [] if is_after_run else flags


def _widen_refused_fields(draft: Draft, part: BuiltPart) -> bool:
    """Widens the fields that the real build refused. False if there was nothing to widen."""
    changed = False
    for path, rule in part.tally.by_rule:
        if one := draft.fields.get(name := re.split(r"\W", path)[0]):
            before = one.keys
            if rule == "is missing" and path in draft.fields:
                one.keys = before | {"required": False}
            else:
                kept = {key: before[key] for key in ("from", "unit", "required", "allow_absent") if key in before}
                one.keys, one.remark = {"type": "string"} | kept, f"as a {before['type']}, a value {rule}"
                draft.fields = {key: field for key, field in draft.fields.items() if field.keys.get("mark_of") != name}
            changed |= one.keys != before
    return changed


def _drop_total(draft: Draft, reader: SourceReader, attempt: Trial, part: BuiltPart) -> bool:
    """Filters out a total that the survey did not see: in a long file, a later one, or among records."""
    labels = {total.label for total in reader.total_rows()}
    if draft.where or not labels:
        return False
    for name, field in attempt.plan.pipeline.fields.items():
        is_text = type_of(field).spec.free_text
        if is_text and labels <= set(pq.read_table(part.folder / ROWS, columns=[name])[name].unique().to_pylist()):
            literals = ("'" + label.replace("'", "''") + "'" for label in sorted(labels))
            draft.where = " and ".join(f'"{name}" is distinct from {literal}' for literal in literals)
            return True
    return False


def _find_key(draft: Draft, attempt: Trial, part: BuiltPart) -> tuple[str, ...]:
    path, fields = part.folder / ROWS, attempt.plan.pipeline.fields
    names = [name for name, field in fields.items() if field.required and type_of(field).spec.key == "suggested"]
    # A dimension's label repeats its code.
    names = [
        name for name in names if draft.fields[name].is_label and name.removesuffix("_label") not in set(names) - {name}
    ]
    names.sort(key=lambda name: not CODE_NAME.search(name))

    def is_unique(option: Sequence[str]) -> bool:
        return not count_repeated(attempt.plan, path, option, attempt.scratch)

    if pq.read_metadata(path).num_rows < 2 or not names or not is_unique(names[: _KEY_CANDIDATES[1]]):
        return ()
    options = [option for size, tried in _KEY_CANDIDATES.items() for option in combinations(names[:tried], size)]
    options += [tuple(names)] if len(names) <= _LONGEST_KEY else []
    return next(filter(is_unique, options), ())


def _add_path_columns(draft: Draft, files: Sequence[Fetched]) -> bool:
    """For files whose rows have no key. False if there is nothing to add."""
    if "columns_from_path" in draft.source or "paginate" in draft.source:
        return False
    if not (pattern := path_pattern([file.address for file in files], lambda name: field_name(name, draft.fields))):
        return False
    draft.source["columns_from_path"] = pattern
    made = {name: DraftField({"type": "string"}, is_label=True) for name in re.compile(pattern).groupindex}
    draft.fields = made | draft.fields
    return True


def _check_account(draft: Draft, found: Survey, reader: SourceReader, events: Sequence[Event]) -> None:
    """Refuses a draft that reads other rows than those that were taken for data, or leaves some out."""
    details = [f"rows {run.first:,} to {run.last:,}: {run.role}" for run in found.account[:20]]
    remedy = "write the pipeline by hand; data_from and data_until say where the data is"
    for place, batch in enumerate(reader.batches()):
        if (seen := found.records.get(place, read := batch.record_count)) != read:
            what = f"{seen:,} rows look like data, but the options that were drafted for them read {read:,}"
            if place:
                raise UnsettledTable(f"{batch.source_url} is laid out unlike the first file: {what}", remedy=remedy)
            raise UnsettledTable(what, details=details, remedy=remedy)
    if dropped := next((event.text for event in events if event.doubt == "dropped_data"), None):
        if not found.is_chosen:
            raise UnsettledTable(dropped.partition(" [dropped_data]")[0], details=details, remedy=remedy)
        draft.accept = ["dropped_data"]
