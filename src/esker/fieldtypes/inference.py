"""The narrowest type that every value of a column proves, for `esker new`."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from esker.fieldtypes.base import FieldKeys, field_types, infer_from_arrow
from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import ParseContext, ParseFindings, matches
from esker.fieldtypes.parsing.convert import convert
from esker.fieldtypes.parsing.date_spellings import has_two_digit_year
from esker.fieldtypes.parsing.evidence import Evidence
from esker.fieldtypes.text import ColumnEngine

_PLACEHOLDERS = r"(?i)^(n/?a|n\.a\.|#n/a|null|none|nan|-{1,3}|\.{1,3}|–|—|\?)$"
# Leading zeros and plus signs mark postcodes, identifiers and telephone numbers.
_CODE = r"^-?0\d|^\+\d+$"
_TEXT_LIST = r'^\[(?:"(?:[^"\\]|\\.)+",?)*\]$'
_LONGEST_DECIMAL_SCALE, _FLOAT_DIGITS = 6, 17


@dataclass
class TypeInference:
    """Infers a column's type chunk by chunk, keeping the candidate fields that every value so far fits."""

    values: int = 0
    kind: pa.DataType | None = None
    first: str = ""
    placeholders: dict[str, None] = field(default_factory=dict)
    candidates: list[FieldKeys] | None = None
    # For each decimal mark: the most digits before it, after it, and in all.
    digits: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)

    def add(self, cells: pa.Array, engine: ColumnEngine) -> None:
        self.values += len(cells) - cells.null_count
        if cells.null_count == len(cells):
            return
        if not pa.types.is_string(cells.type):
            self.kind = cells.type
        if self.kind or self.candidates == []:
            return
        texts = pc.unique(cells).drop_null()
        placeholders = matches(texts, _PLACEHOLDERS)
        self.placeholders |= dict.fromkeys(texts.filter(placeholders).to_pylist())
        if not len(texts := texts.filter(pc.invert(placeholders))):
            return
        if self.candidates is None:
            self.first = texts[0].as_py()
            self.candidates = [keys for each in field_types().values() for keys in each.infer_from_text(self.first)]
        self.candidates = [keys for keys in self.candidates if _fits(texts, keys, engine)]
        if any(keys["type"] == "number" for keys in self.candidates):
            self._measure(texts)

    def _measure(self, texts: pa.Array) -> None:
        self.seen |= {
            name
            for name, pattern in (("exponent", "[eE]"), (".", r"\."), (",", ","))
            if matches(texts, pattern).true_count
        }
        for mark in ".,":
            whole = pc.replace_substring_regex(texts, rf"[{mark}].*|\D", "")
            fraction = pc.replace_substring_regex(texts, rf"^[^{mark}]*[{mark}]?|[eE].*", "")
            significant = pc.replace_substring_regex(texts, r"^[-+0.,]+|[eE].*|\D", "")
            longest = [pc.max(pc.utf8_length(part)).as_py() for part in (whole, fraction, significant)]
            before, after, total = map(max, longest, self.digits.get(mark, (0, 0, 0)))
            self.digits[mark] = before, after, total

    @property
    def has_decimal_commas(self) -> bool:
        return [keys["decimal_mark"] for keys in self.candidates or () if keys["type"] == "number"] == [","]

    def reading(self, *, dots_in_doubt: bool) -> tuple[FieldKeys, str | None]:
        """The field's keys, and a remark for the author where a choice is left to them."""
        if self.kind:
            return infer_from_arrow(self.kind), None
        best = [keys for keys in self.candidates or () if keys["type"] == (self.candidates or [{}])[0]["type"]]
        if not best:
            remark = f"if {self.first} is a date, set type: date and a date_format"
            return {"type": "string"}, remark if has_two_digit_year(self.first) else None
        keys = dict(best[0])
        if keys["type"] == "number":
            if len(best) > 1 and ("," in self.seen or ("." in self.seen and dots_in_doubt)):
                return {"type": "string"}, "numbers with two readings: set type: decimal, a scale and decimal_mark"
            keys = self._numeric(keys["decimal_mark"], dots_in_doubt)
        elif len(best) > 1 and "date_format" in best[1]:
            forms = " or ".join(repr(keys["date_format"]) for keys in best[:2])
            return {"type": "string"}, f"dates with two readings: set type: {keys['type']} and date_format: {forms}"
        if self.placeholders and keys["type"] != "string":
            keys["null_values"] = list(self.placeholders)
        return keys, None

    def _numeric(self, mark: str, dots_in_doubt: bool) -> FieldKeys:
        whole, scale, significant = self.digits[mark]
        pin = (
            {"decimal_mark": mark} if "," in self.seen or ("." in self.seen and (dots_in_doubt or mark == ",")) else {}
        )
        if significant <= _FLOAT_DIGITS and ("exponent" in self.seen or scale > _LONGEST_DECIMAL_SCALE):
            return {"type": "number", **pin}
        if "exponent" in self.seen or whole + scale > 38 or (not scale and whole > 18):
            return {"type": "string"}
        if not scale:
            return {"type": "integer", **pin}
        return {"type": "decimal", "scale": scale, **({"precision": 38} if whole + scale > 18 else {}), **pin}


class _TextOrigin:
    lineage_id, label, delimiter = "", "", None
    typed_cells = native_numbers = serial_dates = False


def _fits(texts: pa.Array, keys: FieldKeys, engine: ColumnEngine) -> bool:
    """Whether every text parses. A draft is stricter than a build: y, 0 or 007 may well be codes."""
    kind = keys["type"]
    if kind == "boolean":
        return not matches(texts, "(?i)^(true|false|yes|no)$").false_count
    if (kind == "number" and matches(texts, _CODE).true_count) or (
        kind == "list" and matches(texts, _TEXT_LIST).false_count
    ):
        return False
    findings = ParseFindings()
    context = ParseContext(engine, Evidence(), [_TextOrigin()], findings, pa.repeat(0, len(texts)))
    convert(texts, Field.model_validate(keys), context)
    return not findings.faults
