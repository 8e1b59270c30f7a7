"""Reads what a release kept under `keep_source`: for `reproduce`, and for `trace`."""
