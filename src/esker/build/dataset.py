"""The one build path, which run, push, test and preview share: from readings to a validated Parquet file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from esker.build.assemble import joined, rewrite
from esker.build.keys import count_repeated, refuse_repeated
from esker.build.parts import REJECTS, Cells, Part, write_part
from esker.build.plan import Plan
from esker.build.rejects import Tally, refuse_bad_rows, write_rejected
from esker.build.sql.query import QueryResult
from esker.contract.lineage import Batch
from esker.sources.chunks import Reading
from esker.support.events import Events


@dataclass(frozen=True)
class Dataset:
    """A build's files in its scratch folder. `in_source_order` still has the duplicates that `path` does not."""

    path: Path
    in_source_order: Path
    rejected: Path | None
    tally: Tally
    duplicates: int
    batches: Sequence[Batch]
    labels: Mapping[str, str]


def reading_of(plan: Plan, name: str, scratch: Path) -> Reading:
    """What the plan asks of one source. A query may use any column."""
    folder = scratch / f"source-{name}"
    folder.mkdir(exist_ok=True)
    columns, hints = (None, plan.query.names) if plan.query else (plan.columns, ())
    return Reading(plan.project, plan.pipeline, name, plan.scope, columns, hints, scratch=folder)


def read_here(
    plan: Plan, sources: Mapping[str, Cells], scratch: Path, events: Events, sparse: bool = False
) -> list[Part]:
    """All of a pipeline's sources as one part, in this process. The records of `sparse` sources may omit columns."""
    cells = QueryResult(plan, plan.query, sources, scratch, sparse) if plan.query else next(iter(sources.values()))
    return [write_part(plan, cells, scratch, events)]


def tally_of(parts: Sequence[Part]) -> Tally:
    tally = Tally()
    for part in parts:
        tally.add(part.tally)
    return tally


def assemble(plan: Plan, parts: Sequence[Part], scratch: Path, note: Callable[[str], None]) -> Dataset:
    """Judges the parts' bad rows and keys, and makes one file of them."""
    pipeline, tally = plan.pipeline, tally_of(parts)
    labels = {id: label for part in parts for id, label in part.labels.items()}
    for text in {text: None for part in parts for text in part.notes}:
        note(text)
    refuse_bad_rows(plan, tally, len(labels))

    path = in_source_order = joined(plan, parts, scratch)
    deduplicate, written = False, tally.kept
    if pipeline.key and pipeline.on_duplicate == "fail":
        refuse_repeated(plan, path, pipeline.key, labels, scratch)
    elif pipeline.key:
        deduplicate = count_repeated(plan, path, pipeline.key, scratch) > 0
    if deduplicate or plan.query:
        path = scratch / "rewritten.parquet"
        written = rewrite(plan, in_source_order, path, deduplicate=deduplicate)
    refuse_repeated_values(plan, path, labels, scratch)

    rejected = scratch / "rejected.jsonl" if tally.rejected else None
    if rejected:
        write_rejected(plan, [part.folder / REJECTS for part in parts if part.tally.rejected], rejected)
    batches = [batch for part in parts for batch in part.batches]
    return Dataset(path, in_source_order, rejected, tally, tally.kept - written, batches, labels)


def refuse_repeated_values(plan: Plan, path: Path, labels: Mapping[str, str], scratch: Path) -> None:
    for name, field in plan.pipeline.shape.fields.items():
        if field.unique and (name,) != plan.pipeline.key:
            refuse_repeated(plan, path, [name], labels, scratch)
