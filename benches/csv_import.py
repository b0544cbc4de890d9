"""Times the import of a CSV file, beside DuckDB reading every value and writing Parquet."""

import os
import shutil
import statistics
from pathlib import Path

from .jobs import EXTENSION, _text
from .measure import Job
from .runs import BenchmarkError, Cost, run_job
from .workloads import MB

NAME = "import_csv"
ROWS = 5_000_000
# Our time over DuckDB's may be at most this.
LIMIT = 1.2
MAX_BYTES = 500 * MB


def _sql(query: str, *setup: str) -> Job:
    return {"kind": "sql", "setup": list(setup), "query": query}


def _file(folder: Path) -> Path:
    """A time in nanoseconds and six readings in each row. It is generated on first use."""
    path = folder / f"{NAME}-{ROWS}.csv"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        readings = ", ".join(f"round(10 * sin(range * {n + 1}), 9) AS v{n}" for n in range(6))
        rows = f"SELECT {17 * 10**17} + range * 5000000 AS timestamp, {readings} FROM range({ROWS})"
        run_job(_sql(f"COPY ({rows}) TO {_text(partial)} (FORMAT csv)"))
        partial.rename(path)
    return path


def _measure(folder: Path) -> tuple[Cost, Cost]:
    """Our cost and DuckDB's. Both must store the same values."""
    path, group = _text(_file(folder)), folder / "groups" / NAME
    load, copy = f"LOAD {_text(EXTENSION)}", _text(group / "plain.parquet")
    shutil.rmtree(group, ignore_errors=True)
    call = f"lance_group_import({_text(group)}, 'imu', {path})"
    ours, _ = run_job(_sql(f"SELECT count(*) FROM {call}", load))
    theirs, _ = run_job(_sql(f"COPY (FROM read_csv({path}, sample_size = -1)) TO {copy}"))
    digest = "SELECT count(*), bit_xor(hash(COLUMNS(*))) FROM "
    _, stored = run_job(_sql(f"{digest}lance_group_scan({_text(group)}, 'imu')", load))
    _, expected = run_job(_sql(digest + copy))
    shutil.rmtree(group)
    if stored != expected:
        raise BenchmarkError(f"the import stored {stored} instead of {expected}")
    return ours, theirs


def table(runs: int, folder: Path) -> str:
    """Measures both in turn, and gives a Markdown table with one row."""
    costs = [_measure(folder) for _ in range(runs)]
    ours, theirs = (statistics.median(run[at].seconds for run in costs) for at in (0, 1))
    peak, their_peak = (statistics.median(run[at].peak_bytes for run in costs) for at in (0, 1))
    verdict = "met" if ours <= LIMIT * theirs and peak < MAX_BYTES else "**missed**"
    return (
        "| workload | shape | Lance Group | DuckDB, to Parquet | required |\n"
        "| --- | --- | --- | --- | --- |\n"
        f"| {NAME} | {ROWS:,} rows, {_file(folder).stat().st_size / MB:,.0f} MB "
        f"| {ours:.2f} s, {peak / MB:.0f} MB | {theirs:.2f} s, {their_peak / MB:.0f} MB "
        f"| at most {LIMIT}x the time, under {MAX_BYTES / MB:.0f} MB: {verdict} "
        f"({ours / theirs:.3g}x) |"
    )
