"""Runs one job as the first query of this process, and prints what it cost.

The job comes as JSON on standard input. Only the engine under test is imported, since the whole
process's peak memory counts. The clock starts after imports, LOAD and settings.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Job = dict[str, Any]
Query = Callable[[], list[Any]]


def sql_query(job: Job) -> Query:
    """SQL in DuckDB, with or without our extension."""
    import duckdb

    connection = duckdb.connect(config={"allow_unsigned_extensions": True})
    connection.execute("SET enable_progress_bar = false")
    for statement in job["setup"]:
        connection.execute(statement).fetchall()
    return lambda: list(connection.execute(job["query"]).fetchall()[0])


def polars_query(job: Job) -> Query:
    """A lazy `join_asof` for each right table."""
    import polars as pl

    def scan(table: Job, margin: int) -> pl.LazyFrame:
        frame = pl.scan_parquet(table["path"])
        if only := job["only"]:
            ends = (only["start"] - margin, only["stop"])
            start, stop = (pl.lit(end, dtype=pl.Datetime("ns")) for end in ends)
            in_range = pl.col("timestamp").is_between(start, stop, closed="left")
            frame = frame.filter(pl.col("key") == only["key"], in_range)
        if job["categorical"]:
            frame = frame.with_columns(pl.col(pl.String).cast(pl.Categorical))
        return frame if table["ordered"] else frame.sort("timestamp")

    def query() -> list[Any]:
        joined = scan(job["left"], margin=0)
        totals = [pl.col("v0").cast(pl.Float64).sum()]
        for right in job["rights"]:
            names = {f"v{n}": f"{right['name']}_v{n}" for n in range(right["values"])}
            joined = joined.join_asof(
                scan(right, margin=job["tolerance"] or 0).rename(names),
                on="timestamp",
                by="key",
                tolerance=job["tolerance"],
                check_sortedness=False,
            )
            totals.append(pl.col(names["v0"]).count().alias(right["name"]))
            totals.extend(pl.col(name).cast(pl.Float64).sum() for name in names.values())
        return list(joined.select(totals).collect(engine=job["engine"]).row(0))

    return query


def lance_scan(job: Job) -> Query:
    """Reads every column of every member and does nothing with it."""
    import lance

    def rows(path: str) -> int:
        return sum(len(batch) for batch in lance.dataset(path).to_batches(batch_size=65_536))

    return lambda: [rows(path) for path in job["paths"]]


def process_counter(file: str, name: str) -> int:
    """A counter that Linux keeps for this process."""
    lines = Path("/proc/self", file).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def main() -> None:
    job = json.load(sys.stdin)
    query = {"sql": sql_query, "polars": polars_query, "scan": lance_scan}[job["kind"]](job)
    read_before = process_counter("io", "rchar")
    started = time.perf_counter()
    answer = query()
    result = {
        "seconds": time.perf_counter() - started,
        "peak_bytes": process_counter("status", "VmHWM") * 1024,
        "read_bytes": process_counter("io", "rchar") - read_before,
        "answer": answer,
    }
    print(json.dumps(result, default=str))


if __name__ == "__main__":
    main()
