"""Times the import of a CSV file, beside DuckDB reading every value and writing Parquet."""

import shutil

from .context import Context, quoted, scaled, sql
from .files import generated
from .processes import Cost, checked, run_job
from .runs import DUCKDB, MEMORY, Benchmark, Run, Target

NAME = "import_csv"
ROWS = 5_000_000
_DIGEST = "SELECT count(*), bit_xor(hash(COLUMNS(*))) FROM "


def _file(context: Context) -> str:
    """The quoted path of a file with a time in nanoseconds and six readings in each row."""
    count = scaled(ROWS, context.scale)
    readings = ", ".join(f"round(10 * sin(range * {n + 1}), 9) AS v{n}" for n in range(6))
    rows = f"SELECT {17 * 10**17} + range * 5000000 AS timestamp, {readings} FROM range({count})"
    path = context.folder / f"{NAME}-{count}.csv"
    return quoted(generated(path, lambda it: run_job(sql(f"COPY ({rows}) TO {quoted(it)}"))))


def _ours(context: Context) -> Run:
    """The import must store the values that DuckDB reads."""
    file, group = _file(context), context.group(NAME)
    _, expected = run_job(sql(f"{_DIGEST}read_csv({file})"))

    def run() -> Cost:
        shutil.rmtree(group, ignore_errors=True)
        cost, _ = run_job(context.sql(f"CALL lance_group_import({quoted(group)}, 'imu', {file})"))
        checked(context.sql(f"{_DIGEST}lance_group_scan({quoted(group)}, 'imu')"), expected)
        return cost

    return run


def _duckdb(context: Context) -> Run:
    copy = quoted(context.group(f"{NAME}.parquet"))
    job = sql(f"COPY (FROM read_csv({_file(context)}, sample_size = -1)) TO {copy}")
    return lambda: checked(job, [scaled(ROWS, context.scale)])


BENCHMARKS = [
    Benchmark(
        NAME,
        f"{ROWS:,} rows of CSV, which DuckDB writes as Parquet",
        _ours,
        (Target("seconds", 1.2, DUCKDB), MEMORY),
        {"duckdb": _duckdb},
    )
]
