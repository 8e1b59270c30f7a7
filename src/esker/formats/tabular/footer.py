"""Drops a table's `skip_footer` rows, and checks whether its last row is a total."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator

from esker.formats.file import SourceFile
from esker.formats.parts import Part, Reader
from esker.formats.tabular.cuts import SAMPLE_ROWS, TableSample, doubt_dropped
from esker.formats.tabular.rows import Row
from esker.formats.tabular.totals import adds_up, find_total, read_again


def table_parts(file: SourceFile, read: Reader) -> Iterator[Part]:
    """The parts that `read` gives, less `skip_footer`. It reads again only to add up a likely total."""
    last, footer = None, list[Part]()
    for part in _without_footer(read(file), file.options.skip_footer, footer):
        last = part if len(part.rows) else last
        yield part
    if footer:
        _doubt_footer(file, last, footer, lambda: read_again(file, read))
    if last:
        find_total(file, last, _records(_tail(last, 1))[0] if footer else last.last_record, read)


def _without_footer(parts: Iterable[Part], size: int, footer: list[Part]) -> Iterator[Part]:
    """The last `size` records go to `footer` instead."""
    held: deque[Part] = deque()
    total = released = 0
    for part in parts:
        held.append(part)
        total += part.count
        while held and released + held[0].count <= total - size:
            released += held[0].count
            yield held.popleft()
    for part in held:
        kept, dropped = part.split(total - size)
        footer.append(dropped)
        yield kept


def _doubt_footer(file: SourceFile, last: Part | None, footer: list[Part], again: Callable[[], Iterator[Part]]) -> None:
    sample = TableSample(_rows(_tail(last, SAMPLE_ROWS)) if last else ())
    delimiter = file.found.get("delimiter", "\t")
    # A row of another width is no record, but it may be the header of another table.
    odd = [Row(bad.line or 0, bad.text.split(delimiter), bad.text) for part in footer for bad in part.bad]
    rows = sorted([*odd, *(row for part in footer for row in _rows(part))])
    records = {
        line: (record, number)
        for part in footer
        for line, record, number in zip(part.lines().to_pylist(), _records(part), part.rows.to_pylist(), strict=True)
    }
    lost = (row for row in sample.records_among(rows) if row.line in records)
    remedy = "if the file has fewer notes now, lower skip_footer"
    doubt_dropped(file, "skip_footer", (row for row in lost if not adds_up(*records[row.line], again())), remedy)


def _tail(part: Part, size: int) -> Part:
    return part.split(part.rows[-1].as_py() - size)[1]


def _records(part: Part) -> list[dict[str, str]]:
    columns = {name: cells.fill_null("").to_pylist() for name, cells in part.columns().items()}
    return [{name: cells[place] for name, cells in columns.items()} for place in range(len(part.rows))]


def _rows(part: Part) -> list[Row]:
    lines = part.lines().to_pylist()
    return [Row(line, list(record.values()), "") for line, record in zip(lines, _records(part), strict=True)]
