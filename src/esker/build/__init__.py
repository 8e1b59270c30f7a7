"""Builds a dataset's validated Parquet file from source cells. It knows nothing of hubs."""
