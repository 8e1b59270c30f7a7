"""Turns a source into local files: paths, stores, HTTP, databases and Python."""
