"""Loads and validates what users write: esker.yaml, pipeline files, their templates and their Python."""
