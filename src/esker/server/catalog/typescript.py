"""The expressions with which the TypeScript snippet turns what hyparquet reads into the types of schema.d.ts."""

from esker.contract.fields import Shape
from esker.fieldtypes.base import type_of
from esker.fieldtypes.field import Field


class RowConversion:
    """`members` has an expression over `row` for each column, and `helpers` the functions that those call."""

    def __init__(self, shape: Shape) -> None:
        self.helpers: set[str] = set()
        self.members = {name: self._value(f"row.{name}", field) for name, field in shape.columns().items()}

    def _value(self, stored: str, field: Field) -> str:
        converted = self._present(stored, field)
        if field.required:
            return converted
        # hyparquet gives undefined for some nulls.
        return f"{stored} ?? null" if converted == stored else f"{stored} == null ? null : {converted}"

    def _present(self, stored: str, field: Field) -> str:
        if field.items:
            item = self._value("item", field.items)
            return stored if item == "item" else f"{stored}.map((item: any) => ({item}))"
        if field.fields:
            members = (f"{name}: {self._value(f'{stored}.{name}', each)}" for name, each in field.fields.items())
            return f"{{ {', '.join(members)} }}"
        if not (helper := type_of(field).spec.typescript_helper):
            return stored
        self.helpers.add(helper)
        call = f"{helper}({stored}{'' if field.scale is None else f', {field.scale}'})"
        # The interface lists the allowed values, which the hub has checked and the compiler cannot.
        return f"{call} as any" if field.enum else call
