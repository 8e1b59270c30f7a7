"""Finds the columns of text whose cells are separated by blanks, for `esker new`."""

import re
from collections import Counter
from collections.abc import Sequence

from esker.formats.tabular.figures import kind_of
from esker.formats.tabular.rows import Row

Span = tuple[int, int]
_WORD = re.compile(r'"[^"]*"(?!\S)|\S+')
_WIDE_GAP = re.compile(r"\S(?:  +|\t)\S")
# Fortran fills a column with asterisks where it has no figure, and they then touch their neighbours.
_OVERFLOW = re.compile(r"(?<=\d)\*{4}[* ]*")
_BOXED = re.compile(r"(\*+) [^*]*[^\W\d][^*]* \1\s*")
_GROUPED_NUMBER = re.compile(r"\s*[-+]?\d{1,3}(?: \d{3})+(?:[.,]\d+)?\s*")


def split_at_blanks(text: str) -> list[str]:
    return [word[1:-1] if len(word) > 1 and word[0] == word[-1] == '"' else word for word in _WORD.findall(text)]


def word_spans(text: str) -> list[Span]:
    return [word.span() for word in _WORD.finditer(text.expandtabs())]


def _is_figure(word: str) -> bool:
    return kind_of(word.rstrip("*#")) != "text" and not word.endswith(",")


def _is_mostly_figures(text: str) -> bool:
    words = [word for word in split_at_blanks(text) if any(map(str.isalnum, word))]
    return bool(words) and 2 * sum(map(_is_figure, words)) >= len(words)


def _likely_records(lines: Sequence[Row]) -> list[str]:
    """The lines with a figure among several words or, where those are few, the lines with wide gaps."""
    texts = [
        line.text.expandtabs()
        for line in lines
        if not line.text.startswith("#") and len(split_at_blanks(line.text)) > 1
    ]
    figured = [text for text in texts if any(map(_is_figure, split_at_blanks(text)))]
    spaced = [text for text in texts if _WIDE_GAP.search(text)]
    return figured if 2 * len(figured) >= len(spaced) else spaced


def blank_separated_rows(lines: Sequence[Row]) -> int:
    """How many lines look like the records of such a table. Names, dates and sentences have blanks too."""
    records = _likely_records(lines)
    uncommented = [line.text for line in lines if not line.text.startswith("#")]
    if len(records) < 2 or 4 * len(records) < len(uncommented):
        return 0
    if 2 * sum(bool(_WIDE_GAP.search(text)) for text in records) > len(records):
        return len(records)
    width, count = Counter(len(split_at_blanks(text)) for text in records).most_common(1)[0]
    headed = len(split_at_blanks(uncommented[0])) in (width, width - ('"' in uncommented[0]))
    are_numbers = [all(kind_of(word) == "number" for word in text.split()) for text in records]
    plain = are_numbers[-1] or 2 * sum(are_numbers) > len(records)
    one_value = all(kind_of(text) == "date" or _GROUPED_NUMBER.fullmatch(text) for text in records)
    return count if not one_value and (plain or (headed and 10 * count >= 9 * len(records))) else 0


def aligned_rows(lines: Sequence[Row]) -> tuple[list[Row], list[Span]]:
    """Each line as cells, and the columns' spans if the records line up. A title or note is one cell."""
    blanked = [line._replace(text=_OVERFLOW.sub(lambda run: " " * len(run[0]), line.text)) for line in lines]
    records = _likely_records(blanked) or [line.text for line in lines]
    width = Counter(len(split_at_blanks(text)) for text in records).most_common(1)[0][0]
    # Among rows of figures, a title or note with a figure in it says nothing of the columns.
    dense = [text for text in records if _is_mostly_figures(text)]
    starts = {_is_figure(text.split()[0]) for text in dense}
    is_numeric = 2 * len(dense) > len(records) and starts == {True}
    spans = _spans([text for text in records if _is_figure(text.split()[0])] if is_numeric else records, width)
    pairs = zip(lines, blanked if spans else lines, strict=True)
    rows = [line._replace(cells=_cells(read.text.expandtabs(), spans, width)) for line, read in pairs]
    start = next((place for place, row in enumerate(rows) if 2 * len(split_at_blanks(row.text)) > width), 0)
    end = _start_of_notes(rows)
    for place, row in enumerate(rows):
        if place >= end or (place < start and _is_off_columns(row.text, spans)):
            rows[place] = row._replace(cells=[row.text.strip()])
    return rows, spans


