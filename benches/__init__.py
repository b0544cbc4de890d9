"""End-to-end benchmarks of the DuckDB extension beside Polars, ClickHouse, DuckDB and pylance."""
