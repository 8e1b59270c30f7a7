"""Fetching and paging, one reader per format, and reshaping."""
