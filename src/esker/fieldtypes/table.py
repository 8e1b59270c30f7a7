"""The table of field types. Its order is that of the lists in messages and in the editors' schema."""

# The value of `type:`, and its class in `fieldtypes/types/`. The classes are named, not imported, because they
# need `Field`, which needs these names.
FIELD_TYPES = {
    "string": "string:StringType",
    "integer": "numeric:IntegerType",
    "number": "numeric:NumberType",
    "decimal": "numeric:DecimalType",
    "boolean": "boolean:BooleanType",
    "date": "temporal:DateType",
    "datetime": "temporal:DatetimeType",
    "time": "time:TimeType",
    "period": "period:PeriodType",
    "list": "nested:ListType",
    "object": "nested:ObjectType",
    "json": "nested:JsonType",
}
