"""Stage 2: a grid's rows as regions, each of which starts at a row that names the columns of those below."""

import re
from collections.abc import Sequence
from itertools import pairwise

from esker.authoring.new.body import Body
from esker.authoring.new.cells import GridRow

_TABLE_TITLE = re.compile(r"(tab(le|elle|leau|la|ela|ell?)?|cuadro)\.? ?\d", re.IGNORECASE)


def split_regions(rows: Sequence[GridRow]) -> list[list[GridRow]]:
    """Works upwards, to compare each row with all the records under it. The first region may have no header."""
    starts, body = [len(rows)], Body()
    for place in reversed(range(1, len(rows))):
        if body.size and _starts_region(rows[place], rows[place - 1], body):
            starts.append(place)
            body = Body()
        else:
            body.add(rows[place])
    return [list(rows[start:end]) for start, end in pairwise([0, *reversed(starts)])]


def is_set_apart(row: GridRow, above: GridRow) -> bool:
    return row.after_gap or above.is_lone


def _starts_region(row: GridRow, above: GridRow, body: Body) -> bool:
    if row.is_lone:
        return False
    apart = is_set_apart(row, above)
    if not body.figure_columns:
        distinct = len(set(row.cells) - {""}) == len(row.filled)
        return apart and not row.figures and distinct and row.filled >= body.usual
    if row.figures and body.is_named_by_figures(row, None if apart else above):
        return True
    if above.is_lone and _TABLE_TITLE.match(above.label) and row.counts_upwards:
        return True
    clashes = body.clashes(row)
    if len(clashes) <= 2 * len(body.agreements(row)) or 2 * len(clashes) < len(body.figure_columns & body.usual):
        return False
    if row.excuses(clashes) and not apart:
        return False
    # Words that stand in their column more than once are values, such as "closed".
    unseen = (place for place in clashes if not body.occurrences(row, place))
    words = {row.cells[place] for place in unseen if row.cells[place] != above.cell(place)}
    other_shape = len(above.cells) != len(row.cells) or not body.is_covered_by(above.filled)
    return len(words) > 1 or (bool(words) and (apart or (other_shape and row.filled >= body.used)))
