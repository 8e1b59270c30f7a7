"""Questions about published rows: diff, trace, export and search."""
