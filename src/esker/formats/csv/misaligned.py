"""Checks on the lines of text in columns. Each is given the records in order, and says what is wrong with one."""

import re

from esker.formats.csv.alignment import Span, split_at_blanks, word_spans
from esker.formats.options import span_slice


class MovedCells:
    """Under `delimiter: whitespace`, an empty cell moves those after it to the left."""

    remedy = "if a cell in the middle of a row can be empty, use column_spans"

    def __init__(self) -> None:
        self._previous = self._fullest = ""
        self._previous_count = self._most = 0

    def fault(self, line: str) -> str | None:
        count, fault = len(split_at_blanks(line)), None
        if count < self._most and _skips_a_column(line, self._fullest):
            fault = "has a gap where a line above has a cell, so its later cells are read into the wrong columns"
        elif count > self._previous_count and _skips_a_column(self._previous, line):
            fault = "has a cell where the record above has a gap, so that one's later cells are in the wrong columns"
        if count >= self._most:
            self._fullest, self._most = line, count
        self._previous, self._previous_count = line, count
        return fault


def _skips_a_column(short: str, full: str) -> bool:
    """Whether each cell of a line starts or ends where one of a fuller line does, and some stand further right."""

    def lines_up(cell: Span, column: Span) -> bool:
        return cell[0] == column[0] or cell[1] == column[1]

    cells, columns = word_spans(short), word_spans(full)
    is_aligned = all(any(lines_up(cell, column) for column in columns) for cell in cells)
    return is_aligned and "  " in short.expandtabs().rstrip() and not all(map(lines_up, cells, columns))


class CutFigures:
    """Under `column_spans`, a figure may outgrow its span, into a position that is usually blank and is not read."""

    remedy = "widen that column's span"
    _FIGURE = re.compile(r"[-\d.][\d.]")

    def __init__(self, spans: dict[str, str]) -> None:
        slices = {name: span_slice(span) for name, span in spans.items()}

        def is_read(place: int) -> bool:
            return any(each.start <= place < (each.stop or place + 1) for each in slices.values())

        # Each column's unread neighbours, with where the two characters on either side of that edge start.
        edges = [(name, each.start - 1, each.start - 1) for name, each in slices.items() if each.start]
        edges += [(name, each.stop, each.stop - 1) for name, each in slices.items() if each.stop]
        self._edges = [edge for edge in edges if not is_read(edge[1])]
        self._is_first = True

    def fault(self, line: str) -> str | None:
        """An edge that the first record crosses too is meant, as when a year is cut from a date."""
        crossed = [edge for edge in self._edges if self._FIGURE.match(line, edge[2])]
        if self._is_first:
            self._edges, self._is_first = (
                [edge for edge in self._edges if not line[edge[1] : edge[1] + 1].strip()],
                False,
            )
            return None
        return (
            f"has a figure that runs over the edge of {crossed[0][0]}, so only part of it is read" if crossed else None
        )
