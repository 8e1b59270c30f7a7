"""One reader per format. Each turns a local file into parts."""
