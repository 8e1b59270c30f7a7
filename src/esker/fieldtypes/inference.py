"""The narrowest type that every value of a column proves, for `esker new`."""

import re
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from esker.build.sql.engine import RowEngine
from esker.fieldtypes.field import Field
from esker.fieldtypes.parsing.context import ParseContext, ParseFindings, matches
from esker.fieldtypes.parsing.convert import convert
from esker.fieldtypes.parsing.evidence import Evidence
from esker.fieldtypes.parsing.times import spelt_like
from esker.sources.chunks import Opened

Keys = dict[str, Any]
_PLACEHOLDERS = r"(?i)^(n/?a|n\.a\.|#n/a|null|none|nan|-{1,3}|\.{1,3}|–|—|\?)$"
# Leading zeros and plus signs mark postcodes, identifiers and telephone numbers.
_CODE = r"^-?0\d|^\+\d+$"
_EITHER_ORDER = re.compile(r"\d{1,2}([-/.]) ?\d{1,2}\1 ?(\d\d)?\d\d\b")
_TEXT_LIST = r'^\[(?:"(?:[^"\\]|\\.)+",?)*\]$'
_LONGEST_DECIMAL_SCALE, _FLOAT_DIGITS = 6, 17


@dataclass
class TypeInference:
    """Fed a column chunk by chunk, it keeps the readings that no value has refuted."""

    values: int = 0
    kind: pa.DataType | None = None
    first: str = ""
    placeholders: dict[str, None] = field(default_factory=dict)
    candidates: list[Keys] | None = None
    # For each decimal mark: the most digits before it, after it, and in all.
    digits: dict[str, tuple[int, int, int]] = field(default_factory=dict)
    seen: set[str] = field(default_factory=set)

    def add(self, cells: pa.Array, engine: RowEngine) -> None:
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
            self.candidates = _candidates(self.first)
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

    def reading(self, *, dots_in_doubt: bool) -> tuple[Keys, str | None]:
        """The field's keys, and a remark for the author where a choice is left to them."""
        if self.kind:
            return _typed(self.kind), None
        best = [keys for keys in self.candidates or () if keys["type"] == (self.candidates or [{}])[0]["type"]]
        if not best:
            two_digit_year = (match := _EITHER_ORDER.fullmatch(self.first)) and not match[2]
            return {
                "type": "string"
            }, f"if {self.first} is a date, set type: date and a date_format" if two_digit_year else None
        keys = dict(best[0])
        if keys["type"] == "number":
            if len(best) > 1 and ("," in self.seen or ("." in self.seen and dots_in_doubt)):
                return {"type": "string"}, "numbers with two readings: set type: decimal, a scale and decimal_mark"
            keys = self._numeric(keys["decimal_mark"], dots_in_doubt)
        elif len(best) > 1 and "date_format" in best[1]:
            forms = " or ".join(repr(keys["date_format"]) for keys in best[:2])
            return {"type": "string"}, f"dates with two readings: set type: {keys['type']} and date_format: {forms}"
        return keys | (
            {"null_values": list(self.placeholders)} if self.placeholders and keys["type"] != "string" else {}
        ), None

    def _numeric(self, mark: str, dots_in_doubt: bool) -> Keys:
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


def _candidates(first: str) -> list[Keys]:
    if first[:1] in "[{":
        return [{"type": "list", "items": "string"}, {"type": "json"}]
    times: list[Keys] = []
    for kind in ("date", "datetime"):
        if _EITHER_ORDER.match(first):
            times += [{"type": kind, "date_format": spelt_like(form, first)} for form in ("%d/%m/%Y", "%m/%d/%Y")]
        else:
            times.append({"type": kind})
    return [{"type": "boolean"}, *({"type": "number", "decimal_mark": mark} for mark in ".,"), *times]


def _fits(texts: pa.Array, keys: Keys, engine: RowEngine) -> bool:
    kind = keys["type"]
    if kind == "boolean":
        return not matches(texts, "(?i)^(true|false|yes|no)$").false_count
    if (kind == "number" and matches(texts, _CODE).true_count) or (
        kind == "list" and matches(texts, _TEXT_LIST).false_count
    ):
        return False
    findings = ParseFindings()
    context = ParseContext(engine, Evidence(), [Opened("", "", "csv")], findings, pa.repeat(0, len(texts)))
    convert(texts, Field.model_validate(keys), context)
    return not findings.faults


def _typed(kind: pa.DataType) -> Keys:
    if pa.types.is_decimal128(kind) and kind.scale >= 0:
        return {
            "type": "decimal",
            "scale": kind.scale,
            **({"precision": kind.precision} if kind.precision > 18 else {}),
        }
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return {"type": "list", "items": _typed(kind.value_type) | {"required": False}}
    for test, name in (
        (pa.types.is_boolean, "boolean"),
        (pa.types.is_integer, "integer"),
        (pa.types.is_floating, "number"),
        (pa.types.is_date, "date"),
        (pa.types.is_timestamp, "datetime"),
        (pa.types.is_nested, "json"),
    ):
        if test(kind):
            return {"type": name}
    return {"type": "string"}
