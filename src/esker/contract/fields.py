"""A dataset's shape: its fields and key, and the columns that Esker adds."""

from collections.abc import Mapping
from dataclasses import dataclass

from esker.fieldtypes.field import Field

ID_COLUMN = "esker_id"
LINEAGE_COLUMN = "esker_lineage_id"
ROW_COLUMN = "esker_source_row"


@dataclass(frozen=True)
class Shape:
    """A version's schema: the published fields in order, the key and the entity type."""

    id: str
    fields: Mapping[str, Field]
    key: tuple[str, ...] = ()
    entity_type: str | None = None

    def columns(self) -> dict[str, Field]:
        """Every column of the Parquet file: the fields, then Esker's own."""
        own = {
            LINEAGE_COLUMN: Field(type="string", description="The batch in lineage.json that this row came from."),
            ROW_COLUMN: Field(
                type="integer", required=False, description="The row's number among its batch's records, from 1."
            ),
        }
        if self.entity_type:
            own[ID_COLUMN] = Field(type="string", description="The identifier of the entity that this row describes.")
        return {**self.fields, **own}
