"""The result of a database query."""

from esker.formats.spec import FormatSpec, Lazy

QUERY_RESULT = FormatSpec(
    name="database", record="typed row", in_pieces=True, read=Lazy("esker.formats.database.reader:read")
)
