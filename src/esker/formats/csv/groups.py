"""Small CSV files with the same header are parsed as one, so that a thousand files cost little more than their rows."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from esker.config.source_rules import format_by_extension
from esker.formats.csv.fast import Block
from esker.formats.csv.reader import CsvFile
from esker.formats.parts import PART_BYTES, Input, Part, integers
from esker.formats.tabular.figures import is_total_label
from esker.formats.tabular.header import Wanted
from esker.formats.text import END_OF_FILE, Text, count_lines
from esker.sources.chunks import Chunk

_SMALL_BYTES = 2**18


@dataclass(frozen=True)
class Merged:
    """The files of a run as one part, whose records and lines are numbered straight through."""

    part: Part
    counts: list[int]
    delimiter: str
    # For each record of the part: its file's batch, its number there, and what to take from its line.
    batches: pa.Array
    rows: pa.Array
    line_shifts: pa.Array

    def by_file(self, chunk: Chunk) -> Chunk:
        places = chunk.rows
        batches, rows = self.batches.take(places), self.rows.take(places)
        return replace(
            chunk, batches=batches, rows=rows, lines=lambda: pc.subtract(chunk.lines(), self.line_shifts.take(places))
        )


@dataclass
class Run:
    inputs: list[Input] = field(default_factory=list)
    contents: list[bytes] = field(default_factory=list)
    size: int = 0

    def accepts(self, given: Input, content: bytes) -> bool:
        first_line = content[: content.find(b"\n") + 1]
        alike = given.file.values == self.inputs[0].file.values and self.contents[0].startswith(first_line)
        return alike and self.size < PART_BYTES

    def merged(self) -> Merged | None:
        """None if the files must be read one by one."""
        if len(self.inputs) < 2:
            return None
        if any(map(_may_end_in_total, self.contents)):
            return None
        first = self.inputs[0]
        wanted = Wanted(first.reading)
        table = CsvFile(first).table()
        head, quote = table.head, table.dialect.quote.encode()
        # Without names to look for, the rows under a header have a say in the delimiter.
        settled = first.source.delimiter or (wanted.required and not first.source.column_names)
        if not settled or not all(content.startswith(head) for content in self.contents) or head[-1:] not in b"\n":
            return None
        bodies = [content[len(head) :].rstrip(b"\r\n") + b"\n" for content in self.contents]
        block = Block(b"".join(bodies), table.dialect)
        # No quoted cell may run on from one file into the next.
        if not block.is_strict or (quote and any(body.count(quote) % 2 for body in bodies)):
            return None
        part = table.fast.part(block, 0, 0)
        if not part or part.bad:
            return None
        starts = [0, *accumulate(map(count_lines, bodies))]
        bounds = pc.search_sorted(part.lines(), integers(starts)).cast(pa.int64())
        files = pc.list_parent_indices(pa.LargeListArray.from_arrays(bounds, part.rows))
        return Merged(
            part,
            [end - start for start, end in pairwise(bounds.to_pylist())],
            table.dialect.delimiter,
            pc.add(files, first.batch).cast(pa.int32()),
            pc.subtract(pc.add(part.rows, 1), bounds.take(files)),
            pc.subtract(integers(starts).take(files), count_lines(head) + 1),
        )


def _may_end_in_total(content: bytes) -> bool:
    last_line = content.rstrip(b'\r\n\t ,;|"').rpartition(b"\n")[2].rpartition(b"\r")[2]
    return any(map(is_total_label, re.split(r'[\t,;|"]', last_line.decode(errors="replace"))))


def _may_join(given: Input) -> bool:
    source, file = given.source, given.file
    own_work = source.transform or source.explode or source.skip_footer or source.expect_text or source.paginate
    is_csv = (file.format or source.format or format_by_extension(file.name)) == "csv"
    return is_csv and not own_work and source.extra_columns != "warn" and file.path.stat().st_size < _SMALL_BYTES


def runs(inputs: Iterable[Input]) -> Iterator[Run]:
    """All the inputs, in order. One that can join no other is a run by itself."""
    run = Run()
    for given in inputs:
        content = b"".join(Text(given)).removesuffix(END_OF_FILE) if _may_join(given) else None
        if run.inputs and not (content and run.accepts(given, content)):
            yield run
            run = Run()
        if content:
            run.inputs.append(given)
            run.contents.append(content)
            run.size += len(content)
        else:
            yield Run([given])
    if run.inputs:
        yield run