def _is_off_columns(text: str, spans: list[Span]) -> bool:
    """Whether it has a figure, such as a station's latitude, that is in no one column. A year may head several."""
    figures = [word for word in _WORD.finditer(text) if _is_figure(word[0]) and not re.fullmatch(r"\d{4}", word[0])]
    return bool(spans) and not all(any(a <= word.start() and word.end() <= z for a, z in spans) for word in figures)


def _start_of_notes(rows: Sequence[Row]) -> int:
    """Under a table of figures, uneven lines of words are notes, however their words happen to line up."""

    def is_figures(row: Row) -> bool:
        return _is_mostly_figures(row.text) and _is_figure(row.text.split()[0])

    end = next((place + 1 for place in reversed(range(len(rows))) if is_figures(rows[place])), 0)
    shapes = Counter(len(split_at_blanks(row.text)) for row in rows[end:] if _WIDE_GAP.search(row.text))
    starts_like_record = any(len(row.cells) > 1 and _is_figure(row.text.split()[0]) for row in rows[end:])
    is_table = starts_like_record or 2 * max(shapes.values(), default=0) > len(rows) - end
    return end if 2 * sum(map(is_figures, rows[:end][-20:])) > min(end, 20) and not is_table else len(rows)


def _spans(records: list[str], width: int) -> list[Span]:
    """The runs of positions that the aligned records fill."""
    edges = [{edge for word in _WORD.finditer(text) for edge in (word.start(), -word.end())} for text in records]
    usual = {edge for edge, count in Counter(e for own in edges for e in own).items() if 2 * count > len(records)}
    has_gaps = 2 * sum(bool(_WIDE_GAP.search(text)) for text in records) > len(records)
    aligned = [text for text, own in zip(records, edges, strict=True) if 2 * len(own & usual) >= len(usual)]
    aligned = [text for text in aligned if _WIDE_GAP.search(text) or len(split_at_blanks(text)) == width]
    if not has_gaps or len(usual) < 2 or 2 * len(aligned) < len(records):
        return []
    used = {place for text in aligned for place, character in enumerate(text) if character != " "}
    mask = "".join("x" if place in used else " " for place in range(max(used) + 1))
    spans = word_spans(mask)
    if all(len(split_at_blanks(text)) == width for text in aligned):
        return spans if len(spans) == width else []

    def has_words(span: Span) -> bool:
        cells = [cell for text in aligned if (cell := text[slice(*span)].strip())]
        return 2 * sum(map(_is_figure, cells)) < len(cells)

    # The blank inside a name may happen to be blank in all the others.
    merged = spans[:1]
    for span in spans[1:]:
        if span[0] == merged[-1][1] + 1 and has_words(merged[-1]) and has_words(span):
            merged[-1] = merged[-1][0], span[1]
        else:
            merged.append(span)
    return merged if len(merged) > 1 else []


def _cells(text: str, spans: list[Span], width: int) -> list[str]:
    """A comment is split too, without its mark, since it may hold the header."""
    if _BOXED.fullmatch(text):
        return [text.strip()]
    words = list(_WORD.finditer(re.sub("^#", " ", text)))
    texts = split_at_blanks(text.removeprefix("#"))
    is_figures = 2 * sum(map(_is_figure, texts)) > len(texts)
    plain = (
        texts
        if len(words) in (width, len(spans)) or is_figures or (not spans and len(words) == width - 1)
        else [text.strip()]
    )
    if not spans or not (_WIDE_GAP.search(text) or text.startswith("  ")):
        return plain
    cells: list[list[re.Match[str]]] = [[] for _ in spans]
    for word in words:
        overlaps = [min(end, word.end()) - max(start, word.start()) for start, end in spans]
        cells[overlaps.index(max(overlaps))].append(word)
    joined = [text[cell[0].start() : cell[-1].end()].strip('"') if cell else "" for cell in cells]
    crowded = any(_WIDE_GAP.search(cell) for cell in joined)
    return (
        plain
        if crowded or (len(words) == len(spans) == width and text[:1] != "#" and not is_figures and _all_apart(text))
        else joined
    )


def _all_apart(text: str) -> bool:
    return not re.search(r"\S \S", text)
