"""Measures one view read from many small groups: `python -m benches.many_groups [COUNT ...]`."""

import argparse
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

import duckdb

EXTENSION = Path(__file__).resolve().parents[1] / "build/release/lance_group.duckdb_extension"
FRAMES, SAMPLES = 300, 2000
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def connect() -> duckdb.DuckDBPyConnection:
    """A new database with the extension loaded."""
    con = duckdb.connect(config={"allow_unsigned_extensions": True})
    con.load_extension(str(EXTENSION))
    con.execute("SET enable_progress_bar = false")
    return con


def make_run(folder: Path) -> None:
    """Writes a group whose view gives each frame one sample, with `ax` = 1."""
    con, group = connect(), str(folder)
    for member, rows, step in [("camera", FRAMES, 33), ("imu", SAMPLES, 5)]:
        file = f"{folder}.parquet"
        con.sql(f"SELECT range * {step} AS timestamp, 1 AS ax FROM range({rows})").to_parquet(file)
        con.execute("CALL lance_group_import(?, ?, ?)", [group, member, file])
    con.execute(
        "CALL lance_group_add_relationship(?, 'r', left => 'camera', right => 'imu')", [group]
    )
    con.execute("CALL lance_group_add_view(?, 'v', base => 'camera', include => 'imu')", [group])


def measure(runs: Path, count: int) -> str:
    """Reads the view of all runs as this process's first query, and gives a row of the table."""
    con = connect()
    wall, cpu = time.perf_counter(), time.process_time()
    total = con.execute(
        "SELECT sum(imu_ax) FROM lance_group_view(?, 'v')", [f"{runs}/*"]
    ).fetchall()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    if total != [(count * FRAMES,)]:
        raise RuntimeError(f"{count} groups gave {total}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT >> 20
    return f"| {count:,} | {wall:.2f} s | {cpu:.2f} s | {peak} MiB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[100, 1000, 4000])
    counts = sorted(parser.parse_args().counts)
    print("| Groups | Time | CPU time | Peak memory of the process |\n|---:|---:|---:|---:|")
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, processes.Pool(1, maxtasksperchild=1) as pool:
        template, runs = Path(scratch) / "template", Path(scratch) / "runs"
        pool.apply(make_run, [template])
        for made, count in zip([0, *counts], counts, strict=False):
            for number in range(made, count):
                shutil.copytree(template, runs / f"{number:06}")
            print(pool.apply(measure, [runs, count]), flush=True)


if __name__ == "__main__":
    main()
