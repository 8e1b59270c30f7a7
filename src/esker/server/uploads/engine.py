"""The DuckDB connection that checks and profiles an upload."""

from pathlib import Path
from typing import Any

import duckdb

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "400MB",
    "threads": 1,
}


def inspection_engine(scratch: Path, parquet: Path) -> duckdb.DuckDBPyConnection:
    """It spills into `scratch`, and can read no file but `parquet`."""
    engine = duckdb.connect(config={**_SETTINGS, "temp_directory": str(scratch)})
    engine.execute("SET allowed_paths = ?", [[str(parquet)]])
    engine.execute("SET enable_external_access = false; SET enable_external_file_cache = false; SET TimeZone = 'UTC'")
    return engine
