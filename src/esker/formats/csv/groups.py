"""Small CSV files with the same header are parsed as one, so that a thousand files cost little more than their rows."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.compute as pc

from esker.formats.csv.fast import Block
from esker.formats.csv.head import CsvFile
from esker.formats.file import SourceFile
from esker.formats.parts import PART_BYTES, FileGroup, Part, Reader, integers
from esker.formats.tabular.figures import is_total_label
from esker.formats.text import END_OF_FILE, Text, count_lines

_SMALL_BYTES = 2**18


@dataclass
class JoinedFiles(FileGroup):
    """Files that were parsed as one part, whose records and lines are numbered straight through."""

    records: list[int]
    # For each record of the part: its file's batch, its number there, and the offset to subtract from its line number.
    batches: pa.Array
    rows: pa.Array
    line_shifts: pa.Array

    def counts(self, part: Part) -> Sequence[int]:
        return self.records

    def origins(self, part: Part) -> tuple[pa.Array, pa.Array, Callable[[], pa.Array]]:
        places, lines, shifts = part.rows, part.lines, self.line_shifts
        return self.batches.take(places), self.rows.take(places), lambda: pc.subtract(lines(), shifts.take(places))


def group(files: Iterable[SourceFile], read: Reader) -> Iterator[FileGroup]:
    """All the files, in order. Those that cannot be joined are read one by one."""
    for alike, contents in _alike(files):
        if len(alike) > 1 and (joined := _joined(alike, contents)):
            yield joined
        else:
            yield from (FileGroup([file], read(file)) for file in alike)


def _alike(files: Iterable[SourceFile]) -> Iterator[tuple[list[SourceFile], list[bytes]]]:
    """Runs of small files that start with the same line, and their contents. Any other file is a run by itself."""
    run: list[SourceFile] = []
    contents: list[bytes] = []
    size = 0
    for file in files:
        content = b"".join(Text(file)).removesuffix(END_OF_FILE) if _may_join(file) else b""
        first_line = content[: content.find(b"\n") + 1]
        if run and not (
            content and size < PART_BYTES and file.values == run[0].values and contents[0].startswith(first_line)
        ):
            yield run, contents
            run, contents, size = [], [], 0
        if content:
            run.append(file)
            contents.append(content)
            size += len(content)
        else:
            yield [file], []
    if run:
        yield run, contents


def _may_join(file: SourceFile) -> bool:
    options = file.options
    cut = options.skip_footer or options.data_from or options.data_until
    read_alone = cut or options.transpose or options.expect_text or options.is_aligned or not file.groupable
    return not read_alone and file.path.stat().st_size < _SMALL_BYTES


def _joined(files: list[SourceFile], contents: list[bytes]) -> JoinedFiles | None:
    """None if the files must be read one by one."""
    if any(map(_may_end_in_total, contents)):
        return None
    first, table = files[0], CsvFile(files[0]).table()
    head, quote = table.head, table.dialect.quote.encode()
    # Without names to look for, the rows under a header have a say in the delimiter.
    settled = first.options.delimiter or (first.wanted.required and not first.options.column_names)
    if not settled or not all(content.startswith(head) for content in contents) or head[-1:] not in b"\n":
        return None
    bodies = [content[len(head) :].rstrip(b"\r\n") + b"\n" for content in contents]
    block = Block(b"".join(bodies), table.dialect)
    # No quoted cell may run on from one file into the next.
    if not block.is_strict or (quote and any(body.count(quote) % 2 for body in bodies)):
        return None
    # Each file's own rows decide whether a repeat of its header is data.
    if head and table.layout.header.width > 1 and head.splitlines()[-1] in block.data:
        return None
    part = table.fast.part(block, 0, 0)
    if not part or part.bad:
        return None
    starts = [0, *accumulate(map(count_lines, bodies))]
    bounds = pc.search_sorted(part.lines(), integers(starts)).cast(pa.int64())
    owners = pc.list_parent_indices(pa.LargeListArray.from_arrays(bounds, part.rows))
    for file in files:
        file.found["delimiter"] = table.dialect.delimiter
    return JoinedFiles(
        files,
        [part],
        [end - start for start, end in pairwise(bounds.to_pylist())],
        pc.add(owners, first.batch).cast(pa.int32()),
        pc.subtract(pc.add(part.rows, 1), bounds.take(owners)),
        pc.subtract(integers(starts).take(owners), count_lines(head) + 1),
    )


def _may_end_in_total(content: bytes) -> bool:
    last_line = content.rstrip(b'\r\n\t ,;|"').rpartition(b"\n")[2].rpartition(b"\r")[2]
    return any(map(is_total_label, re.split(r'[\t,;|"]', last_line.decode(errors="replace"))))
