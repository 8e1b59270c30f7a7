"""The narrowest type that every value of a column proves, for `esker new`."""

import re
from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.base import FieldKeys, field_types, infer_from_arrow
from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import ParseContext, ParseFindings, ValueFault, matches
from esker.fieldtypes.parsing.convert import convert
from esker.fieldtypes.parsing.date_spellings import has_two_digit_year
from esker.fieldtypes.parsing.evidence import Evidence
from esker.fieldtypes.text import ColumnEngine

# These two patterns are for both Arrow and Python.
PLACEHOLDER = (
    r"(?i)^(n/?a|n\.[acd]\.?|n/[dk]|null|none|nil|nan|x|unknown|missing|tb[acd]|not (available|applicable|known)"
    r"|#[a-z/0]{3,6}[!?]?|[-–—−.…*:?/·_]{1,7}|\[[a-z]{1,3}\]|\(([a-z]|na)\))$"
)
_SIGNS, _NOTE_MARK = "$€£¥₹%", r"\*{1,3}|[†‡#¹²³]|\[[A-Za-z0-9 ]{1,8}\]|\([A-Za-z]{1,2}\)"
# A figure with footnote marks, a currency or a bound. Other letters, as in 12B, belong to a code.
MARKED = (
    r"^(?P<sign>[-(]?)(?P<before>(?:[<>~≈≤≥*$€£¥₹] ?){0,2})"
    r"(?P<figure>[-+−(]?[.,]?\d(?:[\d.,'/ -]*\d)?(?:[- ]?[QMHS]\d\d?)?\)??|:)"
    rf"(?P<after>(?: ?(?:[%€]|{_NOTE_MARK})| \(\d\)| \d\)| [bcdefnprsuz]{{1,3}}| ?[EPRepr]){{0,2}})(?P<close>\)?)$"
)
_ONE_MARK = re.compile(rf"{_NOTE_MARK}|\(?\d\)|[A-Za-z]+|\S")
_WORD = r"^\pL[\pL .'/-]{0,29}$"
# Leading zeros and plus signs mark postcodes, identifiers and telephone numbers.
_CODE = r"^-?0\d|^\+\d{7}"
# Codes such as 004.67 are shorter than a figure that is padded to a fixed width.
_PADDED = r"^-?0\d{4,}[.,]\d+$"
_SENTINEL = r"^-(9{3,}([.,](9+|0+))?|99[.,]9+0*)$"
_TEXT_LIST = r'^\[(?:"(?:[^"\\]|\\.)+",?)*\]$'
_VERSION = r"^\d+(\.([1-9]\d?|0))?$"
_LONGEST_DECIMAL_SCALE, _FLOAT_DIGITS, _MOST_WORDS, _MOST_MARKS, _MOST_VERSIONS = 6, 17, 8, 20, 10_000
_FIRST_TRIED = 100


@dataclass(frozen=True)
class NumberStyle:
    """What a file shows of how it writes numbers, beyond one column."""

    delimiter: str | None = None
    # The decimal marks that some column proves.
    proven: frozenset[str] = frozenset()
    native_numbers: bool = False
    # A sheet drops the zeros that end a fraction, so an even scale is chance there.
    drops_zeros: bool = False


@dataclass(frozen=True)
class InferredType:
    keys: FieldKeys
    # What is left for the author to settle.
    remark: str | None = None
    # Whether its marks vary, and so deserve a field.
    has_marks: bool = False


@dataclass
class _Digits:
    """The digits of a column's numbers, if this is its decimal mark."""

    mark: str
    whole: int = 0
    significant: int = 0
    scales: set[int] = field(default_factory=set)
    ends_in_zero: bool = False

    def add(self, texts: pa.Array) -> None:
        whole = pc.replace_substring_regex(texts, rf"[{self.mark}].*|\D", "")
        fraction = pc.replace_substring_regex(texts, rf"^[^{self.mark}]*[{self.mark}]?|[eE].*|\)", "")
        significant = pc.replace_substring_regex(texts, r"^[-+0.,]+|[eE].*|\D", "")
        self.whole = max(self.whole, pc.max(pc.utf8_length(whole)).as_py())
        self.significant = max(self.significant, pc.max(pc.utf8_length(significant)).as_py())
        self.scales |= set(pc.unique(pc.utf8_length(fraction)).to_pylist())
        self.ends_in_zero |= bool(pc.ends_with(fraction, "0").true_count)

    @property
    def are_thousands(self) -> bool:
        """Whether 980 stands beside 1.230: as fractions, both would show their zeros or neither would."""
        return self.scales == {0, 3} and self.ends_in_zero


