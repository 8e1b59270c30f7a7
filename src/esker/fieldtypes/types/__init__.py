"""The field types. They reach pyarrow only through `fieldtypes/lazy.py`, and the parsers through `lazy_parsers.py`."""
