"""What the records of a table look like, and whether another row is one of them, names them, or is a note."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise

from esker.authoring.new.cells import FIGURES, LABEL_NAME, GridRow, Look, is_sentence

_LONGEST_LABEL = 60


def _is_no_word(text: str) -> bool:
    """Whether it is several words, or only signs."""
    return " " in text or not any(map(str.isalnum, text))


class Body:
    """A profile of some rows, column by column. Rows of one cell say nothing about it."""

    def __init__(self, rows: Iterable[GridRow] = ()) -> None:
        self.size = self._figured = self.longest = 0
        self._lengths: Counter[int] = Counter()
        self._filled: Counter[int] = Counter()
        self._words: Counter[int] = Counter()
        # Of the rows that have a figure, so that a few rows of titles cannot outvote a small table.
        self._looks: dict[int, Counter[Look]] = defaultdict(Counter)
        self._texts: Counter[tuple[int, str]] = Counter()
        self._figure_columns: set[int] | None = None
        self._starts_whole = False
        # The first two rows that have a whole number after their first cell.
        self._with_whole: set[GridRow] = set()
        for row in rows:
            self.add(row)

    def add(self, row: GridRow) -> None:
        if row.is_lone:
            return
        self.size, self._figured, self._figure_columns = self.size + 1, self._figured + bool(row.figures), None
        self.longest = max(self.longest, len(row.cells))
        self._lengths[len(row.cells)] += 1
        self._filled.update(row.filled)
        self._starts_whole |= row.label.isdecimal()
        if len(self._with_whole) < 2 and any(cell.lstrip("-").isdecimal() for cell in row.cells[1:]):
            self._with_whole.add(row)
        for place, look in row.looks.items():
            if row.figures:
                self._looks[place][look] += 1
            if look is Look.WORDS:
                self._words[place] += 1
                self._texts[place, row.cells[place]] += 1

    @property
    def used(self) -> set[int]:
        return set(self._filled)

    @property
    def usual(self) -> set[int]:
        """The columns that most rows fill."""
        return {place for place, count in self._filled.items() if 2 * count >= self.size}

    @property
    def first(self) -> int:
        return min(self._filled, default=0)

    @property
    def figure_columns(self) -> set[int]:
        if self._figure_columns is None:
            is_figured = 3 * self._figured >= self.size
            self._figure_columns = {
                place
                for place, looks in self._looks.items()
                if sum(looks[look] for look in FIGURES) > (looks[Look.WORDS] if is_figured else self._words[place])
            }
        return self._figure_columns

    def count(self, place: int, look: Look) -> int:
        return self._looks[place][look] if place in self._looks else 0

    def occurrences(self, row: GridRow, place: int) -> int:
        """How often the words of a row's cell stand in their column."""
        return self._texts[place, row.cell(place)]

    def clashes(self, row: GridRow) -> set[int]:
        """Where the row has words among figures, a date among numbers, or a number among dates."""
        return {place for place in row.filled & self.figure_columns if not self._takes(place, row.looks[place])}

    def _takes(self, place: int, look: Look) -> bool:
        looks = self._looks[place]
        if look is Look.DATE:
            return bool(looks[look]) or looks[Look.YEAR] > looks[Look.NUMBER]
        return bool(looks[look] or looks[Look.YEAR]) if look is Look.NUMBER else look is not Look.WORDS

    def agreements(self, row: GridRow) -> set[int]:
        return (row.filled & self.figure_columns) - self.clashes(row)

    def is_covered_by(self, places: set[int]) -> bool:
        """Whether these are most of the usual columns, or all but the first."""
        usual = self.usual
        others = usual - {self.first}
        return 2 * len(places & usual) > len(usual) or (bool(others) and places >= others)

    def is_named_at(self, places: set[int]) -> bool:
        """Whether names at these places make a header. Some may be for columns that are seldom filled."""
        return self.is_covered_by(places) or 2 * len(places & self.used) > len(self.used)

    def is_record(self, row: GridRow) -> bool:
        """Whether its figures prove that the row is one."""
        clashes = self.clashes(row)
        return len(self.agreements(row)) > len(clashes) and self.first not in clashes

    def is_unlabelled(self, row: GridRow) -> bool:
        return self.first in self.usual and self.first not in row.filled

    def is_named_by_figures(self, row: GridRow, above: GridRow | None) -> bool:
        """Whether the row's figures are names: periods over other numbers, or the columns' positions.

        `above` is the row that it follows closely, if any.
        """
        figures = row.figures & self.figure_columns
        if row.numbers_columns and not above:
            counts_from_zero = row.label == "0" and len(figures) > 2 and not self._starts_whole
            return self.is_unlabelled(row) or row.has_label_name or counts_from_zero
        if not above and self.first not in figures and row.counts_upwards and self._is_unlike_records(row):
            return True
        if not figures or self.first in figures or any(row.looks[place] is Look.NUMBER for place in figures):
            return False
        if any(2 * self.count(place, row.looks[place]) > self._filled[place] for place in figures):
            return False
        years = [int(row.cells[place]) for place in sorted(figures) if row.cells[place].isdecimal()]
        steps = {later - earlier for earlier, later in pairwise(years)}
        is_series = steps in ({1}, {-1}) or (len(years) > 2 and len(steps) == 1 and 0 not in steps)
        # A record may hold a count of 2010 by chance, so that alone names nothing under another header.
        is_proven = len(years) < len(figures) or is_series or self.is_unlabelled(row)
        return is_proven or not above or not self.is_covered_by(above.filled)

    def _is_unlike_records(self, row: GridRow) -> bool:
        """For a row of whole numbers."""
        over_fractions = self._figured > 2 and self._with_whole <= {row}
        return self.is_unlabelled(row) or bool(LABEL_NAME.fullmatch(row.label)) or over_fractions

    def is_note(self, row: GridRow) -> bool:
        """For a row at the table's end. A record may be as sparse as a note, so the wording counts too."""
        clashes, agreements = self.clashes(row), self.agreements(row)
        is_short = len(row.cells) < self._lengths.most_common(1)[0][0] if self.size else False
        is_prose = len(row.filled) <= 2 and (any(map(is_sentence, row.cells)) or (is_short and ", " in row.text))
        if row.is_lone and row.looks.get(0) is Look.NUMBER and self.count(0, Look.YEAR) == self.size > 2:
            return True
        if agreements and clashes <= {self.first}:
            is_labelled = row.starts_like_note or row.is_metadata
            is_apart = row.after_gap or row.label.endswith(":") or bool(clashes)
            return (is_labelled and is_apart) or (is_prose and (row.after_gap or row.is_lone))
        if len(agreements) > len(clashes):
            return False
        if row.starts_like_note or row.after_gap or self.first in clashes:
            return True
        if row.is_lone:
            goes_on_above = min(row.filled) in self.used - {self.first}
            is_wordy = is_prose or len(row.label) > _LONGEST_LABEL or (is_short and _is_no_word(row.label))
            return bool(clashes) or (is_wordy and not goes_on_above)
        words = {row.cells[place] for place in clashes}
        return is_short or (is_prose and bool(clashes)) or (len(words) > 1 and not agreements)

    def is_full_record(self, row: GridRow) -> bool:
        """Whether the table goes on as far as this row, whatever lies above it."""
        if row.is_lone or not self.is_covered_by(row.filled):
            return False
        if not self.figure_columns & self.usual:
            return not row.starts_like_note
        return len(self.agreements(row)) > len(self.clashes(row) - {self.first}) and not self.is_note(row)
