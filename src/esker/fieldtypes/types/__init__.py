"""The field types. They reach pyarrow and the parsers only through `fieldtypes/lazy.py`."""
