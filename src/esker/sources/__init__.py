"""Sources: fetching their files, passing each to its format's reader, and reshaping the records."""