@dataclass
class TypeInference:
    """Infers a column's type chunk by chunk, keeping the candidate fields that every value so far fits.

    Placeholders, marks and a few stray words are set aside first, since they hide the type of the rest.
    """

    values: int = 0
    kind: pa.DataType | None = None
    first: str = ""
    placeholders: dict[str, None] = field(default_factory=dict)
    marks: dict[str, None] = field(default_factory=dict)
    # Numbers such as -999, which many files have in place of a missing one.
    sentinels: dict[str, None] = field(default_factory=dict)
    words: Counter[str] = field(default_factory=Counter)
    figures: int = 0
    # The most distinct figures in one chunk.
    distinct: int = 0
    candidates: list[FieldKeys] | None = None
    digits: dict[str, _Digits] = field(default_factory=lambda: {mark: _Digits(mark) for mark in ".,"})
    seen: set[str] = field(default_factory=set)
    # The texts, for as long as all could be the numbers of versions or sections.
    versions: set[str] | None = field(default_factory=set)

    def add(self, cells: pa.Array, engine: ColumnEngine) -> None:
        self.values += len(cells) - cells.null_count
        if cells.null_count == len(cells):
            return
        if not pa.types.is_string(cells.type):
            self.kind = cells.type
        if self.kind or self.candidates == []:
            return
        if not len(texts := self._figures_among(cells)) or self.candidates == []:
            return
        self.distinct = max(self.distinct, len(texts))
        if self.candidates is None:
            self.first, self.candidates = texts[0].as_py(), []
            # A column of years may go on to months.
            for text in dict.fromkeys([self.first, *texts.filter(matches(texts, r"\D"))[:1].to_pylist()]):
                found = (keys for each in field_types().values() for keys in each.infer_from_text(text))
                self.candidates += [keys for keys in found if keys not in self.candidates]
        self.candidates = [keys for keys in self.candidates if _fits(texts, keys, engine)]
        if self.is_numeric:
            self._measure(texts)
        elif not all(_is_span_of_years(text) for text in texts[:50].to_pylist()):
            self.seen.add("no span of years")

    @property
    def is_numeric(self) -> bool:
        return any(keys["type"] == "number" for keys in self.candidates or ())

    def _figures_among(self, cells: pa.Array) -> pa.Array:
        """The distinct texts that are neither placeholders nor words, without their marks."""
        texts, counts = pc.value_counts(cells.drop_null()).flatten()
        # Most columns are plain numbers, which one search shows.
        if not matches(texts, r"^-?\d+(\.\d+)?$").false_count:
            self.figures += pc.sum(counts).as_py()
            self.seen.add("unmarked")
            return texts
        placeholders = matches(texts, PLACEHOLDER)
        words = pc.and_not(matches(texts, _WORD), placeholders)
        self.placeholders |= dict.fromkeys(texts.filter(placeholders).to_pylist())
        some = (array.filter(words)[: _MOST_WORDS + 1].to_pylist() for array in (texts, counts))
        self.words.update(dict(zip(*some, strict=True)))
        rest = pc.invert(pc.or_(placeholders, words))
        self.figures += pc.sum(counts.filter(rest), min_count=0).as_py()
        texts = self._unmarked(texts.filter(rest))
        if len(self.words) > _MOST_WORDS or len(self.marks) > _MOST_MARKS:
            self.candidates = []
        return texts

    def _unmarked(self, texts: pa.Array) -> pa.Array:
        sign, before, figure, after, close = pc.extract_regex(texts, MARKED).flatten()
        marks = pc.binary_join_element_wise(before, after, " ")
        if pc.not_equal(marks, " ").true_count < len(texts):
            self.seen.add("unmarked")
        for text in pc.unique(marks).drop_null()[: _MOST_MARKS + 1].to_pylist():
            self.marks |= dict.fromkeys(_ONE_MARK.findall(text))
        texts = pc.coalesce(pc.binary_join_element_wise(sign, figure, close, ""), texts)
        # A colon with a mark is a missing figure, and why it is missing.
        if (missing := pc.equal(texts, ":")).true_count:
            self.marks[":"] = None
        if matches(texts, r"^\([\d., ]+\)$").true_count:
            self.seen.add("parentheses")
            texts = pc.replace_substring_regex(texts, r"^\(([\d., ]+)\)$", r"-\1")
        return texts.filter(pc.invert(missing))

    def _measure(self, texts: pa.Array) -> None:
        patterns = {"exponent": "[eE]", ".": r"\.", ",": ",", "no year": r"^([^12]|.{0,3}$|.{5}|1[0-4]|2[2-9])"}
        patterns |= {"no serial": r"^([^34]|.{0,4}$|.{5}[^.,])", "padded": _PADDED}
        self.seen |= {name for name, pattern in patterns.items() if matches(texts, pattern).true_count}
        self.sentinels |= dict.fromkeys(texts.filter(matches(texts, _SENTINEL))[:3].to_pylist())
        for digits in self.digits.values():
            digits.add(texts)
        if self.versions is not None:
            is_versions = len(self.versions) + len(texts) < _MOST_VERSIONS and not matches(texts, _VERSION).false_count
            self.versions = self.versions | set(texts.to_pylist()) if is_versions else None

    @property
    def proven_mark(self) -> str | None:
        """The decimal mark, if its numbers have only one reading."""
        marks = [keys["decimal_mark"] for keys in self.candidates or () if keys["type"] == "number"]
        return marks[0] if len(marks) == 1 else None

    @property
    def has_blanks(self) -> bool:
        """Whether a cell holds something, but no figure."""
        return bool(self.placeholders or ":" in self.marks or (self.candidates and self.words))

    @property
    def holds_years(self) -> bool:
        return self.is_numeric and "no year" not in self.seen

    @property
    def may_hold_serials(self) -> bool:
        """Whether its numbers are those by which a spreadsheet counts the days from 1982 to 2036."""
        return self.is_numeric and "no serial" not in self.seen

    def inferred(self, style: NumberStyle, *, is_label: bool, is_code: bool) -> InferredType:
        """Among labels a word is a value, and in a code so is every letter. Elsewhere they may be marks."""
        if self.kind:
            return InferredType(infer_from_arrow(self.kind))
        found = self._of_words() if self.candidates is None else self._of_figures(style)
        keys, marks = found.keys, list(self.marks)
        if keys["type"] == "string":
            return found
        if is_code and "padded" in self.seen:
            return InferredType({"type": "string"})
        if self.candidates and self.words:
            # A few whole numbers that come again and again are codes, as in 1, 2, 3 and T.
            are_codes = "." not in self.seen and 10 * self.distinct < min(self.figures, 200)
            # However often it comes, one short word among fractions, such as ND, stands for a missing one.
            is_flag = len(self.words) == 1 and len(min(self.words)) <= 3 and not self.seen.isdisjoint(".,")
            are_many = 3 * self.words.total() > self.figures and not is_flag
            if is_label or are_codes or not self.is_numeric or are_many:
                return InferredType({"type": "string"})
            marks += self.words
        if marks and (is_code or "marks" not in field_types()[keys["type"]].spec.options):
            return InferredType({"type": "string"})
        if self.placeholders:
            keys["null_values"] = list(self.placeholders)
        signs = [mark for mark in marks if mark in _SIGNS]
        is_unit = len(signs) == 1 and (signs != ["%"] or "unmarked" not in self.seen)
        keys |= ({"marks": marks} if marks else {}) | ({"unit": signs[0]} if is_unit else {})
        return InferredType(keys, found.remark, has_marks=len(marks) > is_unit)

    def _of_words(self) -> InferredType:
        """A draft is stricter than a build: y or n may well be codes."""
        is_boolean = self.words and all(word.lower() in ("true", "false", "yes", "no") for word in self.words)
        return InferredType({"type": "boolean" if is_boolean else "string"})

    def _of_figures(self, style: NumberStyle) -> InferredType:
        candidates = self.candidates or []
        if self.is_numeric:
            return self._of_numbers(style)
        best = [keys for keys in candidates if keys["type"] == candidates[0]["type"]]
        if not best or "no span of years" not in self.seen or "parentheses" in self.seen:
            remark = f"if {self.first} is a date, set type: date and a date_format"
            return InferredType({"type": "string"}, remark if has_two_digit_year(self.first) else None)
        if len(best) > 1 and "date_format" in best[1]:
            forms = " or ".join(repr(keys["date_format"]) for keys in best[:2])
            remark = f"dates with two readings: set type: {best[0]['type']} and date_format: {forms}"
            return InferredType({"type": "string"}, remark)
        return InferredType(dict(best[0]))

    def _decimal_mark(self, style: NumberStyle) -> str | None:
        """None where 1,234 or 1.234 has two readings, and nothing else in the file tells which."""
        if self.proven_mark or self.seen.isdisjoint(".,"):
            return self.proven_mark or "."
        own, other = (",", ".") if "," in self.seen else (".", ",")
        if own == "." and style.delimiter != ";" and "," not in style.proven:
            return "."
        if len(style.proven) == 1 and not style.native_numbers:
            return min(style.proven)
        # Those who write a decimal comma do not separate their cells with it.
        return other if self.digits[own].are_thousands or own == style.delimiter else None

    def _of_numbers(self, style: NumberStyle) -> InferredType:
        if not (mark := self._decimal_mark(style)):
            return InferredType({"type": "string"}, "numbers with two readings: set type: number and decimal_mark")
        versions = self.versions or ()
        if not style.drops_zeros and any(f"{text}0" in versions for text in versions if re.search(r"\.[1-9]$", text)):
            return InferredType({"type": "string"})
        dots_in_doubt = style.delimiter == ";" or "," in style.proven or mark == ","
        rest: FieldKeys = {"decimal_mark": mark} if "," in self.seen or ("." in self.seen and dots_in_doubt) else {}
        rest |= {"negative": "parentheses"} if "parentheses" in self.seen else {}
        digits = self.digits[mark]
        whole, scale = digits.whole, max(digits.scales)
        is_even = len(digits.scales) == 1 and scale <= _LONGEST_DECIMAL_SCALE and not style.drops_zeros
        is_float = "exponent" in self.seen or (scale and not is_even)
        if is_float and (digits.significant <= _FLOAT_DIGITS or ("exponent" in self.seen and scale)):
            return InferredType({"type": "number", **rest})
        if "exponent" in self.seen or whole + scale > 38 or (not scale and whole > 18):
            return InferredType({"type": "string"})
        if not scale:
            return InferredType({"type": "integer", **rest})
        precision = {"precision": 38} if whole + scale > 18 else {}
        return InferredType({"type": "decimal", "scale": scale, **precision, **rest})


