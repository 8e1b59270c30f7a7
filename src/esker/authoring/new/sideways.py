"""Tables that lie on their side: each row is a field, and each column a record."""

from collections.abc import Sequence
from itertools import takewhile, zip_longest

from esker.authoring.new.cells import FIGURES, GridRow, Look
from esker.formats.tabular.rows import Row
from esker.formats.tabular.survey import GridSample

_FEWEST_RECORDS = 3


def sideways_rows(rows: Sequence[GridRow]) -> list[GridRow]:
    """The rows of such a table, if that is what the grid holds.

    Each has a name of its own and cells of one kind. Words under figures are what an upright table cannot have.
    """
    wide = [place for place, row in enumerate(rows) if len(row.filled) > _FEWEST_RECORDS]
    if not wide:
        return []
    # The last fields may be as sparse as any.
    block = [*rows[wide[0] : wide[-1] + 1], *takewhile(_is_field, rows[wide[-1] + 1 :])]
    if len({row.cells[0] for row in block}) < len(block) or any(row.after_gap or row.is_lone for row in block[1:]):
        return []
    has_figures = is_proven = False
    for row in block:
        looks = {look for place, look in row.looks.items() if place} - {Look.PLACEHOLDER}
        if row.looks.get(0) is not Look.WORDS or (Look.WORDS in looks and len(looks) > 1):
            return []
        is_remark = row.is_metadata or row.starts_like_note or row.is_units(row.filled - {0})
        is_varied = len({row.cells[place] for place in row.filled - {0}}) > 1 and row.filled >= block[0].filled
        is_proven |= has_figures and Look.WORDS in looks and is_varied and not is_remark
        has_figures |= not looks.isdisjoint(FIGURES)
    return block if is_proven else []


def _is_field(row: GridRow) -> bool:
    return not (row.after_gap or row.is_lone or row.starts_like_note or row.is_metadata)


def turned(grid: GridSample, block: Sequence[GridRow]) -> GridSample:
    """The grid under `transpose`. Titles and notes are columns there too, which are left empty so that none is read."""
    lines = {row.line for row in block}
    columns = zip_longest(*(row.cells if row.line in lines else [] for row in grid.rows), fillvalue="")
    rows = [Row(line, list(cells), "") for line, cells in enumerate(columns, 1) if "".join(cells).strip()]
    return GridSample(grid.options | {"transpose": True}, rows, name=grid.name)
