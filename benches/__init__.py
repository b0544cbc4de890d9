"""End-to-end benchmarks of the DuckDB extension beside Polars and DuckDB's own ASOF JOIN."""