def _is_span_of_years(text: str) -> bool:
    """2010-11 beside 2011-12 is a financial year, and not November."""
    span = re.fullmatch(r"\d\d(\d\d)-(\d\d)", text)
    return bool(span and (int(span[1]) + 1) % 100 == int(span[2]))


class _TextOrigin:
    lineage_id, label, delimiter = "", "", None
    typed_cells = native_numbers = serial_dates = False


def _fits(texts: pa.Array, keys: FieldKeys, engine: ColumnEngine) -> bool:
    """Whether every text parses. A draft is stricter than a build: 0, 007 and 4711-02 may well be codes."""
    refused = {"boolean": ".", "number": _CODE, "period": r"(^|\D)(0|1[0-4]|2[2-9]|[3-9])\d{2,3}(\D|$)"}
    codes = texts.filter(matches(texts, refused[keys["type"]])) if keys["type"] in refused else texts[:0]
    if len(codes) and (keys["type"] != "number" or matches(codes, _PADDED).false_count):
        return False
    if keys["type"] == "list" and matches(texts, _TEXT_LIST).false_count:
        return False
    # Most candidates fail at once, and failing is slow. A value with two readings may yet be settled by a later one.
    early = _faults(texts[:_FIRST_TRIED], keys, engine) if len(texts) > _FIRST_TRIED else []
    if any(fault.kind == "parse" for fault in early):
        return False
    return not _faults(texts, keys, engine)


def _faults(texts: pa.Array, keys: FieldKeys, engine: ColumnEngine) -> list[ValueFault]:
    findings = ParseFindings()
    context = ParseContext(engine, Evidence(), [_TextOrigin()], findings, pa.repeat(0, len(texts)))
    convert(texts, Field.model_validate(keys), context)
    return findings.faults
