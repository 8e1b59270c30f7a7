"""The types of fields: one FieldType for each, listed in `table.py`."""
