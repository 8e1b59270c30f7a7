"""A field as the user writes it: its type, where it is read from, and its constraints."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import NonNegativeInt

from esker.fieldtypes.table import FIELD_TYPES
from esker.support.models import Text, Texts, Written, key

# A type checker cannot read the names out of the table.
if TYPE_CHECKING:
    TypeName = str
else:
    TypeName = Literal[*FIELD_TYPES]

Frequency = Literal["year", "half", "quarter", "month", "week"]


class Field(Written):
    """One column of a dataset, or one value inside a list or an object."""

    short_key = "type"

    type: TypeName = key("The type of the values.", ...)
    required: bool = key("Whether the value is never null.", True)
    description: Text | None = key("What the field means; carried into every artifact.")
    unit: Text | None = key("The unit of the values. Changing or removing it is a breaking change.")

    scale: int | None = key("Digits after the point of a decimal.", ge=0, le=38)
    precision: int = key("Digits of a decimal in all.", 18, ge=1, le=38)
    frequency: Frequency | None = key("The one kind of period that is allowed.")
    items: "Field | None" = key("The items of a list: a type or a field.")
    fields: "dict[str, Field] | None" = key("The fields of an object; its other keys are dropped.")

    from_: Texts | None = key("The source column, or alternative names. Default: the field's name.", alias="from")
    allow_absent: bool = key("The column may be missing from a file, and then reads as null.", False)
    expr: Text | None = key("A DuckDB expression over the fields above and raw.<column>, in place of `from`.")
    mark_of: Text | None = key("The field whose marks this one holds, in place of `from`.")
    hidden: bool = key("Usable in expressions, but not published.", False)
    map: dict[str, Text | None] = key("Texts to replace before parsing.", {})
    null_values: Texts | None = key("Texts that mean null. Replaces the source's list.")
    default: Text | None = key("The value that replaces null.")
    decimal_mark: Literal[".", ","] | None = key("The decimal mark of the source's numbers.")
    thousands_mark: Literal[".", ",", " ", "'", ""] | None = key("The mark between groups of three digits.")
    marks: Texts | None = key("Texts that are taken off either end of a value. A cell of marks alone is null.")
    negative: Literal["parentheses", "trailing"] | None = key("Reads (3.10), or 3.10-, as a negative number.")
    round: bool = key("A decimal may be rounded to its scale, half away from zero.", False)
    date_format: Texts | None = key("A strptime format or a list of them; also excel, unix or unix_ms.")
    assume_timezone: Text = key("The time zone of datetimes that carry no offset.", "UTC")

    pattern: Text | None = key("A regular expression that each value holds; anchor it with ^ and $.")
    enum: Texts | None = key("The allowed values. One matches exactly, else ignoring case.")
    minimum: Text | None = key("The smallest allowed value.")
    maximum: Text | None = key("The largest allowed value.")
    min_length: NonNegativeInt | None = key("The fewest characters.")
    max_length: NonNegativeInt | None = key("The most characters.")
    min_items: NonNegativeInt | None = key("The fewest items of a list.")
    max_items: NonNegativeInt | None = key("The most items of a list.")
    unique: bool = key("No two rows have the same value; nulls do not count.", False)

    @property
    def documentation(self) -> dict[str, str] | None:
        """The description and the unit, as Arrow metadata."""
        return {name: text for name, text in (("description", self.description), ("unit", self.unit)) if text} or None

    @classmethod
    def short_form(cls) -> dict[str, Any]:
        return {"enum": list(FIELD_TYPES)}
