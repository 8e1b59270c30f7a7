"""Stage 1: what each cell of a grid looks like, and what the wording of a row says about it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, lru_cache
from itertools import pairwise

from esker.fieldtypes.inference import MARKED, PLACEHOLDER
from esker.formats.tabular.figures import kind_of
from esker.formats.tabular.rows import Row


class Look(Enum):
    EMPTY = auto()
    # It stands where a figure is missing, as `..` and `[c]` do.
    PLACEHOLDER = auto()
    NUMBER = auto()
    # A number that may be a year.
    YEAR = auto()
    # A date, or a period shorter than a year.
    DATE = auto()
    WORDS = auto()


FIGURES = (Look.NUMBER, Look.YEAR, Look.DATE)
_YEAR = re.compile(r"(1[5-9]|20)\d\d|2100")
# The months in the languages of western Europe, and their usual short forms.
_MONTH = (
    "(?:jan(?:uar|uari|vier|v|eiro)?|ene(?:ro)?|gen(?:naio)?|f[eé][bv](?:ruar|ruari|rier|r|rero|braio|ereiro)?"
    "|m[aä]r(?:z|s|zo|ço)?|mrt|maart|a[bpv]r(?:il|ile)?|ma[iy]o?|mag(?:gio)?|mei|ju[nl](?:i|io|ho)?|juin|juil(?:let)?"
    "|giu(?:gno)?|lug(?:lio)?|ago(?:sto)?|août|aug(?:ust|ustus)?|se[pt]t?(?:i?embre|ember|embro)?"
    r"|o[ckut]t(?:ober|obre|ubre|ubro)?|(?:nov|d[eéi][cz])(?:i?embre|ember|embro)?)\.?"
)
# 03.2024 is a month, but 2.2215 and 12.0375 are numbers.
_OTHER_PERIOD = re.compile(
    r"\d{4}[- ]?[HS][12]|[HS][12][- ]\d{4}|\d\d?/\d{4}|(0[1-9]|1[0-2])\.(19|20)\d\d|\d{4}[-–/]\d{4}"
    rf"|\d{{4}}[- ]?[TK][1-4]|T[1-4][- ]\d{{4}}|{_MONTH}(?: de)?[- /](?:19|20)\d\d|(?:19|20)\d\d {_MONTH}",
    re.IGNORECASE,
)
_DOTTED_MONTH, _FOUR_PLACES = re.compile(r"(0[1-9]|1[0-2])\.((?:19|20)\d\d)"), re.compile(r"-?\d+\.\d{4}")
_PLACEHOLDER, _MARKED = re.compile(PLACEHOLDER), re.compile(MARKED)
_RULE = re.compile(r"[-=_*+|\s]*[-=_*]{4}[-=_*+|\s]*|(\|:?-{3,}:?)+\|")
_EXCUSE = re.compile(
    r"not (\w+ed|available|known)\b.*|no (data|record|return)s?|nil return|closed|suppressed|withheld|confidential",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"[*†‡©¹²³]|copyright\b|[\[(]\w\w?[\])]\s|\d\d?\)\s"
    r"|((foot)?notes?|sources?|quellen?|fuente|fonte|bron|notas?)(\(\w+\))?\s*(\d*\s*[:.–-]|$)",
    re.IGNORECASE,
)
# A sign and a few words with no space between them: `*Provisional` is a note, but `*Ayr` may be a record.
_SIGNED_LABEL = re.compile(r"([*†‡])\1*(?!.*(provis|prelim|estim|revis|data|figure|note))\w\S*( \S+){0,2}", re.I)
_METADATA = re.compile(
    r".*[:=]$|(data )?(sources?|notes?|units?( of measure\w*)?|multiplier|currency|scale|period|office)\b"
    r"|fr[eé][cq]uen(cy|cia|ce|z)\b"
    r"|.*\b(updated?|released?|publish(ed|ing ?date)|publication|generated|created|extracted|downloaded|notes)\b"
    r"|.*\b(preunit|contents|series (start|end|type))\b|(start|end) of .*series|(data type|decimals|stand vom)$"
    r"|.*(mise à jour|aktualisier|actualiza|atualiza|aggiorna|bijgewerkt|unidades)",
    re.IGNORECASE,
)
_UNITS_LABEL = re.compile(r"(units?( of measure\w*)?|einheit|unit[ée]s?|unidad(es)?)\W*", re.IGNORECASE)
_FORMAT = re.compile(r'\d+[sdnSDN]|:?-+:?|\[-\]|#[a-z]\w*( ?\+\w+)*|\{".*\}')
_LONGEST_UNIT = 30
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*([%‰$€£¥°µ²³]|= ?100|'000|\b(per ?cent|percentage|per|thousands?|millions?|billions?)\b).*"
    r"|(in )?(\w{1,5}/\w{1,6}|[kcmn]?[mgls][23]?|[kmgt]?wh|[km]w|[hkm]?pa|m[va]|k?hz|ha|kt|min|sec|deg ?[cf]?|pp[mbt]"
    r"|(?-i:[VAKWJN])|m?bar|usd|eur|gbp|chf|jpy|cad|aud|mn|bn|tonnes?|tons|days|hours|years|persons|number|index"
    r"|dollars|euros?|metres|meters|volts)",
    re.IGNORECASE,
)
# Three words with a verb or a colon, or five and a full stop.
_SENTENCE = re.compile(
    r"(?=(\S+\s+){2})"
    r"(.*\b(are|is|were|was|may|see|(in|ex)clude[sd]?|based|rounded|provisional)\b|.*: \S|(\S+\s+){4}.*\.$)",
    re.DOTALL,
)
_SCALE_NAME = re.compile(
    r"(depth|height|altitude|distance|size|length|width|diameter|weight|dose|angle|speed|temperature|wavelength"
    r"|maturity|term|tenor|percentile)s?\b",
    re.IGNORECASE,
)
TIME_NAME = re.compile("dat|time|period|year|y{2}|quarter|month|week|day", re.IGNORECASE)
# The words that head a column of labels, codes or periods.
LABEL_NAME = re.compile(
    r"(?:^|[\W_])(id|key|code|no|nr|name|labels?\)?|year|yyyy|yr|jahr|ann[ée]e|a[ñn]o|quarter|month|mm|mo|monat|week|day|dd|hour|"
    r"date|time|period|age|rank|index|zip|fips|plz|area|region|country|state|category|item|type)$",
    re.IGNORECASE,
)


@lru_cache(maxsize=65_536)
def look_of(cell: str) -> Look:
    if not cell:
        return Look.EMPTY
    if _PLACEHOLDER.match(cell):
        return Look.PLACEHOLDER
    bare = marked["figure"] if (marked := _MARKED.match(cell)) else cell
    if _YEAR.fullmatch(bare):
        return Look.YEAR
    kind = kind_of(bare)
    if kind == "date" or _OTHER_PERIOD.fullmatch(bare):
        return Look.DATE
    return Look.NUMBER if kind == "number" else Look.WORDS


def is_sentence(cell: str) -> bool:
    return bool(_SENTENCE.match(cell))


@dataclass(frozen=True, eq=False)
class GridRow:
    """A row that is not blank. Its sets hold the places of cells, from 0."""

    line: int
    cells: Sequence[str]
    text: str
    # Whether a blank row is above it.
    after_gap: bool
    # Whether it is one cell, or a footnote's mark and text, in a grid whose other rows have more.
    is_lone: bool
    # Whether 10.2015 is a month in its grid, and not a number.
    has_dotted_months: bool = True

    @cached_property
    def looks(self) -> dict[int, Look]:
        looks = {place: look_of(cell) for place, cell in enumerate(self.cells) if cell}
        if not self.has_dotted_months:
            looks |= {place: Look.NUMBER for place in looks if _DOTTED_MONTH.fullmatch(self.cells[place])}
        return looks

    @cached_property
    def filled(self) -> set[int]:
        return set(self.looks)

    @cached_property
    def figures(self) -> set[int]:
        return {place for place, look in self.looks.items() if look in FIGURES}

    @property
    def label(self) -> str:
        """The first cell that is filled."""
        return self.cells[min(self.filled)]

    @property
    def shown(self) -> str:
        return ", ".join(filter(None, self.cells))

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""

    @property
    def starts_like_note(self) -> bool:
        return bool(_NOTE.match(self.label)) and look_of(self.label) is not Look.PLACEHOLDER

    @property
    def doubtful_sign(self) -> str | None:
        """The footnote's sign that it starts with, if it may as well be a record's label."""
        signed = None if self.after_gap or is_sentence(self.label) else _SIGNED_LABEL.fullmatch(self.cells[0])
        return signed[1] if signed else None

    @property
    def is_metadata(self) -> bool:
        """Whether its label says that it describes the table, as `Last updated` does."""
        return bool(_METADATA.match(self.label))

    def excuses(self, places: set[int]) -> bool:
        """Whether its cells at these places all say why a figure is missing."""
        return all(_EXCUSE.fullmatch(self.cells[place]) for place in places)

    @property
    def has_label_name(self) -> bool:
        return any(map(LABEL_NAME.search, self.cells))

    def is_units(self, places: set[int]) -> bool:
        """Whether it gives the units of the columns at these places."""
        cells = [self.cells[place] for place in self.filled & places]
        units = sum(len(cell) <= _LONGEST_UNIT and bool(_UNIT.fullmatch(cell)) for cell in cells)
        is_header = self.numbers_columns or (LABEL_NAME.search(self.cells[0]) and not _UNIT.fullmatch(self.cells[0]))
        return self.is_labelled_units or (2 * units > len(cells) and not is_header)

    @property
    def is_labelled_units(self) -> bool:
        return bool(_UNITS_LABEL.fullmatch(self.label)) and not self.is_lone

    @property
    def numbers_columns(self) -> bool:
        """Whether it counts its cells, as `(1), (2), (3)` does."""
        numbers = [self.cells[place].strip("()") for place in sorted(self.figures)]
        return len(numbers) > 1 and numbers in ([str(n + first) for n in range(len(numbers))] for first in (0, 1))

    @property
    def counts_upwards(self) -> bool:
        """Whether the cells after its first are whole numbers that rise, as ages or sizes in a header do."""
        cells = [cell for cell in self.cells[1:] if cell]
        is_whole = len(cells) > 1 and all(cell.isdecimal() and len(cell) < 10 for cell in cells)
        return is_whole and all(int(earlier) < int(later) for earlier, later in pairwise(cells))

    @property
    def names_scale(self) -> bool:
        """Whether its first cell is the name of what labels are, or of what is measured off in steps."""
        return bool(LABEL_NAME.fullmatch(self.cells[0]) or _SCALE_NAME.match(self.cells[0]))

    @property
    def is_scale(self) -> bool:
        """Whether it is a label and numbers that rise: in even or round steps, or for longer than chance has it."""
        cells = self.cells[1 : max(self.filled) + 1]
        if 0 in self.figures or not all(re.fullmatch(r"-?\d{1,9}([.,]\d{1,9})?", cell) for cell in cells):
            return False
        numbers = [float(cell.replace(",", ".")) for cell in cells]
        steps = [round(later - earlier, 9) for earlier, later in pairwise(numbers)]
        is_regular = len(steps) > 1 and (len(set(steps)) == 1 or not any(step % 5 for step in steps))
        return min(steps, default=0) > 0 and (is_regular or len(steps) > 4 or self.names_scale)

    @property
    def gives_formats(self) -> bool:
        """Whether each cell is a width and type such as `15s`, a tag such as `#date+year`, JSON, or dashes."""
        return all(map(_FORMAT.fullmatch, filter(None, self.cells)))

    @property
    def comment_prefix(self) -> str | None:
        """The start of a line that is a comment, or a rule drawn across the table."""
        if _RULE.fullmatch(self.text) and not self.text[0].isspace():
            return self.text[:2]
        is_prose = re.match(r"#(\s|#|$)", self.text) and (not self.cells[0].startswith("# of") or self.is_lone)
        return "#" if is_prose or (self.is_lone and self.text.startswith("#") and not self.figures) else None


def grid_rows(rows: Sequence[Row], cut_after: int | None = None) -> list[GridRow]:
    """`cut_after` is the line after which rows are missing from a sample, which is no gap in the file."""
    gaps = [False] + [
        row.line > above.line + 1 + above.text.count("\n") and above.line != cut_after for above, row in pairwise(rows)
    ]
    # In a file that is double-spaced a gap means nothing.
    spaced = len(rows) > 3 and 5 * sum(gaps) > 4 * (len(rows) - 1)
    filled = [[text for cell in row.cells if (text := cell.strip())] for row in rows]
    widest = max(map(len, filled), default=0)
    months = _has_dotted_months({text for texts in filled for text in texts if text[-5:-4] == "."})
    result: list[GridRow] = []
    for row, texts, gap in zip(rows, filled, gaps, strict=False):
        may_be_footnote = widest > 2 and (gap or any(above.is_lone for above in result[-1:]))
        is_footnote = may_be_footnote and len(texts) == 2 and len(texts[0]) <= 3 and _is_phrase(texts[1])
        is_lone = is_footnote or (widest > 1 and len(texts) == 1)
        cells = [cell.strip() for cell in row.cells]
        result.append(GridRow(row.line, cells, row.text, gap and not spaced, is_lone, months))
    return result


def _has_dotted_months(cells: set[str]) -> bool:
    """A leading zero proves it, and so do two months of one year where no other number has four places."""
    months = [found for cell in cells if (found := _DOTTED_MONTH.fullmatch(cell))]
    if not months or any(month[1].startswith("0") for month in months):
        return True
    shares_year = len({month[2] for month in months}) < len(months)
    return shares_year and sum(bool(_FOUR_PLACES.fullmatch(cell)) for cell in cells) == len(months)


def _is_phrase(cell: str) -> bool:
    return " " in cell and not cell[0].isdigit()


def without_comments(rows: Sequence[GridRow]) -> tuple[list[GridRow], list[GridRow]]:
    """The other rows, and the comments. A gap above a comment is then a gap above the next row."""
    others, comments, after_gap = [], [], False
    for row in rows:
        if row.comment_prefix:
            comments.append(row)
        else:
            others.append(replace(row, after_gap=True) if after_gap else row)
        after_gap = bool(row.comment_prefix) and (after_gap or row.after_gap)
    return others, comments
