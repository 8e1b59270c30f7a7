"""Archives: the older releases of a version, stored as one table of distinct rows. See docs/formats.md."""
