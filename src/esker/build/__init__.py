"""From source cells to validated Parquet. Never sees a hub."""
