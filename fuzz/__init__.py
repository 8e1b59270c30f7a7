"""Fuzz targets for Esker's own parsers. Each takes a text, and raises if a property does not hold for it."""
