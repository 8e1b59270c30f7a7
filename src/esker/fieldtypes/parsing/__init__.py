"""Vectorised parsing of columns, shared by the field types. It imports pyarrow, so the types load it on use."""
