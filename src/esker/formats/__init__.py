"""File formats. Each has a folder with its `FormatSpec` and its reader, and a row in `registry.FORMATS`."""
