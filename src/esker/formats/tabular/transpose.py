"""`transpose`: turns a grid's rows into columns, in memory."""

from collections.abc import Iterable
from itertools import zip_longest

from esker.formats.file import SourceFile
from esker.formats.tabular.rows import Row


def transposed(file: SourceFile, rows: Iterable[Row]) -> list[list[str]]:
    """The columns of these rows. Short rows are padded, so the limit counts the whole rectangle."""
    held: list[list[str]] = []
    width = 0
    for row in rows:
        held.append(row.cells)
        width = max(width, len(row.cells))
        if len(held) > file.limits.columns:
            raise file.over_limit("the number of rows that transpose makes into columns", "columns")
        if len(held) * width > file.limits.transposed_cells:
            raise file.over_limit("the number of cells to transpose", "transposed_cells")
    return list(map(list, zip_longest(*held, fillvalue="")))
