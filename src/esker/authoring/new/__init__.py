"""Drafts a pipeline from a source that Esker has not seen."""
