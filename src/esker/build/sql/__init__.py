"""Users' SQL (`expr`, `where`, `assert`, `query`), and the locked-down DuckDB that runs it."""
